"""What a scanner is, and how it is found."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.source_file import SourceFile

DEFAULT_CHUNK_BYTES = 16 * 2**20


@dataclass(frozen=True)
class ScanOptions:
    chunk_bytes: int = DEFAULT_CHUNK_BYTES
    """How large to make chunks where the format leaves the choice."""
    exclude: Sequence[str] = ()
    """Glob patterns for the paths of arrays and groups to leave out."""
    format_options: Mapping[str, Any] = field(default_factory=dict)
    """Options of one format. From the command line, the values are strings."""
    copy_coordinates: bool = True
    """Whether a coordinate that is scattered through the file may be copied into its manifest."""

    def excludes(self, path: str) -> bool:
        path = path.strip("/")
        patterns = [pattern.strip("/") for pattern in self.exclude]
        return any(
            path == p or fnmatchcase(path, p) or fnmatchcase(path, f"{p}/*") for p in patterns
        )


Scanner = Callable[[SourceFile, ScanOptions], VirtualDataset]


@dataclass(frozen=True)
class Format:
    """What an entry point in the group `zchunkstore.formats` names."""

    recognises: Callable[[SourceFile], bool]
    """A quick look at the content. It is asked about folders only if `folders` is set."""
    scanner: Scanner | str
    """The function, or its "module:name", so that its library is imported only when needed."""
    priority: int = 0
    """Formats are tried from the highest down. Those without a sure signature go below 0."""
    folders: bool = False
    options: Sequence[str] = ()
    """The names that it takes in `format_options`."""
