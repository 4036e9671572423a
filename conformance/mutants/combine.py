"""Mistakes that a combiner could make."""

from conformance.mutants import Mutant

AXES, VARIABLES = "combine/axes.py", "combine/variables.py"
ASSEMBLING, ENCODINGS = "combine/assembling.py", "combine/encodings.py"

MUTANTS = [
    Mutant(
        "CMB-001",
        "members stay in the order given",
        AXES,
        "sorted(blocks, key=lambda block: block.ends[falling], reverse=falling)",
        "blocks",
    ),
    Mutant(
        "CMB-001",
        "a falling coordinate is sorted upwards",
        AXES,
        "falling = -1 in ways",
        "falling = False",
    ),
    Mutant(
        "CMB-002",
        "padding inside the array is taken for data",
        ASSEMBLING,
        "if at % step or (length % step and at + length != end):",
        "if False:",
    ),
    Mutant(
        "CMB-002",
        "the first member's codecs are used for all",
        ASSEMBLING,
        "common[1] and storage == common and",
        "storage[0] == common[0] and",
    ),
    Mutant(
        "CMB-002",
        "absent chunks take the first member's fill value",
        ASSEMBLING,
        "fills[0] == fills[1]",
        "True",
    ),
    Mutant(
        "CMB-003",
        "equal members are not stacked",
        VARIABLES,
        "self.model.role is Role.DATA and stacks",
        "False",
    ),
    Mutant(
        "CMB-004",
        "equal coordinates are repeated",
        AXES,
        "block.start = furthest.start + at",
        "block.start = end",
    ),
    Mutant("CMB-005", "gaps read as zeros", VARIABLES, "arrangement.gaps or ragged", "False"),
    Mutant(
        "CMB-006",
        "the first member's values stand for all",
        "combine/pieces.py",
        'return "the values differ"',
        "return None",
    ),
    Mutant(
        "CMB-007",
        "equal packing is undone",
        ENCODINGS,
        "len(set(decodings.values())) == 1",
        "False",
    ),
    Mutant(
        "CMB-008",
        "the first member's packing is used for all",
        ENCODINGS,
        "len(set(decodings.values())) == 1",
        "True",
    ),
    Mutant(
        "CMB-008",
        "float32 packing is undone in float64",
        "combine/decoding.py",
        "if not isinstance(scale, np.float32):",
        "if True:",
    ),
    Mutant("CMB-008", "_Unsigned is ignored", "combine/decoding.py", '("i", "true")', '("i", "")'),
    Mutant(
        "CMB-009", "long integers are rounded", VARIABLES, "piece.is_rounded_by(encoding)", "False"
    ),
    Mutant(
        "CMB-010",
        "bounds keep their numbers",
        "combine/members.py",
        'if " since " in str(array.attributes.get("units")):',
        "if False:",
    ),
    Mutant(
        "CMB-010", "the time zone is ignored", "combine/calendars.py", "minutes - zone", "minutes"
    ),
    Mutant(
        "CMB-011",
        "data is copied",
        "combine/members.py",
        "Role.INDEX or not shape:",
        "Role.INDEX or True:",
    ),
    Mutant(
        "CMB-012",
        "coordinates are referred to",
        "combine/members.py",
        "None if is_coordinate else manifest",
        "manifest",
    ).also(
        VARIABLES, "all(piece.variable.values is not None for piece in arrangement.pieces)", "False"
    ),
    Mutant(
        "CMB-013",
        "a short last member becomes a part",
        ASSEMBLING,
        "length % step and at + length != end",
        "length % step",
    ),
    Mutant(
        "CMB-014",
        "grids are not compared",
        "combine/pieces.py",
        "if not unequal.any():",
        "if True:",
    ),
    Mutant(
        "CMB-014",
        "a coordinate may run both ways",
        AXES,
        "if 1 in ways and -1 in ways:",
        "if False:",
    ),
    Mutant(
        "CMB-015",
        "units are not compared",
        "combine/units.py",
        "if not _agree(name, known, value):",
        "if False:",
    ),
    Mutant(
        "CMB-016",
        "calendars are not compared",
        "combine/times.py",
        "if len(calendars) > 1 and not calendars <= set(GREGORIAN):",
        "if False:",
    ).also("combine/times.py", "if len(by_calendar) > 1 and earliest < REFORM:", "if False:"),
    Mutant(
        "CMB-017",
        "a member may be there twice",
        "combine/joining.py",
        "if other is member:",
        "if True:",
    ),
    Mutant(
        "CMB-018",
        "new members are dropped",
        "combine/updating.py",
        "members[member.file.uri] = member",
        "pass",
    ),
    Mutant(
        "CMB-019",
        "members are replaced unasked",
        "combine/updating.py",
        "if replace and new:",
        "if new:",
    ),
    Mutant(
        "CMB-019",
        "a partly covered member is dropped",
        "combine/updating.py",
        "if any(rivals) and not all(rivals):",
        "if False:",
    ),
]
