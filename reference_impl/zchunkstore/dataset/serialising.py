"""From a dataset in memory to the files that hold it."""

import base64
import hashlib
from dataclasses import asdict, dataclass, field
from typing import Literal

import numpy as np

from zchunkstore.core.documents import Json, dump_json
from zchunkstore.core.errors import InvalidArgumentError
from zchunkstore.core.keys import MANIFEST_KEYS, join_path, node_path
from zchunkstore.core.manifest import Manifest, Part
from zchunkstore.core.parsing import VERSION
from zchunkstore.core.source import Attachment, Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.core.uris import child, relative
from zchunkstore.dataset.hierarchy import MANIFEST
from zchunkstore.dataset.metadata import GroupMetadata, v3_document
from zchunkstore.dataset.packed import pack
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.stored import read_attachment

ManifestForm = Literal["auto", "json", "packed"]

ATTACHMENTS = ".zattachments"
PACKED_ABOVE = 1000
"""Tables with more chunks than this are packed, unless the user picks a form."""
_INLINE_CHECKSUM_BYTES = 64


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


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

    def serialise(self, dataset: VirtualDataset) -> Files:
        nodes = {
            node_path(path): v3_document(GroupMetadata(attributes))
            for path, attributes in dataset.groups.items()
        }
        for path, array in dataset.arrays.items():
            key = join_path(node_path(path), MANIFEST)
            body = dump_json(self._manifest(array.manifest, child(self.uri, key)))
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
                base = child(self.uri, "zarr.json")
                root["zchunkstore"]["attachments"] = {
                    n: self._attach(a, base) for n, a in dataset.attachments.items()
                }
            root["zchunkstore"]["revision"] = digest(dump_json(root))[:16]
        self.files.root = dump_json(root)
        return self.files

    def _manifest(self, manifest: Manifest, base: str) -> Json:
        positions: dict[Source, int] = {}
        document = self._table(manifest.chunks.load(), positions, base)
        if manifest.parts:
            document["parts"] = [
                _part_members(part) | self._table(part.chunks.load(), positions, base)
                for part in manifest.parts
            ]
        return {"sources": [self._source(source, base) for source in positions]} | document

    def _table(self, table: ChunkTable, positions: dict[Source, int], base: str) -> Json:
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
            return {"packed": {"uri": self._attach(pages, base), **member}}
        chunks: Json = {}
        for at, (_, source, offset, size, stride, count) in zip(
            table.coordinates().tolist(), columns.T.tolist(), strict=True
        ):
            entry: Json = {"source": source} if source else {}
            entry |= {"offset": offset, "size": size}
            if source < 0:
                entry = {
                    "data": _base64((sources[-1 - source].data or b"")[offset : offset + size])
                }
            elif count > 1:
                entry |= {"stride": stride, "count": count}
            chunks[MANIFEST_KEYS.key(at)] = entry
        return {"chunks": chunks}

    def _source(self, source: Source, base: str) -> Json:
        entry: Json = {"uri": relative(base, source.uri)} if source.uri else {}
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
                entry["checksums"]["uri"] = self._attach(values, base)
        if source.stream:
            entry["stream"] = asdict(source.stream)
        if source.seek_points:
            entry["seek_points"] = {
                str(at): self._attach(points, base) for at, points in source.seek_points.items()
            }
        return entry

    def _attach(self, attachment: Attachment, base: str) -> str:
        """A reference to the attachment, which is stored under a name made from its content."""
        if isinstance(attachment, str) and attachment.startswith(self._folder):
            return relative(base, attachment)
        if attachment not in self._attached:
            data = read_attachment(self.fetcher, attachment)
            key = f"{ATTACHMENTS}/{digest(data)}"
            self.files.attachments[key] = data
            self._attached[attachment] = child(self.uri, key)
        return relative(base, self._attached[attachment])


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
