"""Faults in the codecs for images and grids."""

from conformance.mutants import Mutant

TIFF, GRIB, TILE, TEXT, JPEG2000, GDAL = (
    f"arrays/format_codecs/{name}.py"
    for name in ("tiff", "grib", "fits_tile", "fits_text", "jpeg2000", "gdal")
)

MUTANTS = [
    Mutant(
        "RAS-001",
        "rows do not start on a byte",
        TIFF,
        "runlen=self.width * self.samples",
        "runlen=0",
    ),
    Mutant("RAS-002", "differences run across samples", TIFF, "(bits, axis=1,", "(bits, axis=2,"),
    Mutant(
        "RAS-002",
        "floats are swapped first",
        TIFF,
        '"=" if self.predictor',
        '">" if self.predictor',
    ),
    Mutant(
        "RAS-003",
        "a short strip is padded",
        TIFF,
        '.get("edge", shape[:2])',
        '.get("edge", (1, self.width))',
    ),
    Mutant(
        "RAS-004",
        "missing points are 9999",
        GRIB,
        '"missingValue", math.nan',
        '"missingValue", 9999.0',
    ),
    Mutant("RAS-004", "the binary scale is ignored", GRIB, "2.0**self.binary_scale", "1"),
    Mutant("RAS-005", "an earlier bitmap is forgotten", GRIB, "found[6] = bitmap", "pass"),
    Mutant("RAS-006", "bytes stay shuffled", TILE, 'if algorithm == "GZIP_2":', "if False:"),
    Mutant("RAS-007", "every tile is dithered alike", TILE, '["seed"] + number', '["seed"]'),
    Mutant("RAS-007", "zeros are dithered", TILE, "if self.dither == 2:", "if False:"),
    Mutant("RAS-008", "no point is implied", TEXT, "/= 10.0**decimals", "/= 1"),
    Mutant(
        "RAS-009",
        "every tile is at the origin",
        JPEG2000,
        "divmod(number, self.across.tiles)",
        "0, 0",
    ),
    Mutant(
        "RAS-010", "floats are truncated", GDAL, "values.dtype.type(0.5)", "values.dtype.type(0)"
    ),
]
