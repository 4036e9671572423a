"""Cases for partial reads: the values, and bounds on what is fetched for them."""

import struct
import zlib
from typing import Any

import google_crc32c
import numcodecs
import numpy as np
import zstandard

from conformance.generators.kit import steps
from conformance.generators.kit.files import Files, array_json, dataset, edited, sparse
from conformance.generators.kit.suite import Added, Suite

MANIFEST, GAP = "d/v/.zchunkstore", 2**16
LITTLE = {"name": "bytes", "configuration": {"endian": "little"}}
SHAPE = (4, 96, 128)


def codec(name: str, **configuration: Any) -> dict[str, Any]:
    return {"name": name, "configuration": configuration}


def one_chunk(values: np.ndarray, data: bytes, *codecs: Any) -> Files:
    return dataset(values, encode=lambda _: data, gap=0, codecs=list(codecs))


def ordinary(files: Files) -> Files:
    """The same chunk as a file of an ordinary Zarr v3 array."""
    array = {name: value for name, value in files["d/v/zarr.json"].items() if name != "zchunkstore"}
    key = "d/v/c" + "/0" * len(array["shape"])
    return {
        "d/zarr.json": {"zarr_format": 3, "node_type": "group"},
        "d/v/zarr.json": array,
        key: files["data.bin"],
    }


def bounded(
    suite: Suite,
    name: str,
    what: str,
    rule: str,
    files: Files,
    values: np.ndarray,
    key: Any,
    most: int,
) -> None:
    """The case for a manifest, and the one for ordinary Zarr."""
    for prefix, stored, glob in (("", files, "data.bin"), ("zarr-", ordinary(files), "d/v/c/*")):
        read = steps.read(values, key, io={glob: {"max_bytes": most}})
        suite.case(
            prefix + name,
            what + (" The array is ordinary Zarr." if prefix else ""),
            f"PAR-001 {rule}",
            stored,
            read,
        )


def generate(suite: Suite) -> None:
    raw = suite.random("raw").bytes(8 * int(np.prod(SHAPE)))
    _uncompressed(suite, raw)
    _layouts(suite, raw)
    values = suite.random("compressible").randint(0, 2**12, (16, 80, 128)).astype("<i4")
    _blosc(suite, values)
    _zstd(suite, values)
    _shards(suite)
    _checksums(suite)


def _uncompressed(suite: Suite, raw: bytes) -> None:
    flat = np.frombuffer(raw, "<i8")
    plane, c_order = len(raw) // 4, flat.reshape(SHAPE)
    f_order = flat.reshape(SHAPE[::-1], order="F")
    turned = c_order.transpose(2, 0, 1)
    planes = np.frombuffer(raw, "u1").reshape(2, -1).T.copy().view("<i2").reshape(16, 96, 128)
    stored = {
        "c": (c_order, [LITTLE]),
        "big-endian": (c_order.view(">i8").astype("<i8"), [codec("bytes", endian="big")]),
        "f": (f_order, [codec("transpose", order=[2, 1, 0]), LITTLE]),
        "turned": (turned, [codec("transpose", order=[1, 2, 0]), LITTLE]),
        "two-transposes": (
            turned,
            [codec("transpose", order=[1, 0, 2]), codec("transpose", order=[0, 2, 1]), LITTLE],
        ),
        "shuffled": (planes, [LITTLE, codec("numcodecs.shuffle", elementsize=2)]),
    }
    s = np.s_
    reads = [
        ("c", "plane", s[2,], plane),
        ("c", "last-element", s[3, 95, 127], 8),
        ("c", "series", s[:, 50, 7], 32),
        ("c", "column", s[1, :, 5], plane),
        ("c", "steps", s[1::2, 3:40:9, ::50], 2 * 37 * 1024),
        ("c", "listed", ([3, 0], [4, 9], s[120:]), 12 * 1024),
        ("big-endian", "row", s[1, 2], 1024),
        ("f", "plane", s[:, :, 2], plane),
        ("f", "series", s[7, 50, :], 32),
        ("turned", "row", s[:, 2, 9], 1024),
        ("two-transposes", "row", s[5:99:3, 2, 9], 1024),
        ("shuffled", "plane", s[9,], 24 * 1024),
        ("shuffled", "element", s[15, 95, 127], 2),
    ]
    for layout, name, key, needed in reads:
        values, codecs = stored[layout]
        what = f"A {name} of an uncompressed chunk, stored as: {layout}."
        bounded(
            suite,
            f"{layout}-{name}",
            what,
            "PAR-002",
            one_chunk(values, raw, *codecs),
            values,
            key,
            needed + GAP,
        )
    files = one_chunk(c_order, raw, LITTLE)
    twin = suite.case(
        "exact-size",
        "A run of a chunk of the right size.",
        "PAR-008",
        files,
        steps.read(c_order, (0, 0)),
    )
    short = edited(files, MANIFEST, ["chunks", "0.0.0", "size"], len(raw) - 8)
    suite.refusal(
        "short-chunk",
        "The chunk is short, though the run is inside it.",
        "PAR-008",
        twin,
        "corrupt-chunk",
        short,
    )


