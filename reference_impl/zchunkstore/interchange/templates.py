"""The templates of kerchunk's version 1: Jinja's arithmetic and formatting, and nothing else.

Expressions are parsed, never executed, and every value has a bound on its size.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from zchunkstore.core.errors import LimitExceededError
from zchunkstore.interchange.errors import InvalidReferencesError

MAX_TEXT = 4096
MAX_STEPS = 500

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Mod: operator.mod,
    ast.FloorDiv: operator.floordiv, ast.Div: operator.truediv, ast.Pow: operator.pow,
}  # fmt: skip
_PERCENT_FORMAT = re.compile(r"(?:[^%]|%%|%[-+ 0]?[0-9]{0,2}(?:\.[0-9]{1,2})?[disfxX])*")
_BRACE_FORMAT = re.compile(r"(?:[^{}]|\{[0-9]?(?::[-+ ]?0?[0-9]{0,2}(?:\.[0-9])?[dsfxX]?)?\})*")


@lru_cache(maxsize=256)
def _parse(text: str) -> list[str | ast.expr]:
    if len(text) > MAX_TEXT:
        raise LimitExceededError(f"a template may have {MAX_TEXT} characters at most")
    pieces = re.split(r"\{\{(.*?)\}\}", text, flags=re.DOTALL)
    if any(mark in piece for piece in pieces[::2] for mark in ("{{", "{%", "{#")):
        raise SyntaxError("only {{ expressions }} are allowed")
    return [
        ast.parse(piece.strip(), mode="eval").body if at % 2 else piece
        for at, piece in enumerate(pieces)
    ]


class Templates:
    def __init__(self, named: Mapping[str, str]) -> None:
        self.named, self._steps = named, 0

    def render(self, text: str, variables: Mapping[str, Any]) -> str:
        if "{" not in text:
            return text
        self._steps = 0
        try:
            return self._render(text, variables)
        except (SyntaxError, ValueError, TypeError, ArithmeticError, LookupError) as error:
            raise InvalidReferencesError(f"the template {text[:200]!r} fails: {error}") from None
        except (RecursionError, MemoryError):
            raise LimitExceededError(f"the template {text[:200]!r} nests too deeply") from None

    def _render(self, text: str, variables: Mapping[str, Any]) -> str:
        pieces = [p if isinstance(p, str) else str(self._value(p, variables)) for p in _parse(text)]
        return str(_bounded("".join(pieces)))

    def _value(self, node: ast.expr, variables: Mapping[str, Any]) -> Any:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise LimitExceededError(f"a template may take {MAX_STEPS} steps at most")
        return _bounded(self._evaluate(node, variables))

    def _evaluate(self, node: ast.expr, variables: Mapping[str, Any]) -> Any:
        def each(nodes: list[ast.expr]) -> tuple[Any, ...]:
            return tuple(self._value(item, variables) for item in nodes)

        match node:
            case ast.Constant(value=int() | float() | str() as value):
                return value
            case ast.Name(id=name) if name in variables:
                return variables[name]
            case ast.Name(id=name) if name in self.named:
                return self._render(self.named[name], {})
            case ast.UnaryOp(op=ast.USub()):
                return -self._value(node.operand, variables)
            case ast.Call(func=ast.Name(id=name), args=[]) if name in self.named:
                given = {
                    str(word.arg): self._value(word.value, variables) for word in node.keywords
                }
                return self._render(self.named[name], given)
            case ast.Call(func=ast.Attribute(value=ast.Constant(value=str(form)), attr="format")):
                if _BRACE_FORMAT.fullmatch(form):
                    return form.format(*each(node.args))
            case ast.BinOp(op=ast.BitOr(), right=ast.Name(id="int" | "string" as name)):
                return (int if name == "int" else str)(self._value(node.left, variables))
            case ast.BinOp(op=ast.BitOr(), right=ast.Call(func=ast.Name(id="format")) as call):
                return _calculate(ast.Mod, self._value(node.left, variables), *each(call.args))
            case ast.BinOp(op=ast.Mod(), right=ast.Tuple(elts=items)):
                return _calculate(ast.Mod, self._value(node.left, variables), *each(items))
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                return _calculate(type(node.op), *each([node.left, node.right]))
        raise ValueError(f"{ast.unparse(node)[:200]} is not a known name, arithmetic or a format")


def _calculate(kind: type, left: Any, *right: Any) -> Any:
    if isinstance(left, str) and kind is ast.Mod and _PERCENT_FORMAT.fullmatch(left):
        return left % right
    (other,) = right
    if kind is not ast.Add and (isinstance(left, str) or isinstance(other, str)):
        raise TypeError("text can only be joined or formatted")
    if kind is ast.Pow and not 0 <= other <= 64:
        raise OverflowError("the power is too large")
    return _ARITHMETIC[kind](left, other)


def _bounded(value: Any) -> Any:
    if len(value) > MAX_TEXT if isinstance(value, str) else abs(value) > 2**64:
        raise LimitExceededError("a value in a template is too large")
    return value
