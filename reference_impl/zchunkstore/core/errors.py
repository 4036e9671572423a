"""One error tree. Each class carries the code that the spec gives to that way of failing.

None derives from KeyError or FileNotFoundError, which zarr takes to mean "absent, use fill".
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class ZChunkStoreError(Exception):
    """The root of every error. `rule` and `path` say which rule a document breaks, and where."""

    code = "error"

    def __init__(self, message: str, rule: str | None = None, path: str | None = None) -> None:
        super().__init__(message)
        self.rule = rule
        self.path = path


class InvalidJsonError(ZChunkStoreError):
    code = "invalid-json"


class DuplicateKeyError(ZChunkStoreError):
    code = "duplicate-key"


class InvalidManifestError(ZChunkStoreError):
    code = "invalid-manifest"


class InvalidChunkKeyError(ZChunkStoreError):
    code = "invalid-chunk-key"


class InvalidMetadataError(ZChunkStoreError):
    code = "invalid-metadata"


class UnsupportedFeatureError(ZChunkStoreError):
    code = "unsupported-feature"


class ManifestMissingError(ZChunkStoreError):
    code = "manifest-missing"


class LayoutUndeclaredError(ZChunkStoreError):
    code = "layout-undeclared"


class LayoutAmbiguousError(ZChunkStoreError):
    code = "layout-ambiguous"


class InvalidRangeError(ZChunkStoreError):
    code = "invalid-range"


class InvalidSelectionError(ZChunkStoreError, IndexError):
    code = "invalid-selection"


class InvalidArgumentError(ZChunkStoreError, ValueError):
    code = "invalid-argument"


class InvalidNameError(ZChunkStoreError):
    code = "invalid-name"


class NodeNotFoundError(ZChunkStoreError, LookupError):
    code = "node-not-found"


class ReadOnlyError(ZChunkStoreError, ValueError):
    code = "read-only"


class LimitExceededError(ZChunkStoreError):
    code = "limit-exceeded"


class SourceRequiredError(ZChunkStoreError):
    code = "source-required"


class SourceMissingError(ZChunkStoreError):
    code = "source-missing"


class SourceChangedError(ZChunkStoreError):
    code = "source-changed"


class SourceUnavailableError(ZChunkStoreError):
    code = "source-unavailable"


class SourceNotAllowedError(ZChunkStoreError):
    code = "source-not-allowed"


class UnknownCodecError(ZChunkStoreError):
    code = "unknown-codec"


class CorruptChunkError(ZChunkStoreError):
    code = "corrupt-chunk"


class DatasetChangedError(ZChunkStoreError):
    code = "dataset-changed"


class TargetExistsError(ZChunkStoreError):
    code = "target-exists"


class WriteFailedError(ZChunkStoreError):
    code = "write-failed"


class ConflictError(ZChunkStoreError):
    code = "conflict"


class UnknownFormatError(ZChunkStoreError):
    code = "unknown-format"


class MalformedSourceError(ZChunkStoreError):
    code = "malformed-source"


class UnreferenceableError(ZChunkStoreError):
    code = "unreferenceable"


class MissingExtraError(ZChunkStoreError, ImportError):
    code = "missing-extra"


class ZChunkStoreWarning(UserWarning):
    """Something was worked out that the dataset should have declared."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs the package {error.name}. Run: pip install 'zchunkstore[{extra}]'"
        ) from error


@contextmanager
def located(where: str | Callable[[], str]) -> Iterator[None]:
    """Put the name of the file or array at fault in front of any error raised inside."""
    try:
        yield
    except ZChunkStoreError as error:
        if (name := where if isinstance(where, str) else where()) not in str(error):
            error.args = (f"{name}: {error}",)
        raise
