"""From a location as a user gives it to a URI, and from a URI to what a document stores."""

import os
import posixpath
import sys
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from zchunkstore.core.errors import InvalidArgumentError
from zchunkstore.core.uris import is_absolute, public, split
from zchunkstore.sources.local import local_path

Location = str | os.PathLike[str]


def system_path(location: Location) -> str:
    """A path as system calls take it. Under an ASCII locale, other letters stand for UTF-8."""
    if sys.getfilesystemencoding() != "ascii":
        return os.fsdecode(location)
    return os.fsdecode(os.fsdecode(location).encode(errors="surrogateescape"))


def to_uri(location: Location, *, folder: bool = False) -> str:
    """The absolute URI of a path or URL as a user gives it.

    Links among the folders are followed, so that `..` in a manifest means the same to everyone.
    """
    if not isinstance(location, str | os.PathLike) and not hasattr(location, "protocol"):
        raise InvalidArgumentError(f"a path or URL is needed, not a {type(location).__name__}")
    text = str(location) if hasattr(location, "protocol") else os.fsdecode(location)  # UPath
    if text.startswith(("file:/", "local://")):
        text = local_path("file:" + text.partition(":")[2])
    elif is_absolute(text) and "://" in text:
        scheme, colon, rest = text.partition(":")
        return scheme.lower() + colon + rest
    path = os.path.expanduser(system_path(text))
    head, name = (path, "") if folder or os.path.isdir(path) else os.path.split(path)
    # From Python 3.14 on, Path.as_uri imports an HTTP client.
    return "file://" + quote(bytes(Path(os.path.realpath(head), name)))


def relative(base: str, uri: str) -> str:
    """The reference to `uri` from the document at `base`: relative if they share a host.

    Every location that is stored passes through here, so this is where secrets are left out.
    """
    uri = public(uri)
    here, there = split(base), split(uri)
    elsewhere = (here.scheme, here.host) != (there.scheme, there.host)
    if elsewhere or there.query or "//" in there.path or not there.path.startswith("/"):
        return uri
    folder, name = posixpath.split(there.path)
    path = f"{_relative_folder(posixpath.dirname(here.path) or '/', folder)}/{name}"
    return path if ":" in path else path.removeprefix("./")


@lru_cache(maxsize=256)
def _relative_folder(here: str, there: str) -> str:
    path = posixpath.relpath(there, here)
    return path if path.startswith(".") else f"./{path}"
