"""Wrong readers of data types."""

from conformance.mutants import Mutant

MUTANTS = [
    Mutant(
        "TYP-001",
        "length_bytes counts code points",
        "dataset/datatypes.py",
        "4 if 'utf32' in name else 1",
        "1",
    ),
    Mutant(
        "TYP-002",
        "every field is little-endian",
        "arrays/codecs/elements.py",
        'field["endian"]',
        '"little"',
    ),
    Mutant(
        "TYP-004",
        "a complex number is written as text",
        "dataset/attributes.py",
        "isinstance(value, complex)",
        "False",
    ),
]
