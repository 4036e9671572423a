"""Cases for writers that are given a chunk list."""

from typing import Any
from urllib.parse import quote

from conformance.generators.kit import steps
from conformance.generators.kit.files import array_json, example, packed_source, sparse
from conformance.generators.kit.suite import Suite
from zchunkstore_conformance.adapting import encode_bytes
from zchunkstore_conformance.resources import Json

VALID = "WRT-001 MAN-025 LAY-004"
CHUNKS = {"0": b"\1\0\2\0", "1": b"\3\0\4\0", "2": b"\5\0\6\0"}
SOURCE, REFERENCES = packed_source(CHUNKS)
FILES = {"data.bin": SOURCE}


def inspect(result: Json, dataset: str = "d", **wanted: Any) -> Json:
    return {"inspect": {"dataset": dataset, **wanted}, "expect": {"result": result}}


def has_chunks(chunks: dict[str, bytes], dataset: str = "d", path: str = "v") -> Json:
    encoded = {key: encode_bytes(data) for key, data in chunks.items()}
    return inspect({"chunks": {"$exactly": encoded}}, dataset, path=path)


def has_file(file: str, data: bytes | None, dataset: str = "d") -> Json:
    return inspect({"bytes": steps.stored(data)}, dataset, file=file)


def listed(references: Json = REFERENCES, source: str = "${file}/data.bin") -> list[Json]:
    return [
        {"coordinates": [int(n) for n in key.split(".")], "source": source, **reference}
        for key, reference in references.items()
    ]


def array(
    chunks: list[Json],
    shape: Any = (6,),
    chunk_shape: Any = (2,),
    dtype: str = "int16",
    **more: Any,
) -> Json:
    metadata = array_json(shape, dtype, chunk_shape, **more)
    del metadata["zchunkstore"]
    return {"metadata": metadata, "chunks": chunks}


def write(given: Json, path: str = "v", **members: Any) -> Json:
    return steps.ask("write", {}, arrays={path: given}, **members)


def generate(suite: Suite) -> None:
    for add in (_hierarchies, _chunk_lists, _metadata, _locations, _refusals, _targets):
        add(suite)


def _hierarchies(suite: Suite) -> None:
    plain = array(listed())
    suite.case(
        "nested-groups", "The groups above an array are written too.", VALID, FILES,
        write(plain, "a/b/v"), inspect({"paths": ["", "a", "a/b", "a/b/v"]}),
        has_chunks(CHUNKS, path="a/b/v"),
    )  # fmt: skip
    suite.case(
        "no-arrays", "A dataset of groups alone has guards too.", VALID, {},
        steps.ask("write", {}, groups={"g": {}}, arrays={}), inspect({"paths": ["", "g"]}),
    )  # fmt: skip
    other = array(listed({"0": REFERENCES["2"]}))
    suite.case(
        "two-arrays", "Each array has its own manifest.", f"{VALID} WRT-002", FILES,
        steps.ask("write", {}, arrays={"v": plain, "g/v": other}),
        has_chunks(CHUNKS), has_chunks({"0": CHUNKS["2"]}, path="g/v"),
    )  # fmt: skip
    suite.case(
        "array-name", "An array's name has a space, a percent sign and an accent.",
        f"{VALID} WRT-004", FILES, write(plain, "é 50%"), has_chunks(CHUNKS, path="é 50%"),
    )  # fmt: skip


