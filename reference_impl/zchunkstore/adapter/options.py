"""From a request's options to the library's."""

from collections.abc import Callable
from typing import Any, TypeVar

from zchunkstore.core.documents import Json

Opened = TypeVar("Opened")

_kept: dict[tuple[str | None, Any], Any] = {}


def open_options(request: Json) -> dict[str, Any]:
    given = request.get("options", {})
    options = {
        name: given[name] for name in ("strict", "allow", "source", "mirrors") if name in given
    }
    storage = {name: given[name] for name in ("headers", "timeout") if name in given}
    return options | {"storage_options": storage or None}


def opened(opener: Callable[..., Opened], request: Json) -> Opened:
    """The request's dataset: afresh, unless the previous request had the same `handle`."""
    key = (request.get("handle"), opener)
    if key[0] is None or key not in _kept:
        _kept.clear()
        _kept[key] = opener(request["dataset"], **open_options(request))
    return _kept[key]  # type: ignore[no-any-return]