def _layouts(suite: Suite, raw: bytes) -> None:
    whole = np.frombuffer(raw, "<i8").reshape(SHAPE)
    files = one_chunk(whole, raw, LITTLE)
    bound = {"data.bin": {"max_bytes": 1024 + GAP}}
    edge = files | {"d/v/zarr.json": array_json((3, 90, 100), "int64", SHAPE)}
    suite.case(
        "edge-chunk",
        "Runs follow the chunk's shape, not the array's.",
        "PAR-001 PAR-002",
        edge,
        steps.read(whole[:3, :90, :100], (2, 89), io=bound),
    )
    half = whole[:, :48]
    strided = {"offset": 0, "size": half[0].nbytes, "stride": whole[0].nbytes, "count": 4}
    records = edited(files, MANIFEST, ["chunks", "0.0.0"], strided) | {
        "d/v/zarr.json": array_json(half.shape, "int64", half.shape)
    }
    suite.case(
        "strided-row",
        "A row of one piece of a strided reference.",
        "PAR-001 PAR-002",
        records,
        steps.read(half, (3, 47), io=bound),
    )
    suite.case(
        "strided-series",
        "An element of each piece.",
        "PAR-001 PAR-002",
        records,
        steps.read(half, (slice(None), 40, 3), io=bound),
    )
    v2 = {
        "zarr_format": 2,
        "shape": SHAPE[::-1],
        "chunks": SHAPE[::-1],
        "dtype": "<i8",
        "order": "F",
        "fill_value": 0,
    }
    v2 |= {"compressor": None, "filters": None, "dimension_separator": "."}
    read = steps.read(whole.T, (slice(None), 5, 2), io={"d/v/0.0.0": bound["data.bin"]})
    suite.case(
        "zarr-v2-f",
        "A run of a Zarr v2 chunk in F order.",
        "PAR-001 PAR-002",
        {"d/.zgroup": {"zarr_format": 2}, "d/v/.zarray": v2, "d/v/0.0.0": raw},
        read,
    )
    small = suite.values("small", (12, 16), "int32")
    together, once = dataset(small, (1, 4), gap=0), {"data.bin": {"max_requests": 1}}
    suite.case(
        "neighbours",
        "48 chunks in a row take one request.",
        "PAR-006",
        together,
        steps.read(small, io=once),
    )
    chunks = together[MANIFEST]["chunks"]
    backwards = edited(
        together, MANIFEST, ["chunks"], dict(zip(chunks, reversed(chunks.values()), strict=True))
    )
    flipped = small.reshape(48, 4)[::-1].reshape(12, 16)
    suite.case(
        "neighbours-reversed",
        "They lie in reverse order.",
        "PAR-006",
        backwards,
        steps.read(flipped, io=once),
    )


