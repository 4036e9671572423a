"""Finding the partitions that a filter allows, without looking at the others."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from zchunkstore.collection.errors import InvalidCollectionError
from zchunkstore.collection.filters import Filter, exceeds
from zchunkstore.collection.folder import Folder
from zchunkstore.collection.partitioning import Key, Partitioning
from zchunkstore.core.errors import InvalidArgumentError
from zchunkstore.sources.threads import run_all

Filters = str | Callable[[Mapping[str, int]], bool] | None

_MOST_TRIED = 1024
"""Up to this many folders of a level are tried by name, where a listing could be very long."""
_MOST_TRIED_IN_DATES = 3


def find_keys(
    folder: Folder,
    partitioning: Partitioning,
    filters: Sequence[Filters],
    between: tuple[Key, Key] = ((), ()),
) -> list[Key]:
    """In order, the keys that pass all filters and may have a partition.

    `between` gives the first and the last key allowed. An empty one sets no limit.
    """
    if any(not (item is None or isinstance(item, str) or callable(item)) for item in filters):
        raise InvalidArgumentError("a filter is a string such as 'month == 3', or a function")
    levels = partitioning.levels
    parsed = [Filter(text, levels) for text in filters if isinstance(text, str) and text.strip()]
    first, last = between

    def below(prefix: Key, limit: int) -> list[Key]:
        known, depth = dict(zip(levels, prefix, strict=False)), len(prefix) + 1
        options = [item.candidates(levels[depth - 1], known) for item in parsed]
        few = next((option for option in options if not exceeds(option, limit)), None)
        numbers = _listed(folder, partitioning, prefix) if few is None else sorted(few)
        for option in options:
            numbers = list(filter(option.__contains__, numbers))
        return [
            key
            for key in ((*prefix, number) for number in numbers)
            if key >= first[:depth]
            and not (last and key > last[:depth])
            and all(item.allows(dict(zip(levels, key, strict=False))) for item in parsed)
        ]

    keys: list[Key] = [()]
    for _ in levels:
        limit = _MOST_TRIED_IN_DATES if partitioning.kinds == "M" else _MOST_TRIED // len(keys)
        found = run_all(partial(below, limit=max(limit, 1)), keys, folder.in_flight)
        if not (keys := [key for group in found for key in group]):
            break
    tests = [item for item in filters if callable(item)]
    return [key for key in keys if all(test(dict(zip(levels, key, strict=True))) for test in tests)]


def _listed(folder: Folder, partitioning: Partitioning, prefix: Key) -> list[int]:
    level, path = len(prefix), partitioning.path(prefix)
    name = partitioning.levels[level]
    texts = re.findall(f"^{re.escape(name)}=(-?[0-9]+)/$", "\n".join(folder.names(path)), re.M)
    numbers = list(map(int, texts))
    for text, number in zip(texts, numbers, strict=True):
        if text != str(number).zfill(partitioning.digits):
            raise InvalidCollectionError(
                f"{folder.show(path, f'{name}={text}')} is misnamed. "
                f"Rename it to {partitioning.folder(level, number)}", "COL-006",
            )  # fmt: skip
    return sorted(numbers)


def some_keys(folder: Folder, partitioning: Partitioning, prefix: Key = ()) -> Iterator[Key]:
    """Every key in order, listing each folder only when it is reached."""
    if len(prefix) == len(partitioning.levels):
        yield prefix
    else:
        for number in _listed(folder, partitioning, prefix):
            yield from some_keys(folder, partitioning, (*prefix, number))
