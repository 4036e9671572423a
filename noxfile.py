"""`nox` runs the checks that every change must pass. `nox -l` lists the other sessions."""

import os
from pathlib import Path

import nox

nox.options.sessions = ["lint", "tests", "conformance", "proof"]
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"

FST = "examples/zchunkstore-fst"
JAVASCRIPT = "conformance/adapters/javascript"
PYTEST = ("pytest", "-q", "-n", "auto", "--dist", "loadfile")
PEERS_PYTHON = ["3.12"]  # On 3.11 only older releases of zarr and Icechunk install.


def install(session: nox.Session, extras: str = "test") -> None:
    session.install("-e", f".[{extras}]")


def npm_install(session: nox.Session, folder: str) -> None:
    session.run(
        "npm", "install", "--silent", "--no-package-lock", "--prefix", folder, external=True
    )


def with_zcollection(session: nox.Session) -> None:
    """zcollection needs zarr 2, and so an environment of its own."""
    home = session.cache_dir.resolve() / "zcollection"
    python = home / "bin" / "python"
    session.install("uv")
    session.run(
        "uv", "venv", "-q", "--allow-existing", "--python", f"{session.bin}/python", str(home)
    )
    session.run("uv", "pip", "install", "-q", "--python", str(python), "zcollection==2026.6.0")
    session.env["ZCOLLECTION_PYTHON"] = str(python)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff on everything, strict mypy on the source, and the order of the layers."""
    install(session, "all,lint")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def tests(session: nox.Session) -> None:
    """The tests that need nothing but Python packages."""
    install(session)
    session.run(*PYTEST, "-m", "not corpus and not s3", "--ignore", "tests/fuzz", *session.posargs)


@nox.session
def conformance(session: nox.Session) -> None:
    """The suite on the reference, or with `-- COMMAND...` on another adapter."""
    install(session, "all")
    arguments = session.posargs or ["zchunkstore", "adapter"]
    if not arguments[0].startswith("-"):
        arguments = ["--adapter", " ".join(arguments)]
    session.run("zchunkstore-conformance", "run", *arguments)


@nox.session
def proof(session: nox.Session) -> None:
    """Every MUST has a case and a mutant that it catches, and fixtures match their generators."""
    install(session)
    session.run("python", "-m", "conformance.lint")
    session.run("python", "-m", "conformance.generators", "--check")
    session.run("python", "-m", "conformance.mutants")


@nox.session
def corpus(session: nox.Session) -> None:
    """The public files in ../shared/corpus, against the values that their own libraries read."""
    install(session)
    session.install("-e", FST)
    session.run(*PYTEST[:4], "-m", "corpus", *session.posargs)


@nox.session
def s3(session: nox.Session) -> None:
    """The tests that need a real S3 server, which this starts on loopback."""
    install(session)
    session.run(
        "python", "-m", "tests.s3_server", "--", "pytest", "-q", "-m", "s3", *session.posargs
    )


@nox.session
def fuzz(session: nox.Session) -> None:
    """Any input to our parsers gives a result or a ZChunkStoreError."""
    install(session)
    examples = {"ZCHUNKSTORE_FUZZ_EXAMPLES": os.environ.get("ZCHUNKSTORE_FUZZ_EXAMPLES", "25")}
    session.run(*PYTEST[:4], "tests/fuzz", *session.posargs, env=examples)


@nox.session
def interop(session: nox.Session) -> None:
    """What needs other programs: zcollection, Chromium and the FST plugin."""
    install(session)
    session.install("-e", FST)
    with_zcollection(session)
    npm_install(session, "tests/gateway/browser")
    browser = "tests/gateway/test_gateway.py::test_zarrita_reads_it_in_a_browser"
    session.run(*PYTEST, "tests/collection/test_zcollection.py", browser, f"{FST}/tests")


@nox.session(reuse_venv=False)
def packaging(session: nox.Session) -> None:
    """Installed from a wheel, an sdist and a git URL, it works outside the checkout."""
    root, folder = Path.cwd(), Path(session.create_tmp()).resolve()
    session.install("build[uv]")
    session.run("python", "-m", "build", "--installer", "uv", "--outdir", str(folder), silent=True)
    session.chdir(folder)
    built = [path.as_uri() for path in (*folder.glob("*.whl"), *folder.glob("*.tar.gz"))]
    for origin in (*built, f"git+{root.as_uri()}"):
        session.run(
            "uv",
            "pip",
            "install",
            "-q",
            "--reinstall-package",
            "zchunkstore",
            f"zchunkstore[hdf5,xarray] @ {origin}",
        )
        session.run("python", str(root / "examples/quickstart.py"), silent=True)
        session.run(
            "zchunkstore-conformance",
            "run",
            "--adapter",
            "zchunkstore adapter",
            "--profile",
            "ranges",
        )


@nox.session(reuse_venv=False)
def standalone(session: nox.Session) -> None:
    """The runner, with the reference absent, on the JavaScript reader."""
    session.install("jsonschema")
    npm_install(session, JAVASCRIPT)
    session.env["PYTHONPATH"] = "conformance"
    absent = "import importlib.util; assert not importlib.util.find_spec('zchunkstore')"
    session.run("python", "-c", absent)
    adapter = f"node {JAVASCRIPT}/adapter.mjs"
    session.run("python", "-m", "zchunkstore_conformance", "run", "--adapter", adapter)


@nox.session(python=PEERS_PYTHON)
def matrix(session: nox.Session) -> None:
    """Run the suite on every adapter, and write the results into docs/."""
    session.install("--upgrade", "-e", ".[test]")
    npm_install(session, JAVASCRIPT)
    session.run("python", "-m", "conformance.matrix")


@nox.session
def lowest(session: nox.Session) -> None:
    """The tests, with the lowest version of each dependency that we declare."""
    session.install("uv")
    session.run("uv", "pip", "install", "-q", "--resolution", "lowest-direct", "-e", ".[test]")
    session.run(*PYTEST, "-m", "not corpus and not s3", *session.posargs)


def benchmark(session: nox.Session, module: str) -> None:
    session.install("--upgrade", "-e", ".[test,bench]")
    with_zcollection(session)
    session.run("python", "-m", module, *session.posargs)


@nox.session(python=PEERS_PYTHON)
def bench(session: nox.Session) -> None:
    """Our speed beside the newest peers."""
    benchmark(session, "benchmarks")


@nox.session(python=PEERS_PYTHON)
def width(session: nox.Session) -> None:
    """Every feature through every interface, at three sizes."""
    benchmark(session, "benchmarks.width")


@nox.session
def docs(session: nox.Session) -> None:
    """Build the site in site/."""
    install(session, "all,docs")
    session.run("python", "docs/build_site.py")
