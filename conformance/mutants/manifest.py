"""Wrong readers of versioned manifests."""

from conformance.mutants import Mutant

DOCUMENTS, ENTRIES, PARSING = "core/documents.py", "core/entries.py", "core/parsing.py"
HIERARCHY, CATALOGUE = "dataset/hierarchy.py", "dataset/catalogue.py"

MUTANTS = [
    Mutant(
        "MAN-001",
        "an empty file is an empty manifest",
        DOCUMENTS,
        "json.loads(data,",
        """json.loads(data or b'{"zchunkstore":1,"chunks":{}}',""",
    ),
    Mutant(
        "MAN-002",
        "a byte order mark is an error",
        DOCUMENTS,
        "json.loads(data,",
        "json.loads(data.decode(),",
    ),
    Mutant(
        "MAN-003",
        "the last duplicate wins",
        DOCUMENTS,
        "if len(members) != len(pairs):",
        "if False:",
    ),
    Mutant(
        "MAN-003",
        "the fast path lets a duplicate through",
        "core/table.py",
        "if (columns[0, 1:] == columns[0, :-1]).any():",
        "if False:",
    ).also("dataset/runs.py", "and all(map(_has_each_key_once, tables))", ""),
    Mutant("MAN-004", "a fraction is cut off", DOCUMENTS, "and value == int(value)", ""),
    Mutant(
        "MAN-004",
        "true counts as 1",
        DOCUMENTS,
        "type(value) in (int, float)",
        "isinstance(value, int | float)",
    ),
    Mutant(
        "MAN-004",
        "12.0 is no integer",
        DOCUMENTS,
        "type(value) in (int, float)",
        "type(value) is int",
    ),
    Mutant(
        "MAN-004",
        "offsets wrap at 32 bits",
        ENTRIES,
        "return source, offset, size, stride, count",
        "return source, offset % 2**32, size, stride, count",
    ),
    Mutant(
        "MAN-005", "unknown members are ignored", DOCUMENTS, 'not name.startswith("x-")', "False"
    ),
    Mutant("MAN-006", "notes are refused", DOCUMENTS, 'not name.startswith("x-")', "True"),
    Mutant(
        "MAN-007",
        "a null table is an empty one",
        PARSING,
        "typed(self.entries, dict,",
        "typed(self.entries or {}, dict,",
    ),
    Mutant("MAN-009", "later versions are read", PARSING, "!= VERSION:", "< VERSION:"),
    Mutant(
        "MAN-010",
        "no table is an empty one",
        PARSING,
        'if ("chunks" in holder) == ("packed" in holder):',
        'if "packed" not in holder and holder.setdefault("chunks", {}) is None:',
    ),
    Mutant(
        "MAN-011",
        "coordinates are read last to first",
        "core/keys.py",
        "tuple(map(int, names))",
        "tuple(map(int, names))[::-1]",
    ),
    Mutant(
        "MAN-012", "the grid is one too large", "core/keys.py", "index < count", "index <= count"
    ),
    Mutant(
        "MAN-012",
        "leading zeros are accepted",
        "core/keys.py",
        "_INDEX = re.compile(INDEX)",
        '_INDEX = re.compile("[0-9]{1,16}")',
    ),
    Mutant(
        "MAN-013",
        "absent chunks are zeros",
        "dataset/metadata.py",
        'parse_scalar(document["fill_value"], dtype)',
        "parse_scalar(0, dtype)",
    ),
    Mutant(
        "MAN-014",
        "offsets count from 1",
        ENTRIES,
        "return source, offset, size, stride, count",
        "return source, max(offset - 1, 0), size, stride, count",
    ),
    Mutant(
        "MAN-015",
        "every chunk is in the first source",
        ENTRIES,
        "return source, offset, size, stride, count",
        "return 0, offset, size, stride, count",
    ),
    Mutant(
        "MAN-016",
        "the stride is ignored",
        ENTRIES,
        "return source, offset, size, stride, count",
        "return source, offset, size, size, count",
    ),
    Mutant(
        "MAN-017", "pieces may overlap", ENTRIES, 'f"{path}.stride", size,', 'f"{path}.stride", 0,'
    ),
    Mutant("MAN-018", "base64 is read leniently", DOCUMENTS, "validate=True", "validate=False"),
    Mutant(
        "MAN-019",
        "the grid leaves out edge chunks",
        "core/grid.py",
        "-(-length // step)",
        "length // step",
    ),
    Mutant(
        "MAN-019",
        "Fortran order is ignored",
        "dataset/metadata_v2.py",
        'document["order"] == "F"',
        "False",
    ),
    Mutant(
        "MAN-020",
        "unknown codecs are skipped",
        "dataset/metadata.py",
        'for codec in document["codecs"]]',
        'for codec in document["codecs"] if "example" not in str(codec)]',
    ),
    Mutant(
        "MAN-020",
        "a chunk of no bytes is absent",
        ENTRIES,
        "rows.append((number, *found))",
        "found[2] and rows.append((number, *found))",
    ),
    Mutant(
        "MAN-021",
        "URIs start at the dataset's root",
        HIERARCHY,
        "self.array(path), self.manifest_uri(path)",
        'self.array(path), child(self.uri, "zarr.json")',
    ),
    Mutant(
        "MAN-021",
        "URIs are decoded twice",
        PARSING,
        "resolve(base, value)",
        'resolve(base, value.replace("%25", "%"))',
    ),
    Mutant(
        "MAN-022",
        "the caller's file replaces any source",
        HIERARCHY,
        'if only.get("checksums") or only.get("stamp"):',
        ":",
    ),
    Mutant(
        "MAN-023",
        "a missing source is absent chunks",
        HIERARCHY,
        "return self.parse(path, found)",
        "return self.parse(path, found if self.fetcher.identify(self.parse(path, found)"
        ".sources()[0].uri) else found | {'chunks': {}})",
    ),
    Mutant(
        "MAN-024",
        "every source is opened",
        HIERARCHY,
        "if bool(manifest.parts) !=",
        "if not all(self.fetcher.read(s, [(0, 1)]) for s in manifest.chunks.sources) "
        "or bool(manifest.parts) !=",
    ),
    Mutant(
        "MAN-026",
        "a missing manifest is fill values",
        HIERARCHY,
        "if array.guard is not None:",
        "if False:",
    ),
    Mutant(
        "MAN-027",
        "only guarded arrays have manifests",
        HIERARCHY,
        "if found is not None:",
        "if found is not None and array.guard:",
    ),
    Mutant(
        "MAN-028",
        "the guard is not checked",
        "dataset/metadata.py",
        "if GUARD in document:",
        "if False:",
    ),
    Mutant(
        "MAN-028",
        "storage transformers are ignored",
        "dataset/metadata.py",
        'or document.get("storage_transformers")',
        "",
    ),
    Mutant("MAN-029", "a path may hold ..", "core/keys.py", 'name in ("", ".", "..")', "False"),
    Mutant(
        "MAN-030", "a node's own metadata wins", CATALOGUE, "self.pinned = GUARD in root", "pass"
    ),
    Mutant(
        "MAN-032", "revisions are ignored", HIERARCHY, 'in (None, manifest.get("revision"))', "!= 0"
    ),
    Mutant(
        "MAN-034",
        "nesting has no limit of its own",
        DOCUMENTS,
        "if any(isinstance(value, dict | list) for value in level):",
        "if False:",
    ),
    Mutant(
        "MAN-034",
        "a grid may have 2^53 chunks",
        "core/grid.py",
        "math.prod(grid) > MAX_INTEGER",
        "False",
    ),
    Mutant(
        "MAN-006",
        "notes are refused in a guard",
        "dataset/metadata.py",
        'not name.startswith("x-")',
        "True",
    ),
    Mutant(
        "MAN-021",
        "a # starts a fragment",
        PARSING,
        "resolve(base, value)",
        'resolve(base, value.partition("#")[0])',
    ),
    Mutant(
        "MAN-023",
        "a source that is denied is missing",
        "sources/web.py",
        "ABSENT = (404, 410)",
        "ABSENT = (403, 404, 410)",
    ),
    Mutant(
        "MAN-026",
        "the guard's parts are not missed",
        HIERARCHY,
        "if bool(manifest.parts) !=",
        "if bool(manifest.parts) >",
    ),
    Mutant(
        "MAN-026",
        "an old manifest is read despite the guard",
        HIERARCHY,
        "if self.array(path).guard is not None:",
        "if False:",
    ),
    Mutant(
        "MAN-032",
        "an unversioned manifest counts as current",
        HIERARCHY,
        'in (None, manifest.get("revision"))',
        'in (None, manifest.get("revision")) or "zchunkstore" not in manifest',
    ),
    Mutant(
        "MAN-032",
        "the pinned manifest stands in for a missing one",
        HIERARCHY,
        "if data is None:",
        'data = data or (b"{}" if "revision" in (array.guard or {}) else None)'
        "\n        if data is None:",
    ),
]
