from conformance.mutants import Mutant


def _mutant(number: int, mistake: str, module: str, old: str, new: str) -> Mutant:
    return Mutant(f"COL-{number:03d}", mistake, f"collection/{module}.py", old, new)


MUTANTS = [
    _mutant(1, "floats may be keys", "schema", "if variable.dtype.kind not in kinds:", "if False:"),
    _mutant(2, "attributes are lost", "lazy", "attrs=dict(schema.attributes)", "attrs={}"),
    _mutant(3, "any version is read", "schema", 'extension["version"] != VERSION', "False"),
    _mutant(
        4, "months count from 0", "partitioning", "(1970, 1, 1, 0, 0, 0)", "(1970, 0, 1, 0, 0, 0)"
    ),
    _mutant(5, "groups ignore their start", "partitioning", 'grouping["start"]', "0"),
    _mutant(6, "dates are not padded", "partitioning", "digits = 2", "digits = 1"),
    _mutant(6, "a misnamed folder is skipped", "listing", "if text != str(", "if not str("),
    _mutant(
        7,
        "keys sort as text",
        "listing",
        "return sorted(numbers)",
        "return sorted(numbers, key=str)",
    ),
    _mutant(8, "a partition with no rows counts", "base", "if s and s.rows}", "if s}"),
    _mutant(8, "a lost record is an absent partition", "partition", 'name.startswith(".")', "True"),
    _mutant(9, "shapes are not checked", "snapshot", "if tuple(shape) != expected:", "if False:"),
    _mutant(
        9, "a lacking variable is 0", "snapshot", "out[...] = variable.missing", "out[...] = 0"
    ),
    _mutant(10, "a lost .immutable is left out", "base", "elif snapshot.pieces:", "elif False:"),
    _mutant(11, "checksums are ignored", "chunks", "and crc32(data) == checksum", ""),
    _mutant(12, "copies are not looked for", "chunks", "if crc32(copy) == checksum:", "if False:"),
    _mutant(12, "copies are not checked", "chunks", "if crc32(copy) == checksum:", "if True:"),
    _mutant(13, "a chain is its first link", "filters", '_Node("and", tuple(links))', "links[0]"),
    _mutant(13, "division rounds to 0", "filters", "operator.floordiv", "lambda a, b: int(a / b)"),
    _mutant(14, "the end of a filter is ignored", "filters", "if self.tokens[-1]:", "if False:"),
    _mutant(15, "every variable is read", "schema", "if names is None:", "if True:"),
    _mutant(
        15,
        "every record is read",
        "base",
        "both = [filters, self._own_filter()]",
        "both = [filters, self._own_filter()]; "
        "self._load(start, find_keys(start.folder, start.schema.partitioning, []))",
    ),
    _mutant(
        16, "the last value is left out", "ranges", "values <= self.last", "values < self.last"
    ),
    _mutant(17, "segments start at row 0", "granules", "start + low - place", "low - place"),
    _mutant(17, "segments are not counted", "partition", "sum(lengths) != rows", "False"),
    _mutant(
        18,
        "a file's scale is ignored",
        "granules",
        "source = decode_cf_variable(name,",
        "source.attrs.pop('scale_factor', 0); source = decode_cf_variable(name,",
    ),
    _mutant(19, "old rows are discarded", "inserting", 'self.merge.name != "replace"', "False"),
    _mutant(19, "rows stay unsorted", "inserting", 'axis.argsort(kind="stable")', "slice(None)"),
    _mutant(
        20,
        "replace merges",
        "merging",
        "return Merge(name)\n    if",
        'return Merge("upsert")\n    if',
    ),
    _mutant(
        21, "a gap of the tolerance is kept", "merging", "> self.tolerance", ">= self.tolerance"
    ),
    _mutant(
        22,
        "values are rounded",
        "conforming",
        "((kept == values) | (values != values)).all()",
        "True",
    ),
    _mutant(
        22,
        "immutable values may differ",
        "inserting",
        "if not np.array_equal(",
        "if False and np.array_equal(",
    ),
    _mutant(23, "no copies are kept", "committing", "if data != chunks.get(chunk):", "if False:"),
    _mutant(
        23,
        "copies in use are swept",
        "committing",
        "self.settled(path)\n self.folder.delete(copies)",
        "self.folder.delete(copies)",
    ),
    _mutant(
        24,
        "the filter is ignored",
        "collection",
        "self._paths(schema, filters), Committer",
        "self._paths(schema, None), Committer",
    ),
    _mutant(
        25,
        "only the first reference is tried",
        "views",
        "for uri in places:",
        "for uri in places[:1]:",
    ),
    _mutant(
        26,
        "only the axis is compared",
        "views",
        "now.keys() & then.keys()",
        "[self.start.schema.axis]",
    ),
    _mutant(
        27,
        "a pickled filter is ignored",
        "view_files",
        "if not _NO_FILTER.fullmatch(",
        "if False and not _NO_FILTER.fullmatch(",
    ),
    _mutant(
        28,
        "the base hides the view",
        "snapshot",
        "and name in piece.overlay.arrays",
        "and name not in state.arrays",
    ),
    _mutant(28, "the view's filter is ignored", "views", "return self._filters", "return None"),
]
