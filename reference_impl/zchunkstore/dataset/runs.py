"""Long runs of plain references, read straight from a document's text as columns.

A JSON parser makes an object of each entry, which takes ten times as long. In a table that
`parse_with_runs` returns, a run stands under its first key for all of its entries. Whatever is
not plainly valid is left to the parser of single entries, which also says what is wrong.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from zchunkstore.core.documents import Json, parse_json
from zchunkstore.core.entries import parse_table
from zchunkstore.core.errors import ZChunkStoreError
from zchunkstore.core.keys import INDEX, Shape
from zchunkstore.core.limits import MAX_DOCUMENT_BYTES, MAX_INTEGER
from zchunkstore.core.ranges import Integers, Values
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable

_SHORTEST = 16
_UNNAMED = -1
"""The source of an entry that has no such member."""
_GAP = r"[ \t\r\n]*+"
_PREFIX = r'((?:[^"]{0,1000}?/)??(?:c\.)?)'
_LIKELY_RUN = re.compile(rb'"offset"(?:[^{}]{0,200}+\}[^{}]{0,1100}+\{){%d}' % (_SHORTEST - 1))
_KEY = re.compile(rf"{_PREFIX}({INDEX}(?:/{INDEX}){{0,40}}(?:\.{INDEX}){{0,40}})")
_FIRST_ENTRY = re.compile(f'"{_KEY.pattern}"{_GAP}:{_GAP}{{'.encode())
_SPACE = re.compile(rb"\s")
_NUMBERS_ONLY = bytes(byte if byte in b"-0123456789" else ord(" ") for byte in range(256))
_SKIPPED = b' \t\r\n{}"offsetsize'


@dataclass(frozen=True, eq=False)
class Run:
    """Entries whose keys are `prefix` and then numbers, with `separators` between those."""

    prefix: str
    separators: str
    numbers: Integers
    """A row a key."""
    references: Integers
    """A row a key: source, offset and size."""

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> "Run":
        return replace(self, numbers=self.numbers[rows], references=self.references[rows])

    def key(self, row: int = 0) -> str:
        spelled = zip(self.numbers[row].tolist(), [*self.separators, ""], strict=True)
        return self.prefix + "".join(f"{number}{after}" for number, after in spelled)

    def entries(self) -> Iterator[tuple[str, Json]]:
        for row, (source, offset, size) in enumerate(self.references.tolist()):
            named = {} if source == _UNNAMED else {"source": source}
            yield self.key(row), named | {"offset": offset, "size": size}

    def below(self, start: str) -> tuple[int, Values]:
        """How many of the numbers belong to `start`, and which keys begin like the first."""
        count = len(re.findall("[./]", start[len(self.prefix) :]))
        return count, (self.numbers[:, :count] == self.numbers[0, :count]).all(axis=1)

    def split(self, start: str) -> list["Run"]:
        """A run for each value of the numbers that belong to `start`."""
        count, alike = self.below(start)
        if alike.all():
            return [self]
        order = np.lexsort(self.numbers[:, :count].T)
        changes = np.flatnonzero(np.diff(self.numbers[order, :count], axis=0).any(axis=1)) + 1
        return [self[rows] for rows in np.split(order, changes)]

    def valid(self, source_count: int | None) -> Values:
        """Which references are. With no `source_count`, none may name a source."""
        source, offset, size = self.references.T
        listed = source == _UNNAMED if source_count is None else source.clip(0) < source_count
        return np.asarray(listed & (offset + size <= MAX_INTEGER))


def parse_with_runs(data: bytes) -> Json:
    """Like `parse_json`, for a manifest or a document that holds manifests."""
    runs: dict[str, Run] = {}
    pieces, done = [], 0
    for start, end, run in _find_runs(data) if len(data) <= MAX_DOCUMENT_BYTES else ():
        runs[token := os.urandom(16).hex()] = run
        quoted = data[start : data.index(b'"', start + 1) + 1]
        pieces += [data[done:start], quoted, f':"{token}"'.encode()]
        done = end
    if runs:
        with suppress(ZChunkStoreError):
            document = parse_json(b"".join([*pieces, data[done:]]))
            for table in (tables := _tables(document)):
                for key, value in table.items():
                    if isinstance(value, str) and value in runs and runs[value].key() == key:
                        table[key] = runs.pop(value)
            # One that is left only looked like a table, and lies in an attribute or a string.
            if not runs and all(map(_has_each_key_once, tables)):
                return document
    return parse_json(data)


def _has_each_key_once(table: Json) -> bool:
    """False also where that is hard to tell."""
    if Run not in map(type, table.values()):
        return True
    alike: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for key, entry in table.items():
        found = _KEY.fullmatch(key)
        if isinstance(entry, Run):
            # With escapes, the text may be cut into prefix and numbers at another place.
            if not found or found[1] != entry.prefix:
                return False
            alike[entry.prefix, entry.separators].append(entry.numbers)
        elif found:
            numbers = list(map(int, re.split("[./]", found[2])))
            alike[found[1], _separators(found[2])].append([numbers])
    return all(_are_distinct(np.concatenate(rows)) for rows in alike.values())


def _separators(numbers: str) -> str:
    return re.sub("[0-9]", "", numbers)


def _are_distinct(rows: Integers) -> bool:
    try:
        numbers = np.ravel_multi_index(tuple(rows.T), [column.max() + 1 for column in rows.T])
    except ValueError:
        return False
    return bool(np.diff(np.sort(numbers)).all())


def _tables(document: Json) -> list[Json]:
    """The objects that may hold references, in any dialect."""
    parts, listed = document.get("parts"), document.get("metadata")
    holders = [document, *parts] if isinstance(parts, list) else [document]
    found = [document, *(holder.get("chunks") for holder in holders if isinstance(holder, dict))]
    for holder in (document, listed) if isinstance(listed, dict) else (document,):
        found += [value for key, value in holder.items() if key.endswith(".zchunkstore")]
    return [table for table in found if isinstance(table, dict)]


def _find_runs(data: bytes) -> Iterator[tuple[int, int, Run]]:
    position = done = 0
    while likely := _LIKELY_RUN.search(data, position):
        start = likely.start()
        for mark in b'{""':
            start = max(data.rfind(mark, done, start), done)
        position = likely.end()
        if not (first := _FIRST_ENTRY.match(data, start)):
            continue
        separators = _separators(first[2].decode())
        turned = b'"size"' in data[first.end() : likely.start()]
        spaced = bool(_SPACE.search(data, first.end(2), position))
        found = _run_pattern(separators, turned, spaced).match(data, start)
        if found and found.end() > position:
            with suppress(ValueError):
                yield start, found.end(), _parse_run(found[0], found[1], separators, turned)
            position = done = found.end()


@lru_cache(maxsize=64)
def _run_pattern(separators: str, turned: bool, spaced: bool) -> re.Pattern[bytes]:
    numbers = INDEX + "".join(re.escape(separator) + INDEX for separator in separators)
    source = f'"source" : {INDEX}'
    one, other = (f'"{name}" : {INDEX}' for name in ("offset", "size")[:: -1 if turned else 1])
    rest = f"(?:{other}(?: , {source})?+|{source} , {other})"
    entry = f'{numbers}" : {{ (?:{source} , {one} , {other}|{one} , {rest}) }}'
    pattern = rf'"{_PREFIX}{entry}(?: , "\1{entry})*+'
    return re.compile(pattern.replace(" ", _GAP * spaced).encode())


def _parse_run(text: bytes, prefix: bytes, separators: str, turned: bool) -> Run:
    text = text.replace(b'"' + prefix, b'"') if prefix else text
    text = text.replace(b'"source"', b",-1")
    found = np.fromstring(text.translate(_NUMBERS_ONLY, _SKIPPED), np.int64, sep=" ")
    width, marks = len(separators) + 3, np.flatnonzero(found < 0)
    rows = np.delete(found, np.append(marks, marks + 1)) if len(marks) else found
    rows = rows.reshape(-1, width)
    references = np.full((len(rows), 3), _UNNAMED, np.int64)
    references[:, 1:] = rows[:, :-3:-1] if turned else rows[:, -2:]
    references[(marks - 2 * np.arange(len(marks)) - 1) // width, 0] = found[marks + 1]
    return Run(json.loads(b'"%s"' % prefix), separators, rows[:, :-2], references)


def expanded(entries: Json) -> Json:
    """With each run spelled out."""
    found = {key: entry for key, entry in entries.items() if not isinstance(entry, Run)}
    for run in entries.values() if len(found) < len(entries) else ():
        found.update(run.entries() if isinstance(run, Run) else ())
    return found


def separated(
    entries: Json, grid: Shape, source_count: int | None, start: str = "", separator: str = "."
) -> tuple[list[Run], Json]:
    """The valid entries of the runs, whose numbers are then coordinates, and all other entries."""
    runs, rest = [], dict(entries)
    for key, run in entries.items():
        if not isinstance(run, Run) or not grid:
            continue
        count, rows = run.below(start)
        fits = key.startswith(start) and len(start) >= len(run.prefix)
        if fits and run.separators[count:] == separator * (len(grid) - 1):
            rows &= (run.numbers[:, count:] < grid).all(axis=1) & run.valid(source_count)
            valid = run if rows.all() else run[rows]
            runs.append(replace(valid, numbers=valid.numbers[:, count:]))
            rest[key] = run[~rows]
    return runs, expanded(rest)


def with_runs(table: ChunkTable, runs: Sequence[Run], listed: Sequence[Source]) -> ChunkTable:
    """`table` with the chunks of valid runs added, which point into `listed`."""
    if not runs:
        return table
    references = np.concatenate([run.references for run in runs])
    source, offset, size = references.T
    coordinates = np.concatenate([run.numbers for run in runs])
    added = ChunkTable.build(
        table.grid, listed, coordinates=coordinates, source=source.clip(0), offset=offset, size=size
    )
    if not len(table):
        return added
    number, source, offset, size, stride, count = np.hstack([added.columns, table.columns])
    if table.sources is not listed:
        source[len(added) :] += len(listed)
        listed = [*listed, *table.sources]
    return ChunkTable.build(
        table.grid, listed, number=number, source=source, offset=offset, size=size, stride=stride,
        count=count,
    )  # fmt: skip


def quick_table(entries: Json, path: str, grid: Shape, listed: Sequence[Source]) -> ChunkTable:
    """`parse_table`, for entries among which there may be runs."""
    runs, rest = separated(entries, grid, len(listed))
    return with_runs(parse_table(rest, path, grid, listed), runs, listed)
