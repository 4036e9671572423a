"""Whether a reply, and the traffic that led to it, are what a step expects."""

import json
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from zchunkstore_conformance.resources import Json
from zchunkstore_conformance.server import Exchange
from zchunkstore_conformance.values import decoded, values_difference, values_text

_ABSENT = object()
_REQUESTS_SHOWN = 6


def shown(value: Any, limit: int = 300) -> str:
    text = "nothing" if value is _ABSENT else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= limit else text[:limit] + "..."


def reply_difference(expect: Json, reply: Json, error_codes: bool = True) -> str | None:
    """None if `reply` is right. Without `error_codes`, any refusal stands for the right one."""
    if "error" not in reply:
        if "result" not in expect:
            return f"expected the error {_either(expect)}\nactual   {_result_text(reply['result'])}"
        return difference(expect["result"], reply["result"], "result")
    code, message = reply["error"].get("code"), str(reply["error"].get("message", ""))
    actual = f"actual   the error {code or 'without a code'}: {message[:400]}"
    if "error" not in expect:
        return f"expected {_result_text(expect['result'])}\n{actual}"
    if error_codes and code not in expect["error"]:
        return f"expected the error {_either(expect)}\n{actual}"
    for text in expect.get("mentions", ()):
        if error_codes and text not in message:
            return f"expected a message that mentions {text!r}\n{actual}"
    for text in expect.get("conceals", ()):
        if text in message:
            return f"expected a message without {text!r}\n{actual}"
    return None


def _result_text(result: Json) -> str:
    """A result or an expected one. Values are shown as numbers, not in base64."""
    try:
        return values_text(result["values"].get("$values", result["values"]))
    except (LookupError, TypeError, AttributeError):
        return shown(result)


def _either(expect: Json) -> str:
    return " or ".join(expect["error"])


def difference(expected: Any, actual: Any, path: str) -> str | None:
    """The first way in which `actual` fails to match. Objects may have further members."""
    if isinstance(expected, dict) and len(expected) == 1 and (name := min(expected)) in _MATCHERS:
        found = _MATCHERS[name](expected[name], actual)
        return found and f"{path}: {found}"
    if isinstance(expected, dict) and isinstance(actual, dict):
        pairs = [
            (item, actual.get(key, _ABSENT), f"{path}.{key}") for key, item in expected.items()
        ]
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        pairs = [(item, actual[at], f"{path}[{at}]") for at, item in enumerate(expected)]
    elif expected == actual and isinstance(expected, bool) == isinstance(actual, bool):
        return None
    else:
        return f"{path}:\nexpected {shown(expected)}\nactual   {shown(actual)}"
    return next(filter(None, (difference(*pair) for pair in pairs)), None)


def _bytes(expected: str, actual: Any) -> str | None:
    wanted, found = decoded(expected) or b"", decoded(actual)
    if wanted == found:
        return None
    got = shown(actual) if found is None else _hex(found)
    return f"\nexpected {_hex(wanted)}\nactual   {got}"


def _hex(data: bytes) -> str:
    return f"{len(data)} bytes {data[:32].hex(' ')}{' ...' * (len(data) > 32)}"


def _document(expected: Any, actual: Any) -> str | None:
    try:
        return difference(expected, json.loads(decoded(actual) or b""), "$")
    except ValueError:
        return f"expected a JSON document in base64, got {shown(actual)}"


def _exactly(expected: Any, actual: Any) -> str | None:
    if difference(expected, actual, "") is None and difference(actual, expected, "") is None:
        return None
    return f"\nexpected exactly {shown(expected)}\nactual   {shown(actual)}"


def _unordered(expected: list[Any], actual: Any) -> str | None:
    if isinstance(actual, list):
        actual = sorted(actual, key=json.dumps)
    return _exactly(sorted(expected, key=json.dumps), actual)


def _contains(expected: list[Any], actual: Any) -> str | None:
    items = actual if isinstance(actual, list) else []
    for wanted in expected:
        if all(difference(wanted, item, "") for item in items):
            return f"\nexpected an item {shown(wanted)}\nactual   {shown(actual)}"
    return None


def _any_of(expected: list[Any], actual: Any) -> str | None:
    if all(difference(option, actual, "") for option in expected):
        return f"\nexpected one of {shown(expected)}\nactual   {shown(actual)}"
    return None


def _absent(_: Any, actual: Any) -> str | None:
    return None if actual is _ABSENT else f"expected no such member, got {shown(actual)}"


_MATCHERS: dict[str, Callable[[Any, Any], str | None]] = {
    "$values": values_difference,
    "$bytes": _bytes,
    "$json": _document,
    "$exactly": _exactly,
    "$unordered": _unordered,
    "$contains": _contains,
    "$any_of": _any_of,
    "$absent": _absent,
}


def traffic_text(traffic: Sequence[Exchange]) -> str:
    first = ", ".join(
        f"{exchange.method} {exchange.file} {list(exchange.span or ()) or exchange.status}"
        for exchange in traffic[:_REQUESTS_SHOWN]
    )
    sent, more = sum(e.bytes_sent for e in traffic), ", ..." * (len(traffic) > _REQUESTS_SHOWN)
    return f"{len(traffic)} requests, {sent} bytes: {first}{more}"


def traffic_problems(bounds: Json, traffic: Sequence[Exchange]) -> Iterator[str]:
    """Each bound applies to the sum over the files that match its pattern."""
    for pattern, bound in bounds.items():
        exchanges = [exchange for exchange in traffic if fnmatchcase(exchange.file, pattern)]
        totals = {"requests": len(exchanges), "bytes": sum(e.bytes_sent for e in exchanges)}
        actual = f"actual   {traffic_text(exchanges)}"
        for unit, total in totals.items():
            if total > (most := bound.get(f"max_{unit}", total)):
                yield f"expected at most {most} {unit} for {pattern}\n{actual}"
            if total < (least := bound.get(f"min_{unit}", total)):
                yield f"expected at least {least} {unit} for {pattern}\n{actual}"
        for exchange in exchanges:
            yield from _exchange_problems(bound, exchange)


def _exchange_problems(bound: Json, exchange: Exchange) -> Iterator[str]:
    if "within" in bound and exchange.span:
        start, end = exchange.span
        if not any(low <= start and end <= high for low, high in bound["within"]):
            yield (
                f"expected reads of {exchange.file} within {bound['within']}\n"
                f"actual   [{start}, {end}]"
            )
    for secret in bound.get("conceals", ()):
        if any(secret in text for text in (exchange.query, *exchange.headers.values())):
            yield f"the request for {exchange.file} carried {secret!r}"
