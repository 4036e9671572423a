"""The ways in which the range server can be told to misbehave."""

import gzip
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal


@dataclass
class Response:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    delivery: Literal["whole", "drop", "cut", "stall", "stall-body", "trickle"] = "whole"


@dataclass
class Fault:
    """`kind` befalls requests for files that match the pattern `file`."""

    kind: str
    file: str = "*"
    times: int | None = None
    """How many requests it befalls. All of them if None."""
    after: int = 0
    """How many requests are answered rightly first."""
    method: str | None = None
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    """Added to the response. For `require`, what the request must carry."""
    query: str | None = None
    """For `require`: the query that the request must carry, exactly as written."""
    to: str | None = None
    """For `redirect`: the location."""
    seen: int = 0

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"{self.kind!r} is not one of the faults {sorted(KINDS)}")

    def strikes(self) -> bool:
        """Count a matching request, and say whether it is one that goes wrong."""
        self.seen += 1
        turn = self.seen - self.after
        return turn > 0 and (self.times is None or turn <= self.times)

    def distort(self, response: Response) -> Response:
        if self.kind == "status":
            response = Response(self.status or 500, body=b"scripted fault\n")
        elif self.kind == "redirect":
            response = Response(self.status or 302, {"Location": self.to or ""})
        elif self.kind in _DISTORTIONS:
            _DISTORTIONS[self.kind](response)
        elif self.kind in _DELIVERIES:
            response.delivery = self.kind  # type: ignore[assignment]
        if self.kind != "require":
            response.headers |= self.headers
        return response


def _shorten(response: Response) -> None:
    response.body = response.body[:-1]


def _lengthen(response: Response) -> None:
    response.body += b"\0"


def _flip(response: Response) -> None:
    response.body = bytes(byte ^ 1 for byte in response.body[:1]) + response.body[1:]


def _compress(response: Response) -> None:
    response.body = gzip.compress(response.body, mtime=0)
    response.headers["Content-Encoding"] = "gzip"


def _drop_content_range(response: Response) -> None:
    response.headers.pop("Content-Range", None)


def _misstate_total(response: Response) -> None:
    if stated := response.headers.get("Content-Range"):
        span, _, total = stated.partition("/")
        response.headers["Content-Range"] = f"{span}/{int(total) + 1}"


def _change_etag(response: Response) -> None:
    response.headers["ETag"] = '"another"'


def _renew_etag(response: Response) -> None:
    response.headers["ETag"] = f'"{uuid.uuid4().hex}"'


_DISTORTIONS: dict[str, Callable[[Response], None]] = {
    "short-body": _shorten,
    "long-body": _lengthen,
    "flip-bit": _flip,
    "gzip": _compress,
    "no-content-range": _drop_content_range,
    "wrong-total": _misstate_total,
    "wrong-etag": _change_etag,
    "new-etag": _renew_etag,
}
_DELIVERIES = ("drop", "cut", "stall", "stall-body", "trickle")
_ON_REQUESTS = ("ignore-range", "wrong-range", "ignore-conditions", "require")
KINDS = frozenset(("status", "redirect", "headers", *_DISTORTIONS, *_DELIVERIES, *_ON_REQUESTS))
