"""Files that librmn writes, against what librmn reads from them."""

import ast
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import zarr
import zchunkstore_fst

import zchunkstore as zcs

import_module("fstd2nc")  # It puts rpnpy on the path.
rmn = import_module("rpnpy.librmn.all")


def field(dtype="f4", shape=(40, 30), seed=0):
    ramp = np.add.outer(np.arange(shape[0]), np.arange(np.prod(shape[1:]))).reshape(shape)
    values = ramp + np.random.default_rng(seed).random(shape) - 30 * (dtype[0] != "u")
    return np.asfortranarray(values.astype(dtype))


def write(path, *records):
    """What librmn reads back, `i` last."""
    unit = rmn.fstopenall(str(path), rmn.FST_RW)
    for values, settings in records:
        sizes = dict(zip(("ni", "nj", "nk"), (*values.shape, 1), strict=False))
        header = rmn.FST_RDE_META_DEFAULT | {"nomvar": "TT", "datyp": 5, "nbits": 32}
        rmn.fstecr(unit, values, header | sizes | settings, rewrite=settings.get("rewrite", False))
    rmn.fstcloseall(unit)
    unit = rmn.fstopenall(str(path))
    found = [rmn.fstluk(key)["d"].T for key in rmn.fstinl(unit)]
    rmn.fstcloseall(unit)
    return found


def indexed(path):
    zcs.index(path, path.with_suffix(".zarr"))
    return zcs.open(path.with_suffix(".zarr"))


@pytest.mark.parametrize("shape", [(40, 30), (9, 7, 3)])
@pytest.mark.parametrize(
    ("dtype", "datyp", "nbits"),
    [
        ("u4", 0, 32), ("f4", 1, 12), ("f4", 1, 24), ("u4", 2, 1), ("u4", 2, 11), ("i4", 4, 16),
        ("i4", 4, 32), ("f4", 5, 32), ("f8", 5, 64), ("f4", 6, 16), ("f4", 129, 16),
        ("u4", 130, 12), ("f4", 133, 32), ("f4", 134, 12),
    ],
)  # fmt: skip
def test_packings(tmp_path, shape, dtype, datyp, nbits):
    (expected,) = write(tmp_path / "a.fst", (field(dtype, shape), {"datyp": datyp, "nbits": nbits}))
    if len(shape) == 3 and datyp in (129, 130, 134):
        with pytest.raises(zcs.ZChunkStoreError, match="nk 3 is not read"):
            indexed(tmp_path / "a.fst")
        return
    found = indexed(tmp_path / "a.fst")["TT"][0]
    assert found.dtype == expected.dtype
    np.testing.assert_array_equal(found, expected)


def test_records_form_a_cube_over_several_directory_pages(tmp_path):
    start = rmn.newdate(rmn.NEWDATE_PRINT2STAMP, 20200229, 6000000)
    cells = [(step, level) for step in range(100) for level in (850, 500, 1000)]
    records = [
        (field(shape=(5, 4), seed=n), {"dateo": start, "deet": 900, "npas": step, "ip1": level})
        for n, (step, level) in enumerate(cells)
    ]
    expected = np.reshape(write(tmp_path / "a.fst", *records), (100, 3, 4, 5))[:, [1, 0, 2]]
    root = indexed(tmp_path / "a.fst")
    assert root["level"][...].tolist() == [500, 850, 1000]
    assert root["time"][2].astype("M8[s]") == np.datetime64("2020-02-29T06:30")
    through_zarr = zarr.open_group(zcs.FileChunkStore(tmp_path / "a.zarr"), mode="r")
    np.testing.assert_array_equal(root["TT"][...], expected)
    np.testing.assert_array_equal(through_zarr["TT"][7], expected[7])


def test_twins_are_kept_and_deleted_records_are_not(tmp_path):
    records = [
        (field(seed=1), {"nomvar": "UU"}),
        (field(seed=2), {"nomvar": "UU", "rewrite": True, "nbits": 24, "datyp": 1}),
        (field(seed=3), {}),
        (field(seed=4), {}),
        (field(shape=(40, 1)), {"nomvar": ">>"}),
    ]
    expected = write(tmp_path / "a.fst", *records)
    arrays = dict(indexed(tmp_path / "a.fst").arrays())
    assert arrays.keys() == {"UU", "TT", "TT_1", "x_axis", "level"}
    for name, values in zip(("UU", "TT", "TT_1", "x_axis"), expected, strict=True):
        np.testing.assert_array_equal(arrays[name][...].ravel(), values.ravel())


@pytest.mark.parametrize("length", [100, 300, 20_000])
def test_a_truncated_file_is_refused(tmp_path, length):
    write(path := tmp_path / "a.fst", (field(), {}))
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(zcs.ZChunkStoreError, match="truncated"):
        indexed(path)


def test_only_public_names_are_imported():
    modules = {
        node.module
        for path in Path(zchunkstore_fst.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "zchunkstore"
    }
    assert modules == {"zchunkstore.formats"}
