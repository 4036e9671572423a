import shutil

import numpy as np
import pytest

import zchunkstore as zcs
from tests.combine.archives import LAT, LON, check, concatenated, write
from zchunkstore import indexing
from zchunkstore.cli.main import main
from zchunkstore.combine import recipe
from zchunkstore.indexing import update

MASK = {"mask": (("lat", "lon"), np.add.outer(LAT, LON))}


def month(folder, number, name=None, days=(0, 1, 2)):
    folder.mkdir(exist_ok=True)
    return write(
        folder / (name or f"m{number}.nc"), days, units=f"days since 2000-{number:02}-01",
        bounds=True, dtype="i2", fill=-1, attrs={"scale_factor": 0.1 * number}, extra=MASK,
    )  # fmt: skip


@pytest.fixture
def paths(tmp_path):
    paths = [month(tmp_path / "a", number) for number in range(1, 6)]
    zcs.index([paths[1], paths[3]], tmp_path / "a/all", concat_dim="time")
    return paths


@pytest.fixture
def scanned(monkeypatch):
    names, scan = [], recipe.scan

    def counted(uri, *more, **options):
        names.append(uri.rpartition("/")[2])
        return scan(uri, *more, **options)

    monkeypatch.setattr(recipe, "scan", counted)
    return names


def test_adds_anywhere_and_touches_only_the_new_file(tmp_path, paths, scanned):
    for path in (paths[1], paths[3]):
        path.rename(path.with_suffix(".away"))
    for at in (4, 2, 0):
        update(tmp_path / "a/all", paths[at])
    for path in (paths[1], paths[3]):
        path.with_suffix(".away").rename(path)
    assert scanned == ["m5.nc", "m3.nc", "m1.nc"]
    check(tmp_path / "a/all", concatenated(paths))


def test_files_that_are_there_already_are_passed_over(tmp_path, paths, scanned):
    paths[3].touch()
    assert main(["update", str(tmp_path / "a/all"), str(tmp_path / "a/*.nc")]) == 0
    assert scanned == ["m1.nc", "m3.nc", "m4.nc", "m5.nc"]
    check(tmp_path / "a/all", concatenated(paths))


@pytest.mark.parametrize("name", ["m2.nc", "m2_v2.nc"])
def test_replaces_only_when_asked(tmp_path, paths, name):
    newer = month(tmp_path, 2, "reprocessed.nc").rename(tmp_path / "a" / name)
    with pytest.raises(zcs.ZChunkStoreError, match="--replace") as caught:
        update(tmp_path / "a/all", newer)
    assert caught.value.code == "overlapping-coordinates"
    update(tmp_path / "a/all", newer, replace=True)
    check(tmp_path / "a/all", concatenated([newer, paths[3]]))


def test_replacing_never_drops_steps_in_silence(tmp_path, paths):
    shorter = month(tmp_path, 2, days=(0, 1))
    with pytest.raises(zcs.ZChunkStoreError, match="covers only some"):
        update(tmp_path / "a/all", shorter, replace=True)
    update(tmp_path / "a/all", shorter, remove=paths[1])
    check(tmp_path / "a/all", concatenated([shorter, paths[3]]))


def test_removes_the_file_that_supplied_what_all_share(tmp_path, paths):
    paths[1].unlink()
    assert main(["update", str(tmp_path / "a/all"), "--remove", str(tmp_path / "a/*2.nc")]) == 0
    check(tmp_path / "a/all", concatenated([paths[3]]))
    for name, words in ((paths[1], "not one of"), (paths[3], "every file")):
        with pytest.raises(zcs.ZChunkStoreError, match=words):
            update(tmp_path / "a/all", remove=name)


def test_survives_moving_and_relocating(tmp_path, paths):
    (tmp_path / "a").rename(tmp_path / "b")
    update(tmp_path / "b/all", tmp_path / "b/m1.nc")
    (tmp_path / "b/all").rename(tmp_path / "all")
    shutil.copytree(tmp_path / "b", tmp_path / "c")
    shutil.rmtree(tmp_path / "b")
    assert main(["relocate", str(tmp_path / "all"), f"{tmp_path}/", f"{tmp_path}/c/"]) == 0
    update(tmp_path / "all", tmp_path / "c/m3.nc", remove=tmp_path / "c/m1.nc")
    check(tmp_path / "all", concatenated([tmp_path / f"c/m{n}.nc" for n in (2, 3, 4)]))


def test_a_reader_keeps_the_dataset_that_it_opened(tmp_path, paths):
    reader = zcs.open(tmp_path / "a/all")
    update(tmp_path / "a/all", paths[0])
    np.testing.assert_array_equal(reader["t"][...], concatenated([paths[1], paths[3]]).t)


def test_the_slower_of_two_writers_gets_a_conflict(tmp_path, paths, monkeypatch):
    write_dataset = indexing.write_dataset

    def overtaken(*arguments, **options):
        monkeypatch.undo()
        update(tmp_path / "a/all", paths[0])
        write_dataset(*arguments, **options)

    monkeypatch.setattr(indexing, "write_dataset", overtaken)
    with pytest.raises(zcs.ZChunkStoreError) as caught:
        update(tmp_path / "a/all", paths[4])
    assert caught.value.code == "conflict"
    check(tmp_path / "a/all", concatenated([paths[0], paths[1], paths[3]]))


def test_a_dataset_of_one_file_says_how_to_make_one_that_grows(tmp_path, paths):
    zcs.index(paths[0], tmp_path / "one")
    with pytest.raises(zcs.ZChunkStoreError, match="--concat-dim"):
        update(tmp_path / "one", paths[1])


def test_a_rerun_scans_only_what_failed_or_changed(tmp_path, scanned):
    paths = [month(tmp_path, number) for number in range(1, 5)]
    paths[1].write_bytes(paths[1].read_bytes()[:2000])
    with pytest.raises(zcs.ZChunkStoreError, match=r"(?s)1 of 4 files.*m2\.nc"):
        zcs.index(paths, tmp_path / "all", concat_dim="time")
    month(tmp_path, 2)
    month(tmp_path, 4, days=(0, 5))
    with open(tmp_path / ".all.zscans", "ab") as journal:
        journal.write(b"what a killed writer left half done")
    scanned.clear()
    zcs.index(paths, tmp_path / "all", concat_dim="time")
    assert scanned == ["m2.nc", "m4.nc"]
    check(tmp_path / "all", concatenated(paths))
    assert not list(tmp_path.glob(".*"))
