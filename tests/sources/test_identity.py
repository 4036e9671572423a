import os
import shutil
import subprocess
import sys
import zlib

import h5py
import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st

import zchunkstore as zcs
from tests.sources.samples import VALUES, assert_right, by_open
from zchunkstore.cli.main import main
from zchunkstore.core.errors import (
    InvalidArgumentError,
    SourceChangedError,
    SourceMissingError,
)
from zchunkstore.formats import scanning
from zchunkstore.relocation import relocate
from zchunkstore.sources import fetcher as fetcher_module
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.identity import Sealer, within
from zchunkstore.verification import verify

DATA = np.random.default_rng(1).bytes(2**20 + 70_001)


def sealed(fetcher, source, checksums):
    """One source as a manifest records it."""
    return within(Sealer(fetcher, checksums).seal([source])[source.uri], source)


@pytest.fixture(scope="module")
def touched(tmp_path_factory):
    """A file whose stamp no longer matches, with its checksums in a file of their own."""
    from dataclasses import replace

    path = tmp_path_factory.mktemp("touched") / "a"
    path.write_bytes(DATA)
    fetcher = Fetcher(path.as_uri())
    source = sealed(fetcher, fetcher.identify(path.as_uri()), None)
    size = source.checksums.block_size
    expected = [zlib.crc32(DATA[at : at + size]) for at in range(0, len(DATA), size)]
    assert np.frombuffer(source.checksums.values, "<u4").tolist() == expected
    (sums := path.with_name("sums")).write_bytes(source.checksums.values)
    os.utime(path, (5, 5))
    return replace(source, checksums=replace(source.checksums, values=sums.as_uri()))


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, len(DATA)), st.integers(0, 200_000)), max_size=5),
    st.sampled_from([3, 2**14]),
)
def test_checked_reads_return_exactly_the_ranges(touched, ranges, page):
    ranges = [(offset, min(size, len(DATA) - offset)) for offset, size in ranges]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fetcher_module, "_PAGE", page)
        pieces = Fetcher(touched.uri).read(touched, ranges)
    assert list(map(bytes, pieces)) == [DATA[offset : offset + size] for offset, size in ranges]


def test_sealing_reports_progress(touched):
    fetcher, reports = Fetcher(touched.uri), []
    Sealer(fetcher, True, lambda *report: reports.append(report)).seal(
        [fetcher.identify(touched.uri)]
    )
    assert len(reports) == 2 and reports[-1] == (len(DATA), len(DATA))


def test_only_the_touched_blocks_matter(sample):
    array = zcs.open(sample.index().dataset)["v"]
    assert_right(array[...])
    sample.rewrite()
    np.testing.assert_array_equal(array[0], VALUES[0])
    with pytest.raises(SourceChangedError):
        array[5, 100]


@pytest.mark.parametrize("checksums", [None, False])
@pytest.mark.parametrize("before", [True, False])
def test_a_change_during_indexing(sample, monkeypatch, checksums, before):
    scan_file = scanning.scan_file

    def scan_and_change(*arguments):
        if before:
            os.truncate(sample.source, 100)
        dataset = scan_file(*arguments)
        sample.rewrite(keep_time=True)
        return dataset

    monkeypatch.setattr(scanning, "scan_file", scan_and_change)
    with pytest.raises(SourceChangedError, match=r"a\.h5 changed while"):
        sample.index(checksums=checksums)
    assert not sample.dataset.exists()


def test_without_checksums_a_copy_needs_its_time_or_the_named_command(sample, tmp_path):
    sample.index(checksums=False)
    shutil.copytree(sample.folder, tmp_path / "copy")
    assert_right(by_open(tmp_path / "copy/a.zarr"))
    os.utime(sample.source, (5, 5))
    with pytest.raises(SourceChangedError, match="relocate DATASET --trust --checksums"):
        by_open(sample.dataset)
    assert main(["relocate", str(sample.dataset)]) == 1
    assert main(["relocate", str(sample.dataset), "--trust", "--checksums"]) == 0
    os.utime(sample.source, (6, 6))
    assert_right(by_open(sample.dataset))


