"""Partition filters such as `year == 2022 and month in (3, 4)`. They are parsed, never run.

Python's own parser will not do: `pass` is the usual name of a key.
"""

import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from zchunkstore.collection.errors import InvalidFilterError
from zchunkstore.core.errors import LimitExceededError
from zchunkstore.core.limits import MAX_NESTING

MAX_FILTER_LENGTH = 2**20
MAX_OPERATIONS = 64
"""In one sum or product."""

Known = Mapping[str, int]

_TOKEN = re.compile(r"[0-9]+|\w+|[=!<>]=|//|\S")
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt,
    "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul,
    "//": operator.floordiv, "%": operator.mod,
}  # fmt: skip
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_HINTS = {"=": "==", "&": "and", "|": "or", "~": "not", "!": "not", "/": "//"}
_LARGEST = 2**64
_EVERY_KEY = range(-_LARGEST, _LARGEST)


@dataclass(frozen=True)
class _Node:
    operation: str
    operands: tuple[Any, ...]
    """Nodes, numbers and names of keys; after `in`, a set or a range."""

    @property
    def is_condition(self) -> bool:
        return self.operation not in _ARITHMETIC


class Filter:
    def __init__(self, text: str, keys: Sequence[str]) -> None:
        if len(text) > MAX_FILTER_LENGTH:
            raise LimitExceededError(f"a filter may have {MAX_FILTER_LENGTH} characters at most")
        self._root = _Parser(text, keys).parse()

    def allows(self, known: Known) -> bool:
        """Whether a partition with these first keys can match."""
        try:
            return _value(self._root, known) is not False
        except ZeroDivisionError:
            raise InvalidFilterError(f"the filter divides by zero at {dict(known)}") from None

    def candidates(self, key: str, known: Known) -> Collection[int]:
        """Values of `key` among which are all that can match. It may be a very long range."""
        return _candidates(self._root, key, known) if self.allows(known) else set()


def _value(node: Any, known: Known) -> Any:
    """A number or a truth value. None if it depends on a key that is not known."""
    if not isinstance(node, _Node):
        return known.get(node) if isinstance(node, str) else node
    if node.operation in ("and", "or"):
        deciding, unknown = node.operation == "or", False
        for operand in node.operands:
            if (value := _value(operand, known)) is deciding:
                return deciding
            unknown |= value is None
        return None if unknown else not deciding
    values = [_value(operand, known) for operand in node.operands]
    if None in values:
        return None
    if node.operation == "not":
        return not values[0]
    if node.operation == "in":
        return values[0] in values[1]
    return (_COMPARISONS.get(node.operation) or _ARITHMETIC[node.operation])(*values)


def exceeds(numbers: Collection[int], limit: int) -> bool:
    return bool(numbers[limit:]) if isinstance(numbers, range) else len(numbers) > limit


def _candidates(node: _Node, key: str, known: Known) -> Collection[int]:
    if node.operation == "and":
        found: Collection[int] = _EVERY_KEY
        for operand in node.operands:
            found = _intersection(found, _candidates(operand, key, known))
        return found
    if node.operation == "or":
        possible = [item for item in node.operands if _value(item, known) is not False]
        options = [_candidates(item, key, known) for item in possible]
        if any(exceeds(option, 2**12) for option in options):
            return _EVERY_KEY
        return set().union(*options)
    if node.operation == "not" or key not in node.operands:
        return _EVERY_KEY
    (left, right), operation = node.operands, node.operation
    if left != key:
        right, operation = left, _MIRRORED.get(operation, operation)
    if (bound := _value(right, known)) is None or operation == "!=":
        return _EVERY_KEY
    if operation in ("in", "=="):
        return bound if operation == "in" else {bound}
    if operation in ("<", "<="):
        return range(-_LARGEST, bound + (operation == "<="))
    return range(bound + (operation == ">"), _LARGEST)


def _intersection(one: Collection[int], other: Collection[int]) -> Collection[int]:
    """The common numbers, and for ranges with steps perhaps more."""
    if isinstance(one, range) and isinstance(other, range):
        if one.step == other.step == 1:
            return range(max(one.start, other.start), min(one.stop, other.stop))
        return other if one.step == 1 else one
    if isinstance(one, range):
        one, other = other, one
    return {number for number in one if number in other}


