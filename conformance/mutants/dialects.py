"""Wrong readers of the older dialects."""

from conformance.mutants import Mutant

DIALECTS, HIERARCHY = "dataset/dialects.py", "dataset/hierarchy.py"

MUTANTS = [
    Mutant(
        "DIA-001",
        "keys may only start at the array",
        DIALECTS,
        "for start in dict.fromkeys(paths)",
        'for start in [""]',
    ),
    Mutant(
        "DIA-002",
        "the location is taken for the root",
        DIALECTS,
        "for start in dict.fromkeys(paths)",
        'for start in [path, ""]',
    ),
    Mutant("DIA-003", "undeclared keys are flat", DIALECTS, "else [FLAT, NESTED]", "else [FLAT]"),
    Mutant(
        "DIA-004",
        "the key 0 is for scalars only",
        DIALECTS,
        "set(self.grid) <= {1}",
        "not self.grid",
    ),
    Mutant(
        "DIA-005",
        "the prefix is not checked",
        DIALECTS,
        "if not key.startswith(self.prefix):",
        'if not (key := self.prefix + key.rpartition("/")[2]):',
    ),
    Mutant(
        "DIA-006",
        "a reference's other members are ignored",
        DIALECTS,
        'members(entry, path, {"offset", "size"})',
        'members(entry, path, {"offset", "size"}, {"source"})',
    ),
    Mutant(
        "DIA-007",
        "the recorded URI wins",
        HIERARCHY,
        'uri if self.fetcher.access.source is None else ""',
        "uri",
    ),
    Mutant(
        "DIA-007",
        "a plain path is taken for a URI",
        DIALECTS,
        'if uri.startswith("/") else',
        "if False else",
    ),
    Mutant(
        "DIA-008",
        "a null manifest is refused",
        DIALECTS,
        "and (name, value) != (MANIFEST, None)",
        "",
    ),
    Mutant(
        "DIA-009",
        "manifests are looked for in files only",
        HIERARCHY,
        "if self.catalogue.single or key in listed:",
        "if self.catalogue.single:",
    ),
    Mutant(
        "DIA-010",
        "heap pointers are read as values",
        DIALECTS,
        "if uses_heap(manifest):",
        "if False:",
    ),
    Mutant(
        "DIA-011",
        "every group needs its document",
        DIALECTS,
        "return implied | documents",
        "return documents",
    ),
    Mutant(
        "DIA-012",
        "an inner manifest is ignored",
        HIERARCHY,
        "if listed.get(key) is None else",
        "if True else",
    ),
    Mutant(
        "DIA-013",
        "stray references are dropped",
        DIALECTS,
        "return path if path in arrays else None",
        "return path",
    ),
    Mutant(
        "DIA-014",
        "a sidecar names no source",
        HIERARCHY,
        "if not uri and self.catalogue.single and",
        "if False and",
    ),
    Mutant(
        "DIA-015",
        "the implied codec is big-endian",
        DIALECTS,
        '{"endian": "little"}',
        '{"endian": "big"}',
    ),
    Mutant(
        "DIA-009",
        "a .zarray file wins",
        "dataset/catalogue.py",
        "self.pinned = bool(self.dialect) or",
        "self.pinned =",
    ),
    Mutant("DIA-013", ".zrefstore is a reference", DIALECTS, "name not in _IGNORED", "True"),
]
