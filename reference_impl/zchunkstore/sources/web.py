"""Files on HTTP(S) servers. No answer becomes data before it is checked."""

import random
import re
import ssl
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache
from http.client import HTTPException, InvalidURL
from urllib.parse import urljoin

from zchunkstore.core.errors import (
    InvalidArgumentError,
    LimitExceededError,
    SourceNotAllowedError,
    SourceUnavailableError,
    WriteFailedError,
    ZChunkStoreError,
)
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.core.source import Source
from zchunkstore.core.uris import display, split
from zchunkstore.sources.backend import (
    NETWORK,
    RangeIgnoredError,
    Seen,
    missing,
    resized,
    too_short,
)
from zchunkstore.sources.policy import WEB, Options, Policy, origin_of
from zchunkstore.sources.threads import run_all
from zchunkstore.sources.transport import Answer, Patience, Request, basic, exchange

MOST_ATTEMPTS = 8
MOST_REDIRECTS = 10
ABSENT = (404, 410)

_FIRST_WAIT = 0.05
_REDIRECTS = (301, 302, 303, 307, 308)
_CONTENT_RANGE = re.compile(r"bytes (\d{1,19})-(\d{1,19})/(\d{1,19}|\*)", re.I | re.A)
_ALWAYS = {"Accept-Encoding": "identity", "User-Agent": "zchunkstore"}
_OURS = ("range", "accept-encoding", "if-range")


class RefusedError(SourceUnavailableError):
    """The server wants credentials, or other ones."""


@lru_cache(maxsize=256)
def _seconds(date: str) -> int | None:
    try:
        return mktime_tz(parsed) if (parsed := parsedate_tz(date)) else None
    except (ValueError, OverflowError):
        return None


def _stamp(headers: dict[str, str]) -> dict[str, str]:
    stamp = {"etag": headers["etag"]} if "etag" in headers else {}
    version = headers.get("x-amz-version-id") or headers.get("x-goog-generation")
    if version and version != "null":
        stamp["version"] = version
    if (modified := _seconds(headers.get("last-modified", ""))) is not None:
        stamp["mtime"] = str(modified * 10**9)
    return stamp


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else None


def _retry_after(answer: Answer) -> float:
    text = answer.headers.get("retry-after", "")
    if (seconds := _number(text)) is not None:
        return seconds
    return (_seconds(text) or 0) - time.time()


def _patience(options: Options) -> Patience:
    given = options.get("timeout")
    deadline = getattr(given, "total", given)  # fsspec's users pass aiohttp's ClientTimeout
    if deadline is None:
        return Patience()
    if not isinstance(deadline, int | float) or not 0 < deadline < 10**6:
        raise InvalidArgumentError("the storage option `timeout` must be a number of seconds")
    return Patience(deadline / 3, deadline)


def send(uri: str, request: Request, options: Options) -> Answer:
    """An answer that is not a passing failure, after as many attempts as the deadline allows."""
    patience = _patience(options)
    left = patience.deadline
    for attempt in range(MOST_ATTEMPTS):
        started, wait = time.monotonic(), _FIRST_WAIT * 2**attempt * random.uniform(0.5, 1)
        try:
            answer = exchange(request, patience, left)
            if answer.status not in (408, 429) and answer.status < 500:
                return answer
            cause, wait = f"HTTP {answer.status}", max(wait, _retry_after(answer))
        except ssl.SSLCertVerificationError as error:
            raise _unavailable(uri, f"its certificate is bad ({error.verify_message})") from None
        # The libraries' own messages can quote the URL or a header, so they are not passed on.
        except (InvalidURL, ValueError, OverflowError):
            raise _unavailable(uri, "the URL, a header or the answer is malformed") from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
        # A long transfer that broke off was making progress, and deserves another attempt.
        spent = time.monotonic() - started
        left -= wait + (patience.stall if spent > left + patience.stall else spent)
        if left <= 0 or attempt == MOST_ATTEMPTS - 1:
            break
        time.sleep(wait)
    raise _unavailable(
        uri,
        f"{cause}, after {attempt + 1} attempt{'s' * bool(attempt)}. "
        "Try later, or raise the storage option `timeout`",
    )


def _unavailable(uri: str, why: str) -> SourceUnavailableError:
    return SourceUnavailableError(f"cannot read {display(uri)}: {why}")


def failure(uri: str, answer: Answer) -> ZChunkStoreError:
    if answer.status in ABSENT:
        return missing(uri)
    if answer.status in (401, 403):
        return RefusedError(
            f"cannot read {display(uri)}: access is denied (HTTP {answer.status}). Pass "
            f"storage_options={{'{origin_of(uri)}/': {{...}}}}, or a fresh signed URL as source="
        )
    return _unavailable(uri, f"the server answered HTTP {answer.status}")


def _check_encoding(uri: str, answer: Answer) -> None:
    headers = answer.headers
    if headers.get("content-encoding", "").lower() not in ("", "identity") or (
        headers.get("transfer-encoding", "chunked").lower() != "chunked"
    ):
        raise _unavailable(uri, "the server encoded the bytes, though it was asked not to")
    if "content-length" in headers and _number(headers["content-length"]) is None:
        raise _unavailable(uri, "the server's Content-Length is not a number")


def _content_range(uri: str, answer: Answer) -> tuple[int, int, int | None]:
    """The offset and length that a 206 holds, and the size of the file."""
    match = _CONTENT_RANGE.fullmatch(answer.headers.get("content-range", ""))
    if match is None:
        raise _unavailable(uri, "the server's Content-Range is missing or malformed")
    return int(match[1]), int(match[2]) + 1 - int(match[1]), _number(match[3])


