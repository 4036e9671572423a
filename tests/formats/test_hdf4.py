"""HDF4, against its library."""

import ctypes

import numpy as np
import pyhdf.VS  # noqa: F401
import pytest
import zarr
from pyhdf.HDF import HC, HDF
from pyhdf.SD import SD, SDC

import zchunkstore as zcs
from tests.formats.hdf_checks import assert_same, indexed, is_referenced
from tests.formats.samples_hdf import hdf4_library, write_hdf4


def assert_like_pyhdf(path, **options):
    root, file = indexed(path, **options), SD(str(path))
    store = zcs.FileChunkStore(root.hierarchy.uri)
    assert root.attrs == file.attributes()
    for name, (dims, _, _, at) in file.datasets().items():
        expected = file.select(at)
        assert (tuple(root[name].dimension_names), root[name].attrs) == (
            dims,
            expected.attributes(),
        )
        assert_same(root[name][...], expected[:])
        assert_same(zarr.open_array(store, path=name, mode="r")[...], expected[:])
        assert is_referenced(root[name]) != bool(expected.checkempty())
    file.end()
    return root


@pytest.mark.parametrize("shape", [(9, 7), (150, 301)])
def test_storage(shape, tmp_path):
    assert_like_pyhdf(write_hdf4(tmp_path / "a.hdf", shape), chunk_bytes=20_000)


def test_types_scales_and_default_fills(tmp_path):
    file = SD(str(path := tmp_path / "a.hdf"), SDC.WRITE | SDC.CREATE)
    for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64"):
        kind = getattr(SDC, name.upper())
        file.create(f"unwritten {name}", kind, (2,)).endaccess()
        data_set = file.create(name, kind, (2, 3))
        data_set[:] = np.arange(6, dtype=name).reshape(2, 3)
        data_set.attr("range").set(kind, [1, 2])
    data_set.dim(1).setname("band")
    data_set.dim(1).setscale(SDC.INT32, [7, 8, 9])
    data_set.endaccess()
    file.end()
    assert assert_like_pyhdf(path)["band"][...].tolist() == [7, 8, 9]


def test_compressed_streams_in_linked_blocks(tmp_path):
    file = SD(str(path := tmp_path / "a.hdf"), SDC.WRITE | SDC.CREATE)
    data_sets = [file.create(name, SDC.INT32, (90, 90)) for name in "ab"]
    for data_set in data_sets:
        data_set.setcompress(SDC.COMP_DEFLATE, 6)
    for data_set in data_sets:
        data_set[:] = np.random.default_rng(0).integers(0, 2**20, (90, 90), "i4")
    for data_set in data_sets:
        data_set.endaccess()
    file.end()
    root = assert_like_pyhdf(path)
    assert any(root.hierarchy.manifest(name).parts for name in "ab")


def test_external_data_and_repeated_names(tmp_path):
    file = SD(str(path := tmp_path / "a.hdf"), SDC.WRITE | SDC.CREATE)
    for at in range(2):
        data_set = file.create("v", SDC.INT16, (3,))
        data_set.setexternalfile(str(tmp_path / f"{at}.raw"), 5)
        data_set[:] = [at, 2, 3]
        data_set.endaccess()
    file.end()
    found = {name: array[...].tolist() for name, array in indexed(path).arrays()}
    assert found == {"v": [0, 2, 3], "v_2": [1, 2, 3]}


def test_tables(tmp_path):
    file = HDF(str(path := tmp_path / "a.hdf"), HC.WRITE | HC.CREATE)
    tables = file.vstart()
    table = tables.create(
        "scan", [("time", HC.FLOAT64, 1), ("pair", HC.INT16, 2), ("id", HC.CHAR8, 3)]
    )
    table.write([[1.5, [1, 2], "ab"], [2.5, [3, 4], "cde"]])
    table.detach(), tables.end(), file.close()
    assert {name: array[...].tolist() for name, array in indexed(path)["tables"].arrays()} == {
        "scan.time": [1.5, 2.5],
        "scan.pair": [[1, 2], [3, 4]],
        "scan.id": [b"ab", b"cde"],
    }


def test_the_older_interface(tmp_path):
    library, values = hdf4_library(), np.arange(6, dtype="f4").reshape(2, 3)
    lengths = (ctypes.c_int32 * 2)(2, 3)
    library.DFSDsetdims(2, lengths), library.DFSDsetdatastrs(b"Rain", b"mm", b"", b"")
    path = tmp_path / "a.hdf"
    assert library.DFSDputdata(bytes(path), 2, lengths, values.tobytes()) == 0
    ((name, array),) = indexed(path).arrays()
    assert SD(str(path)).datasets()[name][1] == array.shape
    assert array.attrs == {"long_name": "Rain", "units": "mm"}
    assert_same(array[...], values)


def test_a_coding_without_a_codec_is_named(tmp_path):
    file = SD(str(path := tmp_path / "a.hdf"), SDC.WRITE | SDC.CREATE)
    data_set = file.create("v", SDC.INT16, (3,))
    data_set.setcompress(SDC.COMP_SKPHUFF, 2)
    data_set[:] = [1, 2, 3]
    data_set.endaccess(), file.end()
    with pytest.raises(zcs.ZChunkStoreError, match="v: its skipping Huffman coding has no codec"):
        indexed(path)


def test_truncated_file(tmp_path):
    path = write_hdf4(tmp_path / "a.hdf")
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(zcs.ZChunkStoreError, match="truncated"):
        indexed(path)
