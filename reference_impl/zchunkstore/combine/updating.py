"""Which files an updated dataset is made of."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase

from zchunkstore.combine.axes import cells, extent
from zchunkstore.combine.errors import OverlapError
from zchunkstore.combine.joining import lay_out
from zchunkstore.combine.members import Member, Role
from zchunkstore.combine.recipe import Recipe
from zchunkstore.core.errors import ConflictError, InvalidArgumentError, ZChunkStoreError
from zchunkstore.core.uris import display
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.sources.locations import to_uri
from zchunkstore.sources.stored import read_attachment

REPLACE_HINT = "To put the new file in the old one's place, pass --replace (replace=True)"


@contextmanager
def unless_overtaken(opened: Hierarchy) -> Iterator[None]:
    """Other writers sweep old files away. Failing to find one is then a conflict, not damage."""
    try:
        yield
    except ZChunkStoreError as error:
        now = Hierarchy(opened.uri, opened.fetcher.access)
        if len({repr(getattr(one.node(""), "guard", None)) for one in (opened, now)}) == 1:
            raise
        raise ConflictError(
            f"another writer changed {display(opened.uri)} meanwhile. Run this again"
        ) from error


def without(members: Sequence[Member], removed: Iterable[str]) -> list[Member]:
    """The members but those that a path, URL or glob names. The files need not exist any more."""
    names = {str(member).rstrip("/"): member for member in members}
    gone: set[Member] = set()
    for entry in removed:
        name = display(to_uri(entry)).rstrip("/")
        found = [name] if name in names else [other for other in names if fnmatchcase(other, name)]
        if not found:
            raise InvalidArgumentError(f"{name} is not one of the dataset's files")
        gone.update(names[other] for other in found)
    return [member for member in members if member not in gone]


def with_added(
    old: Sequence[Member], new: Sequence[Member], recipe: Recipe, replace: bool
) -> list[Member]:
    members = {member.file.uri: member for member in old}
    for member in new:
        known = members.get(member.file.uri)
        if known and not replace and not _same_content(known, member):
            raise OverlapError(f"{member} is in the dataset, and has changed since. {REPLACE_HINT}")
        members[member.file.uri] = member
    if replace and new:
        for uri in _displaced(list(members.values()), {m.file.uri for m in new}, recipe):
            del members[uri]
    return list(members.values())


def _same_content(old: Member, new: Member) -> bool:
    """A copied or touched file has a new stamp, but the same checksums."""

    def content(member: Member) -> set[tuple[str, int | None, bytes | None]]:
        return {
            (
                s.uri,
                s.size,
                read_attachment(member.fetcher, s.checksums.values) if s.checksums else None,
            )
            for s in member.sources()
        }

    found = content(new)
    return bool(found) and all(sums for _, _, sums in found) and found == content(old)


def _displaced(members: list[Member], new: set[str], recipe: Recipe) -> list[str]:
    """The old files whose data the new ones give again. Nothing else may be lost with them."""
    layout = lay_out(members, recipe)
    claims: dict[tuple[int, ...], list[Member]] = {}
    for member in layout.members:
        for cell in cells(layout.main, member) if member.file.uri in new else ():
            claims.setdefault(cell, []).append(member)
    displaced = []
    for member in layout.members:
        if member.file.uri in new:
            continue
        rivals = [
            [rival for rival in claims.get(cell, ()) if _compete(member, rival, recipe.dims)]
            for cell in cells(layout.main, member)
        ]
        if any(rivals) and not all(rivals):
            rival = next(filter(None, rivals))[0]
            raise OverlapError(
                f"{extent(layout.main, rival)} covers only some of {extent(layout.main, member)}. "
                "To drop the rest, take the old file out with --remove (remove=)"
            )
        if any(rivals):
            displaced.append(member.file.uri)
    return displaced


def _compete(old: Member, new: Member, dims: Sequence[str]) -> bool:
    """Whether one file's data variables are all among the other's."""

    def data(member: Member) -> set[str]:
        found = {p: v.description for p, v in member.variables.items()}
        found = {p: d for p, d in found.items() if d.role is Role.DATA and d.dims}
        return {p for p, d in found.items() if set(dims) & set(d.dims)} or set(found)

    ours, theirs = data(old), data(new)
    if not ours or not theirs:
        return old.variables.keys() == new.variables.keys()
    return ours <= theirs or theirs <= ours