def _chunk_lists(suite: Suite) -> None:
    def add(
        name: str, text: str, given: Json, chunks: dict[str, bytes], files: Any = FILES
    ) -> None:
        suite.case(name, text, f"WRT-002 {VALID}", files, write(given), has_chunks(chunks))

    first, whole = listed()[0], listed()
    add("unordered", "The list runs backwards.", array(whole[::-1]), CHUNKS)
    add("sparse", "Only the middle chunk is listed.", array(whole[1:2]), {"1": CHUNKS["1"]})
    add("no-chunks", "An array with no chunks still gets a manifest.", array([]), {})
    add("empty-array", "An array of length 0.", array([], (0,)), {})
    add("scalar", "A scalar's key is 0.",
        array([first | {"coordinates": [], "size": 2}], (), ()), {"0": b"\1\0"})  # fmt: skip
    add("shared-bytes", "Two chunks are the same bytes of the source.",
        array([first, first | {"coordinates": [2]}]),
        {"0": CHUNKS["0"], "2": CHUNKS["0"]})  # fmt: skip
    add("offset-zero", "A chunk starts at the first byte.",
        array([first | {"offset": 0}]), {"0": SOURCE[:4]})  # fmt: skip
    add("strided", "A chunk is two pieces.",
        array([first | {"size": 2, "stride": 7, "count": 2}]), {"0": b"\1\0\3\0"})  # fmt: skip
    add("example-chunk-list", "The spec's example: a reference and an inline chunk.",
        array(example("chunk-list")), {"0": SOURCE[2:6], "2": CHUNKS["2"]})  # fmt: skip
    add("only-inline", "No source at all. The bytes need base64's + and /.",
        array([{"coordinates": [1], "data": "+/+/AA=="}]),
        {"1": b"\xfb\xff\xbf\0"}, {})  # fmt: skip
    keys = {"0.11": "0", "10.1": "1", "1.10": "2"}
    add("two-digit-keys", "Coordinates above 9, in two dimensions.",
        array(listed({new: REFERENCES[old] for new, old in keys.items()}), (11, 24), (1, 2)),
        {new: CHUNKS[old] for new, old in keys.items()})  # fmt: skip
    second = SOURCE[::-1]
    add("two-sources", "The middle chunk is in another file.",
        array([whole[0], whole[1] | {"source": "${file}/more.bin"}, whole[2]]),
        CHUNKS | {"1": second[10:14]}, FILES | {"more.bin": second})  # fmt: skip
    far = 2**32 + 5
    add("far-offset", "An offset above 2^32.", array([first | {"offset": far}]),
        {"0": CHUNKS["1"]}, {"data.bin": sparse(far + 4, {far: CHUNKS["1"]})})  # fmt: skip


def _metadata(suite: Suite) -> None:
    def add(name: str, text: str, dtype: str = "int16", **members: Any) -> None:
        given = array([], dtype=dtype, **members)
        kept = {
            member: given["metadata"][member] for member in ("shape", "data_type", "chunk_grid")
        }
        suite.case(
            name, text, "WRT-003 WRT-001", {}, write(given),
            inspect({"metadata": kept | members}, path="v"),
        )  # fmt: skip

    add("fill-negative", "A fill value that is not 0.", fill_value=-9999)
    add("fill-nan", "NaN is a string in JSON.", "float32", fill_value="NaN")
    add("fill-infinity", "So is an infinity.", "float64", fill_value="-Infinity")
    add("fill-fraction", "A fill value keeps all its digits.", "float64", fill_value=1 / 3)
    add("fill-true", "A boolean stays a boolean.", "bool", fill_value=True)
    add("dimension-names", "Dimension names are kept.", dimension_names=["time"])
    add("attributes", "Attributes keep their JSON values.",
        attributes={"units": "°C", "range": [0, 1.5], "deep": {"a": None, "b": False}})  # fmt: skip
    big = {"name": "bytes", "configuration": {"endian": "big"}}
    add("big-endian", "The byte order is kept.", codecs=[big])
    add("compressed", "Codecs keep their order and settings.",
        codecs=[big, {"name": "gzip", "configuration": {"level": 7}}])  # fmt: skip
    suite.case(
        "group-attributes", "Groups keep their attributes.", "WRT-003", {},
        steps.ask("write", {}, groups={"": {"title": "t"}, "g": {"n": 1}}, arrays={}),
        inspect({"metadata": {"attributes": {"title": "t"}}}, path=""),
        inspect({"metadata": {"attributes": {"n": 1}}}, path="g"),
    )  # fmt: skip


