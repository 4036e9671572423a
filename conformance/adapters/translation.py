"""A dataset's documents as plain references, for libraries that do not read manifests.

Nothing here judges the input. What a library has no way to be told is `Unsupported`, and all else
is handed over as it stands, so that each pass and each failure is the library's own.
"""

import base64
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urljoin, urlsplit
from urllib.request import ProxyHandler, build_opener

from zchunkstore_conformance.adapting import Unsupported
from zchunkstore_conformance.resources import Json

PROFILES = ["manifest", "ranges", "integrity"]
RULES = [
    "MAN-011", "MAN-012", "MAN-013", "MAN-014", "MAN-015", "MAN-018", "MAN-019", "MAN-020",
    "MAN-023", "MAN-024", "MAN-027", "RNG-00[1-46-9]", "RNG-01*",
    "INT-01[0-356]",
]  # fmt: skip
"""The rules that are left to the library. The others are about documents that it never sees."""


_OPENER = build_opener(ProxyHandler({}))


@dataclass(frozen=True)
class Reference:
    url: str
    offset: int
    size: int


@dataclass(frozen=True)
class Array:
    metadata: Json
    """Zarr v3, without the guard."""
    chunks: dict[str, Reference | bytes]
    """By the manifest's own keys."""

    def store_key(self, path: str, key: str) -> str:
        encoding = self.metadata["chunk_key_encoding"]
        prefixed = encoding["name"] == "default"
        separator = encoding.get("configuration", {}).get("separator", "/" if prefixed else ".")
        names = ["c"] * prefixed + (key.split(".") if self.metadata["shape"] or key != "0" else [])
        return join(path, separator.join(names) or "0")


def join(*names: str) -> str:
    return "/".join(filter(None, names))


def groups_above(arrays: dict[str, Array]) -> list[str]:
    names = [path.split("/") for path in arrays if path]
    return sorted({"/".join(path[:depth]) for path in names for depth in range(len(path))})


def document(url: str) -> Any:
    try:
        with _OPENER.open(url, timeout=5) as response:
            return json.loads(response.read())
    except OSError as error:
        if isinstance(error, HTTPError) and error.code != 404:
            raise Unsupported("the library does not fetch the documents") from None
        return None
    except (ValueError, RecursionError):
        raise Unsupported("the library is not given JSON text") from None


def arrays_of(request: Json) -> dict[str, Array]:
    if request.get("options", {}).keys() - {"timeout"}:
        raise Unsupported("the library has no such option")
    document(f"{request['dataset']}/zarr.json")
    arrays = {}
    for path in _paths(request):
        folder = f"{request['dataset'].rstrip('/')}/{quote(path)}".rstrip("/")
        if (manifest := document(f"{folder}/.zchunkstore")) is not None:
            try:
                arrays[path] = _array(folder, manifest, partial(_touches, request, path))
            except (LookupError, TypeError, ValueError, AttributeError):
                raise Unsupported("the manifest does not translate into references") from None
    if not arrays:
        raise Unsupported("there is no manifest to translate")
    return arrays


def _paths(request: Json) -> Iterator[str]:
    if (url := urlsplit(request["dataset"])).scheme == "file":
        root = Path(unquote(url.path))
        for manifest in root.rglob(".zchunkstore"):
            yield "/".join(manifest.parent.relative_to(root).parts)
        return
    wanted = [request.get(member, "") for member in ("path", "key", "prefix")]
    names = [key.split("/") for key in wanted + [item["key"] for item in request.get("items", ())]]
    yield from {"/".join(key[:depth]) for key in names for depth in range(len(key) + 1)}


def _touches(request: Json, path: str, array: Array, chunk: str) -> bool:
    if request["op"] not in ("get", "get_many", "size"):
        return True
    return any(
        item["key"] == array.store_key(path, chunk) for item in request.get("items", [request])
    )


def _array(folder: str, manifest: Json, touched: Callable[[Array, str], bool]) -> Array:
    metadata = document(f"{folder}/zarr.json")
    if metadata is None or manifest.keys() - {"zchunkstore", "sources", "chunks", "revision"}:
        raise Unsupported("only plain manifests of Zarr v3 arrays are translated")
    metadata.pop("zchunkstore", None)
    urls = dict(enumerate(urljoin(f"{folder}/", s["uri"]) for s in manifest.get("sources", ())))
    chunks: dict[str, Reference | bytes] = {}
    for key, entry in manifest["chunks"].items():
        if "/" in key:
            raise Unsupported("a store's key would hide that this one is misspelled")
        # One entry that a library cannot hold would otherwise fail every case of its array.
        awkward = "stride" in entry or entry.get("size") == 0 or entry.get("data") == ""
        if awkward and not touched(Array(metadata, chunks), key):
            continue
        if entry.keys() == {"data"}:
            chunks[key] = base64.b64decode(entry["data"], validate=True)
        elif entry.keys() - {"source"} == {"offset", "size"}:
            chunks[key] = Reference(urls[entry.get("source", 0)], entry["offset"], entry["size"])
        else:
            raise Unsupported("a reference is one range of bytes")
    return Array(metadata, chunks)


def unquoted(url: str) -> str:
    """For libraries that take what follows `file://` as a plain path."""
    return unquote(url) if url.startswith("file:") else url
