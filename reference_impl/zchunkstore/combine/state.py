"""What a combined dataset remembers of each file, so that an update scans only new files.

Sources are not stored here but pointed to, as "the source of this chunk of that manifest". So
whatever `relocate` or a move does to the manifests holds for the members too.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import zstandard

from zchunkstore.combine.errors import NotCombinedError
from zchunkstore.combine.members import Member
from zchunkstore.combine.recipe import Recipe
from zchunkstore.combine.records import BundleReader, BundleWriter
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import (
    InvalidMetadataError,
    LimitExceededError,
    UnsupportedFeatureError,
)
from zchunkstore.core.source import Source
from zchunkstore.core.uris import child, display, resolve
from zchunkstore.dataset.attributes import plain
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.locations import relative
from zchunkstore.sources.stored import read_attachment

ATTACHMENT = "members"
_VERSION = 1
MAX_STATE_BYTES = 2**32

Pointer = tuple[str, int, int]
"""An array's path, one of its tables, and a row."""


def remember(dataset: VirtualDataset, uri: str, members: Sequence[Member], recipe: Recipe) -> None:
    """Attach the members to the dataset that was combined from them, and is to lie at `uri`."""
    by_array, anywhere = _pointers(dataset)
    writer, base = BundleWriter(), child(uri, "zarr.json")

    def pointer(path: str, source: Source) -> Pointer | None:
        return by_array.get((path, source)) or anywhere.get(source)

    records = []
    for member in members:
        record = writer.member(member, pointer)
        anchor = next((source for source in _sources(member) if source in anywhere), None)
        record["anchor"] = anywhere[anchor] if anchor else None
        # A file that is its own anchor may be renamed as well as moved.
        own = anchor and anchor.uri == member.file.uri
        record["file"][0] = "" if own else relative(anchor.uri if anchor else base, member.file.uri)
        for entry in _spelled_out(record):
            entry["uri"] = relative(anchor.uri if anchor else base, entry["uri"])
        records.append(record)
    data = writer.finish({"version": _VERSION, "recipe": plain(asdict(recipe)), "members": records})
    if len(data) > MAX_STATE_BYTES:
        raise LimitExceededError("these files have too many chunks for one dataset. Make several")
    dataset.attachments[ATTACHMENT] = zstandard.ZstdCompressor(write_checksum=True).compress(data)


def _sources(member: Member) -> list[Source]:
    manifests = [variable.manifest for variable in member.variables.values() if variable.manifest]
    return [s for found in manifests for chunks in found.tables() for s in chunks.load().sources]


def _spelled_out(record: Json) -> list[Json]:
    """The sources that no manifest has: those of variables that another file supplies."""
    return [
        source
        for variable in record["variables"].values()
        for _, sources, _ in variable.get("tables", ())
        for source in sources
        if isinstance(source, dict) and "uri" in source
    ]


def _pointers(
    dataset: VirtualDataset,
) -> tuple[dict[tuple[str, Source], Pointer], dict[Source, Pointer]]:
    by_array: dict[tuple[str, Source], Pointer] = {}
    for path, array in dataset.arrays.items():
        for at, chunks in enumerate(array.manifest.tables()):
            table = chunks.load()
            if len(table.sources) == 1:
                used, rows = ([0], [0]) if len(table) else ([], [])
            else:
                used, rows = (n.tolist() for n in np.unique(table.columns[1], return_index=True))
            for position, row in zip(used, rows, strict=True):
                if table.sources[position].data is None:
                    by_array.setdefault((path, table.sources[position]), (path, at, row))
    return by_array, {source: pointer for (_, source), pointer in by_array.items()}


def recall(
    dataset: VirtualDataset, uri: str, fetcher: Fetcher, reader: BundleReader
) -> tuple[list[Member], Recipe]:
    if ATTACHMENT not in dataset.attachments:
        raise NotCombinedError(
            f"{display(uri)} was not combined from files, so it cannot be updated. "
            "Index them with --concat-dim (concat_dim=)"
        )
    data = read_attachment(fetcher, dataset.attachments[ATTACHMENT])
    tables = {
        path: [chunks.load() for chunks in array.manifest.tables()]
        for path, array in dataset.arrays.items()
    }

    def source(entry: Any) -> Source:
        if isinstance(entry, dict):
            return reader.source(entry)
        table = tables[entry[0]][entry[1]]
        found: Source = table.sources[table.columns[1, entry[2]]]
        return found

    def member(record: Json) -> Member:
        base = source(record["anchor"]).uri if record["anchor"] else child(uri, "zarr.json")
        for entry in _spelled_out(record):
            entry["uri"] = resolve(base, entry["uri"])
        found = reader.member(record, fetcher, source)
        if not found.file.uri:
            found.file = replace(source(record["anchor"]), stream=None)
        else:
            found.file = replace(found.file, uri=resolve(base, found.file.uri).rstrip("/"))
        return found

    try:
        if not 0 <= zstandard.frame_content_size(data) <= MAX_STATE_BYTES:
            raise ValueError("its size is not stated, or too large")
        document = reader.open(zstandard.decompress(data))
        if document["version"] != _VERSION:
            raise UnsupportedFeatureError(f"updating {display(uri)} needs a newer zchunkstore")
        recipe = document["recipe"]
        recipe |= {name: tuple(recipe[name]) for name in ("dims", "exclude")}
        return [member(record) for record in document["members"]], Recipe(**recipe)
    except (zstandard.ZstdError, ValueError, LookupError, TypeError, OverflowError) as error:
        raise InvalidMetadataError(
            f"the list of files in {display(uri)} is damaged ({error}). Index them again"
        ) from error
