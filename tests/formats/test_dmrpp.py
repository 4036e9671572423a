"""DMR++ documents, against h5py's reading of the files that they describe."""

import base64
import zlib

import h5py
import numpy as np
import pytest

import zchunkstore as zcs
from tests.formats.hdf_checks import assert_same, indexed
from tests.formats.samples_hdf import dmrpp_document, write_dmrpp
from tests.test_corpus import CORPUS
from zchunkstore_conformance.server import RangeServer

VALUES = np.arange(-30, 33).reshape(7, 9)


@pytest.fixture
def data(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["plain"], file["scalar"] = VALUES.astype(">f8"), np.uint16(7)
        file["bytes"] = VALUES.astype("i1")
        options = {"chunks": (3, 4), "compression": "gzip", "shuffle": True, "fletcher32": True}
        file.create_dataset("packed_bytes", data=VALUES.astype("i1"), **options)
        packed = file.create_dataset("g/packed", (7, 9), ">i2", fillvalue=-9, **options)
        packed[:6] = VALUES[:6]
        packed.id.write_direct_chunk((3, 4), VALUES[:3, :4].astype(">i2").tobytes(), filter_mask=7)
        file.create_dataset("unwritten", (2,), "f4", fillvalue=np.nan)
    return path


def assert_describes(root, data):
    with h5py.File(data) as file:
        for name in ("plain", "scalar", "bytes", "packed_bytes", "g/packed", "unwritten"):
            assert_same(root[name][...], file[name][...])


def test_data_beside_the_document(data):
    assert_describes(indexed(write_dmrpp(data)), data)


def test_older_spellings(data):
    document = write_dmrpp(data)
    text = document.read_text().replace("shuffle deflate", "deflate shuffle")
    document.write_text(text.replace("<Int8", "<Int16").replace("</Int8", "</Int16"))
    assert_describes(indexed(document), data)


def test_data_from_href_or_source(data, tmp_path):
    (tmp_path / "far").mkdir()
    moved = tmp_path / "far" / "b.h5"
    by_href = write_dmrpp(data, "far/b.h5").rename(tmp_path / "href.dmrpp")
    unnamed = write_dmrpp(data)
    data.rename(moved)
    assert_describes(indexed(by_href), moved)
    assert_describes(indexed(unnamed, source=moved), moved)
    root = indexed(unnamed)
    with pytest.raises(zcs.ZChunkStoreError, match="source="):
        root["plain"][...]
    assert_describes(zcs.open(root.hierarchy.uri, source=moved), moved)


def test_an_address_is_not_asked_until_it_is_read(data, tmp_path):
    (tmp_path / "far").mkdir()
    with RangeServer(tmp_path) as server:
        document = write_dmrpp(data, f"{server.url}/a.h5").rename(tmp_path / "far" / "b.dmrpp")
        root = indexed(document)
        assert not server.requests
        assert_describes(root, data)


def test_values_in_the_document(tmp_path):
    def encoded(data):
        return base64.b64encode(data).decode()

    numbers = np.array([1.5, -2], "<f4").tobytes()
    body = f"""<Dimension name="x" size="2"/>
    <Float32 name="compact"><Dim name="/x"/><dmrpp:compact>{encoded(numbers)}</dmrpp:compact>
      <Attribute name="range" type="Int16"><Value>1</Value><Value value="2"/></Attribute></Float32>
    <Float32 name="x"><Dim name="/x"/>
      <dmrpp:missingdata>{encoded(zlib.compress(numbers))}</dmrpp:missingdata></Float32>
    <String name="word"><dmrpp:compact>{encoded(b"abc")}</dmrpp:compact></String>
    <String name="words"><Dim size="3"/><dmrpp:vlsa><v c="2">a</v><v>b</v></dmrpp:vlsa></String>
    <Attribute name="HDF5_GLOBAL" type="Container">
      <Attribute name="title" type="String"><Value>A &amp; B</Value></Attribute></Attribute>"""
    (path := tmp_path / "a.dmrpp").write_text(dmrpp_document(body))
    root = indexed(path)
    found = {name: np.asarray(array[...]).tolist() for name, array in root.arrays()}
    assert found == {"compact": [1.5, -2], "x": [1.5, -2], "word": b"abc", "words": ["a", "a", "b"]}
    assert (root.attrs, root["compact"].attrs) == ({"title": "A & B"}, {"range": [1, 2]})
    assert list(root["compact"].dimension_names) == ["x"]


def test_truncated_data_or_document(data):
    document = write_dmrpp(data)
    for path in (data, document):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 4])
        with pytest.raises(zcs.ZChunkStoreError, match="truncated"):
            indexed(document)


@pytest.mark.corpus
@pytest.mark.parametrize(
    "path", sorted(CORPUS.glob("manifests/*.dmrpp")), ids=lambda p: p.name[:20]
)
def test_nasa_documents(path, tmp_path):
    zcs.index(path, tmp_path / "a")
    arrays = dict(zcs.open(tmp_path / "a").arrays())
    assert len(arrays) == path.read_text().count("<dmrpp:chunks")
    for name, array in arrays.items():
        assert [source.uri for source in array.hierarchy.manifest(name).sources()] == [""]
