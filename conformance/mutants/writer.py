"""Writers that go wrong."""

from conformance.mutants import Mutant

METADATA, SERIALISING = "dataset/metadata.py", "dataset/serialising.py"
TABLE, VIRTUAL, WRITING = "core/table.py", "dataset/virtual.py", "dataset/writing.py"

MUTANTS = [
    Mutant("MAN-025", "the guard is left out", SERIALISING,
           "self.files.root = dump_json(root)",
           "self.files.root = dump_json({k: v for k, v in root.items() if k != 'zchunkstore'})"),
    Mutant("LAY-004", "the separator is left to its default", METADATA,
           '"configuration": {"separator": layout.separator},', ""),
    Mutant("WRT-001", "groups above an array are not written", VIRTUAL,
           'self.add_group(path.rpartition("/")[0]) self.arrays[path] = array',
           "self.arrays[path] = array"),
    Mutant("WRT-001", "the guard names another revision", SERIALISING,
           "revision=revision,", "revision=revision[::-1],"),
    Mutant("WRT-002", "every chunk points into the first source", SERIALISING,
           '{"source": at, "offset": start,', '{"offset": start,'),
    Mutant("WRT-002", "a stride is dropped", SERIALISING, " | (count > 1))", ")"),
    Mutant("WRT-003", "the fill value is always 0", METADATA,
           "scalar_json(metadata.fill_value, metadata.dtype)",
           "scalar_json(metadata.dtype.type(0), metadata.dtype)"),
    Mutant("WRT-003", "dimension names are dropped", METADATA,
           "if metadata.dimension_names is not None:", "if False:"),
    Mutant("WRT-004", "names are not percent-encoded", SERIALISING,
           "self._reference(source.uri, up)",
           "__import__('urllib.parse').parse.unquote(self._reference(source.uri, up))"),
    Mutant("WRT-005", "sources get absolute URLs", SERIALISING,
           "self._reference(source.uri, up)", "source.uri"),
    Mutant("WRT-006", "a chunk outside the grid is moved to its edge", TABLE,
           "ravel_multi_index(axes, grid)", "ravel_multi_index(axes, grid, mode='clip')"),
    Mutant("WRT-006", "the last of two entries wins", TABLE,
           "if (columns[0, 1:] == columns[0, :-1]).any():", "if False:"),
    Mutant("WRT-007", "a dataset is replaced unasked", "dataset/targets.py",
           "if not overwrite:", "if False:"),
    Mutant("WRT-008", "old nodes are left behind", WRITING, "stale, self.workers)", "[], 1)"),
    Mutant("WRT-009", "paths are used as they come", VIRTUAL,
           '"/".join(safe_name(name) for name in path.split("/") if name)', "path")
    .also("core/keys.py", 'name in ("", ".", "..")', "False"),
    Mutant("WRT-010", "HDF5's fill value is ignored", "formats/hdf5/datasets.py",
           "fill = _fill_value(settings, element)", "fill = None"),
    Mutant("WRT-011", "a truncated file is indexed", "formats/source_file.py",
           "def require(self, offset: int, size: int) -> None:",
           "require = lambda *_: None\n    def unused(self, offset, size):")
    .also("formats/scanning.py", "if _is_outside(chunks.load()):", "if False:"),
]  # fmt: skip