def _locations(suite: Suite) -> None:
    names = {
        "space": "a b.bin", "percent": "a%20b.bin", "question-mark": "a?b.bin", "hash": "a#b.bin",
        "plus": "a+b.bin", "unicode": "données.bin", "subfolder": "x/y/a.bin",
        "beside-manifest-name": "v/data.bin", "name-prefix": "d2/data.bin",
    }  # fmt: skip
    for label, name in names.items():
        suite.case(
            f"source-{label}", f"The source is named {name}.", "WRT-004", {name: SOURCE},
            write(array(listed(source=f"${{file}}/{quote(name)}"))), has_chunks(CHUNKS),
        )  # fmt: skip
    suite.case(
        "source-http", "A source on a server keeps its whole URL.", "WRT-004", {"a b.bin": SOURCE},
        write(array(listed(source="${http}/a%20b.bin"))), has_chunks(CHUNKS),
    )  # fmt: skip
    for label, target in {"beside": "d", "deeper": "out/x/d"}.items():
        suite.case(
            f"moved-{label}", f"The folder that holds the source and {target} is renamed.",
            "WRT-005", {"old/data.bin": SOURCE},
            write(array(listed(source="${file}/old/data.bin")), dataset=f"${{file}}/old/{target}"),
            steps.move("old", "new"), has_chunks(CHUNKS, f"new/{target}"),
        )  # fmt: skip


def _refusals(suite: Suite) -> None:
    def with_last(coordinates: list[int]) -> Json:
        return write(array([*listed()[:2], listed()[2] | {"coordinates": coordinates}]))

    plain = suite.case(
        "three-chunks", "Three chunks of one source.", f"WRT-002 WRT-006 {VALID}", FILES,
        with_last([2]), inspect({"paths": ["", "v"]}), has_chunks(CHUNKS),
    )  # fmt: skip
    for name, text, coordinates, code in (
        ("outside-grid", "A chunk lies just past the grid.", [3], "invalid-chunk-key"),
        ("negative-coordinate", "A coordinate is -1.", [-1], "invalid-chunk-key"),
        ("listed-twice", "A chunk is listed twice.", [0], "duplicate-key"),
    ):
        suite.case(
            name, text, "WRT-006", FILES, steps.fails(with_last(coordinates), code),
            has_file("zarr.json", None), twin=plain,
        )  # fmt: skip
    suite.case(
        "path-leads-out", "An array's path starts with two dots.", "WRT-009", FILES,
        steps.may_fail(write(array(listed()), "../v"), "invalid-name"),
        has_file("v/zarr.json", None, "."), has_file("v/.zchunkstore", None, "."),
    )  # fmt: skip


def _targets(suite: Suite) -> None:
    whole, one = array(listed()), array(listed()[1:2])
    replaced = suite.case(
        "replace", "The new array has fewer chunks than the old.", "WRT-007 WRT-008 WRT-001", FILES,
        write(whole), write(one, overwrite=True), has_chunks({"1": CHUNKS["1"]}),
    )  # fmt: skip
    suite.case(
        "target-exists", "Nobody asked to replace the dataset.", "WRT-007", FILES,
        write(whole), steps.fails(write(one), "target-exists"), has_chunks(CHUNKS), twin=replaced,
    )  # fmt: skip
    suite.case(
        "replace-other-arrays", "The old dataset's group and array are gone.", "WRT-008", FILES,
        write(whole, "g/old"), write(one, overwrite=True), inspect({"paths": ["", "v"]}),
    )  # fmt: skip
    fresh = suite.case(
        "overwrite-nothing", "Replacing is asked for, and nothing is there.", "WRT-007", FILES,
        write(whole, overwrite=True), has_chunks(CHUNKS),
    )  # fmt: skip
    for name, text, file in (
        ("target-is-other-folder", "The target is a folder of other files.", "d/notes.txt"),
        ("target-is-file", "The target is a file.", "d"),
    ):
        suite.case(
            name, text, "WRT-007", FILES | {file: "keep me"},
            steps.fails(write(whole, overwrite=True), "target-exists"),
            has_file(file, b"keep me", "."), twin=fresh,
        )  # fmt: skip
