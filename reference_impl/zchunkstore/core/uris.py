"""Locations. In memory each is an absolute URI; a manifest holds it relative where it can."""

import posixpath
import re
from functools import lru_cache
from urllib.parse import quote, unquote, urlsplit, urlunsplit

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:")


def is_absolute(reference: str) -> bool:
    return _SCHEME.match(reference) is not None


def child(folder: str, name: str) -> str:
    """The URI of `name`, a plain path, below `folder`. A signed query carries over."""
    base, mark, query = folder.partition("?")
    return (
        f"{base.removesuffix('/')}/{quote(name, safe='/=', errors='surrogateescape')}{mark}{query}"
    )


def parent(uri: str) -> str:
    return uri.partition("?")[0].rstrip("/").rpartition("/")[0] + "/"


def resolve(base: str, reference: str) -> str:
    """RFC 3986 resolution. urljoin does it for some schemes only, and s3 is not among them."""
    if is_absolute(reference):
        return reference
    path, mark, query = reference.partition("?")
    folder, slash, name = path.rpartition("/")
    if name in (".", ".."):
        folder, slash, name = path, "/", ""
    return _resolve_folder(base, folder + slash) + name + mark + query


@lru_cache(maxsize=256)
def _resolve_folder(base: str, folder: str) -> str:
    parts = urlsplit(base)
    if folder.startswith("//"):
        return f"{parts.scheme}:{folder}"
    path = posixpath.normpath(posixpath.join(posixpath.dirname(parts.path) or "/", folder))
    return f"{parts.scheme}://{parts.netloc}{path.rstrip('/')}/"


def relative(base: str, uri: str) -> str:
    """The reference to `uri` from the document at `base`: relative if they share a host."""
    here, there = urlsplit(base), urlsplit(uri)
    if here[:2] != there[:2] or there.query or "//" in there.path or not there.path:
        return uri
    folder, name = posixpath.split(there.path)
    path = f"{_relative_folder(posixpath.dirname(here.path), folder)}/{name}"
    return path if ":" in path else path.removeprefix("./")


@lru_cache(maxsize=256)
def _relative_folder(here: str, there: str) -> str:
    path = posixpath.relpath(there, here)
    return path if path.startswith(".") else f"./{path}"


def display(uri: str) -> str:
    """A location as messages show it: a local path as typed, and never a password or a query."""
    parts = urlsplit(uri)
    if parts.scheme == "file":
        return unquote(parts.path)
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))
