"""Small valid files of the HDF family, and the writers behind them."""

import ctypes
from collections.abc import Callable
from pathlib import Path

import h5py
import netCDF4
import numpy as np

_DAP_TYPES = {"i": "Int", "u": "UInt", "f": "Float"}
_DAP_FILTERS = {1: "deflate", 2: "shuffle", 3: "fletcher32"}


def write_netcdf(path, form="NETCDF4", shape=(5, 3, 7)):
    rng = np.random.default_rng(0)
    packed = {"zlib": True, "chunksizes": (1, *shape[1:])} if form.startswith("NETCDF4") else {}
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.set_auto_maskandscale(False)
        file.setncatts({"title": "Température", "empty": "", "levels": np.int16([1, 2, 3])})
        for name, length in (("time", None), ("y", shape[1]), ("x", shape[2]), ("letters", 4)):
            file.createDimension(name, length)

        def add(name, values, dims, fill_value=None, options=None, **attrs):
            variable = file.createVariable(
                name, values.dtype, dims, fill_value=fill_value, **(options or {})
            )
            variable.set_auto_maskandscale(False)
            variable.setncatts(attrs)
            variable[...] = values

        cube = ("time", "y", "x")
        add("time", np.arange(shape[0], dtype="f8"), ("time",), units="days since 2001-02-03")
        add("x", np.arange(shape[2], dtype="f4"), ("x",), units="km")
        scaling = {"scale_factor": np.float32(0.1), "add_offset": np.float32(273)}
        add("air", rng.integers(-9, 9, shape, "i2"), cube, -9, packed, **scaling)
        add(
            "rain",
            rng.integers(0, 30, shape).astype("f4"),
            cube,
            None,
            packed,
            coordinates="height",
        )
        add("flag", rng.integers(-3, 3, shape[0], "i1"), ("time",))
        add("height", np.array(2.5), ())
        add("site", np.resize(np.frombuffer(b"ab\0\0cdef", "S1"), (shape[1], 4)), ("y", "letters"))
    return path


def write_dmrpp(data, href="OPeNDAP_DMRpp_DATA_ACCESS_URL"):
    """A document beside an HDF5 file, for its numeric datasets, from what h5py reports."""

    def described(name, node):
        if isinstance(node, h5py.Group):
            return f'<Group name="{name}">{members(node)}</Group>'
        tag = f"{_DAP_TYPES[node.dtype.kind]}{8 * node.dtype.itemsize}"
        dims = "".join(f'<Dim name="/n{length}"/>' for length in node.shape)
        lengths.update(node.shape)
        return f'<{tag} name="{name}">{dims}{_storage(node)}</{tag}>'

    def members(group):
        return "".join(described(*item) for item in group.items() if _is_described(item[1]))

    lengths = set()
    with h5py.File(data) as file:
        body = members(file)
    body = "".join(f'<Dimension name="n{n}" size="{n}"/>' for n in sorted(lengths)) + body
    path = data.with_name(f"{data.name}.dmrpp")
    path.write_text(dmrpp_document(body, href))
    return path


def dmrpp_document(body, href=""):
    return (
        '<?xml version="1.0"?>\n<Dataset xmlns="http://xml.opendap.org/ns/DAP/4.0#" '
        'xmlns:dmrpp="http://xml.opendap.org/dap/dmrpp/1.0.0#" '
        f'name="granule" dmrpp:href="{href}">{body}</Dataset>'
    )


def _is_described(node):
    return isinstance(node, h5py.Group) or (node.dtype.kind in _DAP_TYPES and node.size)


