"""Wrong readers of chunk layouts."""

from conformance.mutants import Mutant

HIERARCHY, LAYOUT = "dataset/hierarchy.py", "dataset/layout.py"
METADATA = "dataset/metadata.py"

MUTANTS = [
    Mutant(
        "LAY-001",
        "the separator always defaults to a slash",
        METADATA,
        '"/" if prefixed else "."',
        '"/"',
    ),
    Mutant(
        "LAY-002",
        "a declared layout is detected again",
        HIERARCHY,
        "if layout is None and len(array.shape) > 1:",
        "if len(array.shape) > 1:",
    ),
    Mutant(
        "LAY-003", "any separator will do", METADATA, 'if separator not in (".", "/"):', "if False:"
    ),
    Mutant(
        "LAY-005",
        "an undeclared nested array is read as fill",
        HIERARCHY,
        "if layout is None and len(array.shape) > 1:",
        "if False:",
    ),
    Mutant(
        "LAY-005",
        "only the chunk at the origin is looked for",
        LAYOUT,
        "any(stored_keys(fetcher, folder, at, grid))",
        "fetcher.identify(child(folder, at.key((0,) * len(grid))))",
    ),
    Mutant(
        "LAY-006",
        "a sample decides the layout",
        LAYOUT,
        "self._probe(numbers[:1])",
        "self.found = self.guess(); self._tried.update(numbers.tolist())",
    ),
    Mutant("LAY-007", "one of two spellings is picked", LAYOUT, "if len(found) > 1:", "if False:"),
    Mutant(
        "LAY-007",
        "probing stops at the first chunk found",
        LAYOUT,
        "if layout != self.found]",
        "if not self.found]",
    ),
    Mutant(
        "LAY-008",
        "an array with no chunks is nested",
        HIERARCHY,
        "folder, layout or FLAT,",
        'folder, layout or KeyLayout("/"),',
    ),
    Mutant("LAY-009", "detection is silent", HIERARCHY, "say_detected(folder, layout)", "pass"),
    Mutant(
        "LAY-010",
        "strict mode spares one-dimensional arrays",
        HIERARCHY,
        "if self.strict and array.layout is None:",
        "if self.strict and array.layout is None and len(array.shape) > 1:",
    ),
]
