name: checks
on: [push, pull_request]
permissions:
  contents: read

jobs:
  nox:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", sessions: lint tests conformance proof}
          - {python: "3.11", sessions: lowest packaging standalone}
          - {python: "3.14", sessions: tests conformance fuzz docs}  # the newest with h5py wheels
          - {python: "3.12", sessions: interop s3}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # `packaging` installs from this clone, and uv cannot fetch from a shallow one
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - if: contains(matrix.sessions, 's3')
        uses: mamba-org/setup-micromamba@v2
      # Ubuntu denies Chromium the user namespace that its sandbox needs.
      - if: contains(matrix.sessions, 'interop')
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: pip install "nox[uv]"
      - run: nox -s ${{ matrix.sessions }}
