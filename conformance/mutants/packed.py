from conformance.mutants import Mutant

PACKED = "dataset/packed.py"

MUTANTS = [
    Mutant(
        "PCK-001",
        "gaps are unsigned",
        PACKED,
        "values[2] >> 1 ^ -(values[2] & 1)",
        "values[2] >> 1",
    ),
    Mutant(
        "PCK-001",
        "a count is stored as it is",
        PACKED,
        "values[5] += 1",
        "values[5] = np.maximum(values[5], 1)",
    ),
    Mutant(
        "PCK-002",
        "a page's first chunk is sought in the page before",
        PACKED,
        "numbers.searchsorted(edges)",
        "numbers.searchsorted(edges, 'right')",
    ),
    Mutant(
        "PCK-003", "pages are not checked", PACKED, "deflate.crc32(data) != pointer[2]", "False"
    ),
    Mutant("PCK-004", "a page may hold any chunk", PACKED, "page[0, -1] >= limit", "False"),
    Mutant(
        "PCK-005",
        "the whole table is loaded",
        PACKED,
        "self._leaves(numbers)",
        "self._leaves(None)",
    ),
]
