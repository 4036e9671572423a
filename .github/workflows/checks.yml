name: checks
on: [push, pull_request]
permissions:
  contents: read

jobs:
  nox:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", sessions: lint tests conformance proof}
          - {python: "3.11", sessions: lowest packaging standalone}
          - {python: "3.x", sessions: tests conformance fuzz docs}
          - {python: "3.12", sessions: interop s3}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - if: contains(matrix.sessions, 's3')
        uses: mamba-org/setup-micromamba@v2
      - run: pip install "nox[uv]"
      - run: nox -s ${{ matrix.sessions }}