@pytest.mark.parametrize("checksums", [None, False])
def test_relocate_checks_the_new_file(sample, server, tmp_path, checksums):
    sample.index(checksums=checksums)
    before = sample.stored_text()
    (tmp_path / "new").mkdir()
    with pytest.raises(SourceMissingError):
        relocate(sample.dataset, {sample.folder: tmp_path / "new"})
    with pytest.raises(InvalidArgumentError, match=r"a\.h5"):
        relocate(sample.dataset, {tmp_path / "dat": tmp_path / "new"})
    (tmp_path / "new/a.h5").write_bytes(sample.source.read_bytes()[:-1] + b"?")
    with pytest.raises(SourceChangedError):
        relocate(sample.dataset, {sample.folder: tmp_path / "new"}, trust=True)
    assert sample.stored_text() == before
    shutil.copyfile(sample.source, tmp_path / "new/a.h5")
    assert relocate(sample.dataset, {sample.folder: tmp_path / "new"}) == 1
    assert main(["relocate", str(sample.dataset), str(tmp_path / "new"), server.url]) == 0
    shutil.rmtree(tmp_path / "new")
    assert_right(by_open(sample.dataset))


def test_mirrors(sample, server, tmp_path):
    sample.index(f"{server.url}/a.h5", checksums=True)
    server.log.clear()
    assert_right(by_open(sample.dataset, mirrors={server.url: str(sample.folder)}))
    assert not server.log
    sample.index().source.rename(tmp_path / "a.h5")
    assert_right(by_open(sample.dataset, mirrors={str(sample.folder): str(tmp_path)}))


def test_verify(sample, capsys):
    reports = []
    result = verify(sample.index().dataset, decode=True, progress=lambda *r: reports.append(r))
    assert result and result.by_checksums == 1
    assert reports[-1] == (sample.source.stat().st_size,) * 2
    sample.rewrite(keep_time=True)
    assert main(["verify", str(sample.dataset)]) == 1
    assert "[source-changed]" in capsys.readouterr().err
    assert verify(sample.index(checksums=False).dataset).by_stamp == 1
    sample.source.unlink()
    assert [problem.code for problem in verify(sample.dataset).problems] == ["source-missing"]


def test_a_combined_dataset_is_relocated_and_then_updated(tmp_path):
    def write(folder, time):
        data = xarray.Dataset({"v": (("time", "x"), VALUES[time : time + 1])}, {"time": [time]})
        data.to_netcdf(folder / f"{time}.nc", engine="h5netcdf")
        return folder / f"{time}.nc"

    (old := tmp_path / "old").mkdir()
    zcs.index([write(old, time) for time in range(7)], tmp_path / "d", concat_dim="time")
    new = old.rename(tmp_path / "new")
    assert len(verify(tmp_path / "d").problems) == 7
    assert relocate(tmp_path / "d", {old: new}) == 7
    zcs.update(tmp_path / "d", [write(new, 7)])
    assert_right(by_open(tmp_path / "d"))
    assert verify(tmp_path / "d", decode=True).by_checksums == 8


def test_verify_decodes(sample):
    with h5py.File(sample.source, "w") as file:
        file.create_dataset("v", data=VALUES, chunks=(3, 700), compression="gzip")
        file["scalar"] = 1.5
        last = file["v"].id.get_chunk_info(8).byte_offset
    assert verify(sample.index().dataset, decode=True)
    with sample.source.open("r+b") as file:
        file.seek(last + 50)
        file.write(bytes(9))
    assert verify(sample.index().dataset)
    assert [p.code for p in verify(sample.dataset, decode=True).problems] == ["corrupt-chunk"]


def test_a_name_that_the_locale_cannot_spell(sample, tmp_path):
    folder = sample.index().folder.rename(tmp_path / "é")
    code = "import sys, zchunkstore; print(zchunkstore.open(sys.argv[1])['v'][0, 0])"
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    printed = subprocess.check_output(
        [sys.executable, "-c", code, folder / "a.zarr"], env=ascii_only
    )
    assert int(printed) == VALUES[0, 0]
