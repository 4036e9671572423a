"""Each fault gives the right values or an error that names the file, through every interface."""

import os
import shutil
import time

import pytest

from tests.sources.samples import READERS, VALUES, assert_right, by_open, write_source
from zchunkstore import ZChunkStoreError
from zchunkstore_conformance.faults import Fault


def expect(code, location, **options):
    for read in READERS:
        if code is None:
            assert_right(read(location, **options))
            continue
        with pytest.raises(ZChunkStoreError, match=r"a\.h5") as raised:
            read(location, **options)
        assert raised.value.code == code


def replace_file(sample):
    write_source(sample.folder / "new", VALUES[::-1])
    shutil.copystat(sample.source, sample.folder / "new")
    os.replace(sample.folder / "new", sample.source)


def by_folder(sample):
    sample.source.unlink()
    sample.source.mkdir()


CHANGES = {
    "deleted": (lambda s: s.source.unlink(), "source-missing"),
    "now a folder": (by_folder, "source-missing"),
    "truncated": (lambda s: os.truncate(s.source, 9000), "source-changed"),
    "emptied": (lambda s: os.truncate(s.source, 0), "source-changed"),
    "grown": (lambda s: os.truncate(s.source, 10**6), "source-changed"),
    "rewritten": (lambda s: s.rewrite(), "source-changed"),
    "rewritten, time restored": (lambda s: s.rewrite(keep_time=True), "source-changed"),
    "replaced, time restored": (replace_file, "source-changed"),
}


@pytest.mark.parametrize("where", ["disk", "disk, no checksums", "uploaded", "indexed by URL"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_source(sample, server, change, where):
    sample.index(
        f"{server.url}/a.h5" if where == "indexed by URL" else None,
        checksums=False if "no checksums" in where else None,
    )
    apply, code = CHANGES[change]
    apply(sample)
    expect(code, f"{server.url}/a.zarr" if where == "uploaded" else sample.dataset)


def test_an_unchanged_source(sample, server, tmp_path):
    sample.index()
    expect(None, f"{server.url}/a.zarr")
    shutil.copytree(sample.folder, tmp_path / "copy", copy_function=shutil.copyfile)
    expect(None, tmp_path / "copy/a.zarr")
    os.utime(sample.source, (5, 5))
    expect(None, sample.dataset)
    sample.folder.rename(tmp_path / "moved é#%20")
    expect(None, tmp_path / "moved é#%20/a.zarr")


STATUSES = (200, 204, 304, 403, 429, 503)
LASTING = [
    *[({"kind": kind}, "source-unavailable") for kind in (
        "ignore-range", "wrong-range", "short-body", "long-body", "gzip", "no-content-range",
        "drop", "cut", "stall", "stall-body", "trickle",
    )],
    *[({"kind": "status", "status": n}, "source-unavailable") for n in STATUSES],
    ({"kind": "status", "status": 404}, "source-missing"),
    ({"kind": "status", "status": 416}, "source-changed"),
    ({"kind": "wrong-total"}, "source-changed"),
    ({"kind": "wrong-etag"}, "source-changed"),
    ({"kind": "redirect", "to": "/a.h5"}, "source-unavailable"),
    ({"kind": "headers", "headers": {"Content-Length": "x"}}, "source-unavailable"),
]  # fmt: skip


@pytest.mark.parametrize(("fault", "code"), LASTING, ids=str)
def test_a_lasting_fault(sample, server, fault, code):
    sample.index(f"{server.url}/a.h5")
    server.faults = [Fault(file="a.h5", **fault)]
    slow = fault["kind"] in ("stall", "stall-body", "trickle", "drop", "cut")
    retried = slow or fault.get("status") in (429, 503)
    expect(code, sample.dataset, storage_options={"timeout": 0.25} if retried else None)


@pytest.mark.parametrize(
    "fault",
    [
        {"kind": "drop"},
        {"kind": "cut"},
        *({"kind": "status", "status": n} for n in (429, 500, 503)),
    ],
    ids=str,
)
def test_a_passing_fault(sample, server, fault):
    sample.index(f"{server.url}/a.h5")
    for read in READERS:
        server.faults = [Fault(file="a.h5", times=2, **fault)]
        assert_right(read(sample.dataset))


def test_a_stalled_request_is_sent_again(sample, server):
    sample.index(f"{server.url}/a.h5")
    server.faults = [Fault("stall", "a.h5", times=1)]
    assert_right(by_open(sample.dataset, storage_options={"timeout": 2}))


def test_a_trickle_runs_into_the_deadline(sample, server):
    sample.index(f"{server.url}/a.h5")
    server.faults, started = [Fault("trickle", "a.h5")], time.monotonic()
    with pytest.raises(ZChunkStoreError, match="TimeoutError"):
        by_open(sample.dataset, storage_options={"timeout": 1})
    assert time.monotonic() - started < 5


def test_retry_after(sample, server):
    sample.index(f"{server.url}/a.h5")
    server.faults = [Fault("status", "a.h5", times=1, status=429, headers={"Retry-After": "1"})]
    started = time.monotonic()
    assert_right(by_open(sample.dataset))
    assert time.monotonic() - started >= 1
    server.faults = [Fault("status", "a.h5", status=429, headers={"Retry-After": "86400"})]
    expect("source-unavailable", sample.dataset)


def test_checksums_catch_damage_on_the_way(sample, server):
    sample.index(f"{server.url}/a.h5", checksums=True)
    server.faults = [Fault("flip-bit", "a.h5")]
    expect("source-changed", sample.dataset)