class _Parser:
    def __init__(self, text: str, keys: Sequence[str]) -> None:
        self.text, self.keys = text, keys
        self.tokens = ["", *reversed(_TOKEN.findall(text))]
        self.depth = 0

    def parse(self) -> _Node:
        root = self._either()
        if self.tokens[-1]:
            self._unexpected()
        return self._condition(root)

    def _fail(self, problem: str) -> NoReturn:
        raise InvalidFilterError(f"the filter {self.text[:200]!r} is not valid: {problem}")

    def _unexpected(self) -> NoReturn:
        token = self.tokens[-1]
        hint = f". Write {_HINTS[token]}" if token in _HINTS else ""
        self._fail(f"{token[:40]!r} is not expected there{hint}" if token else "it ends too soon")

    def _take(self, *expected: str) -> str | None:
        return self.tokens.pop() if self.tokens[-1] in expected else None

    def _expect(self, *expected: str) -> str:
        return self._take(*expected) or self._unexpected()

    def _condition(self, node: Any) -> _Node:
        if not (isinstance(node, _Node) and node.is_condition):
            self._fail("a number stands where a comparison belongs")
        return node

    def _number(self, node: Any) -> Any:
        if isinstance(node, _Node) and node.is_condition:
            self._fail("a comparison stands where a number belongs")
        return node

    def _joined(self, word: str, operand: Callable[[], Any]) -> Any:
        operands = [operand()]
        while self._take(word):
            operands.append(operand())
        return _Node(word, tuple(map(self._condition, operands))) if operands[1:] else operands[0]

    def _nested(self, inner: Callable[[], Any]) -> Any:
        self.depth += 1
        if self.depth > MAX_NESTING // 2:
            raise LimitExceededError(f"a filter may nest {MAX_NESTING // 2} levels at most")
        node = inner()
        self.depth -= 1
        return node

    def _either(self) -> Any:
        return self._joined("or", lambda: self._joined("and", self._negation))

    def _negation(self) -> Any:
        if self._take("not"):
            return _Node("not", (self._condition(self._nested(self._negation)),))
        return self._comparison()

    def _comparison(self) -> Any:
        left = self._sum()
        if word := self._take("in", "not"):
            if word == "not":
                self._expect("in")
            member = _Node("in", (self._number(left), self._numbers()))
            return member if word == "in" else _Node("not", (member,))
        links = []
        while sign := self._take(*_COMPARISONS):
            right = self._number(self._sum())
            links.append(_Node(sign, (self._number(left), right)))
            left = right
        return _Node("and", tuple(links)) if links else left

    def _numbers(self) -> Collection[int]:
        is_range = self._take("range")
        closing = _CLOSING[self._expect(*("(" if is_range else _CLOSING))]
        numbers = []
        while not self._take(closing):
            numbers.append(self._sum())
            if not isinstance(numbers[-1], int):
                self._fail("only integers may follow `in`")
            if self.tokens[-1] != closing:
                self._expect(",")
        if is_range and (not 1 <= len(numbers) <= 3 or numbers[2:] == [0]):
            self._fail("range takes a start, a stop and a step that is not 0")
        return range(*numbers) if is_range else frozenset(numbers)

    def _sum(self) -> Any:
        return self._chain(("+", "-"), lambda: self._chain(("*", "//", "%"), self._atom))

    def _chain(self, signs: tuple[str, ...], operand: Callable[[], Any]) -> Any:
        left = operand()
        while sign := self._take(*signs):
            left = _Node(sign, (self._number(left), self._number(operand())))
            if _height(left) > MAX_OPERATIONS:
                raise LimitExceededError(f"a filter may chain {MAX_OPERATIONS} operations at most")
        return left

    def _atom(self) -> Any:
        token = self.tokens[-1]
        if self._take("("):
            inner = self._nested(self._either)
            self._expect(")")
            return inner
        if self._take("-"):
            inner = self._number(self._nested(self._atom))
            return -inner if isinstance(inner, int) else _Node("-", (0, inner))
        if token.isascii() and token.isdigit():
            if len(token) > 20:
                self._fail("a number has more than 20 digits")
            return int(self.tokens.pop())
        if token in self.keys:
            return self.tokens.pop()
        if token.isidentifier():
            self._fail(f"{token[:40]!r} is not a partition key. They are: {', '.join(self.keys)}")
        self._unexpected()


def _height(node: Any) -> int:
    return 1 + max(map(_height, node.operands)) if isinstance(node, _Node) else 0
