"""Every problem of one manifest, as far as the document and its array's shape show them."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from zchunkstore.core.documents import Json, invalid, members, typed
from zchunkstore.core.entries import parse_entry, parse_key
from zchunkstore.core.errors import ZChunkStoreError
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import INDEX, Shape
from zchunkstore.core.limits import MAX_INTEGER
from zchunkstore.core.parsing import check_version, parse_manifest, parse_part, parse_source
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.dialects import OldKeys, chunk_entries, old_reference, old_source
from zchunkstore.dataset.metadata import ArrayMetadata
from zchunkstore.dataset.runs import Run, expanded, separated
from zchunkstore.sources.blocks import block_count
from zchunkstore.validation.report import Findings
from zchunkstore.validation.schema import check_piece

_ANY_OLD_KEY = re.compile(rf"(?:.*/)?(?:c|(?:c\.)?{INDEX}(?:\.{INDEX})*)")
_EMPTY = ChunkTable.build(())


def check_versioned(
    findings: Findings, document: Json, uri: str, array: ArrayMetadata | None
) -> None:
    """Without `array`, keys and parts are checked for all that does not depend on its shape."""
    if not check_piece(findings, "integer", 1, "$", partial(check_version, document)):
        return
    shell = _emptied(document)
    parse_shell = partial(parse_manifest, shell, uri, (), (), lambda *_: _EMPTY)
    check_piece(findings, "manifest", shell, "$", parse_shell)
    sources = _items(document, "sources")
    for at, source in enumerate(sources):
        path = f"$.sources[{at}]"
        check_piece(findings, "source", source, path, partial(_parse_source, source, path, uri))
    listed = [Source("")] * len(sources)
    _check_table(findings, document, "$", array.grid if array else None, listed)
    for at, part in enumerate(_items(document, "parts")):
        _check_part(findings, part, f"$.parts[{at}]", array, listed)


def _parse_source(entry: Any, path: str, uri: str) -> None:
    check_checksums(parse_source(entry, path, uri), path)


def check_checksums(source: Source, path: str) -> None:
    """A reader finds this out only when it needs them. Those in an attachment are not fetched."""
    if source.checksums is None:
        return
    try:
        count, values = block_count(source), source.checksums.values
    except ZChunkStoreError as error:
        raise type(error)(str(error), "INT-002", path) from None
    if isinstance(values, bytes) and len(values) != 4 * count:
        raise invalid(f"{path}.checksums", f"must have {count} values", "INT-002")


def _emptied(holder: Any) -> Any:
    """Without what is checked an item at a time."""
    if not isinstance(holder, dict):
        return holder
    kinds: dict[str, type] = {"chunks": dict, "sources": list, "parts": list}
    return holder | {name: kind() for name, kind in kinds.items() if type(holder.get(name)) is kind}


def _items(document: Json, name: str) -> list[Any]:
    found = document.get(name)
    return found if isinstance(found, list) else []


def _check_part(
    findings: Findings, part: Any, path: str, array: ArrayMetadata | None, listed: Sequence[Source]
) -> None:
    grids: list[Shape] = []

    def note_grid(holder: Json, path: str, shape: Shape, chunk_shape: Shape) -> ChunkTable:
        if ("chunks" in holder) == ("packed" in holder):
            raise invalid(path, "must have either 'chunks' or 'packed'", "MAN-010")
        typed(holder.get("chunks", {}), dict, f"{path}.chunks")
        grids.append(grid_shape(shape, chunk_shape))
        return _EMPTY

    rank = len(_items(part, "origin")) if isinstance(part, dict) else 0
    bounds = array.shape if array else (MAX_INTEGER,) * rank
    parse = partial(parse_part, part, path, bounds, note_grid)
    check_piece(findings, "part", _emptied(part), path, parse)
    if isinstance(part, dict):
        _check_table(findings, part, path, grids[0] if grids else None, listed)


def _check_table(
    findings: Findings, holder: Json, path: str, grid: Shape | None, listed: Sequence[Source]
) -> None:
    if "packed" in holder:
        packed, here = holder["packed"], f"{path}.packed"
        needed = {"uri", "depth", "offset", "size", "crc32"}
        check_piece(findings, "packed", packed, here, partial(members, packed, here, needed))
    entries = holder.get("chunks")
    if not isinstance(entries, dict) or not entries:
        return
    if grid is None:
        entries = _unless_sound(entries, len(listed), re.compile(r"[0-9.]+"))
        _check_spelling(findings, entries, f"{path}.chunks")
    else:
        entries = separated(entries, grid, len(listed))[1]
        _check_keys(findings, entries, lambda key: parse_key(key, f"{path}.chunks[{key!r}]", grid))
    for key, entry in entries.items():
        here = f"{path}.chunks[{key!r}]"
        check_piece(findings, "entry", entry, here, partial(parse_entry, entry, here, len(listed)))


def _unless_sound(entries: Json, source_count: int | None, spelling: re.Pattern[str]) -> Json:
    """Where no grid is known: the entries, or none if they are one run that has no fault."""
    match list(entries.items()):
        case [(key, Run() as run)] if spelling.fullmatch(key) and run.valid(source_count).all():
            return {}
    return expanded(entries)


def _check_keys(findings: Findings, entries: Json, parse: Callable[[str], int]) -> None:
    for key in entries:
        with findings.catching():
            parse(key)


def _check_spelling(findings: Findings, entries: Json, path: str) -> None:
    rank = next(iter(entries), "").count(".") + 1
    fits = re.compile(r"\.".join([INDEX] * rank)).fullmatch
    for key in entries:
        if not fits(key):
            message = f"is not {rank} whole numbers with dots between"
            findings.add(f"{path}[{key!r}]", "MAN-012", "invalid-chunk-key", message)


def check_unversioned(findings: Findings, document: Json, uri: str, keys: OldKeys | None) -> None:
    with findings.catching():
        old_source(document, uri)
    entries = chunk_entries(document)
    if keys is None:
        entries = _unless_sound(entries, None, _ANY_OLD_KEY)
        for key in entries:
            if not _ANY_OLD_KEY.fullmatch(key):
                findings.add(f"$[{key!r}]", "DIA-005", "invalid-chunk-key", "is not a chunk's key")
    else:
        entries = keys.separated(entries)[1]
        _check_keys(findings, entries, keys.number)
    for key, entry in entries.items():
        if isinstance(entry, dict) and "gcol_offsets" in entry:
            entry = {name: entry[name] for name in entry if name != "gcol_offsets"}
        parse = partial(old_reference, entry, key)
        check_piece(findings, "oldReference", entry, f"$[{key!r}]", parse)
