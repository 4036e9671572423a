"""Deliberately wrong implementations: the reference, with one mistake each.

Every module here has a list `MUTANTS`. `python -m conformance.mutants` shows that cases catch them.
"""

import re
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import zchunkstore

LIBRARY = Path(zchunkstore.__file__).parent


class StaleMutantError(Exception):
    """The library no longer has the text that a mutant changes."""


@dataclass(frozen=True)
class Mutant:
    """Breaks `rule` by turning `old` into `new` in the library's `file`.

    `old` must be there exactly once. White space in it matches any, or none.
    """

    rule: str
    mistake: str
    file: str
    old: str
    new: str
    further: tuple[tuple[str, str, str], ...] = ()
    group: str = ""

    def also(self, file: str, old: str, new: str) -> "Mutant":
        """With one more edit, for a rule that the library guards in two places."""
        return replace(self, further=(*self.further, (file, old, new)))

    def sources(self) -> dict[Path, str]:
        """The text of each changed file."""
        changed: dict[Path, str] = {}
        for file, old, new in ((self.file, self.old, self.new), *self.further):
            path = LIBRARY / file
            if not path.is_file():
                raise StaleMutantError(f"there is no {file}")
            text = changed.get(path) or path.read_text(encoding="utf-8")
            pattern = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", old)))
            found = list(re.finditer(pattern, text))
            if len(found) != 1:
                raise StaleMutantError(f"{file} has {old!r} {len(found)} times, not once")
            changed[path] = text[: found[0].start()] + new.strip() + text[found[0].end() :]
        return changed


def load_mutants(groups: list[str] | None = None) -> list[Mutant]:
    """Those of the modules with these names or profiles, or else of all."""
    names = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py"))
    return [
        replace(mutant, group=name)
        for name in names
        if not groups or {name, name.partition("_")[0]} & set(groups)
        for mutant in import_module(f"{__name__}.{name}").MUTANTS
    ]
