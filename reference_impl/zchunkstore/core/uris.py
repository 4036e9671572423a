"""URIs. In memory each is absolute; a manifest may hold it relative."""

import posixpath
import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:")
# The scheme takes in fsspec's wrappers that have no path, as in `simplecache::s3://bucket/key`.
_URI = re.compile(
    r"(?:((?:[A-Za-z][A-Za-z0-9+.-]+::)*[A-Za-z][A-Za-z0-9+.-]+):)?"
    r"(?://(?:([^/?]*)@)?([^/?]*))?([^?]*)(?:\?(.*))?",
    re.DOTALL,
)
_BARE = re.compile("#|%(?![0-9A-Fa-f]{2})")
_PASSWORD = re.compile(r"(?<=://)[^/?]*@")
_SECRET_NAME = re.compile(
    r"(^|&)[^=&]*(sig|token|key|secret|pass|pwd|auth|cred|policy|jwt|hmac|session|ticket)", re.I
)
_NAMES_A_FILE = re.compile(r"(versionid|generation|id|file|filename|path|name|alt)=", re.I)
_CONTAINER_BEFORE_HOST = ("abfs", "abfss", "wasb", "wasbs")


class Parts(NamedTuple):
    scheme: str
    user: str
    host: str
    path: str
    query: str


def split(uri: str) -> Parts:
    """Unlike urlsplit, this accepts any text, and leaves a `#` in the path."""
    match = _URI.fullmatch(uri)
    assert match is not None
    scheme, user, host, path, query = match.groups("")
    if user and scheme in _CONTAINER_BEFORE_HOST:
        user, host = "", f"{user}@{host}"
    return Parts(scheme.lower(), user, host, path, query)


def join(parts: Parts) -> str:
    scheme, user, host, path, query = parts
    return f"{scheme}://{user and user + '@'}{host}{path}{query and '?' + query}"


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
    path, mark, query = spelled_for(base, reference).partition("?")
    folder, slash, name = path.rpartition("/")
    if name in (".", ".."):
        folder, slash, name = path, "/", ""
    return _resolve_folder(base, folder + slash) + name + mark + query


def spelled_for(base: str, path: str) -> str:
    """A web server would take a bare `#` or `%` in `path` for something else."""
    return _BARE.sub(lambda bare: quote(bare[0]), path) if base.startswith("http") else path


@lru_cache(maxsize=256)
def _resolve_folder(base: str, folder: str) -> str:
    parts = split(base)
    if folder.startswith("//"):
        return f"{parts.scheme}:{folder}"
    path = posixpath.normpath(posixpath.join(posixpath.dirname(parts.path) or "/", folder))
    return f"{parts.scheme}://{parts.host}{path.rstrip('/')}/"


def public(uri: str) -> str:
    """`uri` as it may be stored: with no password, and no query that looks like a signature."""
    if ("@" not in uri and "?" not in uri) or uri.startswith("file:"):
        return uri
    base, _, query = uri.partition("?")
    if _SECRET_NAME.search(query):
        query = "&".join(filter(_NAMES_A_FILE.match, query.split("&")))
    if not base.startswith(_CONTAINER_BEFORE_HOST):
        base = _PASSWORD.sub("", base)
    return f"{base}?{query}" if query else base


def display(uri: str) -> str:
    """A location as messages show it: a local path as typed, and never a password or a query."""
    if uri.startswith("file:"):
        return unquote(split(uri.replace("?", "%3F")).path)
    return public(uri.partition("?")[0])
