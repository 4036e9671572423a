"""The steps of making one dataset of many files, and of changing its files later."""

from collections.abc import Callable, Sequence
from dataclasses import replace as changed

from zchunkstore.combine import state
from zchunkstore.combine.errors import OverlapError
from zchunkstore.combine.gathering import gather, unchanged
from zchunkstore.combine.joining import combine
from zchunkstore.combine.journal import Journal
from zchunkstore.combine.recipe import Recipe, Scanning
from zchunkstore.combine.records import BundleReader
from zchunkstore.combine.updating import REPLACE_HINT, unless_overtaken, with_added, without
from zchunkstore.core.errors import InvalidArgumentError
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.dataset.virtual import VirtualDataset, load_dataset

Write = Callable[[VirtualDataset], None]


def create(
    uris: Sequence[str], target: str, recipe: Recipe, scanning: Scanning, write: Write
) -> None:
    journal = Journal(target, recipe)
    members = gather(uris, recipe, scanning, journal, BundleReader())
    dataset = combine(members, recipe)
    state.remember(dataset, target, members, recipe)
    del members
    write(dataset)
    journal.discard()


def change(
    hierarchy: Hierarchy,
    added: Sequence[str],
    removed: Sequence[str],
    scanning: Scanning,
    write: Write,
    *,
    replace: bool,
    checksums: bool | None,
) -> None:
    """The dataset that `write` is given has the revision that it is to replace."""
    reader = BundleReader()
    with unless_overtaken(hierarchy):
        old = load_dataset(hierarchy)
        members, recipe = state.recall(old, hierarchy.uri, hierarchy.fetcher, reader)
    members = without(members, removed)
    present = unchanged(added, {member.file.uri: member for member in members}, scanning.access)
    uris = [uri for uri in added if uri not in present]
    if not uris and not removed:
        return
    scanned = recipe if checksums is None else changed(recipe, checksums=checksums)
    journal = Journal(hierarchy.uri, scanned)
    members = with_added(members, gather(uris, scanned, scanning, journal, reader), recipe, replace)
    if not members:
        raise InvalidArgumentError("that would remove every file. Delete the dataset instead")
    try:
        new = combine(members, recipe)
    except OverlapError as error:
        raise error if replace else OverlapError(f"{error}. {REPLACE_HINT}") from None
    new.attachments |= old.attachments
    new.revision = old.revision
    with unless_overtaken(hierarchy):
        state.remember(new, hierarchy.uri, members, recipe)
        write(new)
    journal.discard()
