"""Wrong stores. The first ones are bugs that real libraries have had."""

from conformance.mutants import Mutant

RANGES, STORE, KEYS, STORED = "core/ranges.py", "store.py", "keyspace/keys.py", "sources/stored.py"


def _unchecked(mutant: Mutant) -> Mutant:
    """Without the second check, which would turn the wrong bytes into an error."""
    return mutant.also(STORED, "offset < 0 or size < 0 or offset + size > self.size", "False")


MUTANTS = [
    _unchecked(
        Mutant("RNG-009", "a range runs into the next chunk", RANGES, "min(end, size)", "end")
    ),
    _unchecked(
        Mutant(
            "RNG-010",
            "a long suffix starts before the chunk",
            RANGES,
            "max(size - suffix, 0)",
            "size - suffix",
        )
    ),
    Mutant(
        "RNG-014",
        "a nested range cuts the outer one short",
        RANGES,
        "np.maximum.reduceat(ends, first)",
        "ends[np.append(first[1:], len(ends)) - 1]",
    ),
    Mutant(
        "RNG-001",
        "keys are always flat",
        KEYS,
        "self.hierarchy.layout(self.path).coordinates(",
        "type(self.hierarchy.layout(self.path))().coordinates(",
    ),
    Mutant(
        "RNG-002",
        "a chunk of no bytes is absent",
        KEYS,
        "stored = reference and",
        "stored = (reference and reference[2] or None) and",
    ),
    Mutant(
        "RNG-003",
        "a strided chunk has the size of one piece",
        STORED,
        "self.medium = piece * count",
        "self.medium = piece",
    ),
    Mutant(
        "RNG-004",
        "absent chunks are listed",
        KEYS,
        "np.ndindex(self.grid) if manifest.parts",
        "np.ndindex(self.grid) if True",
    ),
    Mutant("RNG-005", "the guard is shown", "keyspace/documents.py", "del document[GUARD]", "pass"),
    Mutant("RNG-006", "the end is included", RANGES, "min(end, size)", "min(end + 1, size)"),
    Mutant(
        "RNG-007",
        "an offset is ignored",
        STORE,
        "clamp(stored.size, byte_range.offset)",
        "clamp(stored.size)",
    ),
    Mutant(
        "RNG-008", "a suffix of 0 is everything", RANGES, "if suffix is not None:", "if suffix:"
    ),
    Mutant(
        "RNG-011",
        "an end of 0 is no end",
        RANGES,
        "size if end is None else",
        "size if not end else",
    ),
    Mutant(
        "RNG-012", "a backwards range is empty", RANGES, "or (end is not None and end < start)", ""
    ).also(RANGES, "min(end, size)", "min(max(start, end), size)"),
    Mutant(
        "RNG-013",
        "a range takes in the gaps between pieces",
        STORED,
        "if skipped + size <= self.piece:",
        "if size < self.size:",
    ),
]
