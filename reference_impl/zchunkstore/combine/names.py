"""Coordinates taken from file names, by a pattern such as `run_{member}_{time:%Y%m%d}.nc`."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from zchunkstore.core.errors import InvalidArgumentError
from zchunkstore.core.ranges import Values
from zchunkstore.core.uris import display
from zchunkstore.dataset.datatypes import STRING

_INTEGER = r"[-+]?[0-9]{1,18}"
_KINDS = {"": "[^/]+?", "s": "[^/]+?", "d": _INTEGER, "f": r"[-+]?[0-9]+(?:\.[0-9]+)?"}
_DIRECTIVES = {
    "Y": "[0-9]{4}", "j": "[0-9]{3}", "f": "[0-9]{1,6}", "b": "[A-Za-z]{3}", "B": "[A-Za-z]+",
    "z": "(?:Z|[-+][0-9:]{4,5})", **dict.fromkeys("ymdHMS", "[0-9]{2}"),
}  # fmt: skip
_MOST_WILDCARDS = 6


class NamePattern:
    """It matches the end of a path. `*` stands for any text within one name."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.kinds: dict[str, str] = {}
        pieces = re.split(r"\{([^{}:/]+)(?::([^{}]*))?\}", text)
        expression = _literal(pieces[0])
        for name, kind, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            if name in self.kinds:
                raise InvalidArgumentError(f"the pattern has {{{name}}} twice. Write * for one")
            self.kinds[name] = kind or ""
            expression += f"({_field(kind or '')}){_literal(after)}"
        if not self.kinds:
            raise InvalidArgumentError(
                f"the pattern {text!r} has no field, such as {{member}} or {{time:%Y%m%d}}"
            )
        if expression.count("[^/]") > _MOST_WILDCARDS:
            raise InvalidArgumentError(f"a pattern may have {_MOST_WILDCARDS} wildcards at most")
        self._expression = re.compile(f"(?:^|/){expression}$")

    def labels(self, uri: str) -> dict[str, str]:
        """The text of each field in this file's name."""
        match = self._expression.search(display(uri).rstrip("/"))
        if match is None:
            raise InvalidArgumentError(f"{display(uri)} does not match the pattern {self.text!r}")
        labels = dict(zip(self.kinds, match.groups(), strict=True))
        for name, kind in self.kinds.items():
            try:
                self.coordinate(name, [labels[name]])
            except (ValueError, re.error) as error:
                raise InvalidArgumentError(
                    f"{labels[name]!r} in {display(uri)} is not a date of the form {kind}"
                ) from error
        return labels

    def coordinate(self, name: str, labels: Sequence[str]) -> tuple[Values, dict[str, Any]]:
        """The values that a field's labels stand for, and their attributes."""
        kind = self.kinds[name]
        if "%" in kind:
            unit = "microseconds" if "%f" in kind else "seconds"
            values = [_since_1970(label, kind) // timedelta(**{unit: 1}) for label in labels]
            attributes = {"units": f"{unit} since 1970-01-01", "calendar": "proleptic_gregorian"}
            return np.array(values, np.int64), attributes
        if kind == "f":
            return np.array([float(label) for label in labels]), {}
        if kind != "s" and all(re.fullmatch(_INTEGER, label) for label in labels):
            return np.array([int(label) for label in labels], np.int64), {}
        return np.array(labels, STRING), {}


def _since_1970(label: str, form: str) -> timedelta:
    moment = datetime.strptime(label, form)
    return moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)


def _literal(text: str) -> str:
    return "[^/]*?".join(map(re.escape, re.split(r"\*+", text)))


def _field(kind: str) -> str:
    pieces = re.split("%(.)", kind)
    if kind in _KINDS:
        return _KINDS[kind]
    if len(pieces) == 1 or not _DIRECTIVES.keys() >= set(pieces[1::2]):
        raise InvalidArgumentError(
            f"{kind!r} is not a kind of field. There are d, f, s, and dates made of "
            + " ".join(f"%{letter}" for letter in _DIRECTIVES)
        )
    return "".join(_DIRECTIVES[p] if at % 2 else re.escape(p) for at, p in enumerate(pieces))
