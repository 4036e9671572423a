"""From URIs to members: what the journal has is taken from it, and the rest is scanned."""

from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from typing import Any

from zchunkstore.combine.journal import Journal
from zchunkstore.combine.members import Member
from zchunkstore.combine.names import NamePattern
from zchunkstore.combine.recipe import Recipe, Scanning
from zchunkstore.combine.records import BundleReader
from zchunkstore.combine.workers import on_executor, on_this_machine
from zchunkstore.core.errors import ZChunkStoreError
from zchunkstore.core.uris import display, public
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.threads import run_all

_FAILURES_SHOWN = 20


def gather(
    uris: Sequence[str], recipe: Recipe, scanning: Scanning, journal: Journal, reader: BundleReader
) -> list[Member]:
    """Every file is tried before any failure is reported."""
    pattern = NamePattern(recipe.name_pattern) if recipe.name_pattern else None
    labels = {uri: pattern.labels(uri) if pattern else {} for uri in uris}

    def member_of(data: bytes, uri: str = "") -> Member:
        record = reader.open(data)
        return reader.member(record, Fetcher(uri or record["file"][0], scanning.access))

    kept = {member.file.uri: member for member in map(member_of, journal.entries())}
    members = unchanged(uris, kept, scanning.access)
    left = [uri for uri in uris if uri not in members]
    if scanning.executor is None:
        outcomes: Any = on_this_machine(scanning.workers, left, recipe, scanning.access)
    else:
        outcomes = on_executor(scanning.executor, left, recipe, scanning.access)
    failures: dict[str, ZChunkStoreError] = {}
    with closing(outcomes), journal.appending() if len(uris) > 1 else nullcontext() as append:
        for uri, outcome in outcomes:
            if isinstance(outcome, bytes):
                members[uri] = member_of(outcome, uri)
                if append:
                    append(outcome)
            else:
                failures[uri] = outcome
            scanning.progress(len(members) + len(failures), len(uris))
    if failures:
        raise _summary({uri: failures[uri] for uri in uris if uri in failures}, len(uris))
    for uri in uris:
        members[uri].labels = labels[uri]
    return [members[uri] for uri in uris]


def unchanged(
    uris: Sequence[str], known: Mapping[str, Member], access: Access
) -> dict[str, Member]:
    """The known members among `uris` whose files still have the same size and stamp."""

    def is_current(uri: str) -> bool:
        member = known[public(uri)]
        member.fetcher = Fetcher(uri, access)
        for source in {s.uri: s for s in (*member.sources(), member.file)}.values():
            now = member.fetcher.identify(source.uri)
            if not now or now.size != source.size or not _same_stamp(source.stamp, now.stamp):
                return False
        return True

    uris = [uri for uri in uris if public(uri) in known]
    current = run_all(is_current, uris, 1 if all(uri[:5] == "file:" for uri in uris) else 32)
    return {uri: known[public(uri)] for uri, found in zip(uris, current, strict=True) if found}


def _same_stamp(recorded: Mapping[str, str], found: Mapping[str, str]) -> bool:
    return bool(found) and all(recorded.get(name) == value for name, value in found.items())


def _summary(failures: dict[str, ZChunkStoreError], total: int) -> ZChunkStoreError:
    """The first failure, with its code, and with the others added to its message."""
    first = next(iter(failures.values()))
    if total > 1:
        lines = [
            f"\n  {error}" if display(uri) in str(error) else f"\n  {display(uri)}: {error}"
            for uri, error in failures.items()
        ]
        more = f"\n  and {len(lines) - _FAILURES_SHOWN} more" * (len(lines) > _FAILURES_SHOWN)
        resuming = " The others will not be scanned again." * (len(lines) < total)
        first.args = (
            f"{len(lines)} of {total} files cannot be scanned. Mend them or leave them out, "
            f"and run this again.{resuming}{''.join(lines[:_FAILURES_SHOWN])}{more}",
        )
    return first
