"""`zchunkstore info`."""

import argparse
import json
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from zchunkstore.cli.common import add_dataset, open_options
from zchunkstore.core.errors import ZChunkStoreError

if TYPE_CHECKING:
    from zchunkstore.arrays.nodes import Array, Group

Description = dict[str, Any]

_SOURCES_SHOWN = 5


def configure(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument("path", nargs="?", default="", help="show only this group or array")
    parser.add_argument("--attributes", action="store_true", help="show attributes too")
    parser.add_argument("--json", action="store_true", help="print everything as JSON")


def run(arguments: argparse.Namespace) -> int:
    from zchunkstore.arrays.nodes import open, open_node
    from zchunkstore.core.keys import node_path

    hierarchy = open(arguments.dataset, **open_options(arguments)).hierarchy
    path = node_path(arguments.path)
    root = _describe(open_node(hierarchy, path))
    nodes = list(_flattened(root))
    if arguments.json:
        print(json.dumps(root, indent=2))
    else:
        print("\n".join(_tree(hierarchy.name(path).rstrip("/"), root, "", arguments.attributes)))
        sources = list(dict.fromkeys(uri for node in nodes for uri in node.get("sources", ())))
        for uri in sources[:_SOURCES_SHOWN]:
            print(f"source: {uri}")
        if len(sources) > _SOURCES_SHOWN:
            print(f"and {len(sources) - _SOURCES_SHOWN} more sources")
    return int(any("error" in node for node in nodes))


def _describe(node: "Group | Array") -> Description:
    from zchunkstore.arrays.nodes import Array
    from zchunkstore.dataset.attributes import plain
    from zchunkstore.dataset.datatypes import number_json

    attributes = {"attributes": plain(node.attrs, number_json)}
    if isinstance(node, Array):
        return _describe_array(node) | attributes
    members: Description = {}
    for name in node:
        try:
            members[name] = _describe(node[name])
        except ZChunkStoreError as error:
            members[name] = {"error": f"[{error.code}] {error}"}
    return {"node_type": "group", **attributes, "members": members}


def _describe_array(array: "Array") -> Description:
    from zchunkstore.core.uris import display

    manifest = array.hierarchy.manifest(array.path)
    description: Description = {
        "node_type": "array",
        "summary": array.summary(),
        "shape": array.shape,
        "dtype": str(array.dtype),
        "chunk_shape": array.chunks,
        "dimension_names": array.dimension_names,
        "codecs": [codec["name"] for codec in array.metadata.codecs],
        "dialect": manifest.dialect,
        "grid_chunks": math.prod(array.metadata.grid),
    }
    if manifest.dialect == "zarr":
        return description
    tables = [chunks.load() for chunks in manifest.tables()]
    return description | {
        "parts": len(manifest.parts),
        "stored_chunks": sum(map(len, tables)),
        "stored_bytes": sum(int((t.column("size") * t.column("count")).sum()) for t in tables),
        "sources": [display(source.uri) or "(the caller's file)" for source in manifest.sources()],
    }


def _flattened(node: Description) -> Iterator[Description]:
    yield node
    for member in node.get("members", {}).values():
        yield from _flattened(member)


def _tree(name: str, node: Description, indent: str, attributes: bool) -> Iterator[str]:
    yield _printable(f"{name}{_label(node)}")
    members = node.get("members", {})
    if attributes:
        for key, value in node.get("attributes", {}).items():
            text = _printable(f"@{key} = {json.dumps(value, ensure_ascii=False):.200}")
            yield f"{indent}{'│' if members else ' '} {text}"
    for at, (member_name, member) in enumerate(members.items(), 1):
        branch, below = ("└── ", "    ") if at == len(members) else ("├── ", "│   ")
        first, *rest = _tree(member_name, member, indent + below, attributes)
        yield from (indent + branch + first, *rest)


def _label(node: Description) -> str:
    from tqdm import tqdm

    if "error" in node:
        return f"  error {node['error']}"
    if node["node_type"] == "group":
        return "/"
    facts = [node["summary"], *(name for name in node["codecs"] if name != "bytes")]
    if "stored_bytes" in node:
        size = (
            tqdm.format_sizeof(node["stored_bytes"], "B").replace(".00B", "B").replace(".0B", "B")
        )
        facts.append(f"{node['stored_chunks']} stored ({size})")
    if node.get("parts"):
        facts.append(f"{node['parts']} parts")
    return "  " + ", ".join(facts)


def _printable(text: str) -> str:
    """Names come from files, and must not steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
