"""HDF5's layouts, filters and chunk indexes, against h5py."""

import ctypes
import os
import resource
import zlib

import h5py
import hdf5plugin
import numpy as np
import pytest
from h5py import h5d, h5p, h5s, h5t, h5z
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import zchunkstore as zcs
from tests.formats.hdf_checks import assert_like_h5py, assert_same, indexed
from zchunkstore.formats.hdf5 import chunks

# Importing netCDF4 points HDF5 to plugins that were built for another copy of it.
hdf5plugin.register()

FILTERS = {
    "none": {},
    "gzip": {"compression": "gzip"},
    "shuffle": {"shuffle": True},
    "all three": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "lzf": {"compression": "lzf", "shuffle": True},
    "szip": {"compression": "szip", "compression_opts": ("nn", 4)},
    "blosc": dict(hdf5plugin.Blosc("zstd", shuffle=2)),
    "blosc2": dict(hdf5plugin.Blosc2()),
    "zstd": dict(hdf5plugin.Zstd()),
    "lz4": dict(hdf5plugin.LZ4(nbytes=64)),
    "bzip2": dict(hdf5plugin.BZip2()),
    "bitshuffle": dict(hdf5plugin.Bitshuffle(cname="none")),
    "bitshuffle lz4": dict(hdf5plugin.Bitshuffle(16, "lz4")),
    "bitshuffle zstd": dict(hdf5plugin.Bitshuffle(cname="zstd")),
    "scale-offset": {"scaleoffset": 0},
    "scale-offset gzip": {"scaleoffset": 3, "compression": "gzip", "shuffle": True},
}
TYPES = ["i1", "u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">u8", "<f4", ">f4", "<f8", ">f8"]


def numbers(shape, dtype="<i4", seed=0):
    return (np.random.default_rng(seed).normal(size=shape).cumsum(-1) * 9).astype(int).astype(dtype)


@pytest.mark.parametrize("name", FILTERS)
def test_filter(name, tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        for dtype in ("<i2", ">f8", "<f4"):
            values = numbers((70, 61), dtype) + np.array(1.37).astype(dtype)
            file.create_dataset(dtype, data=values.astype(dtype), chunks=(50, 37), **FILTERS[name])
    assert_like_h5py(path, "<i2", ">f8", "<f4")


@settings(max_examples=120)
@given(data=st.data())
def test_any_dataset_and_selection(data, tmp_path_factory):
    draw, path = data.draw, tmp_path_factory.mktemp("any") / "a.h5"
    shape = draw(hnp.array_shapes(max_dims=3, max_side=13))
    steps = tuple(draw(st.integers(1, length)) for length in shape)
    largest = tuple(draw(st.sampled_from([length, length + 5, None])) for length in shape)
    name, dtype = draw(st.sampled_from(list(FILTERS))), draw(st.sampled_from(TYPES))
    options = {"chunks": steps, "maxshape": largest, **FILTERS[name]}
    if (name == "szip" and np.prod(steps) < 4) or draw(st.integers(0, 7)) == 7:
        options = {}
    libver = draw(st.sampled_from(["earliest", "v110", "latest"]))
    with h5py.File(
        path, "w", libver=libver, userblock_size=draw(st.sampled_from([0, 512]))
    ) as file:
        fill = draw(st.sampled_from([None, 7]))
        dataset = file.create_dataset("v", shape, dtype, fillvalue=fill, **options)
        written = tuple(slice(draw(st.integers(0, length // 2)), None) for length in shape)
        dataset[written] = numbers(shape, dtype, draw(st.integers(0, 9)))[written]
    array = assert_like_h5py(path, through_zarr=False, chunk_bytes=64)["v"]
    with h5py.File(path) as file:
        key = draw(hnp.basic_indices(shape))
        assert_same(array[key], file["v"][...][key])


@pytest.mark.parametrize(
    ("libver", "shape", "largest"),
    [
        ("earliest", (90, 70), None),
        ("latest", (30, 20), (40, 25)),
        ("latest", (90, 70), None),
        ("latest", (90, 70), (None, 75)),
        ("v110", (5, 9, 70), (6, None, 70)),
        ("latest", (140_000,), (None,)),
        ("v110", (120, 110), (None, None)),
    ],
)
@pytest.mark.parametrize("filters", ["none", "shuffle"])
def test_indexes_are_read_without_h5py(libver, shape, largest, filters, tmp_path, monkeypatch):
    with h5py.File(path := tmp_path / "a.h5", "w", libver=libver, userblock_size=1024) as file:
        options = {"chunks": (1,) * len(shape), "maxshape": largest, **FILTERS[filters]}
        dataset = file.create_dataset("v", shape, "i2", fillvalue=-3, **options)
        values = np.full(shape, -3, "i2")
        for rows in (slice(0, 2), slice(max(shape[0] // 3, shape[0] - 3000), None)):
            dataset[rows] = values[rows] = numbers(shape, "i2")[rows]
    monkeypatch.setattr(chunks, "from_h5py", None)
    assert_same(indexed(path)["v"][...], values)


def test_h5py_lists_chunks_where_addresses_are_short(tmp_path):
    creation = h5p.create(h5p.FILE_CREATE)
    creation.set_sizes(4, 4)
    with h5py.File(h5py.h5f.create(bytes(path := tmp_path / "a.h5"), fcpl=creation)) as file:
        file.create_dataset("v", data=numbers((20, 20)), chunks=(1, 2))
    assert_like_h5py(path, through_zarr=False)


def test_chunks_that_skipped_filters(tmp_path):
    values = numbers((3, 8))
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        options = {"chunks": (1, 8), "compression": "gzip", "shuffle": True}
        dataset = file.create_dataset("v", data=values, **options)
        dataset.id.write_direct_chunk((1, 0), values[1].tobytes(), filter_mask=0xFFFFFFFF)
        dataset.id.write_direct_chunk((2, 0), zlib.compress(values[2].tobytes()), filter_mask=1)
    assert_same(assert_like_h5py(path)["v"][...], values)


def write_low_level(path, values, kind, prepare=lambda creation: None, chunk_shape=None):
    creation = h5p.create(h5p.DATASET_CREATE)
    if chunk_shape:
        creation.set_chunk(chunk_shape)
    prepare(creation)
    with h5py.File(path, "w", libver="latest") as file:
        dataset = h5d.create(file.id, b"v", kind, h5s.create_simple(values.shape), creation)
        dataset.write(h5s.ALL, h5s.ALL, values)
    return path


def test_unfiltered_edge_chunks(tmp_path):
    def prepare(creation):
        creation.set_deflate(4)
        assert ctypes.CDLL(h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(creation.id), 2) == 0

    assert_like_h5py(
        write_low_level(tmp_path / "a.h5", numbers((7, 9)), h5t.STD_I32LE, prepare, (3, 4))
    )


def test_checksum_before_shuffle(tmp_path):
    def prepare(creation):
        creation.set_fletcher32()
        creation.set_shuffle()
        creation.set_deflate(1)

    values = numbers((7, 9), "f8")
    assert_like_h5py(write_low_level(tmp_path / "a.h5", values, h5t.IEEE_F64LE, prepare, (3, 4)))


def narrowed(kind, precision, offset):
    kind = kind.copy()
    kind.set_precision(precision)
    kind.set_offset(offset)
    return kind


def odd_float():
    kind = h5t.IEEE_F32BE.copy()
    kind.set_fields(26, 20, 6, 7, 13)
    kind.set_offset(7)
    kind.set_precision(20)
    kind.set_size(4)
    kind.set_ebias(31)
    return kind


def odd_record():
    kind = h5t.create(h5t.COMPOUND, 20)
    kind.insert(b"a", 1, narrowed(h5t.STD_I16BE, 9, 3))
    kind.insert(b"b", 4, h5t.array_create(narrowed(h5t.STD_I32LE, 17, 4), (2,)))
    kind.insert(b"c", 14, h5t.py_create(np.dtype("S3")))
    return kind


ODD = {
    "signed": lambda: narrowed(h5t.STD_I32LE, 17, 4),
    "big-endian": lambda: narrowed(h5t.STD_I64BE, 33, 9),
    "unsigned": lambda: narrowed(h5t.STD_U16LE, 12, 0),
    "float": odd_float,
    "record": odd_record,
}


@pytest.mark.parametrize("name", ODD)
@pytest.mark.parametrize("nbit", [False, True])
def test_odd_precision(name, nbit, tmp_path):
    values = numbers((7, 9)) / 7 if name == "float" else numbers((7, 9))
    if name == "record":
        columns = [values, np.stack([values, -values], -1), values.astype("S3")]
        values = np.rec.fromarrays(columns, [("a", "i4"), ("b", "i4", 2), ("c", "S3")])
    prepare = (lambda creation: creation.set_filter(h5z.FILTER_NBIT)) if nbit else id
    path = write_low_level(tmp_path / "a.h5", values, ODD[name](), prepare, nbit and (3, 5))
    array = assert_like_h5py(path, through_zarr=name != "record")["v"]
    assert_same(array[2:5, 3], array[...][2:5, 3])


@pytest.mark.parametrize("dtype", ["i1", "<u2", ">i4", "<i8", "<u8", "<f4", ">f8"])
def test_scale_offset_extremes(dtype, tmp_path):
    rng, size = np.random.default_rng(0), np.dtype(dtype).itemsize
    noise = np.frombuffer(rng.bytes(40 * size), f"u{size}")
    wide = rng.normal(size=40) * 1e18 if "f" in dtype else noise
    rows = [wide, noise >> 3, np.full(40, 5), np.full(40, 9), np.arange(40)]
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        values = np.array([row.astype(dtype) for row in rows], dtype)
        options = {"chunks": (1, 40), "fillvalue": 9, "scaleoffset": 2 if "f" in dtype else 0}
        file.create_dataset("v", data=values, **options)
    assert_like_h5py(path, through_zarr=False)


def test_compact_scalar_empty_and_unwritten(tmp_path):
    values = numbers((3, 4))
    path = write_low_level(
        tmp_path / "a.h5", values, h5t.STD_I32BE, lambda creation: creation.set_layout(h5d.COMPACT)
    )
    with h5py.File(path, "a") as file:
        file["scalar"], file["empty"], file["null"] = 2.5, np.zeros((0, 3)), h5py.Empty("f4")
        file.create_dataset("unwritten", (4, 5), "i2", fillvalue=-7)
        file.create_dataset("text", (2,), "S4", fillvalue=b"none")
    root = assert_like_h5py(path, "v", "scalar", "empty", "unwritten", "text", referenced=None)
    assert root["null"].shape == (0,)


def test_external_storage_split_inside_an_element(tmp_path):
    external = [(str(tmp_path / "a.raw"), 3, 101), (str(tmp_path / "b.raw"), 0, h5py.h5f.UNLIMITED)]
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", data=numbers((4, 5, 3), ">i4"), external=external)
    assert_like_h5py(path)
    (tmp_path / "b.raw").unlink()
    with pytest.raises(zcs.ZChunkStoreError, match=r"v: its data is in .*b\.raw, which is missing"):
        indexed(path)


def test_virtual_datasets(tmp_path):
    sources = []
    for at, options in enumerate(
        [{}, {"chunks": (4, 3), "compression": "gzip"}, {"chunks": (1, 8)}]
    ):
        with h5py.File(tmp_path / f"{at}.h5", "w") as file:
            file.create_dataset("s", data=numbers((6, 8), "i2", at), **options)
        sources.append(h5py.VirtualSource(f"{at}.h5", "s", (6, 8), "i2"))
    shapes = {"stack": (4, 6, 8), "window": (9, 9), "woven": (12, 8), "row": (8,), "flat": (48,)}
    layouts = {name: h5py.VirtualLayout(shape, "i4") for name, shape in shapes.items()}
    for at, source in enumerate(sources):
        layouts["stack"][at] = source
    layouts["window"][2:6, 1:4] = sources[1][1:5, 4:7]
    layouts["woven"][::2], layouts["woven"][1::2] = sources[:2]
    layouts["row"][:], layouts["flat"][:] = sources[2][3], sources[1]
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        for name, layout in layouts.items():
            file.create_virtual_dataset(name, layout, fillvalue=-1)
    assert_like_h5py(path, "stack", "window", "woven", "row")
    assert_like_h5py(path, "flat", referenced=False)
    (tmp_path / "0.h5").unlink()
    with pytest.raises(zcs.ZChunkStoreError, match=r"stack: its source s in 0\.h5 is missing"):
        indexed(path)


def test_virtual_dataset_with_a_file_for_each_block(tmp_path):
    for at in range(3):
        with h5py.File(tmp_path / f"{at}.h5", "w") as file:
            file["s"] = numbers((2, 4), seed=at)
    space, creation = h5s.create_simple((0, 4), (h5s.UNLIMITED, 4)), h5p.create(h5p.DATASET_CREATE)
    space.select_hyperslab((0, 0), (h5s.UNLIMITED, 1), (3, 1), (2, 4))
    creation.set_virtual(space, b"%b.h5", b"s", h5s.create_simple((2, 4)))
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        h5d.create(file.id, b"v", h5t.STD_I32LE, space, creation).close()
    assert assert_like_h5py(path)["v"].shape == (8, 4)


def test_unknown_filter_is_copied_if_small_and_else_named(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        for name, length in (("v", 16), ("large", 2**18)):
            file.create_dataset(name, data=np.arange(length, dtype="f8"), **hdf5plugin.Zfp())
    with pytest.raises(zcs.ZChunkStoreError, match="large: it uses the filter 32013"):
        indexed(path)
    assert_like_h5py(path, referenced=False, exclude=["large"])


def test_truncated_file(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["v"] = numbers((99, 99))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(zcs.ZChunkStoreError, match="truncated"):
        indexed(path)


def test_a_virtual_dataset_of_more_files_than_may_be_open(tmp_path):
    values, layout = numbers((150, 4)), h5py.VirtualLayout((150, 4), "i4")
    for at, row in enumerate(values):
        with h5py.File(tmp_path / f"{at}.h5", "w") as file:
            file["s"] = row
        layout[at] = h5py.VirtualSource(f"{at}.h5", "s", (4,))
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("v", layout)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 50, limits[1]))
    try:
        zcs.index(path, tmp_path / "a.zarr")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert_same(zcs.open(tmp_path / "a.zarr")["v"][...], values)


def test_blosc2_chunks_of_one_stored_size_stay_apart(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        values = np.arange(40).repeat(64).reshape(40, 64)
        file.create_dataset("rows", data=values, chunks=(1, 64), **FILTERS["blosc2"])
        file.create_dataset("flat", data=values.ravel(), chunks=(64,), **FILTERS["blosc2"])
    assert_like_h5py(path, "rows", "flat")


def test_attributes_that_fill_a_heap_of_several_levels(tmp_path):
    expected = {f"a{at}": numbers(300, "f8", at) for at in range(700)}
    with h5py.File(path := tmp_path / "a.h5", "w", libver="latest") as file:
        file.create_dataset("v", data=[1]).attrs.update(expected)
    zcs.index(path, tmp_path / "a.zarr")
    np.testing.assert_equal(dict(zcs.open(tmp_path / "a.zarr")["v"].attrs), expected)


def test_bitshuffle_blocks_that_compress_to_their_own_size(tmp_path):
    """Among rows from quiet to noisy, some have such a block. It is compressed all the same."""
    random = np.random.default_rng(0)
    values = random.integers(0, 2 ** np.arange(20, 33).repeat(20)[:, None], (260, 48), "u4")
    values <<= 32 - np.arange(20, 33, dtype="u4").repeat(20)[:, None]
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        made = file.create_dataset("v", data=values, chunks=(1, 48), **FILTERS["bitshuffle lz4"])
        firsts = [made.id.read_direct_chunk((row, 0))[1][12:16] for row in range(len(values))]
    assert (16 * 4).to_bytes(4) in firsts
    assert_like_h5py(path, "v", through_zarr=False)
