"""References that the real peers wrote, read back as xarray reads the files."""

import inspect
import json

import h5py
import numpy as np
import pytest
import xarray as xr

import zchunkstore as zcs
from tests.combine.archives import check, concatenated, each, opened, write
from zchunkstore.cli.main import main
from zchunkstore.interchange import convert

STORED = {"zlib": True, "chunksizes": (1, 2, 4), "dtype": "i2", "fill": -1}
BYTES = {"zarr_format": 2, "dtype": "|u1", "order": "C", "fill_value": None, "compressor": None}


@pytest.fixture
def paths(tmp_path):
    attrs = {"scale_factor": 0.5}
    return [write(tmp_path / f"a {n}.nc", [n, n + 1], attrs=attrs, **STORED) for n in (0, 2)]


@pytest.fixture
def references(paths):
    from kerchunk.combine import MultiZarrToZarr
    from kerchunk.hdf import SingleHdf5ToZarr

    singles = [SingleHdf5ToZarr(str(path), inline_threshold=10).translate() for path in paths]
    dims = {"concat_dims": ["time"], "identical_dims": ["lat", "lon"]}
    return MultiZarrToZarr(singles, inline_threshold=0, **dims).translate()


@pytest.mark.parametrize("form", ["version 0", "version 1", "parquet"])
def test_kerchunk(tmp_path, paths, references, form):
    from kerchunk.df import refs_to_dataframe

    if form == "parquet":
        refs_to_dataframe(references, str(tmp_path / "refs"), record_size=3)
    else:
        document = references if form == "version 1" else references["refs"]
        (tmp_path / "refs").write_text(json.dumps(document), "utf-8-sig")
    assert main(["convert", str(tmp_path / "refs"), "-o", str(tmp_path / "ours")]) == 0
    check(tmp_path / "ours", concatenated(paths))
    write(paths[0], [0, 1], values=np.ones((2, 3, 4)), **STORED)
    with pytest.raises(zcs.ZChunkStoreError, match="changed"):
        opened(tmp_path / "ours")


def test_kerchunk_s_embedded_strings(tmp_path):
    from kerchunk.hdf import SingleHdf5ToZarr

    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("g/s", data=["one", "é"], dtype=h5py.string_dtype())
    convert(SingleHdf5ToZarr(str(tmp_path / "a.h5")).translate(), tmp_path / "ours")
    assert zcs.open(tmp_path / "ours")["g/s"][:].tolist() == ["one", "é"]


def generated(tmp_path, **changes):
    for number in range(2):
        (tmp_path / f"part{number:02}.bin").write_bytes(bytes(range(10 * number, 10 * number + 10)))
    generator = {
        "key": "v/{{i}}.{{j}}", "url": "{{root}}/{{name(n=i)}}", "offset": "{{1 + j * 3}}",
        "length": "3", "dimensions": {"i": [0, 1], "j": {"stop": 3}},
    }  # fmt: skip
    return {
        "version": 1,
        "templates": {"root": str(tmp_path), "name": "part{{'%02d' % n}}.bin"},
        "gen": [generator | changes],
        "refs": {
            ".zgroup": '{"zarr_format": 2}',
            "v/.zarray": BYTES | {"shape": [2, 9], "chunks": [1, 3], "filters": None},
            "w/.zarray": BYTES | {"shape": [10], "chunks": [10], "filters": None},
            "w/0": ["{{root}}/part01.bin"],
        },
    }


def test_templates_and_gen(tmp_path):
    import fsspec

    document = generated(tmp_path)
    convert(document, tmp_path / "ours")
    theirs = fsspec.filesystem(
        "reference", fo=document, simple_templates=False, remote_protocol="file"
    )
    expected = b"".join(theirs.cat(f"v/{i}.{j}") for i in range(2) for j in range(3))
    assert zcs.open(tmp_path / "ours")["v"][...].tobytes() == expected
    assert zcs.open(tmp_path / "ours")["w"][...].tolist() == list(range(10, 20))


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"url": "{{root.upper()}}"}, "invalid-references"),
        ({"url": "{{open(root)}}"}, "invalid-references"),
        ({"url": "{% if i %}a{% endif %}"}, "invalid-references"),
        ({"url": "{{root * 10**9}}"}, "invalid-references"),
        ({"url": "{{'%999999999d' % i}}"}, "invalid-references"),
        ({"offset": "{{9**9**9}}"}, "invalid-references"),
        ({"offset": "8"}, "invalid-references"),
        ({"key": "v/{{i}}.{{j + 1}}"}, "invalid-chunk-key"),
        ({"dimensions": {"i": {"stop": 10**6}, "j": {"stop": 10**6}}}, "limit-exceeded"),
        ({"dimensions": 3}, "invalid-references"),
    ],
)
def test_bad_templates_are_refused(tmp_path, changes, code):
    with pytest.raises(zcs.ZChunkStoreError) as caught:
        convert(generated(tmp_path, **changes), tmp_path / "ours")
    assert caught.value.code == code
    assert not (tmp_path / "ours").exists()


