"""What a stamp proves about a file (spec/integrity.md)."""

from collections.abc import Mapping
from zlib import crc32

from zchunkstore.core.errors import SourceChangedError
from zchunkstore.core.uris import display

Stamp = Mapping[str, str]

_SECOND = "000000000"


def place(uri: str) -> str:
    """A mark of where a local file lay, which does not give the path away."""
    return f"{crc32(uri.encode(errors='replace')):08x}"


def proves(recorded: Stamp, found: Stamp, uri: str) -> bool:
    """Whether the bytes cannot have changed (INT-003).

    Web servers make ETags from the size and modification time, so theirs prove nothing.
    """
    if not could_prove(recorded, uri):
        return False
    return all(found.get(name) == value for name, value in recorded.items() if name != "place")


def could_prove(recorded: Stamp, uri: str) -> bool:
    if "ctime" in recorded:
        return "://" not in uri or uri.startswith("file:")
    return "version" in recorded or ("etag" in recorded and not uri.startswith("http"))


def difference(recorded: Stamp, found: Stamp, uri: str) -> str | None:
    """Why a file without checksums cannot be taken for the recorded one, if so (INT-005)."""
    if "etag" in recorded and "etag" in found:
        same = recorded["etag"].removeprefix("W/") == found["etag"].removeprefix("W/")
        return None if same else "its ETag differs"
    if "version" in recorded and "version" in found:
        return None if recorded["version"] == found["version"] else "its version differs"
    if "mtime" in recorded and "mtime" in found:
        if not _same_time(recorded["mtime"], found["mtime"]):
            return "its modification time differs"
        # A copy has its own ctime. Where the file has not moved, a new one can hide a rewrite.
        moved = recorded.get("place") not in (None, place(uri))
        if (
            "ctime" in recorded
            and found.get("ctime") not in (None, recorded["ctime"])
            and not moved
        ):
            return "its status-change time differs"
        return None
    if recorded.keys() & {"etag", "version", "mtime"}:
        return "this storage has no stamp to compare with the recorded one"
    return None


def _same_time(one: str, other: str) -> bool:
    """Times are in nanoseconds, but HTTP and tar keep whole seconds."""
    if one.endswith(_SECOND) or other.endswith(_SECOND):
        return one[:-9] == other[:-9]
    return one == other


def restamped(uri: str, why: str) -> SourceChangedError:
    return SourceChangedError(
        f"{display(uri)} may have changed since it was indexed: {why}, and it has no checksums. "
        "If it changed, index it again. If you know that it did not, run "
        "`zchunkstore relocate DATASET --trust --checksums`"
    )
