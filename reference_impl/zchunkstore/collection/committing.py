"""Replacing a partition so that readers see one state of it, whenever the writer dies.

zcollection looks for each chunk at a fixed key, so chunks are overwritten where they lie:

1. copy the chunks about to be overwritten to `.retired`;
2. mark `.zmetadata` as interrupted (for a new partition: write one with no rows);
3. write the chunks;
4. replace `.zmetadata`, which is the commit.

Each step needs only that one file is replaced atomically. Readers tell by checksums whether a
chunk belongs to the state that they hold, and take the copy if it does not.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from deflate import crc32

from zchunkstore.collection.chunks import Encoded, committed_chunk, with_checksums
from zchunkstore.collection.folder import Folder
from zchunkstore.collection.partition import (
    RECORD,
    Partition,
    StoredArray,
    parse_partition,
    read_partition,
)
from zchunkstore.collection.retired import PERIOD, RETIRED, chunk_copy, periods, retire
from zchunkstore.core.documents import dump_json
from zchunkstore.core.errors import CorruptChunkError, ZChunkStoreError
from zchunkstore.sources.threads import run_all

_SURELY_OVER = 3600
"""Seconds after which no writer can still be about to add to a period's folder."""


@dataclass(frozen=True)
class Committer:
    """Writes the partitions of one folder. Callers hold the partition's lock."""

    folder: Folder
    dimension: str

    def read(self, path: str) -> Partition | None:
        return read_partition(self.folder, path, self.dimension)

    def settled(self, path: str) -> Partition | None:
        """The committed state, after undoing what an interrupted writer left."""
        state = self.read(path)
        if state is not None and not state.rows:
            self.remove(path)
            return None
        if state is not None and state.interrupted:
            self._roll_back(state := replace(state, interrupted=False))
        return state

    def store(self, old: Partition | None, rest: Partition, arrays: Mapping[str, Encoded]) -> None:
        """Replace `old` by `rest` with these new arrays."""
        new = replace(rest, arrays={**rest.arrays, **{n: item[0] for n, item in arrays.items()}})
        chunks = {
            f"{name}/{key}": data
            for name, (_, by_key) in arrays.items()
            for key, data in by_key.items()
        }
        self._commit(old, new, chunks)

    def _commit(self, old: Partition | None, new: Partition, chunks: Mapping[str, bytes]) -> None:
        path = new.path
        documents = new.zarr_documents()
        if old is not None:
            old, chunks = self._retire(old, new, chunks)
            if old == new and not chunks:
                return
            before = old.zarr_documents()
            documents = {key: value for key, value in documents.items() if before.get(key) != value}
        with self._undoing(path):
            self._record(self._emptied(new) if old is None else replace(old, interrupted=True))
            files = {key: dump_json(document) for key, document in documents.items()}
            self.folder.put_all(path, {**chunks, **files})
            self._record(new)
        if old is not None:
            unused = old.checksums().keys() - new.checksums().keys()
            for key in [*(old.arrays.keys() - new.arrays.keys()), *unused]:
                self.folder.delete(path, key)

    def adopt(self, state: Partition) -> Partition:
        """Record checksums for a partition that has none."""
        adopted = with_checksums(self.folder, state)
        if state.foreign is not None:
            retire(self.folder, state.path, {state.foreign: adopted.record()})
            self._record(adopted)
        return adopted

    def _retire(
        self, old: Partition, new: Partition, chunks: Mapping[str, bytes]
    ) -> tuple[Partition, dict[str, bytes]]:
        """Copy what will be overwritten or removed. Gives `old` adopted, and what differs."""
        old = self.adopt(old)
        checksums, kept = old.checksums(), new.checksums()

        def keep(chunk: str) -> bool:
            """Whether the chunk is already as it should be."""
            data = self.folder.get_chunk(old.path, chunk)
            if data is None or crc32(data) != checksums[chunk]:
                return False  # Replacing a damaged chunk is the way to mend it.
            if data != chunks.get(chunk):
                retire(self.folder, old.path, {chunk_copy(chunk, checksums[chunk]): data})
            return data == chunks.get(chunk)

        affected = [chunk for chunk in checksums if chunk in chunks or chunk not in kept]
        same = dict(zip(affected, run_all(keep, affected, self.folder.in_flight), strict=True))
        return old, {chunk: data for chunk, data in chunks.items() if not same.get(chunk)}

    def _record(self, state: Partition) -> None:
        self.folder.put(f"{state.path}/{RECORD}", state.record())

    def _emptied(self, state: Partition) -> Partition:
        """A state that zcollection reads as no rows."""
        arrays = {}
        for name, array in state.arrays.items():
            if self.dimension in (dimensions := array.zattrs["_ARRAY_DIMENSIONS"]):
                shape = list(array.zarray["shape"])
                shape[dimensions.index(self.dimension)] = 0
                arrays[name] = StoredArray(array.zarray | {"shape": shape}, array.zattrs, [])
        return Partition(state.path, 0, arrays)

    @contextmanager
    def _undoing(self, path: str) -> Iterator[None]:
        """We would read the partition as it is left, but zcollection needs it put back."""
        try:
            yield
        except (Exception, KeyboardInterrupt):
            with suppress(ZChunkStoreError):
                if self.settled(path) is None:
                    self.folder.delete(path)
            raise

    def _roll_back(self, state: Partition) -> None:
        files = {key: dump_json(document) for key, document in state.zarr_documents().items()}
        for chunk, checksum in state.checksums().items():
            with suppress(CorruptChunkError):
                files[chunk] = committed_chunk(self.folder, state.path, chunk, checksum)
        self.folder.put_all(state.path, files)
        self.tidy(state)
        self._record(state)

    def leftovers(self, state: Partition) -> list[str]:
        """Files in a partition of ours that its state does not need."""
        needed = {RECORD, ".checksum/", *state.zarr_documents(), *state.checksums()}
        needed |= {key[: at + 1] for key in needed for at in range(len(key)) if key[at] == "/"}
        folders = ["", *(f"{name}/" for name in state.arrays)]
        found = (at + name for at in folders for name in self.folder.names(state.path, at[:-1]))
        return [key for key in found if key not in needed]

    def tidy(self, state: Partition) -> None:
        for key in self.leftovers(state):
            self.folder.delete(state.path, key)

    def remove(self, path: str) -> None:
        if (data := self.folder.get(path, RECORD)) is not None:
            try:
                state = parse_partition(self.folder, path, data, self.dimension)
            except ZChunkStoreError:
                state = Partition(path, 0)
            self._record(self._emptied(state))
        for name in self.folder.names(path):
            if name != RECORD:
                self.folder.delete(path, name)
        self.folder.delete(path)

    def sweep(self, retention: float) -> None:
        """Delete the copies that were made more than `retention` seconds ago."""
        now = time.time()
        for period in periods(self.folder):
            if retention and period + PERIOD + retention > now:
                continue
            below = f"{RETIRED}/{period}"
            copies = [f"{below}/{name}" for name in self.folder.names(below) if name[-1] == "/"]
            run_all(self._sweep_partition, copies, self.folder.in_flight)
            if period + _SURELY_OVER < now:
                self.folder.delete(below)

    def _sweep_partition(self, copies: str) -> None:
        path = copies.split("/")[2].replace(",", "/")
        if ".." in path.split("/"):
            return
        # The caller's change is committed. What cannot be swept now is left for the next writer.
        with suppress(ZChunkStoreError), self.folder.lock(path):
            # An interrupted partition lives on its copies until it is put back.
            self.settled(path)
            self.folder.delete(copies)
