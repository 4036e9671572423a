"""`python -m conformance.generators [--check] [NAME...]` writes fixtures/, or checks it."""

import argparse
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from conformance.generators.kit.suite import Suite
from zchunkstore_conformance.cases import fixture_files
from zchunkstore_conformance.resources import FIXTURES, Json, read_json

_ENCODERS = (
    "numpy", "numcodecs", "zarr", "zstandard", "imagecodecs", "h5py", "hdf5plugin",
    "netCDF4", "eccodes", "astropy", "tifffile", "pyarrow", "scipy", "xarray",
)  # fmt: skip


def installed_encoders() -> dict[str, str]:
    versions = {"zlib": zlib.ZLIB_RUNTIME_VERSION}
    for name in _ENCODERS:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def fixture_path(suite: Suite) -> Path:
    return FIXTURES / suite.profile / f"{suite.name}.json"


def store(suite: Suite) -> None:
    path = fixture_path(suite)
    path.parent.mkdir(parents=True, exist_ok=True)
    for blob, data in suite.blobs.items():
        (path.parent / blob).parent.mkdir(exist_ok=True)
        (path.parent / blob).write_bytes(data)
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in suite.cases.values())
    made_with = json.dumps(installed_encoders(), separators=(",", ":"))
    draft = path.with_suffix(".draft")
    draft.write_text(f'{{"made_with":{made_with},"cases":[\n{lines}\n]}}\n', encoding="utf-8")
    draft.replace(path)
    for stale in _stored_blobs(suite).keys() - suite.blobs:
        (path.parent / stale).unlink()


def _stored_blobs(suite: Suite) -> dict[str, bytes]:
    folder = fixture_path(suite).with_suffix("")
    return {f"{suite.name}/{path.name}": path.read_bytes() for path in folder.glob("*.bin")}


def disagreements(suite: Suite) -> Iterator[str]:
    """Everything must agree, unless other encoders are installed: then, what they cannot alter."""
    path = fixture_path(suite)
    if not path.exists():
        yield f"{path} is missing"
        return
    document = read_json(path)
    stored = {case["id"]: case for case in document["cases"]}
    exact = document["made_with"] == installed_encoders()
    for name in sorted(stored.keys() | suite.cases.keys()):
        old, new = stored.get(name), suite.cases.get(name)
        if old != new and (exact or not old or not new or _meaning(old) != _meaning(new)):
            yield f"{name} differs from what its generator makes"
    if exact and _stored_blobs(suite) != suite.blobs:
        yield f"the blobs of {path} differ from what its generator makes"


def _meaning(case: Json) -> Any:
    """The rules, file names, operations and expected values and errors."""
    steps = [
        (step["request"]["op"], expect.get("error"), expect.get("result", {}).get("values"))
        for step in case["steps"]
        if "request" in step and (expect := step["expect"])
    ]
    return case["rules"], case.get("twin"), len(case["files"]), steps


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="generators or profiles; all by default")
    parser.add_argument("--check", action="store_true", help="compare, and write nothing")
    arguments = parser.parse_args()
    sys.modules["zchunkstore"] = None  # type: ignore[assignment]  # makes importing it an error
    available = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py"))
    problems = []
    suites = [Suite(name) for name in available]
    if arguments.names:
        suites = [suite for suite in suites if {suite.name, suite.profile} & {*arguments.names}]
        if not suites:
            parser.error(f"the generators are {', '.join(available)}")
    else:
        problems = [f"{p} has no generator" for p in fixture_files() if p.stem not in available]
    for suite in suites:
        import_module(f"conformance.generators.{suite.name}").generate(suite)
        if arguments.check:
            problems += disagreements(suite)
        else:
            store(suite)
        print(f"{suite.name}: {len(suite.cases)} cases")
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    raise SystemExit(main())
