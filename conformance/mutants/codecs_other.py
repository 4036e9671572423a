"""Faults in the codecs of tables, MATLAB, DICOM and Sigmet."""

from conformance.mutants import Mutant

_PARQUET, _CSV, _PLANES, _DICOM, _SIGMET = (
    f"arrays/format_codecs/{name}.py"
    for name in ("parquet", "csv", "complex_planes", "dicom", "sigmet")
)

MUTANTS = [
    Mutant("TAB-001", "a null is 0", _PARQUET, "self.spec.fill_value", "0"),
    Mutant("TAB-002", "any column has nulls", _PARQUET, 'self.configuration.get("nulls")', "True"),
    Mutant(
        "TAB-003",
        "empty lines are rows",
        _CSV,
        "invalid_row_handler=",
        "ignore_empty_lines=False, invalid_row_handler=",
    ),
    Mutant("TAB-004", "NA is not missing", _CSV, '"NA", ', ""),
    Mutant("TAB-005", "a gap becomes an integer", _CSV, "column.null_count and", "False and"),
    Mutant(
        "TAB-006",
        "the planes touch",
        _PLANES,
        "count, second)",
        "count, count * self.real.itemsize)",
    ),
    Mutant("MED-001", "planes are ignored", _DICOM, 'self.configuration.get("planar")', "False"),
    Mutant("MED-002", "any tag starts an item", _DICOM, "if tag != b", "if False and tag != b"),
    Mutant("MED-003", "unused bits are kept", _DICOM, "- bits) > 0", "- bits) > 99"),
    Mutant("MED-004", "YCbCr is returned", _DICOM, "if colour:", "if False:"),
    Mutant(
        "RAD-001",
        "zeros take no room",
        _SIGMET,
        "np.where(ends, 0,",
        "np.where(self._codes < _LITERAL, 0,",
    ),
    Mutant("RAD-002", "missing rays count", _SIGMET, "BIN_COUNT] != 0", "BIN_COUNT] >= 0"),
]
