"""Where a dataset may read, and which credentials go there."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any
from urllib.parse import unquote

from zchunkstore.core.errors import InvalidArgumentError, SourceNotAllowedError
from zchunkstore.core.uris import display, join, parent, public, spelled_for, split
from zchunkstore.sources.locations import Location, to_uri

Options = Mapping[str, Any]

WEB = ("http", "https")
_ON_THIS_MACHINE = ("file:", "memory:")
_LOCAL_SCHEMES = ("file", "local", "asynclocal", "dir")
_REMEMBERED = 1024
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
# In these the host is a bucket, and credentials go to one service whichever bucket is named.
_BUCKET_SCHEMES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "oss")


@dataclass(frozen=True, repr=False)
class Access:
    """The options of `open` that say how to reach files. Any of them may hold a secret."""

    storage_options: Options | None = None
    allow: Sequence[str] | None = None
    source: Location | IO[bytes] | None = None
    mirrors: Mapping[str, str] | None = None


@lru_cache(maxsize=256)
def origin_of(uri: str) -> str:
    """The scheme and the host or bucket, spelled in one way."""
    scheme, _, host, _, _ = split(uri)
    if scheme in WEB:
        host = host.lower().removesuffix(_DEFAULT_PORTS[scheme])
    return f"{scheme}://{host}"


def _plain(uri: str) -> str:
    return origin_of(uri) + unquote(split(uri).path)


def climbs(uri: str) -> bool:
    """Whether a server or file system could find a `..` in the path."""
    return ".." in unquote(unquote(split(uri).path)).replace("\\", "/").replace(";", "/").split("/")


def below(prefix: str, uri: str) -> str | None:
    """What follows `prefix` in `uri`, or None if `uri` is elsewhere. Only whole names match."""
    if prefix.endswith("://"):
        return uri[len(prefix) :] if uri.startswith(prefix) else None
    if origin_of(prefix) != origin_of(uri):
        return None
    wanted, names = split(prefix).path.rstrip("/").split("/"), split(uri).path.split("/")
    if list(map(unquote, names[: len(wanted)])) != list(map(unquote, wanted)):
        return None
    return "".join(f"/{name}" for name in names[len(wanted) :])


def inside(prefix: str, uri: str) -> bool:
    return below(prefix, uri) is not None and not climbs(uri)


def remapped(uri: str, prefixes: Sequence[tuple[str, str]]) -> str | None:
    """`uri` with the first prefix that fits it replaced, or None if none does."""
    for old, new in prefixes:
        if (rest := below(old, uri)) is not None:
            if climbs(rest):
                raise SourceNotAllowedError(f"{display(uri)} leads out of {display(old)} with `..`")
            base, _, query = new.partition("?")
            if not base.endswith("://"):
                base = base.rstrip("/")
            if not query and not base.startswith("file:"):
                query = split(uri).query
            return (
                base
                + (rest if uri.startswith("http") else spelled_for(base, rest))
                + (query and f"?{query}")
            )
    return None


def prefix_pairs(mapping: Mapping[Any, Any]) -> list[tuple[str, str]]:
    """Old and new prefixes, given as paths or URLs, with the longest old one first."""
    pairs = [(to_uri(old), to_uri(new)) for old, new in mapping.items()]
    return sorted(pairs, key=lambda pair: -len(pair[0]))


class Policy:
    """The rules for one dataset, or one file being indexed, at `origin`.

    A `confined` dataset is published, so its author must not get to name any file that we can read.
    """

    def __init__(
        self, origin: str, access: Access, trusted: bool = False, confined: bool = False
    ) -> None:
        self.origin, self.confined = origin, confined
        self.trusted = trusted or origin.startswith(_ON_THIS_MACHINE)
        allow = [access.allow] if isinstance(access.allow, str) else access.allow or ()
        self.allow = [to_uri(prefix) for prefix in allow]
        self.mirrors = prefix_pairs(access.mirrors) if access.mirrors else []
        named = isinstance(access.source, str | os.PathLike)
        self.source = to_uri(access.source) if named else None  # type: ignore[arg-type]
        self._general, self._scoped = _sorted_options(access.storage_options or {})
        self._harmless = {n: value for n, value in self._general.items() if n == "timeout"}
        self._first_used: dict[str, str] = {}
        self._located: dict[str, tuple[str, bool]] = {}

    def locate(self, uri: str) -> tuple[str, bool]:
        """Where to ask for `uri`, and whether the user chose that place, not a manifest."""
        if (known := self._located.get(uri)) is None:
            if len(self._located) > _REMEMBERED:
                self._located.clear()
            known = self._located[uri] = self._locate(uri)
        if self.confined:
            self._confine(known[0])
        return known

    def _confine(self, uri: str) -> None:
        """Links are followed anew each time, since they may change while a server runs."""
        real = to_uri(uri, folder=True) if uri.startswith("file:") else uri
        named = [*self.allow, *(new for _, new in self.mirrors), *filter(None, [self.source])]
        if not any(inside(prefix, real) for prefix in (parent(self.origin), *named)):
            raise SourceNotAllowedError(
                f"{display(real)} is not under the dataset's parent folder. "
                f"To serve it, pass --allow {display(parent(real))}"
            )

    def _locate(self, uri: str) -> tuple[str, bool]:
        if self.source and _plain(uri) == _plain(self.source):
            return self.source, True
        mirrors = self.mirrors
        if mirrors and inside(self.origin, uri):
            # The dataset's own documents stay where they were opened.
            mirrors = [(old, new) for old, new in mirrors if below(self.origin, old)]
        if mirrored := remapped(uri, mirrors):
            return mirrored, True
        if uri == self.origin:
            return uri, True
        self.check(uri)
        if "?" in self.origin or "@" in self.origin:
            uri = self._signed(uri)
        return uri, _plain(uri) == _plain(self.origin)

    def _signed(self, uri: str) -> str:
        """The password and query that the user typed serve the whole of their origin."""
        if uri.startswith("file:") or origin_of(uri) != origin_of(self.origin):
            return uri
        if uri == public(self.origin):
            return self.origin
        home, parts = split(self.origin), split(uri)
        return join(parts._replace(user=parts.user or home.user, query=parts.query or home.query))

    def check(self, uri: str) -> None:
        """Refuse what a manifest from a remote place has no right to read."""
        if self.trusted:
            return
        scheme, home = split(uri).scheme, origin_of(self.origin)
        who = f"{display(self.origin)} is remote, so it may not read {display(uri)}"
        if scheme in _LOCAL_SCHEMES or not scheme:
            raise SourceNotAllowedError(
                f"{who}, a local file. To use a local copy, pass mirrors={{OLD: NEW}} (--mirror)"
            )
        if scheme not in WEB and _links(uri) not in ([], _links(self.origin)):
            raise SourceNotAllowedError(f"{who}, a chained URL")
        if climbs(uri):
            raise SourceNotAllowedError(f"{who}, which has `..` in it")
        if origin_of(uri) != home and not any(inside(prefix, uri) for prefix in self.allow):
            prefix = origin_of(uri) + "/"
            raise SourceNotAllowedError(
                f"{who}. If you trust it, pass allow=[{prefix!r}] (--allow {prefix})"
            )

    def options(self, uri: str, *, redirected: bool = False) -> Options:
        """The storage options that were given for `uri`."""
        for prefix, options in self._scoped:
            if inside(prefix, uri):
                return {**self._harmless, **options}
        if self._general and self._general_fits(uri, redirected):
            return self._general
        return self._harmless

    def _general_fits(self, uri: str, redirected: bool) -> bool:
        """Options with no prefix are for the dataset's own origin, or else for one other."""
        scheme, here = split(uri).scheme, origin_of(uri)
        if scheme in _BUCKET_SCHEMES:
            return True
        family = _family(uri)
        for named in (self.origin, self.source):
            if named and _family(named) == family:
                return here == origin_of(named)
        prefixes = [*(new for _, new in self.mirrors), *self.allow]
        if prefixes := [prefix for prefix in prefixes if _family(prefix) == family]:
            return any(inside(prefix, uri) for prefix in prefixes if split(prefix).host)
        if redirected:
            return self._first_used.get(family) == here
        return self._first_used.setdefault(family, here) == here


def _family(uri: str) -> str:
    return "http" if (scheme := split(uri).scheme) in WEB else scheme


def _links(uri: str) -> list[str]:
    """What fsspec would chain to the file system of `uri`."""
    scheme, *rest = unquote(uri).split("://", 1)
    return scheme.split("::")[:-1] + "".join(rest).split("::")[1:]


def _sorted_options(options: Options) -> tuple[Options, list[tuple[str, Options]]]:
    """The options that name no place, and those keyed by a URL prefix, the longest first."""
    general, scoped = {}, []
    for name, value in options.items():
        if "://" not in name and name not in _BUCKET_SCHEMES:
            general[name] = value
        elif isinstance(value, Mapping):
            scoped.append((name if "://" in name else f"{name}://", value))
        else:
            raise InvalidArgumentError(f"the storage options for {display(name)} must be a mapping")
    return general, sorted(scoped, key=lambda item: -len(item[0]))
