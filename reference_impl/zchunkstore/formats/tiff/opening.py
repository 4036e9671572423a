"""Opening a file with tifffile, which reads on past damage where we must not."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

from zchunkstore.core.errors import MalformedSourceError, needs_extra
from zchunkstore.formats.source_file import SourceFile

with needs_extra("tiff"):
    import tifffile

_ESSENTIAL_TAGS = {*range(254, 348), 33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113}
_KNOWN_TYPES = range(1, 19)


def truncated(what: str) -> MalformedSourceError:
    return MalformedSourceError(f"it is truncated or damaged: {what}. Get a whole copy")


@contextmanager
def opened(file: SourceFile, *, holding: bool = True) -> Iterator[Any]:
    """Unless `holding`, each read opens a local file anew."""
    # Given a path or the real name, tifffile would open other files past the access policy.
    name = "image" + PurePosixPath(file.name).suffix
    with (
        file.open(holding=holding) as handle,
        tifffile.TiffFile(handle, name=name, _multifile=False, is_ndtiff=False) as tiff,
    ):
        if not tiff.pages:
            raise truncated("its first directory lies past its end")
        yield tiff


def check_chain(file: SourceFile, tiff: Any) -> None:
    """Fail if the chain of directories stops anywhere but at its end."""
    form = tiff.tiff
    (following,) = struct.unpack(
        form.offsetformat, file.read(tiff.pages.next_page_offset, form.offsetsize)
    )
    if following + form.tagnosize > file.size:
        raise truncated(f"a directory after number {len(tiff.pages)} lies past its end")
    if following:
        (count,) = struct.unpack(form.tagnoformat, file.read(following, form.tagnosize))
        file.require(following, form.tagnosize + count * form.tagsize + form.offsetsize)


def check_tags(file: SourceFile, page: Any) -> None:
    """Fail if a tag that matters was dropped, because its value is not in the file."""
    form = page.parent.tiff
    (count,) = struct.unpack(form.tagnoformat, file.read(page.offset, form.tagnosize))
    if count > len(page.tags):
        entries = file.read(page.offset + form.tagnosize, count * form.tagsize)
        for code, kind in struct.iter_unpack(f"{form.byteorder}HH{form.tagsize - 4}x", entries):
            if code in _ESSENTIAL_TAGS and kind in _KNOWN_TYPES and code not in page.tags:
                raise truncated(f"the value of tag {code} lies past its end")
    for offset in page.subifds or ():
        file.require(offset, form.tagnosize)