def registry():
    from obspec_utils.registry import ObjectStoreRegistry
    from obstore.store import LocalStore

    return ObjectStoreRegistry({"file://": LocalStore()})


def test_a_virtualizarr_dataset(tmp_path):
    from virtualizarr import open_virtual_dataset
    from virtualizarr.parsers import HDFParser

    extra = {"h": (("lat",), [1.0, 2.0, 3.0])}
    options = {"fill": 5, "attrs": {"coordinates": "h"}, "extra": extra, "zlib": True}
    paths = [write(tmp_path / f"{n}.nc", [n, n + 1], **options) for n in (0, 2)]
    virtual = [open_virtual_dataset(path.as_uri(), registry(), HDFParser()) for path in paths]
    joined = xr.concat(virtual, "time", data_vars="minimal", coords="minimal", compat="override")
    zcs.from_virtualizarr(joined, tmp_path / "ours")
    check(tmp_path / "ours", concatenated(paths))


@pytest.mark.parametrize("options", [STORED, {"format": "NETCDF3_CLASSIC", "fill": 5}])
def test_our_scanners_are_a_virtualizarr_parser(tmp_path, options):
    from virtualizarr import open_virtual_dataset

    path = write(tmp_path / "a.nc", [0, 1, 2], **options)
    store = zcs.VirtualiZarrParser()(path.as_uri(), registry())
    xr.testing.assert_equal(xr.open_zarr(store, consolidated=False).load(), each([path])[0])
    virtual = open_virtual_dataset(path.as_uri(), registry(), zcs.VirtualiZarrParser())
    assert set(virtual.t.data.manifest.iter_nonempty_paths()) == {path.as_uri()}


@pytest.mark.parametrize("values", [np.arange(6.0).reshape(2, 3), np.float64(7)])
def test_chunks_that_virtualizarr_holds_itself(tmp_path, values):
    from virtualizarr.manifests import ChunkManifest

    from zchunkstore.formats.building import inline
    from zchunkstore.interchange.virtualizarr import _array

    if "inlined" not in inspect.signature(ChunkManifest.from_arrays).parameters:
        with pytest.raises(zcs.ZChunkStoreError, match="cannot hold copies"):
            _array(inline(values), {})
        return
    dims = ["y", "x"][: values.ndim]
    convert(xr.Dataset({"v": (dims, _array(inline(values, dims=dims), {}))}), tmp_path / "ours")
    np.testing.assert_array_equal(zcs.open(tmp_path / "ours")["v"][...], values)


def test_groups_through_virtualizarr_and_back(tmp_path):
    from virtualizarr import open_virtual_datatree

    leaf = xr.Dataset({"v": ("x", np.arange(3.0))}, {"x": [4, 5, 6]})
    tree = xr.DataTree.from_dict({"a": leaf, "a/b": leaf * 2})
    tree.to_netcdf(tmp_path / "a.nc")
    parser = zcs.VirtualiZarrParser()
    convert(
        open_virtual_datatree((tmp_path / "a.nc").as_uri(), registry(), parser), tmp_path / "ours"
    )
    xr.testing.assert_equal(xr.open_datatree(tmp_path / "ours", engine="zchunkstore"), tree)


def test_an_old_dialect_becomes_a_versioned_dataset(tmp_path):
    (tmp_path / "a.bin").write_bytes(bytes(range(8)))
    array = BYTES | {"shape": [4], "chunks": [2], "filters": None}
    chunks = {"0": {"offset": 5, "size": 2}, "1": {"offset": 1, "size": 2}}
    document = {".zgroup": {"zarr_format": 2}, "v/.zarray": array, "v/.zchunkstore": chunks}
    (tmp_path / "old.json").write_text(json.dumps(document))
    convert(tmp_path / "old.json", tmp_path / "ours", source=tmp_path / "a.bin")
    assert zcs.open(tmp_path / "ours")["v"][:].tolist() == [5, 6, 1, 2]


def test_true_is_no_offset(tmp_path):
    np.arange(4, dtype="<i4").tofile(tmp_path / "a.bin")
    array = {
        "zarr_format": 2, "shape": [1], "chunks": [1], "dtype": "<i4", "order": "C",
        "fill_value": 0, "compressor": None, "filters": None,
    }  # fmt: skip
    with pytest.raises(zcs.ZChunkStoreError, match="neither text"):
        zcs.convert({"v/.zarray": array, "v/0": [str(tmp_path / "a.bin"), True, 4]}, tmp_path / "d")
