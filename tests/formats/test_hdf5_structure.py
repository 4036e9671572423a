"""HDF5's types, attributes and links, against h5py."""

import gzip

import h5py
import numpy as np
import pytest
import xarray as xr
from h5py import h5d, h5s, h5t

import zchunkstore as zcs
from tests.formats.hdf_checks import assert_like_h5py, assert_same, indexed
from tests.formats.samples_hdf import SAMPLES
from zchunkstore.dataset.attributes import plain
from zchunkstore_conformance.server import RangeServer


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


PADDED = {"names": ["a", "b"], "formats": [">i2", "<f8"], "offsets": [9, 0], "itemsize": 16}


@pytest.mark.parametrize(
    "dtype",
    [
        "?",
        "f2",
        ">c8",
        "c16",
        "S5",
        "V3",
        PADDED,
        [("in", [("x", ">u2"), ("s", "S2")]), ("y", "f4")],
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "options", [{}, {"chunks": (2, 2), "compression": "gzip", "shuffle": True}]
)
def test_types(dtype, options, path):
    dtype = np.dtype(dtype)
    noise = np.random.default_rng(0).integers(0, 2 if dtype == "?" else 100, 15 * dtype.itemsize)
    with h5py.File(path, "w") as file:
        file.create_dataset("v", data=noise.astype("u1").view(dtype).reshape(5, 3), **options)
    assert_like_h5py(path)


def test_elements_that_are_arrays(path):
    with h5py.File(path, "w") as file:
        for name, options in (("v", {}), ("w", {"chunks": (3,), "shuffle": True})):
            dataset = file.create_dataset(name, (4,), np.dtype((">i2", (2, 3))), **options)
            dataset[...] = np.arange(24).reshape(4, 2, 3)
    assert_like_h5py(path, "v", "w", chunk_bytes=4)


@pytest.mark.parametrize("padding", [h5t.STR_SPACEPAD, h5t.STR_NULLTERM])
def test_padded_text(padding, path):
    kind = h5t.C_S1.copy()
    kind.set_size(5)
    kind.set_strpad(padding)
    stored = np.array([b"a b  ", b"ab\0xy" if padding == h5t.STR_NULLTERM else b"     ", b"abcde"])
    with h5py.File(path, "w") as file:
        h5d.create(file.id, b"v", kind, h5s.create_simple((3,))).write(
            h5s.ALL, h5s.ALL, stored, kind
        )
    assert assert_like_h5py(path)["v"][...].tolist() != stored.tolist()


def test_what_varies_in_length_is_copied(path):
    with h5py.File(path, "w") as file:
        file["text"], file["latin"] = (
            [["é", ""], ["b", "c"]],
            np.array([b"\xe9"], h5py.string_dtype("ascii")),
        )
        file.create_dataset("ragged", (2,), h5py.vlen_dtype("i2"))[0] = [1, 2, 3]
        file["links"] = np.array([file["text"].ref, h5py.Reference()], h5py.ref_dtype)
        file["table"] = np.array([(1, "one"), (2, "é")], [("n", ">i4"), ("s", h5py.string_dtype())])
    root = indexed(path)
    assert root["text"][...].tolist() == [["é", ""], ["b", "c"]]
    assert root["latin"][...].tolist() == [b"\xe9"]
    assert root["links"][...].tolist() == ["/text", ""]
    assert root["table"][...].tolist() == [(1, b"one"), (2, "é".encode())]
    ragged = xr.open_dataset(root.hierarchy.uri, engine="zchunkstore")["ragged"].values
    assert [row.tolist() for row in ragged] == [[1, 2, 3], []]


def test_large_text_is_named_unless_excluded(path):
    with h5py.File(path, "w") as file:
        file["v"], file["g/notes"] = [1, 2], ["x" * 2**20] * 2
    with pytest.raises(zcs.ZChunkStoreError, match="g/notes: its values vary in length") as caught:
        indexed(path)
    assert caught.value.code == "unreferenceable"
    assert_like_h5py(path, exclude=["g/notes"])


@pytest.mark.parametrize("place", ["attribute", "contiguous", "chunked"])
def test_a_damaged_heap_is_refused(place, path):
    with h5py.File(path, "w") as file:
        if place == "attribute":
            file.attrs["words"] = ["", "a", "b"]
        else:
            file.create_dataset("words", data=["", "a", "b"], shuffle=place == "chunked")
    data = bytearray(path.read_bytes())
    start = data.index(b"GCOL") + 16
    data[start : start + 16] = bytes(16)
    path.write_bytes(data)
    with pytest.raises(zcs.ZChunkStoreError, match="damaged: a heap"):
        indexed(path)


def test_attributes(path):
    given = {
        "text": "é", "fixed": np.bytes_("ab"), "texts": ["a", "b"], "flag": True, "big": 2**64 - 1,
        "grid": np.eye(2, dtype=">f4"), "record": np.array((1, 2.5), "i2,f8"), "one": [7],
        "null": h5py.Empty("i4"), "complex": 1 + 2j,
    }  # fmt: skip
    with h5py.File(path, "w") as file:
        file.attrs.update(given | {"link": file.create_group("g").ref})
    assert indexed(path).attrs == given | {
        "fixed": "ab", "grid": [[1, 0], [0, 1]], "record": {"f0": 1, "f1": 2.5}, "one": 7,
        "null": [], "complex": [1, 2], "link": "/g",
    }  # fmt: skip


@pytest.mark.parametrize("count", [3, 12, 700])
@pytest.mark.parametrize("options", [{}, {"track_order": True}, {"libver": "latest"}], ids=str)
def test_plain_attributes_are_read_without_h5py(count, options, path, monkeypatch):
    kinds = ["é" * 40, np.bytes_("ab"), np.float32(0.1), np.array([1, -2], ">i2"), ["a", ""], ""]
    with h5py.File(path, "w", userblock_size=512, **options) as file:
        file.attrs.update({f"a{-at}": kinds[at % len(kinds)] for at in range(count + 1)})
        del file.attrs["a-1"]
        expected = {name: plain(value) for name, value in file.attrs.items()}
    monkeypatch.setattr("zchunkstore.formats.hdf5.attributes.h5a", None)
    found = indexed(path).attrs
    assert found == expected
    assert "track_order" not in options or list(found) == list(expected)


def test_h5py_reads_attributes_that_are_huge(path):
    with h5py.File(path, "w", libver="latest") as file:
        file["x"], file["v"] = [1, 2], [3, 4]
        file["x"].make_scale()
        file["v"].dims[0].attach_scale(file["x"])
        file["v"].attrs.update(table=np.arange(9000), text="é", fixed=np.bytes_("ab"))
    array = indexed(path)["v"]
    assert array.attrs == {"table": list(range(9000)), "text": "é", "fixed": "ab"}
    assert list(array.dimension_names) == ["x"]


def test_links(path):
    with h5py.File(path.with_name("b.h5"), "w") as other:
        other["g/far"], other["back"] = [7, 8], h5py.ExternalLink("a.h5", "/")
    with h5py.File(path, "w") as file:
        file["g/v"] = [1, 2, 3]
        file["hard"], file["g/up"], file["type"] = file["g/v"], file["/"], np.dtype("i4")
        file["soft"], file["g/near"] = h5py.SoftLink("/g"), h5py.SoftLink("v")
        file["outside"], file["via"] = (
            h5py.ExternalLink("b.h5", "/"),
            h5py.SoftLink("outside/g/far"),
        )
        file["lost"], file["gone"] = h5py.SoftLink("/g/v/none"), h5py.ExternalLink("c.h5", "/x")
        file["loop"] = h5py.SoftLink("/loop")
    names = {"g/v", "g/near", "hard", "soft/v", "soft/near", "outside/g/far", "via"}
    with pytest.warns(zcs.ZChunkStoreWarning, match="leads nowhere") as warned:
        root = assert_like_h5py(path, *names)
    assert set(dict(root.arrays())) == names
    assert len(warned) == 3


def test_links_that_multiply_are_refused(path, monkeypatch):
    monkeypatch.setattr("zchunkstore.formats.hdf5.tree.MAX_ALIASES", 100)
    with h5py.File(path, "w") as file:
        group = file
        for _ in range(40):
            group["b"] = below = group.create_group("a")
            group = below
    with pytest.raises(zcs.ZChunkStoreError, match="further paths"):
        indexed(path)


def test_a_file_that_the_caller_has_open_stays_usable(path):
    with h5py.File(path, "w") as file:
        file["v"] = [1, 2]
    with h5py.File(path) as file:
        dataset = file["v"]
        assert_same(indexed(path)["v"][...], dataset[...])
    h5py.File(path, "w").close()


def test_a_file_that_is_open_for_writing_is_refused(path):
    with h5py.File(path, "w") as file:
        file["v"] = [1, 2]
        file.flush()
        with pytest.raises(zcs.ZChunkStoreError, match="open for writing"):
            indexed(path)


@pytest.mark.parametrize("name", SAMPLES)
def test_remote_and_gzipped_files_read_as_local_ones(name, tmp_path):
    path = SAMPLES[name](tmp_path)
    expected = {name: array[...] for name, array in indexed(path).arrays()}
    (packed := tmp_path / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    with RangeServer(tmp_path) as server:
        zcs.index(f"{server.url}/{path.name}", tmp_path / "remote")
        for root in (zcs.open(tmp_path / "remote"), indexed(packed)):
            for name, values in expected.items():
                assert_same(root[name][...], values)
