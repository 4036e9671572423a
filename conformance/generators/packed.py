"""Cases for packed chunk tables, encoded here row by row as the spec words it."""

import struct
import zlib
from collections.abc import Callable

import numpy as np

from conformance.generators.kit import steps
from conformance.generators.kit.files import REMOVE, Files, array_json, dataset, edited, without
from conformance.generators.kit.suite import Suite

MANIFEST, PAGES = "d/v/.zchunkstore", "d/pages"
Row = tuple[int, int, int, int, int, int]


def page(rows: list[Row], least_width: int = 0) -> bytes:
    stored, number, end = [], -1, 0
    for at, source, offset, size, stride, count in rows:
        gap = offset - end
        stored.append(
            (
                at - number - 1,
                source,
                2 * gap if gap >= 0 else -2 * gap - 1,
                size,
                stride,
                count - 1,
            )
        )
        number, end = at, offset + size
    columns = list(zip(*stored, strict=True))
    widths = [max((max(column).bit_length() + 7) // 8, least_width) for column in columns]
    planes = b"".join(
        bytes(value >> 8 * byte & 255 for value in column)
        for column, width in zip(columns, widths, strict=True)
        for byte in range(width)
    )
    return struct.pack("<I6B", len(rows), *widths) + (planes and zlib.compress(planes, 9, -15))


def packed(
    files: Files, rows: list[Row], fan: int = 4096, encode: Callable[[list[Row]], bytes] = page
) -> Files:
    """`files` with these rows as the table of `v`, in pages of `fan` rows."""
    data, depth = b"", -1
    while depth < 0 or len(rows) > 1:
        groups, rows, depth = (
            [rows[at : at + fan] for at in range(0, len(rows), fan)],
            [],
            depth + 1,
        )
        for group in groups:
            encoded = encode(group)
            rows.append((group[0][0], zlib.crc32(encoded), len(data), len(encoded), 0, 1))
            data += encoded
    _, crc32, offset, size, _, _ = rows[0]
    member = {"uri": "../pages", "depth": depth, "offset": offset, "size": size, "crc32": crc32}
    files = edited(edited(files, MANIFEST, ["chunks"], REMOVE), MANIFEST, ["packed"], member)
    return files | {PAGES: data}


def generate(suite: Suite) -> None:
    values = suite.values("grid", (6, 8), "int16")
    files = dataset(values, (2, 2))
    rows = [
        (n, 0, r["offset"], r["size"], 0, 1)
        for n, r in enumerate(files[MANIFEST]["chunks"].values())
    ]
    _encodings(suite, values, files, rows)
    _trees(suite, values, files, rows)
    _refusals(suite, values, files, rows)
    _cost(suite)


def _encodings(suite: Suite, values: np.ndarray, files: Files, rows: list[Row]) -> None:
    def case(name: str, description: str, files: Files, expected: np.ndarray) -> None:
        suite.case(name, description, "PCK-001", files, steps.read(expected))

    case("leaf", "The root is the only page.", packed(files, rows), values)
    for width in (1, 2, 7):
        wide = packed(files, rows, encode=lambda group, width=width: page(group, width))
        case(f"width-{width}", f"Every column is {width} bytes wide, needed or not.", wide, values)
    backwards = [(n, *row[1:]) for n, row in enumerate(reversed(rows))]
    flipped = values.reshape(3, 2, 4, 2)[::-1, :, ::-1].reshape(6, 8)
    case(
        "backwards",
        "Chunks lie in reverse order, so gaps are negative.",
        packed(files, backwards),
        flipped,
    )
    same = [(n, *rows[5][1:]) for n in range(12)]
    case(
        "shared",
        "Every chunk is the same bytes.",
        packed(files, same),
        np.tile(values[2:4, 2:4], (3, 4)),
    )
    two = edited(
        files, MANIFEST, ["sources"], [{"uri": "../../data.bin"}, {"uri": "../../far.bin"}]
    )
    two["far.bin"] = bytes(300) + files["data.bin"]
    mixed = [(n, n % 2, offset + 300 * (n % 2), size, 0, 1) for n, _, offset, size, _, _ in rows]
    case(
        "sources",
        "Chunks alternate between sources, at gaps of two bytes' width.",
        packed(two, mixed),
        values,
    )
    strided = [(n, 0, 32 * (n // 4) + 4 * (n % 4), 4, 16, 2) for n in range(12)]
    case(
        "strided",
        "Rows have a stride and a count.",
        packed(files | {"data.bin": values.tobytes()}, strided),
        values,
    )
    case(
        "scalar",
        "A scalar's chunk is number 0.",
        packed(dataset(values[0, 0, ...]), [(0, 0, 3, 2, 0, 1)]),
        values[0, 0, ...],
    )


def _trees(suite: Suite, values: np.ndarray, files: Files, rows: list[Row]) -> None:
    for fan, depth in ((4, 1), (3, 2), (2, 3)):
        tree = packed(files, rows, fan)
        reads = [steps.read(values, (y, x)) for y in (0, 2, 4) for x in (0, 2, 4, 6)]
        suite.case(
            f"depth-{depth}",
            f"Each chunk is found through {depth} upper levels.",
            "PCK-002",
            tree,
            *reads,
            steps.read(values),
        )
    for name, absent in {
        "first": [0, 1],
        "last": [10, 11],
        "between-pages": [3, 4],
        "in-page": [1, 7],
    }.items():
        expected = values.copy()
        for number in absent:
            expected[number // 4 * 2 :][:2, number % 4 * 2 :][:, :2] = 0
        tree = packed(files, [row for row in rows if row[0] not in absent], 3)
        alone = steps.read(expected, (absent[0] // 4 * 2, absent[0] % 4 * 2))
        suite.case(
            f"absent-{name}",
            f"Chunks {absent} have no row.",
            "PCK-002",
            tree,
            alone,
            steps.read(expected),
        )
    vast = files | {"d/v/zarr.json": array_json([2**50], "int16", [4])}
    tree = packed(vast, [(number, *rows[0][1:]) for number in (5, 2**33, 2**47 + 1)], 2)
    chunk = values[:2, :2].ravel()
    reads = [
        steps.ask(
            "read",
            {"values": steps.values(expected)},
            path="v",
            selection=[{"start": 4 * at, "stop": 4 * at + 4}],
        )
        for at, expected in ((2**47 + 1, chunk), (2**33, chunk), (2**33 + 2**32, chunk * 0))
    ]
    suite.case("vast-grid", "Chunk numbers pass 2^32.", "PCK-001 PCK-002", tree, *reads)


def _refusals(suite: Suite, values: np.ndarray, files: Files, rows: list[Row]) -> None:
    tree = packed(files, rows, 4)
    twin = suite.case(
        "sound", "A tree of three leaves.", "PCK-003 PCK-004", tree, steps.read(values)
    )

    def refusal(name: str, description: str, rule: str, broken: Files) -> None:
        rewritten = broken[PAGES] != tree[PAGES] and broken[MANIFEST] != tree[MANIFEST]
        difference = "One page, and so the pointers that lead to it." if rewritten else None
        suite.refusal(
            name, description, rule, twin, "invalid-manifest", broken, difference=difference
        )

    refusal(
        "root-checksum",
        "The root's CRC-32 is wrong.",
        "PCK-003",
        edited(tree, MANIFEST, ["packed", "crc32"], 1),
    )
    shifted = page([(n, s, offset + 1, *rest) for n, s, offset, *rest in rows[:4]])
    assert len(shifted) == len(page(rows[:4]))
    refusal(
        "leaf-checksum",
        "Another well-formed leaf took the first one's place.",
        "PCK-003",
        tree | {PAGES: shifted + tree[PAGES][len(shifted) :]},
    )
    suite.refusal(
        "no-page-file",
        "The page file is missing.",
        "PCK-003",
        twin,
        "source-missing",
        without(tree, PAGES),
    )
    refusal(
        "too-deep", "The depth is 5.", "PCK-004", edited(tree, MANIFEST, ["packed", "depth"], 5)
    )
    refusal(
        "uri-empty", "The URI is empty.", "MAN-007", edited(tree, MANIFEST, ["packed", "uri"], "")
    )
    noted = edited(tree, MANIFEST, ["packed", "x-by"], [1])
    suite.case("note", "The member has a note.", "MAN-006", noted, *twin.steps)
    bad_rows = {
        "outside-grid": ("A chunk number lies past the grid.", (12, *rows[11][1:])),
        "unlisted-source": ("A row uses a source that is not listed.", (11, 1, *rows[11][2:])),
        "negative-offset": ("A gap leads below offset 0.", (11, 0, -1, 8, 0, 1)),
        "huge-offset": ("An offset is 2^53.", (11, 0, 2**53, 8, 0, 1)),
        "short-stride": ("A stride is less than its size.", (11, 0, 3, 4, 2, 2)),
    }
    for name, (description, row) in bad_rows.items():
        refusal(name, description, "PCK-004", packed(files, [*rows[:11], row], 4))
    bad_leaves: dict[str, tuple[str, Callable[[list[Row]], bytes]]] = {
        "width-8": ("A column is 8 bytes wide.", lambda group: page(group, 8)),
        "no-rows": ("A page has no rows.", lambda group: bytes(4) + page(group)[4:]),
        "more-rows": (
            "A page claims more rows than its planes hold.",
            lambda group: b"\5" + page(group)[1:],
        ),
        "fewer-rows": (
            "A page claims fewer rows than its planes hold.",
            lambda group: b"\3" + page(group)[1:],
        ),
        "late-start": ("A leaf starts later than its parent says.", lambda group: page(group[1:])),
        "overreach": (
            "A leaf holds a chunk of the next leaf.",
            lambda group: page([*group, rows[8]]),
        ),
    }
    for name, (description, spoil) in bad_leaves.items():
        broken = packed(
            files,
            rows,
            4,
            lambda group, spoil=spoil: (spoil if group[0] == rows[4] else page)(group),
        )
        refusal(name, description, "PCK-004", broken)


def _cost(suite: Suite) -> None:
    values = suite.values("many", (256,), "uint8")
    offsets = suite.random("offsets").randint(0, 2**40, 48_000, np.int64).tolist()
    offsets[30_000] = 3 + 77
    files = dataset(values) | {"d/v/zarr.json": array_json([len(offsets)], "uint8", [1])}
    tree = packed(files, [(n, 0, offset, 1, 0, 1) for n, offset in enumerate(offsets)])
    bound = {PAGES: {"max_bytes": 2 * 2**16 + 2**15}}
    read = steps.ask(
        "read", {"values": steps.values(values[77])}, bound, path="v", selection=[30_000]
    )
    suite.case(
        "one-of-many", "One of 48,000 chunks costs two pages of thirteen.", "PCK-005", tree, read
    )
