"""Our datasets, read by the real peers as xarray reads the files."""

import h5py
import numpy as np
import pytest
import xarray as xr

import zchunkstore as zcs
from tests.combine.archives import check, concatenated, write
from zchunkstore.cli.main import main
from zchunkstore.indexing import update
from zchunkstore.interchange import convert

FORMS = ["kerchunk", "kerchunk-parquet", "icechunk", "zarr"]
ARCHIVES = {
    "packed": {
        "zlib": True,
        "chunksizes": (1, 2, 4),
        "dtype": "i2",
        "fill": -1,
        "attrs": {"scale_factor": 0.5},
    },
    "records": {"format": "NETCDF3_CLASSIC", "fill": 5},
    "zeros that are no fill": {"dtype": "i4", "values": np.zeros((2, 3, 4)), "fletcher32": True},
}


def through_peer(form, path, **options):
    if form == "icechunk":
        import icechunk

        storage = icechunk.local_filesystem_storage(str(path))
        prefixes = icechunk.Repository.fetch_config(storage).virtual_chunk_containers or ()
        # Icechunk 1 takes None for local files.
        access = dict.fromkeys(
            prefixes, getattr(icechunk.credentials, "LocalFileSystemAccess", None)
        )
        repository = icechunk.Repository.open(storage, authorize_virtual_chunk_access=access)
        store = repository.readonly_session("main").store
        return xr.load_dataset(store, engine="zarr", consolidated=False, **options)
    if form == "prototype":
        return xr.load_dataset(zcs.FileChunkStore(path), engine="zarr", consolidated=False)
    return xr.load_dataset(str(path), engine="zarr" if form == "zarr" else "kerchunk", **options)


def indexed(folder, one, other):
    paths = [
        write(folder / f"é {n}.nc", [n, n + 1], bounds=True, **own)
        for n, own in ((0, one), (2, other))
    ]
    zcs.index(paths, folder / "ours", concat_dim="time")
    return paths


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("archive", ARCHIVES)
def test_the_peer_reads_the_same_values(tmp_path, form, archive):
    paths = indexed(tmp_path, ARCHIVES[archive], ARCHIVES[archive])
    output = tmp_path / ("out.parquet" if "parquet" in form else "out")
    for flags in ([], ["--overwrite"]):
        assert (
            main(["convert", str(tmp_path / "ours"), "-o", str(output), "--to", form, *flags]) == 0
        )
    xr.testing.assert_equal(through_peer(form, output), concatenated(paths))
    assert main(["convert", str(tmp_path / "ours"), "-o", str(output), "--to", form]) == 1


@pytest.mark.parametrize("form", FORMS)
def test_unwritten_chunks_strings_and_scalars(tmp_path, form):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", (6,), "i2", chunks=(2,), fillvalue=7, compression="gzip")[:2] = 1
        file["s"], file["n"] = ["one", "é"], 2.5
    zcs.index(tmp_path / "a.h5", tmp_path / "ours")
    output = tmp_path / ("out.parquet" if "parquet" in form else "out")
    convert(tmp_path / "ours", output, to=form)
    theirs = through_peer(form, output)
    assert [theirs[name].values.tolist() for name in "vsn"] == [
        [1, 1, 7, 7, 7, 7],
        ["one", "é"],
        2.5,
    ]


@pytest.mark.parametrize("form", ["kerchunk", "icechunk", "prototype"])
def test_what_would_change_a_value_is_refused(tmp_path, form):
    packed = ARCHIVES["packed"]
    paths = indexed(tmp_path, packed, packed | {"attrs": {"scale_factor": 0.25}})
    with pytest.raises(zcs.ZChunkStoreError, match=r"\bt\b"):
        convert(tmp_path / "ours", tmp_path / "out", to=form)
    assert not (tmp_path / "out").exists()
    if form != "prototype":
        convert(tmp_path / "ours", tmp_path / "out", to=form, copy_below=1000)
        xr.testing.assert_equal(through_peer(form, tmp_path / "out"), concatenated(paths))


def test_a_copy_takes_anything_and_needs_no_source(tmp_path):
    paths = indexed(tmp_path, ARCHIVES["packed"], ARCHIVES["records"])
    expected = concatenated(paths)
    convert(tmp_path / "ours", tmp_path / "out", to="zarr")
    for path in paths:
        path.unlink()
    xr.testing.assert_identical(through_peer("zarr", tmp_path / "out"), expected)


def test_the_prototype_s_form(tmp_path):
    path = write(tmp_path / "a.nc", [0, 1], **ARCHIVES["packed"])
    zcs.index(path, tmp_path / "direct", zarr_format=2)
    zcs.index(path, tmp_path / "ours")
    convert(tmp_path / "ours", tmp_path / "out", to="prototype")
    for name in ("direct", "out"):
        assert (tmp_path / name / "t/.zarray").exists()
        xr.testing.assert_equal(through_peer("prototype", tmp_path / name), concatenated([path]))
    convert(tmp_path / "out", tmp_path / "back")
    check(tmp_path / "back", concatenated([path]))


def test_manifest_forms_in_place_keep_the_dataset_updatable(tmp_path):
    paths = indexed(tmp_path, ARCHIVES["packed"], ARCHIVES["packed"])
    for form in ("packed", "json", "packed"):
        convert(tmp_path / "ours", tmp_path / "ours", manifest_form=form, overwrite=True)
        assert ('"packed"' in (tmp_path / "ours/t/.zchunkstore").read_text()) == (form == "packed")
    update(tmp_path / "ours", remove=paths[0])
    check(tmp_path / "ours", concatenated(paths[1:]))


def test_a_changed_source_is_not_exported_and_no_input_is_overwritten(tmp_path):
    paths = indexed(tmp_path, {}, {})
    for target in (paths[0], tmp_path / "ours", tmp_path):
        with pytest.raises(zcs.ZChunkStoreError, match="destroy"):
            convert(tmp_path / "ours", target, to="zarr", overwrite=True)
    write(paths[1], [8, 9], bounds=True)
    with pytest.raises(zcs.ZChunkStoreError, match="changed"):
        convert(tmp_path / "ours", tmp_path / "out.json")


def test_into_an_icechunk_session_that_the_caller_commits(tmp_path):
    import icechunk

    paths = indexed(tmp_path, {}, {})
    config, store = (
        icechunk.RepositoryConfig.default(),
        icechunk.local_filesystem_store(str(tmp_path)),
    )
    config.set_virtual_chunk_container(
        icechunk.VirtualChunkContainer(f"{tmp_path.as_uri()}/", store)
    )
    storage = icechunk.local_filesystem_storage(str(tmp_path / "out"))
    session = icechunk.Repository.create(storage, config).writable_session("main")
    convert(tmp_path / "ours", session)
    session.commit("Add the archive")
    xr.testing.assert_equal(through_peer("icechunk", tmp_path / "out"), concatenated(paths))
