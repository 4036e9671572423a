"""Wrong readers of parts."""

from conformance.mutants import Mutant

PARSING, PARTS = "core/parsing.py", "arrays/parts.py"

MUTANTS = [
    Mutant(
        "PRT-001", "a window starts at zero", PARSING, "chunks, start, *map", "chunks, None, *map"
    ),
    Mutant(
        "PRT-002",
        "the first part is on top",
        PARSING,
        "else chunks, parts, revision",
        "else chunks, parts[::-1], revision",
    ),
    Mutant(
        "PRT-003",
        "absent chunks hide what is below",
        PARSING,
        "*map(entry.get, _ENCODING)",
        '*map(({"fill_value": 0} | entry).get, _ENCODING)',
    ),
    Mutant(
        "PRT-003",
        "a fill value of 0 is none",
        PARSING,
        "*map(entry.get, _ENCODING)",
        "*(entry.get(name) or None for name in _ENCODING)",
    ),
    Mutant(
        "PRT-004",
        "a part's codecs are ignored",
        PARSING,
        "*map(entry.get, _ENCODING)",
        '*map((entry | {"codecs": None}).get, _ENCODING)',
    ),
    Mutant(
        "PRT-005",
        "a box may pass the array's edge",
        PARSING,
        "if any(map(gt, map(add, origin, shape), bounds)):",
        "if False:",
    ),
    Mutant(
        "PRT-006",
        "the guard's flag is not checked",
        "dataset/hierarchy.py",
        "if bool(manifest.parts) !=",
        "if False and bool(manifest.parts) !=",
    ),
    Mutant("PRT-007", "any cast will do", PARTS, '"safe"', '"unsafe"'),
    Mutant(
        "PRT-008",
        "the offset comes before the scale",
        PARTS,
        '(np.multiply, "scale"), (np.add, "offset")',
        '(np.add, "offset"), (np.multiply, "scale")',
    ),
    Mutant(
        "PRT-008", "the working type is ignored", PARTS, 'if "data_type" in conversion', "if False"
    ),
    Mutant(
        "PRT-009",
        "missing values are converted like others",
        PARTS,
        'conversion.get("missing", [])',
        "[]",
    ),
]
