from conformance.mutants import Mutant

POINTS, STREAMS = "sources/seekpoints.py", "sources/streams.py"

MUTANTS = [
    Mutant(
        "STR-001",
        "offsets count stored bytes",
        STREAMS,
        "InMemory(plain).read(ranges)",
        "InMemory(bytes(data).ljust(len(plain))).read(ranges)",
    ),
    Mutant(
        "STR-002",
        "only the first member is read",
        "sources/deflate.py",
        "if magic is None or",
        "if True or",
    ),
    Mutant("STR-003", "a short stream passes", STREAMS, "len(plain) != stream.plain_size", "False"),
    Mutant("STR-004", "a span starts on its byte", POINTS, 'int(span["bit"]) % 8', "0"),
    Mutant("STR-004", "the window is zeros", POINTS, "zdict=history", "zdict=bytes(WINDOW)"),
    Mutant(
        "STR-005",
        "seek points are ignored",
        "sources/stored.py",
        "return None if points is None else",
        "return None if True else",
    ),
    Mutant(
        "STR-006",
        "spans are not checked",
        POINTS,
        'crc32(data, crc32(window)) != spans[span]["crc"]',
        "False",
    ),
    Mutant("STR-006", "the table is not checked", POINTS, "crc32(table) == checksum", "True"),
]
