"""From what the user typed (paths, URLs, globs and list files) to the URIs of files."""

import glob
import os
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from zchunkstore.core.errors import InvalidArgumentError, SourceMissingError
from zchunkstore.core.uris import child, display
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.local import local_path
from zchunkstore.sources.locations import Location, system_path, to_uri

Locations = Location | Iterable[Location]

_REMOTE_GLOB = re.compile(r"([^:/]+://[^/?]*/(?:[^*\[?]*/)?)([^/?]*[*\[][^?]*)")


def natural(text: str) -> list[str | int]:
    """A sort key that puts run2 before run10."""
    pieces = re.split(r"([0-9]{1,100})", text)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]


def entries(locations: Locations) -> Iterator[str]:
    """Each location, with `@LIST` replaced by the lines of that file."""
    for location in [locations] if isinstance(locations, str | os.PathLike) else locations:
        if not isinstance(location, str | os.PathLike):
            raise InvalidArgumentError(f"{location!r} is not a path or URL")
        if isinstance(location, str) and location[:1] == "@" and not _exists(location):
            yield from _listed(system_path(location[1:]))
        else:
            yield os.fspath(location)


def _exists(path: str) -> bool:
    return os.path.exists(system_path(path))


def list_sources(locations: Locations, access: Access, target: str) -> list[str]:
    """The URIs in the order given. A glob's are in natural order, and leave out `target`."""
    uris: dict[str, None] = {}
    for entry in entries(locations):
        for uri in _expand(entry, access, target):
            if uri in uris:
                raise InvalidArgumentError(f"{display(uri)} is listed twice")
            uris[uri] = None
    return list(uris)


def _expand(entry: str, access: Access, target: str) -> list[str]:
    uri = to_uri(entry)
    if uri.startswith("file:"):
        if not glob.has_magic(entry) or os.path.lexists(local_path(uri)):
            return [uri]
        pattern = local_path(entry) if entry.startswith("file://") else os.path.expanduser(entry)
        found = [to_uri(path) for path in glob.glob(system_path(pattern), recursive=True)]
    elif remote := _REMOTE_GLOB.fullmatch(uri):
        found = list(_walk(Fetcher(remote[1], access), remote[1], unquote(remote[2]).split("/")))
    else:
        return [uri]
    found = [uri for uri in found if not f"{uri}/".startswith(f"{target.rstrip('/')}/")]
    if not found:
        raise SourceMissingError(f"no file matches {display(uri)}")
    return sorted(set(found), key=lambda uri: (natural(unquote(uri)), uri))


def _walk(fetcher: Fetcher, folder: str, patterns: list[str]) -> Iterator[str]:
    names = fetcher.names(folder)
    if names is None:
        raise InvalidArgumentError(f"{display(folder)} cannot be listed. Name the files in a list")
    first, *rest = patterns
    if first == "**" and rest:
        yield from _walk(fetcher, folder, rest)
        rest = patterns
    for name in names:
        if fnmatchcase(name.rstrip("/"), first) and not name.startswith("."):
            if not rest:
                yield child(folder, name.rstrip("/"))
            elif name.endswith("/"):
                yield from _walk(fetcher, child(folder, name), rest)


def _listed(name: str) -> list[str]:
    try:
        data = sys.stdin.buffer.read() if name == "-" else Path(name).expanduser().read_bytes()
    except OSError as error:
        raise SourceMissingError(f"cannot read the list {name}: {error.strerror}") from error
    text = os.fsdecode(data.removeprefix(BOM_UTF8))
    if "\0" in text:
        raise InvalidArgumentError(f"the list {name} holds NUL characters. Save it as UTF-8 text")
    lines = [_unquoted(line.strip()) for line in text.splitlines()]
    found = [_beside(name, line) for line in lines if line and not line.startswith("#")]
    if not found:
        raise InvalidArgumentError(f"the list {name} names no file")
    return found


def _unquoted(line: str) -> str:
    return line[1:-1] if len(line) > 1 and line[0] == line[-1] and line[0] in "\"'" else line


def _beside(name: str, line: str) -> str:
    """A relative path starts from the working folder or from the list's, whichever has it."""
    beside = os.path.join(os.path.dirname(os.path.expanduser(name)), line)
    if beside == line or "://" in line or not _matches(beside):
        return line
    if _matches(line) and os.path.realpath(line) != os.path.realpath(beside):
        raise InvalidArgumentError(
            f"{line} in the list {name} exists both here and beside the list. Write its full path"
        )
    return beside


def _matches(path: str) -> bool:
    return os.path.lexists(path) or any(glob.iglob(path, recursive=True))
