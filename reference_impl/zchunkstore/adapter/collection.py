"""Operations of the profile `collection`. spec/collections.md describes them."""

from typing import TYPE_CHECKING

from zchunkstore.core.documents import Json
from zchunkstore.dataset.attributes import plain
from zchunkstore_conformance.adapting import decode_values, encode_values

if TYPE_CHECKING:
    from zchunkstore.collection import Collection, View

PROFILES = ("collection",)


def _collection(request: Json) -> "Collection":
    from zchunkstore.collection import open_collection

    return open_collection(request["dataset"])


def _view(request: Json) -> "View":
    from zchunkstore.collection import open_view

    return open_view(request["dataset"])


def partitions(request: Json) -> Json:
    return {"partitions": _collection(request).partitions(request.get("filter"))}


def query(request: Json) -> Json:
    found = (_view(request) if request.get("view") else _collection(request)).query(
        request.get("filter"),
        axis_range=request.get("range"),
        variables=request.get("variables"),
        decode=False,
    )
    return {
        "values": {name: encode_values(item.values) for name, item in found.variables.items()},
        "attributes": plain({"": found.attrs} | {n: v.attrs for n, v in found.variables.items()}),
    }


def insert(request: Json) -> Json:
    import xarray

    variables = {
        name: (item["dimensions"], decode_values(item["values"]))
        for name, item in request["variables"].items()
    }
    written = _collection(request).insert(
        xarray.Dataset(variables),
        request.get("merge", "upsert"),
        tolerance=request.get("tolerance"),
    )
    return {"partitions": written}


def drop(request: Json) -> Json:
    return {"partitions": _collection(request).drop_partitions(request["filter"])}


def stale(request: Json) -> Json:
    return {"partitions": _view(request).stale()}


OPERATIONS = {
    f"collection_{operation.__name__}": operation
    for operation in (partitions, query, insert, drop, stale)
}
