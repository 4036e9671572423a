"""Cases for compressed streams and seek points. Hand-made deflate fixes the bit offsets."""

import bz2
import gzip
import struct
import zlib

import numpy as np

from conformance.generators.kit import steps
from conformance.generators.kit.files import Files, dataset, edited, without
from conformance.generators.kit.suite import Suite

MANIFEST, POINTS, FRONT = "d/v/.zchunkstore", "d/points", b"front"
Span = tuple[int, int, int]
"""Its first bit, the end of its bytes, and the end of its output."""


def in_stream(files: Files, format: str, compressed: bytes) -> Files:
    """`files` with `data.bin` replaced by a file in which it is compressed."""
    stream = {
        "format": format,
        "offset": len(FRONT),
        "size": len(compressed),
        "plain_size": len(files["data.bin"]),
    }
    return edited(files, MANIFEST, ["sources", 0, "stream"], stream) | {
        "data.bin": FRONT + compressed + b"back"
    }


def with_points(files: Files, offset: int, points: bytes) -> Files:
    return edited(files, MANIFEST, ["sources", 0, "seek_points"], {str(offset): "../points"}) | {
        POINTS: points
    }


def seek_points(
    compressed: bytes, plain: bytes, spans: list[Span], window_size: int = 2**15
) -> bytes:
    table, windows, start = b"", b"", 0
    for bit, end, plain_end in spans:
        window = zlib.compress(plain[max(start - window_size, 0) : start], 9, -15) if start else b""
        checksum = zlib.crc32(window + compressed[bit // 8 : end])
        table += struct.pack(
            "<QQQQII",
            bit,
            end,
            plain_end,
            16 + 40 * len(spans) + len(windows),
            len(window),
            checksum,
        )
        windows, start = windows + window, plain_end
    return b"ZCSP" + struct.pack("<III", 1, len(spans), zlib.crc32(table)) + table + windows


class Deflater:
    """Writes blocks that are each a span."""

    def __init__(self) -> None:
        self.bits, self.plain = "", b""
        self.spans: list[Span] = []

    def fixed(self, literals: bytes, copy: bool = False, final: bool = False) -> None:
        """A literal of 144 or more takes 9 bits, not 8. `copy` first repeats the last 4 bytes."""
        codes = "".join(
            f"{byte + 48:08b}" if byte < 144 else f"{byte + 256:09b}" for byte in literals
        )
        repeated = self.plain[-4:] * copy
        self._add(f"{final:d}10" + "000001000011" * copy + codes + "0000000", repeated + literals)

    def stored(self, data: bytes) -> None:
        body = struct.pack("<HH", len(data), len(data) ^ 0xFFFF) + data
        self._add(
            "000"
            + "0" * (-(len(self.bits) + 3) % 8)
            + "".join(f"{byte:08b}"[::-1] for byte in body),
            data,
        )

    def _add(self, bits: str, output: bytes) -> None:
        start = len(self.bits)
        self.bits, self.plain = self.bits + bits, self.plain + output
        self.spans.append((start, -(-len(self.bits) // 8), len(self.plain)))

    def data(self) -> bytes:
        return int(self.bits[::-1], 2).to_bytes(-(-len(self.bits) // 8), "little")


def generate(suite: Suite) -> None:
    _streams(suite)
    for bit in range(8):
        _resuming(suite, bit)
    _cost(suite)


def _streams(suite: Suite) -> None:
    values = suite.values("grid", (6, 8), "int16")
    files, read = dataset(values, (4, 3)), steps.read(values)
    plain = files["data.bin"]
    packers = {
        "gzip": lambda data: gzip.compress(data, mtime=0),
        "zlib": zlib.compress,
        "deflate": lambda data: zlib.compress(data, wbits=-15),
        "bz2": bz2.compress,
    }
    for format, pack in packers.items():
        data = pack(plain)
        sound = in_stream(files, format, data)
        twin = suite.case(
            format,
            f"Chunks lie inside a {format} stream.",
            "STR-001 STR-003",
            sound,
            steps.read(values, (5, 7)),
            read,
        )
        twin = suite.case(
            f"{format}-whole", f"All of a {format} stream is read.", "STR-003", sound, read
        )
        for name, member, value in (
            ("cut", "size", len(data) - 9),
            ("longer", "plain_size", len(plain) - 1),
            ("shorter", "plain_size", len(plain) + 1),
        ):
            broken = edited(sound, MANIFEST, ["sources", 0, "stream", member], value)
            suite.refusal(
                f"{format}-{name}",
                f"The stream's {member} is wrong.",
                "STR-003",
                twin,
                "corrupt-chunk",
                broken,
            )
        if format != "deflate":
            damaged = in_stream(files, format, data[:30] + bytes([data[30] ^ 4]) + data[31:])
            suite.refusal(
                f"{format}-damaged",
                "One bit is flipped.",
                "STR-003",
                twin,
                "corrupt-chunk",
                damaged,
            )
        if format in ("gzip", "bz2"):
            members = pack(plain[:41]) + pack(b"") + pack(plain[41:])
            suite.case(
                f"{format}-members",
                "A chunk straddles members.",
                "STR-002",
                in_stream(files, format, members),
                read,
            )
            suite.case(
                f"{format}-padding",
                "Zeros follow the last member.",
                "STR-002",
                in_stream(files, format, members + bytes(9)),
                read,
            )
    noted = edited(sound, MANIFEST, ["sources", 0, "stream", "x-by"], [1])
    suite.case("note", "The stream has a note.", "MAN-006", noted, read)
    past = edited(sound, MANIFEST, ["chunks", "1.2", "offset"], len(plain) - 23)
    suite.refusal(
        "past-the-end",
        "A chunk ends after the inflated bytes do.",
        "STR-003",
        twin,
        "corrupt-chunk",
        past,
    )
    unknown = edited(sound, MANIFEST, ["sources", 0, "stream", "format"], "xz")
    suite.refusal(
        "unknown-format",
        "The format is not one of the four.",
        "STR-001",
        twin,
        "unsupported-feature",
        unknown,
    )


def _resuming(suite: Suite, bit: int) -> None:
    for kind in ("copy", "stored"):
        deflater = Deflater()
        deflater.fixed(bytes([200 + n if n < (bit - 2) % 8 else 10 + n for n in range(8)]))
        assert len(deflater.bits) % 8 == bit
        deflater.fixed(b"wxyz", copy=True) if kind == "copy" else deflater.stored(b"stuvwxyz")
        deflater.fixed(b"and so it ended.", final=True)
        values, data = np.frombuffer(deflater.plain, "u1"), deflater.data()
        assert zlib.decompress(data, -15) == deflater.plain
        files = in_stream(dataset(values, (8,), gap=0), "deflate", data)
        sound = with_points(files, len(FRONT), seek_points(data, deflater.plain, deflater.spans))
        what = "copies from its window" if kind == "copy" else "is a stored block"
        twin = suite.case(
            f"bit-{bit}-{kind}",
            f"A span starts at bit {bit} of a byte and {what}.",
            "STR-004 STR-006",
            sound,
            steps.read(values, slice(8, 16)),
        )
    if bit == 3:
        points, source = sound[POINTS], sound["data.bin"]
        changes = {
            "span-damaged": (
                "A byte of the span differs.",
                {"data.bin": source.replace(b"stu", b"Stu")},
            ),
            "table-damaged": (
                "The table fails its CRC-32.",
                {POINTS: points[:12] + bytes(4) + points[16:]},
            ),
            "not-seek-points": ("The file has another magic number.", {POINTS: b"ZZ" + points[2:]}),
            "other-size": (
                "The last plain_end is too large.",
                {
                    POINTS: seek_points(
                        data, deflater.plain, [*deflater.spans[:2], (*deflater.spans[2][:2], 33)]
                    )
                },
            ),
        }
        for name, (description, change) in changes.items():
            suite.refusal(name, description, "STR-006", twin, "corrupt-chunk", sound | change)
        suite.refusal(
            "points-missing",
            "The seek points are missing.",
            "STR-006",
            twin,
            "source-missing",
            without(sound, POINTS),
        )


def _cost(suite: Suite) -> None:
    values = suite.values("large", (32, 8192), "uint8")
    packer, data, spans = zlib.compressobj(1, wbits=9 + 16), b"", []
    for number, row in enumerate(values, 1):
        start = max(len(data), 10)
        data += packer.compress(row.tobytes()) + packer.flush(
            zlib.Z_SYNC_FLUSH if number < 32 else zlib.Z_FINISH
        )
        spans.append((8 * start, len(data) - 8 * (number == 32), number * row.size))
    points = seek_points(data, values.tobytes(), spans, window_size=512)
    chunk = dataset(
        values,
        encode=lambda _: data,
        gap=0,
        codecs=[{"name": "bytes"}, {"name": "gzip", "configuration": {"level": 1}}],
    )
    stream = in_stream(dataset(values, gap=0), "gzip", data)
    stream = edited(stream, MANIFEST, ["sources", 0, "stream", "offset"], 0) | {"data.bin": data}
    for name, files in (("chunk", chunk), ("source", stream)):
        files = with_points(files, 0, points)
        for where, rows, spans_read in (
            ("first", 0, 1),
            ("last", 31, 1),
            ("across", slice(16, 18), 2),
            ("apart", [3, 28], 2),
        ):
            read = steps.read(
                values, (rows,), io={"data.bin": {"max_bytes": spans_read * 8400 + 2**16}}
            )
            suite.case(
                f"{name}-{where}",
                f"Rows of a gzip {name} cost only their spans: {where}.",
                "STR-005",
                files,
                read,
            )
        suite.case(
            f"{name}-whole",
            f"A gzip {name} with seek points is read whole.",
            "STR-004",
            files,
            steps.read(values),
        )
