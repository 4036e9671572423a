"""Runs in zcollection's own environment: each line of input is a call, answered by a line.

Datasets travel as `.npz` files, since the two environments share no Zarr version.
"""

import json
import sys
import warnings

import distributed
import numcodecs
import numpy as np
import xarray as xr
import zcollection
from zcollection import meta, partitioning, view

_inputs = {}


def _dataset(file, compressor=None):
    if file not in _inputs:
        arrays = dict(np.load(file))
        layout = json.loads(arrays.pop("layout").item())
        _inputs[file] = xr.Dataset(
            {
                name: (dims, arrays[name], attrs)
                for name, (dims, attrs) in layout["variables"].items()
            },
            attrs=layout["attrs"],
        )
    dataset = _inputs[file]
    for variable in dataset.variables.values():
        variable.encoding["compressor"] = compressor and numcodecs.get_codec(compressor)
        if "_FillValue" in variable.attrs:
            variable.encoding["_FillValue"] = variable.attrs.pop("_FillValue")
    return dataset


def prepare(file):
    """Read a dataset now, so that a benchmark does not time that."""
    _dataset(file)


def create(path, file, date=None, sequence=None, compressor=None, chunks=None):
    dataset = zcollection.Dataset.from_xarray(_dataset(file, compressor))
    dataset.chunks = chunks or {}
    by = partitioning.Date(("time",), date) if date else partitioning.Sequence(sequence)
    zcollection.create_collection("time", dataset, by, path).insert(dataset)


def insert(path, file):
    zcollection.open_collection(path, mode="w").insert(_dataset(file))


def update(path, name):
    collection = zcollection.open_collection(path, mode="w")
    collection.update(lambda part: {name: part.variables[name].values + 1})


def add_variable(path, name):
    variable = meta.Variable(name, "float64", dimensions=("time",), fill_value=-1.0)
    zcollection.open_collection(path, mode="w").add_variable(variable)


def create_view(path, base, filters=None):
    made = zcollection.create_view(path, view.ViewReference(base), filters=filters)
    made.add_variable(meta.Variable("twice", "float64", dimensions=("time",), fill_value=-1.0))
    made.update(lambda part: {"twice": part.variables["height"].values * 2})


def load(path, file, filters=None):
    dataset = zcollection.open_collection(path).load(filters=filters).to_xarray()
    arrays = {name: item.values for name, item in dataset.variables.items()}
    np.savez(file, **{n: v.astype(str) if v.dtype == object else v for n, v in arrays.items()})
    return {"attrs": dataset.attrs, **{name: dataset[name].attrs for name in arrays}}


def total(path, filters=None, delayed=False):
    """Load everything, and give the number of rows and the sum of a sample of each variable."""
    dataset = zcollection.open_collection(path).load(filters=filters, delayed=delayed).compute()
    arrays = {name: item.array for name, item in dataset.variables.items()}
    return len(arrays.pop("time")), {name: float(v[::997].sum()) for name, v in arrays.items()}


def main():
    warnings.simplefilter("ignore")
    # Otherwise an in-process cluster looks for the machine's outward address.
    distributed.comm.inproc.global_manager._ip = "127.0.0.1"
    cluster = distributed.LocalCluster(
        processes=False, n_workers=1, threads_per_worker=2, dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False},
        silence_logs=50,
    )  # fmt: skip
    with cluster, distributed.Client(cluster, direct_to_workers=True):
        for line in sys.stdin:
            name, arguments = json.loads(line)
            try:
                reply = {"result": globals()[name](**arguments)}
            except Exception as error:
                reply = {"error": f"{type(error).__name__}: {error}"}
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
