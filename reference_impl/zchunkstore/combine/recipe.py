"""How files are scanned and joined, and where the scans run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from zchunkstore.core.errors import InvalidArgumentError
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.interface import DEFAULT_CHUNK_BYTES, ScanOptions
from zchunkstore.formats.scanning import scan
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.progress import Progress, silent


@dataclass(frozen=True)
class Recipe:
    """How files are scanned and joined. A combined dataset keeps it, for updates."""

    dims: Sequence[str] = ()
    name_pattern: str | None = None
    exclude: Sequence[str] = ()
    chunk_bytes: int = DEFAULT_CHUNK_BYTES
    format: str | None = None
    format_options: Mapping[str, Any] = field(default_factory=dict)
    checksums: bool | None = None
    seek_points: bool = False

    def scan(self, uri: str, access: Access, progress: Progress = silent) -> VirtualDataset:
        options = ScanOptions(self.chunk_bytes, self.exclude, self.format_options)
        dataset = scan(
            uri,
            options,
            format=self.format,
            checksums=self.checksums,
            access=access,
            progress=progress,
        )
        if self.seek_points:
            from zchunkstore.formats.seek_points import with_seek_points

            dataset = with_seek_points(dataset, Fetcher(uri, access))
        return dataset


@dataclass(frozen=True)
class Scanning:
    """Where scans run, and who hears of them."""

    access: Access
    executor: Any = None
    workers: int | None = None
    progress: Progress = silent

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InvalidArgumentError(f"there must be at least one worker, not {self.workers}")