def _blosc(suite: Suite, values: np.ndarray) -> None:
    numcodecs.blosc.use_threads = False  # Threads would write the blocks in any order.
    step = 96 * 2**10
    frame = bytes(numcodecs.Blosc("zstd", 1, blocksize=step).encode(values))
    count = -(-values.nbytes // step)
    assert struct.unpack_from("<i", frame, 8) == (step,)
    starts = [*struct.unpack_from(f"<{count}i", frame, 16), len(frame)]
    blocks = [frame[starts[n] : starts[n + 1]] for n in range(count)]
    moved = [len(frame) - sum(map(len, blocks[: n + 1])) for n in range(count)]
    data = frame[:16] + struct.pack(f"<{count}i", *moved) + b"".join(reversed(blocks))
    assert bytes(numcodecs.Blosc().decode(data)) == values.tobytes()
    blosc = codec("blosc", cname="zstd", clevel=1, shuffle="shuffle", typesize=4, blocksize=step)
    files, block = one_chunk(values, data, LITTLE, blosc), max(map(len, blocks))
    for name, key, touched in (
        ("first", (0,), 1),
        ("across", (2,), 2),
        ("short-last", (15,), 1),
        ("apart", ([1, 15], 3), 2),
    ):
        what = f"The blocks, which lie in reverse order, that are read: {name}."
        bounded(
            suite, f"blosc-{name}", what, "PAR-003", files, values, key, touched * block + 2 * GAP
        )
    little = (np.arange(2**16, dtype="<i4") // 64).reshape(4, -1)
    frame = bytes(numcodecs.Blosc("zstd", 1, blocksize=2**16).encode(little))
    files = one_chunk(little, frame, LITTLE, blosc) | {"data.bin": frame + frame}
    twin = suite.case(
        "blosc-sound",
        "The last block of a chunk that others follow.",
        "PAR-008",
        files,
        steps.read(little, (3,)),
    )
    cut = edited(files, MANIFEST, ["chunks", "0.0", "size"], len(frame) - 1)
    suite.refusal(
        "blosc-cut",
        "The header gives a larger size than the manifest.",
        "PAR-008",
        twin,
        "corrupt-chunk",
        cut,
    )
    outside = frame[:28] + struct.pack("<i", len(frame) + 32) + frame[32:] + frame
    suite.refusal(
        "blosc-outside",
        "A block starts in the next chunk.",
        "PAR-008",
        twin,
        "corrupt-chunk",
        files | {"data.bin": outside},
    )


def _seekable(plain: bytes, step: int, checksums: bool = False) -> tuple[bytes, bytes]:
    """The frames, and the seek table that follows them."""
    pieces = [plain[at : at + step] for at in range(0, len(plain), step)]
    frames = [zstandard.compress(piece, 1) for piece in pieces]
    entries = b"".join(
        struct.pack("<II", len(frame), len(piece)) + bytes(4 * checksums)
        for frame, piece in zip(frames, pieces, strict=True)
    )
    table = entries + struct.pack("<IBI", len(frames), 0x80 * checksums, 0x8F92EAB1)
    return b"".join(frames), struct.pack("<II", 0x184D2A5E, len(table)) + table


def _zstd(suite: Suite, values: np.ndarray) -> None:
    zstd = codec("zstd", level=1, checksum=False)
    files = one_chunk(values, b"".join(_seekable(values.tobytes(), 30_001)), LITTLE, zstd)
    for name, key, frames in (("first", (0, 0), 1), ("across", (7,), 3), ("last", (15, 79), 1)):
        what = f"The frames, which end inside elements, that are read: {name}."
        bounded(
            suite, f"zstd-{name}", what, "PAR-005", files, values, key, frames * 20_000 + 2 * GAP
        )
    little = (np.arange(2**15, dtype="<i4") // 512).reshape(8, -1)
    frames, table = _seekable(little.tobytes(), 30_001)
    unsized = zstandard.ZstdCompressor(write_content_size=False).compress
    forms = {
        "table": ("A seek table.", frames + table),
        "frames": ("Several frames and no table.", frames),
        "skippable": (
            "A skippable frame comes first.",
            struct.pack("<II", 0x184D2A50, 2) + b"hi" + frames,
        ),
        "unsized": (
            "Frames that do not give their sizes.",
            unsized(little[:3].tobytes()) + unsized(little[3:].tobytes()),
        ),
    }
    added: dict[str, Added] = {}
    for name, (what, data) in forms.items():
        added[name] = suite.case(
            f"zstd-{name}",
            what,
            "PAR-001 PAR-008",
            one_chunk(little, data, LITTLE, zstd),
            steps.read(little, (6,)),
        )
    wrong = frames + table[:12] + struct.pack("<I", 30_005) + table[16:]
    suite.refusal(
        "zstd-table-sum",
        "The table's plain sizes do not add up.",
        "PAR-008",
        added["table"],
        "corrupt-chunk",
        one_chunk(little, wrong, LITTLE, zstd),
    )


def _shards(suite: Suite) -> None:
    piece, inner = suite.values("inner", (16,), "int32"), (1, 2**15)
    size = 4 * inner[1]
    values = np.zeros((8, inner[1]), "<i4")
    values[5, 100:116], values[2] = piece, -1
    for location in ("end", "start"):
        front = 132 * (location == "start")
        entries = np.array([(front + (7 - n) * size, size) for n in range(8)], "<u8")
        entries[2] = 2**64 - 1
        sharding = codec(
            "sharding_indexed",
            chunk_shape=inner,
            codecs=[LITTLE],
            index_codecs=[LITTLE, {"name": "crc32c"}],
            index_location=location,
        )

        def shard(
            entries: np.ndarray, spoil: int = 0, front: int = front, sharding: Any = sharding
        ) -> Files:
            index = entries.tobytes() + struct.pack(
                "<I", google_crc32c.value(entries.tobytes()) ^ spoil
            )
            files = dataset(
                values,
                encode=lambda _: bytes(8 * size + 132),
                gap=0,
                codecs=[sharding],
                fill_value=-1,
            )
            pieces = {0 if front else 8 * size: index, front + 2 * size + 400: piece.tobytes()}
            return files | {"data.bin": sparse(8 * size + 132, pieces)}

        for name, key, most in (
            ("inner", (5,), size),
            ("absent", (2,), 0),
            ("part", (5, slice(90, 120)), 120),
        ):
            what = f"A shard with its index at the {location}. What is read: {name}."
            bounded(
                suite,
                f"shard-{location}-{name}",
                what,
                "PAR-004",
                shard(entries),
                values,
                key,
                most + 132 + GAP,
            )
    twin = suite.case(
        "shard-sound",
        "An inner chunk of a sound shard.",
        "PAR-007 PAR-008",
        shard(entries),
        steps.read(values, (5,)),
    )
    suite.refusal(
        "shard-checksum",
        "The index fails its checksum.",
        "PAR-007",
        twin,
        "corrupt-chunk",
        shard(entries, 1),
    )
    entries[5, 0] = 7 * size + 136
    suite.refusal(
        "shard-outside",
        "An inner chunk ends past the shard.",
        "PAR-008",
        twin,
        "corrupt-chunk",
        shard(entries),
    )


def _checksums(suite: Suite) -> None:
    values = (np.arange(17_000, dtype="<i4") // 100).reshape(17, -1)
    summed = values.tobytes() + struct.pack("<I", google_crc32c.value(values.tobytes()))
    packer = zlib.compressobj(wbits=31)
    forms = {
        "crc32c": (summed, {"name": "crc32c"}, -1),
        "gzip": (packer.compress(values.tobytes()) + packer.flush(), codec("gzip", level=6), -5),
        "zlib": (zlib.compress(values.tobytes()), codec("numcodecs.zlib", level=6), -1),
        "zstd": (
            zstandard.ZstdCompressor(write_checksum=True).compress(values.tobytes()),
            codec("zstd", level=3, checksum=True),
            -1,
        ),
    }
    for name, (data, checking, at) in forms.items():
        files = one_chunk(values, data, LITTLE, checking)
        twin = suite.case(
            f"checked-{name}",
            f"The first row of a {name} chunk.",
            "PAR-007",
            files,
            steps.read(values, (0,)),
        )
        spoiled = bytearray(data)
        spoiled[at] ^= 1
        what = "The checksum at the chunk's far end is wrong."
        suite.refusal(
            f"checked-{name}-wrong",
            what,
            "PAR-007",
            twin,
            "corrupt-chunk",
            files | {"data.bin": spoiled},
        )
