"""`relocate`: pointing a dataset to sources that have moved, and renewing their stamps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from zchunkstore.core.errors import (
    InvalidArgumentError,
    SourceChangedError,
    SourceMissingError,
    SourceNotAllowedError,
    SourceUnavailableError,
)
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.core.uris import display
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.dataset.serialising import PACKED_ABOVE, ManifestForm
from zchunkstore.dataset.virtual import VirtualDataset, load_dataset
from zchunkstore.dataset.writing import write_dataset
from zchunkstore.sources import stamps
from zchunkstore.sources.backend import missing, resized, too_short
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.identity import STEP, Counter, Sealer, settle, within
from zchunkstore.sources.locations import Location
from zchunkstore.sources.policy import remapped
from zchunkstore.sources.progress import Progress, silent
from zchunkstore.sources.threads import run_all
from zchunkstore.verification import check_files, file_of, note_ends


def relocate(
    location: Location,
    prefixes: Mapping[Any, Any] | None = None,
    *,
    checksums: bool | None = None,
    trust: bool = False,
    progress: Progress = silent,
    storage_options: Mapping[str, Any] | None = None,
    allow: Sequence[str] | None = None,
) -> int:
    """Replace old prefixes of the sources with new ones, and return how many files were renewed.

    Without `prefixes`, renews the stamps of all sources where they are. Nothing is written unless
    every file is shown to be the same. `trust` accepts one of the right size where nothing can
    show it. `checksums` is as for `index`, for files that have none. `progress` counts bytes.
    """
    access = Access(storage_options, allow, mirrors=prefixes)
    hierarchy = Hierarchy(location, access)
    root = hierarchy.node("")
    if root is None or root.guard is None:
        raise InvalidArgumentError(
            f"{display(hierarchy.uri)} is not a versioned dataset. Run `zchunkstore convert` first"
        )
    dataset = load_dataset(hierarchy)
    ends: dict[Source, int] = {}
    for array in dataset.arrays.values():
        note_ends(array.manifest, ends, set())
    mover = _Mover(hierarchy, trust, Counter(progress))
    renewed = mover.renew(ends, checksums)

    def change(source: Source) -> Source:
        file = renewed.get(file_of(source))
        return source if file is None else within(file, source)

    write_dataset(
        dataset.map_sources(change),
        hierarchy.uri,
        overwrite=True,
        replaces=dataset.revision,
        form=_form(dataset),
        access=access,
    )
    return len(renewed)


def _form(dataset: VirtualDataset) -> ManifestForm:
    """The form that the dataset was written in, as far as it shows."""
    tables = [table for array in dataset.arrays.values() for table in array.manifest.tables()]
    packed = [table for table in tables if not isinstance(table, ChunkTable)]
    if not packed:
        return "json"
    return "packed" if any(len(table.load()) <= PACKED_ABOVE for table in packed) else "auto"


class _Mover:
    def __init__(self, hierarchy: Hierarchy, trust: bool, counter: Counter) -> None:
        self.trust, self.counter = trust, counter
        self.mirrored = hierarchy.fetcher
        self.prefixes = self.mirrored.policy.mirrors
        plain = replace(self.mirrored.access, mirrors=None)
        self.old = Fetcher(hierarchy.uri, plain)
        allow = [*self.old.policy.allow, *(new for _, new in self.prefixes)]
        self.new = Fetcher(hierarchy.uri, replace(plain, allow=allow), trusted=True)

    def renew(self, ends: Mapping[Source, int], checksums: bool | None) -> dict[Source, Source]:
        """The new record of each file that moves."""
        targets = self._targets(list(ends))
        workers = max(
            (self.new.medium(Source(uri)).in_flight for uri in targets.values()), default=1
        )
        files = list(targets)
        found = run_all(
            lambda file: self._identify(file, targets[file], ends[file]), files, workers
        )
        pairs = list(zip(files, found, strict=True))
        # Each new stamp was taken before its file is read, so a change meanwhile shows later.
        doubted = {
            replace(new, checksums=old.checksums): 0
            for old, new in pairs
            if old.checksums and not stamps.proves(old.stamp, new.stamp, new.uri)
        }
        for error in check_files(self.new, doubted, self.counter).values():
            raise error
        run_all(self._require_same, [pair for pair in pairs if not pair[0].checksums], workers)
        unsummed = [new for old, new in pairs if not old.checksums]
        sealed = Sealer(self.new, checksums, self.counter.progress).seal(unsummed)
        return {
            old: replace(new, checksums=old.checksums) if old.checksums else sealed[new.uri]
            for old, new in pairs
        }

    def _targets(self, files: list[Source]) -> dict[Source, str]:
        files = [file for file in files if file.uri]
        if not self.prefixes:
            for file in files:
                self.old.check(file.uri)
            return {file: file.uri for file in files}
        for pair in self.prefixes:
            if not any(remapped(file.uri, [pair]) for file in files):
                example = f". One is {display(files[0].uri)}" if files else ""
                raise InvalidArgumentError(f"no source lies under {display(pair[0])}{example}")
        return {file: uri for file in files if (uri := remapped(file.uri, self.prefixes))}

    def _identify(self, old: Source, uri: str, end: int) -> Source:
        if (new := self.new.identify(uri)) is None:
            raise missing(uri)
        if old.size not in (None, new.size):
            raise resized(uri, old.size, new.size)
        if (new.size or 0) < end:
            raise too_short(uri)
        settle(new)
        return new

    def _require_same(self, pair: tuple[Source, Source]) -> None:
        """For a file with no checksums: by its stamp, or else against the old copy."""
        old, new = pair
        why = stamps.difference(old.stamp, new.stamp, new.uri)
        if old.stamp and why is None:
            return
        if old.uri != new.uri and self._is_intact(old):
            self._compare(old, new)
        elif why and not self.trust:
            raise SourceChangedError(
                f"nothing shows that {display(new.uri)} is the file that was indexed: {why}, and "
                "it has no checksums. If you know that it is, pass --trust (trust=True)"
            )

    def _is_intact(self, old: Source) -> bool:
        try:
            self.old.read(old, [])
        except (
            SourceChangedError,
            SourceMissingError,
            SourceNotAllowedError,
            SourceUnavailableError,
        ):
            return False
        return True

    def _compare(self, old: Source, new: Source) -> None:
        size = new.size or 0
        self.counter.total += size

        def compare(offset: int) -> None:
            wanted = [(offset, min(STEP, size - offset))]
            if bytes(self.old.read(old, wanted)[0]) != bytes(self.new.read(new, wanted)[0]):
                raise SourceChangedError(f"{display(new.uri)} differs from {display(old.uri)}")
            self.counter.add(wanted[0][1])

        workers = max(self.old.medium(old).in_flight, self.new.medium(new).in_flight)
        run_all(compare, range(0, size, STEP), workers)
