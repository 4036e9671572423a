"""Loading and selecting cases."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from zchunkstore_conformance.resources import FIXTURES, Json, UsageError, read_json

CORE_PROFILES = ("manifest", "layout", "ranges", "dialects")


@dataclass(frozen=True)
class Case:
    """One entry of a fixture file. spec/protocol.md explains the members."""

    id: str
    description: str
    rules: list[str]
    files: dict[str, Json]
    steps: list[Json]
    folder: Path
    """What the names of blobs are relative to."""
    serve: Json = field(default_factory=dict)
    twin: str | None = None
    difference: str | None = None
    optional: bool = False

    @property
    def profile(self) -> str:
        return self.id.partition("/")[0]

    @property
    def invalid(self) -> bool:
        """Whether the right answer to some step is a refusal."""
        expectations = (step["expect"] for step in self.steps if "expect" in step)
        return any(
            "result" not in expected or expected["result"].get("valid") is False
            for expected in expectations
        )


def fixture_files(fixtures: Path = FIXTURES) -> list[Path]:
    """The core profiles first, then the others by name."""

    def order(path: Path) -> tuple[int, Path]:
        return (*CORE_PROFILES, path.parent.name).index(path.parent.name), path

    return sorted(fixtures.glob("*/*.json"), key=order)


def load_cases(fixtures: Path = FIXTURES) -> list[Case]:
    cases = [
        Case(**entry, folder=path.parent)
        for path in fixture_files(fixtures)
        for entry in read_json(path)["cases"]
    ]
    if not cases:
        raise UsageError(f"there are no cases in {fixtures}")
    return cases


def select(
    cases: Sequence[Case],
    profiles: Sequence[str] = (),
    rules: Sequence[str] = (),
    ids: Sequence[str] = (),
) -> list[Case]:
    """The cases that match one pattern of each kind given. The profile `core` is four profiles."""
    profiles = [name for given in profiles for name in _expanded(given)]
    names = {
        "profile": (profiles, [[case.profile] for case in cases]),
        "rule": (rules, [case.rules for case in cases]),
        "ID": (ids, [[case.id] for case in cases]),
    }
    chosen = set(range(len(cases)))
    for kind, (patterns, labels) in names.items():
        found: set[int] = set()
        for pattern in patterns:
            matches = {
                at for at, own in enumerate(labels) if any(fnmatchcase(n, pattern) for n in own)
            }
            if not matches:
                raise UsageError(f"no case has the {kind} {pattern!r}. `list` shows what there is")
            found |= matches
        if patterns:
            chosen &= found
    if not chosen:
        raise UsageError("no case matches all of these choices")
    return [cases[at] for at in sorted(chosen)]


def _expanded(profile: str) -> Sequence[str]:
    return CORE_PROFILES if profile == "core" else [profile]
