"""zarr-python, on ordinary Zarr stores."""

from urllib.parse import unquote, urlsplit

from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore

from conformance.adapters.libraries import (
    LAYOUT_RULES,
    ordinary_array,
    serve_library,
    store_operations,
)
from zchunkstore_conformance.resources import Json


def open_store(request: Json) -> Store:
    ordinary_array(request)
    url = urlsplit(request["dataset"])
    if url.scheme == "file":
        return LocalStore(unquote(url.path), read_only=True)
    return FsspecStore.from_url(request["dataset"], read_only=True)


if __name__ == "__main__":
    operations = {"read": store_operations(open_store)["read"]}
    serve_library("zarr-python", ["zarr"], operations, profiles=["layout"], rules=LAYOUT_RULES)