class WebBackend:
    """`chosen` says that the user named the URL, so that it may redirect to any server."""

    def __init__(self, policy: Policy, chosen: bool) -> None:
        self.policy, self.chosen = policy, chosen

    def fetch(self, uri: str, headers: dict[str, str], limits: dict[int, int]) -> Answer:
        """GET, following redirects. Each step gets only the credentials that are meant for it."""
        url, user = uri, split(uri).user
        for step in range(MOST_REDIRECTS + 1):
            options = self.policy.options(url, redirected=bool(step))
            parts = split(url)
            if not parts.user and user and origin_of(url) == origin_of(uri):
                parts = parts._replace(user=user)
            sent = _ALWAYS | _credentials(parts.user, options) | headers
            trust = options.get("ssl", options.get("verify", True))
            answer = send(uri, Request("GET", parts, sent, limits, trust=trust), options)
            if answer.status not in _REDIRECTS or "location" not in answer.headers:
                return answer
            url = self._redirected(uri, url, answer.headers["location"])
        raise _unavailable(uri, f"it redirects more than {MOST_REDIRECTS} times")

    def _redirected(self, uri: str, url: str, location: str) -> str:
        try:
            url = urljoin(url, location)
        except ValueError:
            raise _unavailable(uri, "it redirects to a malformed URL") from None
        if split(url).scheme not in WEB:
            raise SourceNotAllowedError(f"{display(uri)} redirects to {display(url)}, off the web")
        if not self.chosen:
            self.policy.check(url)
        return url

    def identify(self, uri: str) -> Source | None:
        """Asks for one byte, since a URL that is signed for GET refuses HEAD."""
        answer = self.fetch(uri, {"Range": "bytes=0-0"}, {200: 0, 206: 1})
        if answer.status in ABSENT:
            return None
        page = answer.status == 200 and "text/html" in answer.headers.get("content-type", "")
        if page and uri == self.policy.origin:
            return None  # The listing of a folder that the user named.
        if answer.status not in (200, 206, 416):
            raise failure(uri, answer)
        _check_encoding(uri, answer)
        if answer.status == 206:
            size = _content_range(uri, answer)[2]
        else:
            size = 0 if answer.status == 416 else _number(answer.headers.get("content-length", ""))
        if size is None:
            raise _unavailable(uri, "the server does not tell its size")
        return Source(uri, size, _stamp(answer.headers))

    def read(
        self, uri: str, ranges: Sequence[Range], size: int | None = None
    ) -> tuple[list[Buffer], list[Seen]]:
        wanted = [(offset, length) for offset, length in ranges if length]
        if not wanted:
            if (found := self.identify(uri)) is None:
                raise missing(uri)
            return [b""] * len(ranges), [(found.size, found.stamp)]
        answers = run_all(lambda one: self._range(uri, *one, size), wanted, NETWORK.in_flight)
        pieces = (piece for piece, _ in answers)
        return [next(pieces) if length else b"" for _, length in ranges], [s for _, s in answers]

    def _range(self, uri: str, offset: int, length: int, size: int | None) -> tuple[bytes, Seen]:
        whole = (offset, length) == (0, size)
        headers = {} if whole else {"Range": f"bytes={offset}-{offset + length - 1}"}
        answer = self.fetch(uri, headers, {200: length * whole, 206: length})
        if answer.status == 416:
            raise too_short(uri)
        if answer.status == 200 and not whole:
            raise RangeIgnoredError(
                f"cannot read {display(uri)}: the server ignores Range requests, as Python's "
                "http.server does. Use one that honours them, or `zchunkstore serve`"
            )
        if answer.status not in (200, 206):
            raise failure(uri, answer)
        _check_encoding(uri, answer)
        if answer.status == 206:
            *held, size = _content_range(uri, answer)
            if size is not None and size < offset + length:
                raise too_short(uri)
            if held != [offset, length]:
                raise _unavailable(uri, "the server sent another range than it was asked for")
        elif (told := _number(answer.headers.get("content-length", ""))) not in (None, length):
            raise resized(uri, length, told)
        if answer.body is None or len(answer.body) != length:
            raise _unavailable(uri, f"the server's answer is not the {length} bytes it announced")
        return answer.body, (size, _stamp(answer.headers))

    def get(self, uri: str, limit: int) -> bytes | None:
        answer = self.fetch(uri, {}, {200: limit})
        if answer.status in ABSENT:
            return None
        if answer.status != 200:
            raise failure(uri, answer)
        _check_encoding(uri, answer)
        if answer.body is None:
            raise LimitExceededError(f"{display(uri)} is larger than {limit} bytes")
        return answer.body

    def names(self, uri: str) -> list[str] | None:
        return None

    def put(self, uri: str, data: Buffer) -> None:
        raise _read_only(uri)

    def delete(self, uri: str) -> None:
        raise _read_only(uri)

    def lock(self, uri: str) -> AbstractContextManager[object]:
        raise _read_only(uri)


def _read_only(uri: str) -> WriteFailedError:
    return WriteFailedError(f"cannot write to {origin_of(uri)}. Write elsewhere, and upload that")


def _credentials(user: str, options: Options) -> dict[str, str]:
    """The headers in a URL, and in options as fsspec's HTTP file system takes them."""
    headers = {"Authorization": basic(user)} if user else {}
    for holder in (options.get("client_kwargs") or {}, options):
        if auth := holder.get("auth"):
            headers["Authorization"] = basic(":".join(auth[:2]).replace("%", "%25"))
        if cookies := holder.get("cookies"):
            headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in cookies.items())
        for name, value in (holder.get("headers") or {}).items():
            if name.lower() not in _OURS:
                headers[name.title()] = value
    return headers
