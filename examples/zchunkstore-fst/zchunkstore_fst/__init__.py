"""RPN standard files. This module loads whenever a format is detected, so it stays light."""

from zchunkstore.formats import Format, SourceFile


def _recognises(file: SourceFile) -> bool:
    return file.head[8:15] == b"XDF0STD" or file.head[16:23] == b"RSF0STD"


FORMAT = Format(_recognises, "zchunkstore_fst.scanner:scan")
