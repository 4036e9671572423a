"""From a dataset in memory to the files that hold it."""

import base64
import hashlib
from dataclasses import asdict, dataclass, field
from typing import Literal

import numpy as np

from zchunkstore.core.documents import Json, dump_json
from zchunkstore.core.errors import InvalidArgumentError
from zchunkstore.core.keys import join_path, node_path
from zchunkstore.core.manifest import Manifest, Part
from zchunkstore.core.parsing import VERSION
from zchunkstore.core.source import Attachment, Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.core.uris import child, is_absolute
from zchunkstore.dataset.hierarchy import MANIFEST
from zchunkstore.dataset.metadata import GroupMetadata, v3_document
from zchunkstore.dataset.packed import pack
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.locations import relative
from zchunkstore.sources.stored import read_attachment

ManifestForm = Literal["auto", "json", "packed"]

ATTACHMENTS = ".zattachments"
PACKED_ABOVE = 1000
"""Tables with more chunks than this are packed, unless the user picks a form."""
_INLINE_CHECKSUM_BYTES = 64


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def chunk_keys(table: ChunkTable, prefix: str = "") -> list[str]:
    """The flat key of each chunk, after `prefix`."""
    form = prefix.replace("%", "%%") + (".".join(["%d"] * len(table.grid)) or "0")
    if not table.grid:
        return [form % ()] * len(table)
    axes = np.unravel_index(table.columns[0], table.grid) if len(table) else ()
    return [form % cell for cell in zip(*(axis.tolist() for axis in axes), strict=True)]


@dataclass
class Files:
    """A dataset's files by key, in the order in which they are written."""

    attachments: dict[str, bytes] = field(default_factory=dict)
    manifests: dict[str, bytes] = field(default_factory=dict)
    metadata: dict[str, bytes] = field(default_factory=dict)
    root: bytes = b""


