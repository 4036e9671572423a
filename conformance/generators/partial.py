"""Cases for partial reads: the values, and bounds on what is fetched for them."""

import struct
import zlib
from typing import Any

import google_crc32c
import numpy as np
import zstandard

from conformance.generators._core import LITTLE
from conformance.generators._partial import GAP, MANIFEST, bounded, codec, one_chunk
from conformance.generators._partial_blocks import blosc_cases, zstd_cases
from conformance.generators.kit import steps
from conformance.generators.kit.files import Files, array_json, dataset, edited, sparse
from conformance.generators.kit.suite import Suite

SHAPE = (4, 96, 128)


def generate(suite: Suite) -> None:
    raw = suite.random("raw").bytes(8 * int(np.prod(SHAPE)))
    _uncompressed(suite, raw)
    _layouts(suite, raw)
    values = suite.random("compressible").randint(0, 2**12, (16, 80, 128)).astype("<i4")
    blosc_cases(suite, values)
    zstd_cases(suite, values)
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
            steps.read(values, (0,), dataset=steps.REMOTE),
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
