"""The rules, error codes and examples in the spec's text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from zchunkstore_conformance.resources import SPEC

_FENCE = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_RULE = re.compile(r"^\*\*([A-Z][A-Z0-9]*-\d+)\*\*\s*(.*)", re.DOTALL)
_CODE = re.compile(r"^\|\s*`([a-z]+(?:-[a-z]+)*)`\s*\|", re.MULTILINE)
_CODE_TABLE = re.compile(r"^\|\s*(?:error )?code\s*\|.*?(?:\n\n|\Z)", re.I | re.M | re.S)
_BINDING = re.compile(r"(?<!\ba )\b(MUST|SHALL|REQUIRED)\b")


@dataclass(frozen=True)
class Rule:
    id: str
    text: str
    file: str

    @property
    def binding(self) -> bool:
        return _BINDING.search(self.text) is not None


@dataclass(frozen=True)
class Example:
    """A fenced block. `labels` follow the opening fence, each as `name` or `name=value`."""

    file: str
    labels: dict[str, str]
    text: str


class Spec:
    def __init__(self, folder: Path = SPEC) -> None:
        self.texts = {
            path.relative_to(folder).as_posix(): path.read_text(encoding="utf-8")
            for path in sorted(folder.rglob("*.md"))
        }

    def _paragraphs(self) -> Iterator[tuple[str, str]]:
        for file, text in self.texts.items():
            # A list or table that follows a paragraph belongs to it.
            for paragraph in re.split(r"\n\n+(?![-|\n ]|\d+\. )", _FENCE.sub("(example)", text)):
                yield file, paragraph.strip()

    def rules(self) -> list[Rule]:
        return [
            Rule(found[1], found[2], file)
            for file, paragraph in self._paragraphs()
            if (found := _RULE.match(paragraph))
        ]

    def unnumbered_requirements(self) -> list[tuple[str, str]]:
        """Paragraphs that bind without being a rule, so that no case could cite them."""
        return [
            (file, paragraph)
            for file, paragraph in self._paragraphs()
            if _BINDING.search(paragraph) and not _RULE.match(paragraph) and "2119" not in paragraph
        ]

    def error_codes(self) -> set[str]:
        tables = (table for text in self.texts.values() for table in _CODE_TABLE.findall(text))
        return {code for table in tables for code in _CODE.findall(table)}

    def examples(self) -> list[Example]:
        return [
            Example(file, dict(label.partition("=")[::2] for label in labels.split()), body)
            for file, text in self.texts.items()
            for labels, body in _FENCE.findall(text)
        ]