class Serialiser:
    def __init__(self, fetcher: Fetcher, uri: str, form: ManifestForm = "auto") -> None:
        self.fetcher, self.uri, self.form = fetcher, uri, form
        self.files = Files()
        self._folder = child(uri, ATTACHMENTS + "/")
        self._attached: dict[Attachment, str] = {}
        self._root = child(uri, "zarr.json")
        self._entries: dict[tuple[Source, str], Json] = {}

    def serialise(self, dataset: VirtualDataset) -> Files:
        nodes = {
            node_path(path): v3_document(GroupMetadata(attributes))
            for path, attributes in dataset.groups.items()
        }
        for path, array in dataset.arrays.items():
            key = join_path(node_path(path), MANIFEST)
            body = dump_json(self._manifest(array.manifest, "../" * key.count("/")))
            revision = digest(body)[:16]
            self.files.manifests[key] = (
                dump_json({"zchunkstore": VERSION, "revision": revision})[:-1] + b"," + body[1:]
            )
            nodes[path] = v3_document(
                array.metadata, revision=revision, parts=bool(array.manifest.parts)
            )
        root = nodes.pop("")
        self.files.metadata = {f"{path}/zarr.json": dump_json(node) for path, node in nodes.items()}
        if root["node_type"] == "group":
            root["consolidated_metadata"] = {
                "kind": "inline",
                "must_understand": False,
                "metadata": nodes,
            }
            if dataset.attachments:
                root["zchunkstore"]["attachments"] = {
                    n: self._attach(a, "") for n, a in dataset.attachments.items()
                }
            root["zchunkstore"]["revision"] = digest(dump_json(root))[:16]
        self.files.root = dump_json(root)
        return self.files

    def _manifest(self, manifest: Manifest, up: str) -> Json:
        """`up` leads from the manifest's folder to the root."""
        positions: dict[Source, int] = {}
        document = self._table(manifest.chunks.load(), positions, up)
        if manifest.parts:
            document["parts"] = [
                _part_members(part) | self._table(part.chunks.load(), positions, up)
                for part in manifest.parts
            ]
        return {"sources": [self._source(source, up) for source in positions]} | document

    def _table(self, table: ChunkTable, positions: dict[Source, int], up: str) -> Json:
        if (table.column("size") < 0).any():
            raise InvalidArgumentError("this is an ordinary Zarr store. Index it first")
        used = table.used_sources()
        sources = [table.sources[index] for index in used.tolist()]
        # Inline chunks are not listed among the sources, and get negative positions here.
        listed = [
            positions.setdefault(source, len(positions)) if source.data is None else -1 - at
            for at, source in enumerate(sources)
        ]
        columns = table.columns
        if listed != used.tolist():
            columns = columns.copy()
            columns[1] = np.array(listed)[used.searchsorted(columns[1])]
        threshold = {"auto": PACKED_ABOVE, "packed": 0, "json": len(table)}[self.form]
        if len(table) > threshold and min(listed) >= 0:
            pages, member = pack(ChunkTable(table.grid, (), columns))
            return {"packed": {"uri": self._attach(pages, up), **member}}
        _, source, offset, size, stride, count = columns
        entries: list[Json] = [
            {"source": at, "offset": start, "size": length}
            if at
            else {"offset": start, "size": length}
            for at, start, length in zip(*columns[1:4].tolist(), strict=True)
        ]
        for row in np.flatnonzero((source < 0) | (count > 1)).tolist():
            if source[row] < 0:
                data = sources[-1 - source[row]].data or b""
                entries[row] = {"data": _base64(data[offset[row] : offset[row] + size[row]])}
            else:
                entries[row] |= {"stride": int(stride[row]), "count": int(count[row])}
        return {"chunks": dict(zip(chunk_keys(table), entries, strict=True))}

    def _reference(self, uri: str, up: str) -> str:
        reference = relative(self._root, uri)
        return reference if not up or is_absolute(reference) else up + reference.removeprefix("./")

    def _source(self, source: Source, up: str) -> Json:
        """Made once, though every array of a file lists it."""
        entry = self._entries.setdefault((source, up), {})
        if entry:
            return entry
        if source.uri:
            entry["uri"] = self._reference(source.uri, up)
        if source.size is not None:
            entry["size"] = source.size
        if source.stamp:
            entry["stamp"] = dict(source.stamp)
        if source.checksums:
            values = source.checksums.values
            entry["checksums"] = {"algorithm": "crc32", "block_size": source.checksums.block_size}
            if isinstance(values, bytes) and len(values) <= _INLINE_CHECKSUM_BYTES:
                entry["checksums"]["data"] = _base64(values)
            else:
                entry["checksums"]["uri"] = self._attach(values, up)
        if source.stream:
            entry["stream"] = asdict(source.stream)
        if source.seek_points:
            entry["seek_points"] = {
                str(at): self._attach(points, up) for at, points in source.seek_points.items()
            }
        return entry

    def _attach(self, attachment: Attachment, up: str) -> str:
        """A reference to the attachment, which is stored under a name made from its content."""
        if isinstance(attachment, str) and attachment.startswith(self._folder):
            return self._reference(attachment, up)
        if attachment not in self._attached:
            data = read_attachment(self.fetcher, attachment)
            key = f"{ATTACHMENTS}/{digest(data)}"
            self.files.attachments[key] = data
            self._attached[attachment] = child(self.uri, key)
        return self._reference(self._attached[attachment], up)


def _part_members(part: Part) -> Json:
    vectors = {"origin": part.origin, "shape": part.shape, "chunk_shape": part.chunk_shape}
    if part.start and any(part.start):
        vectors["start"] = part.start
    encoding = {
        name: getattr(part, name) for name in ("data_type", "codecs", "fill_value", "conversion")
    }
    return {name: list(map(int, vector)) for name, vector in vectors.items()} | {
        name: value for name, value in encoding.items() if value is not None
    }


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
