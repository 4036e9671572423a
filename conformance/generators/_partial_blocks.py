"""Cases for partial reads inside a compressed chunk: Blosc's blocks and Zstandard's frames."""

import struct

import numcodecs
import numpy as np
import zstandard

from conformance.generators._core import LITTLE
from conformance.generators._partial import GAP, MANIFEST, bounded, codec, one_chunk
from conformance.generators.kit import steps
from conformance.generators.kit.files import edited
from conformance.generators.kit.suite import Added, Suite


def blosc_cases(suite: Suite, values: np.ndarray) -> None:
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
        steps.read(little, (3,), dataset=steps.REMOTE),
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


def zstd_cases(suite: Suite, values: np.ndarray) -> None:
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
            steps.read(little, (6,), dataset=steps.REMOTE),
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
