"""What validation finds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from zchunkstore.core.errors import MissingExtraError, ZChunkStoreError

_USUAL_RULES = {
    "duplicate-key": "MAN-003",
    "invalid-manifest": "MAN-007",
    "invalid-metadata": "MAN-028",
    "unsupported-feature": "MAN-028",
    "unknown-codec": "MAN-020",
    "limit-exceeded": "MAN-034",
    "source-missing": "MAN-023",
}


@dataclass(frozen=True)
class Problem:
    file: str
    path: str
    """A JSON path in the file."""
    rule: str | None
    """None only if the file could not be fetched, which breaks no rule."""
    code: str
    message: str

    def __str__(self) -> str:
        label = f"{self.rule} {self.code}" if self.rule else self.code
        return f"{self.file}: {self.path}: [{label}] {self.message}"


@dataclass
class Report:
    problems: list[Problem] = field(default_factory=list)
    dialects: set[str] = field(default_factory=set)
    manifests: int = 0


@dataclass(frozen=True)
class Findings:
    """Adds the problems of one document to a report. `root` is where it lies in its file."""

    report: Report
    file: str
    root: str = "$"

    def __len__(self) -> int:
        return len(self.report.problems)

    def add(self, path: str, rule: str | None, code: str, message: str) -> None:
        self.report.problems.append(Problem(self.file, self.root + path[1:], rule, code, message))

    def add_error(self, error: ZChunkStoreError, path: str = "$", rule: str | None = None) -> None:
        """`path` and `rule` stand in where the error does not say."""
        path = error.path if error.path and error.path.startswith("$") else path
        message = str(error).removeprefix(f"{self.file}: ").removeprefix(f"{path} ")
        self.add(path, error.rule or rule or _USUAL_RULES.get(error.code), error.code, message)

    @contextmanager
    def catching(self, path: str = "$", rule: str | None = None) -> Iterator[None]:
        try:
            yield
        except MissingExtraError:
            pass  # A gap in this installation is no fault of the dataset.
        except ZChunkStoreError as error:
            self.add_error(error, path, rule)