def _storage(dataset):
    settings, lines = dataset.id.get_create_plist(), []
    names = [_DAP_FILTERS[settings.get_filter(at)[0]] for at in range(settings.get_nfilters())]
    if dataset.chunks:
        steps = " ".join(map(str, dataset.chunks))
        lines.append(f"<dmrpp:chunkDimensionSizes>{steps}</dmrpp:chunkDimensionSizes>")
        dataset.id.chunk_iter(
            lambda chunk: lines.append(
                f'<dmrpp:chunk offset="{chunk.byte_offset}" nBytes="{chunk.size}" '
                f'chunkPositionInArray="[{",".join(map(str, chunk.chunk_offset))}]"'
                + (f' fm="{chunk.filter_mask}"/>' if chunk.filter_mask else "/>")
            )
        )
    elif offset := dataset.id.get_offset():
        lines.append(f'<dmrpp:chunk offset="{offset}" nBytes="{dataset.nbytes}"/>')
    order = "BE" if dataset.dtype.byteorder == ">" else "LE"
    filters = f' compressionType="{" ".join(names)}"' if names else ""
    return (
        f'<dmrpp:chunks{filters} fillValue="{dataset.fillvalue}" byteOrder="{order}">'
        f"{''.join(lines)}</dmrpp:chunks>"
    )


def hdf4_library():
    from pyhdf import _hdfext

    return ctypes.CDLL(_hdfext.__file__)


def chunk_hdf4(data_set, steps, deflate):
    """pyhdf has no call for this. The C library takes a union of lengths and coder settings."""

    class Definition(ctypes.Structure):
        _fields_ = [("words", ctypes.c_int32 * 44)]

    definition = Definition()
    definition.words[: len(steps)] = steps
    definition.words[32:35] = [4, 0, 6]
    assert hdf4_library().SDsetchunk(data_set._id, definition, 3 if deflate else 1) == 0


def write_hdf4(path, shape=(9, 7)):
    from pyhdf.SD import SD, SDC

    file = SD(str(path), SDC.WRITE | SDC.CREATE)
    file.title = "A granule"
    values = np.random.default_rng(0).integers(0, 50, shape)
    for name in ("plain", "deflated", "runs", "chunked", "chunked deflated", "unwritten"):
        data_set = file.create(name, SDC.INT16, shape)
        data_set.dim(0).setname("along")
        data_set.setfillvalue(-5)
        data_set.setcal(0.5, 0, 2, 0, SDC.INT16)
        if name in ("deflated", "runs"):
            data_set.setcompress(
                *((SDC.COMP_DEFLATE, 6) if name == "deflated" else (SDC.COMP_RLE,))
            )
        if name.startswith("chunked"):
            chunk_hdf4(data_set, [max(length // 3 + 1, 1) for length in shape], "deflated" in name)
            data_set[: shape[0] // 2] = values[: shape[0] // 2].astype("i2")
        elif name != "unwritten":
            data_set[:] = (values // 40 * 257 if name == "runs" else values).astype("i2")
        data_set.endaccess()
    growing = [file.create(f"growing {at}", SDC.FLOAT64, (0, shape[1])) for at in range(2)]
    for row in range(shape[0]):
        for data_set in growing[: 1 + (row < shape[0] - 2)]:
            data_set[row] = values[row] / 4
    for data_set in growing:
        data_set.endaccess()
    file.end()
    return path


def _hdf5(libver):
    def write(folder):
        with h5py.File(path := folder / f"{libver}.h5", "w", libver=libver) as file:
            values = np.arange(180, dtype=">i2").reshape(12, 15)
            for name, largest in (("fixed", None), ("rows", (None, 15)), ("both", (None, None))):
                file.create_dataset(name, data=values, chunks=(1, 2), maxshape=largest)
            file.create_dataset("g/packed", data=values, chunks=(5, 4), compression="gzip")
            file["g"].attrs["units"] = "m"
        return path

    return write


SAMPLES: dict[str, Callable[[Path], Path]] = {
    "hdf5": _hdf5("earliest"),
    "hdf5-latest": _hdf5("latest"),
    "netcdf4": lambda folder: write_netcdf(folder / "four.nc"),
    "netcdf3": lambda folder: write_netcdf(folder / "classic.nc", "NETCDF3_CLASSIC"),
    "cdf5": lambda folder: write_netcdf(folder / "five.nc", "NETCDF3_64BIT_DATA"),
    "dmrpp": lambda folder: write_dmrpp(_hdf5("earliest")(folder)),
    "hdf4": lambda folder: write_hdf4(folder / "granule.hdf"),
}
