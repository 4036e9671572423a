"""Validating and reading back what a writer left, with a small reader of the runner's own."""

import base64
import itertools
import json
import math
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from zchunkstore_conformance.resources import Json, schema_problems
from zchunkstore_conformance.values import FORMATS
from zchunkstore_conformance.workspace import Workspace

_LARGEST = 2**24
"""No case has more bytes in a chunk, or elements in an array."""


class _Invalid(Exception):
    """What the writer left breaks the spec."""


def inspect(workspace: Workspace, wanted: Json) -> Json:
    """The reply to an `inspect` step. spec/writing.md lists the members."""
    folder = workspace.folder / wanted["dataset"]
    try:
        if "file" in wanted:
            path = folder / wanted["file"]
            return {"result": {"bytes": _base64(path.read_bytes()) if path.is_file() else None}}
        nodes = _valid_nodes(folder)
        result: Json = {"paths": sorted(nodes)}
        if "path" in wanted:
            result |= _node(workspace, folder / wanted["path"], wanted.get("decode", False))
        return {"result": result}
    except _Invalid as error:
        message = str(error)
    except (OSError, ValueError, LookupError, TypeError, struct.error, zlib.error) as error:
        message = f"it cannot be read back: {error!r}"
    return {"error": {"code": "in the written dataset", "message": message}}


def _document(path: Path, *schemas: str) -> Json:
    document: Json = json.loads(path.read_bytes(), parse_constant=_not_json)
    for schema in schemas:
        for problem in schema_problems(schema, document):
            raise _Invalid(f"{path} breaks the schema {schema}: {problem}")
    return document


def _not_json(word: str) -> None:
    raise _Invalid(f"a document holds {word}, which is not JSON")


def _valid_nodes(folder: Path) -> dict[str, Json]:
    nodes = {"": _document(folder / "zarr.json", "guard")}
    for file in folder.glob("*/**/zarr.json"):
        nodes[file.parent.relative_to(folder).as_posix()] = _document(file, "guard")
    for path, node in nodes.items():
        if path and nodes.get(path.rpartition("/")[0], {}).get("node_type") != "group":
            raise _Invalid(f"there is no group above {path}")
        if node["node_type"] == "array":
            _document(folder / path / "zarr.json", "layout")
            manifest = _document(folder / path / ".zchunkstore", "manifest")
            if node["zchunkstore"].get("revision") not in (None, manifest.get("revision")):
                raise _Invalid(f"the guard and the manifest of {path} have different revisions")
    if consolidated := nodes[""].get("consolidated_metadata"):
        own = {path: _unconsolidated(node) for path, node in nodes.items() if path}
        if {path: _unconsolidated(node) for path, node in consolidated["metadata"].items()} != own:
            raise _Invalid("the consolidated metadata is not a copy of the nodes' own")
    return nodes


def _unconsolidated(node: Json) -> Json:
    return {name: value for name, value in node.items() if name != "consolidated_metadata"}


def _node(workspace: Workspace, folder: Path, decode: bool) -> Json:
    metadata = _document(folder / "zarr.json")
    if metadata["node_type"] != "array":
        return {"metadata": metadata}
    manifest = _document(folder / ".zchunkstore")
    if "packed" in manifest or manifest.get("parts"):
        raise _Invalid("the manifest needs more than the core profiles")
    base = (folder / ".zchunkstore").as_uri()
    urls = [urljoin(base, source["uri"]) for source in manifest.get("sources", [])]
    files = [_served_file(workspace, url) for url in urls]
    chunks = {key: _chunk(entry, files) for key, entry in manifest["chunks"].items()}
    inline = [key for key, entry in manifest["chunks"].items() if "data" in entry]
    result = {
        "metadata": metadata,
        "chunks": {key: _base64(data) for key, data in chunks.items()},
        "inline_bytes": sum(len(chunks[key]) for key in inline),
    }
    return result | ({"values": _values(metadata, chunks)} if decode else {})


def _served_file(workspace: Workspace, url: str) -> Path:
    parts = urlsplit(url)
    path = Path(unquote(parts.path))
    if f"{parts.scheme}://{parts.netloc}" in (server.url for server in workspace.servers.values()):
        path = workspace.folder.parent / path.relative_to("/")
    elif parts.scheme != "file":
        raise _Invalid(f"{url} is not a source that the writer was given")
    if not path.resolve().is_relative_to(workspace.folder) or not path.is_file():
        raise _Invalid(f"a source resolves to {url}, where there is no such file")
    return path


def _chunk(entry: Json, files: Sequence[Path]) -> bytes:
    if "data" in entry:
        return base64.b64decode(entry["data"], validate=True)
    offset, size, count = int(entry["offset"]), int(entry["size"]), int(entry.get("count", 1))
    if max(size, 1) * count > _LARGEST:
        raise _Invalid(f"the reference {entry} is larger than any that the writer was given")
    with files[int(entry.get("source", 0))].open("rb") as file:
        pieces = []
        for piece in range(count):
            file.seek(offset + piece * int(entry.get("stride", 0)))
            pieces.append(file.read(size))
    if any(len(piece) != size for piece in pieces):
        raise _Invalid(f"the reference {entry} ends past its source")
    return b"".join(pieces)


def _values(metadata: Json, chunks: dict[str, bytes]) -> Json:
    shape, code = metadata["shape"], FORMATS[metadata["data_type"]]
    steps = metadata["chunk_grid"]["configuration"]["chunk_shape"]
    if math.prod(shape) > _LARGEST:
        raise _Invalid(f"the shape {shape} is larger than any that the writer was given")
    fill = metadata["fill_value"]
    decoded = {
        key: dict(_decode(data, metadata["codecs"], code, steps)) for key, data in chunks.items()
    }
    elements = []
    for index in itertools.product(*map(range, shape)):
        places = [divmod(at, step) for at, step in zip(index, steps, strict=True)]
        chunk = decoded.get(".".join(str(number) for number, _ in places) or "0")
        if chunk is None:
            elements.append(float(fill) if code in "efd" else fill)
        else:
            elements.append(chunk[tuple(inside for _, inside in places)])
    data = struct.pack(f"<{len(elements)}{code}", *elements)
    return {"data_type": metadata["data_type"], "shape": shape, "data": _base64(data)}


def _decode(
    data: bytes, codecs: Sequence[Json], code: str, shape: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Each element of a chunk with its index."""
    order, endian = list(range(len(shape))), "<"
    for codec in reversed(codecs):
        name, settings = codec["name"], codec.get("configuration", {})
        if name in ("gzip", "numcodecs.zlib"):
            data = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, _LARGEST)
        elif name == "numcodecs.shuffle":
            count = len(data) // settings["elementsize"]
            data = b"".join(data[at::count] for at in range(count))
        elif name == "bytes":
            endian = ">" if settings.get("endian") == "big" else "<"
        elif name == "transpose":
            order = [settings["order"][axis] for axis in order]
        else:
            raise _Invalid(f"the codec {name} is not one that this case needs")
    numbers = struct.unpack(f"{endian}{math.prod(shape)}{code}", data)
    stored = itertools.product(*(range(shape[axis]) for axis in order))
    for index, number in zip(stored, numbers, strict=True):
        yield tuple(index[order.index(axis)] for axis in range(len(shape))), number


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
