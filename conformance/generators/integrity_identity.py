"""Cases for changed and copied sources."""

import numpy as np

from conformance.generators._integrity import (
    BLOCK,
    CHANGED,
    DATA,
    ETAG,
    FORBIDDEN,
    LOCAL_STAMP,
    MANIFEST,
    Matrix,
    crcs,
    faults,
    flipped,
    inline,
)
from conformance.generators.kit import steps
from conformance.generators.kit.files import REMOVE, dataset, edited, example, without
from conformance.generators.kit.steps import REMOTE, fails
from conformance.generators.kit.suite import Suite


def generate(suite: Suite) -> None:
    matrix = Matrix(suite)
    for section in (with_checksums, bad_checksums, with_a_stamp, with_an_etag):
        section(suite, matrix)


def with_checksums(suite: Suite, m: Matrix) -> None:
    files = m.source(size=m.size, stamp=LOCAL_STAMP, checksums=inline(crcs(m.data)))
    for where, location in (("local", steps.LOCAL), ("uploaded", REMOTE)):
        read = m.read(dataset=location)
        twin = suite.case(
            f"{where}-unchanged", "The source is as it was.", "INT-003 INT-004", files, read
        )
        for name, text, rules, change, code in (
            ("deleted", "It is gone.", "INT-001", steps.delete(DATA), "source-missing"),
            (
                "truncated",
                "It lost its last byte, which no chunk holds.",
                "INT-001",
                steps.write(DATA, m.data[:-1]),
                CHANGED,
            ),
            ("grown", "It gained a byte.", "INT-001", steps.write(DATA, m.data + b"\0"), CHANGED),
            (
                "rewritten",
                "One bit differs.",
                "INT-003",
                steps.write(DATA, flipped(m.data, 20)),
                CHANGED,
            ),
            (
                "time-restored",
                "One bit differs, and the time does not.",
                "INT-003",
                steps.write(DATA, flipped(m.data, 20), True),
                CHANGED,
            ),
            (
                "last-block",
                "One bit of the short last block differs.",
                "INT-003",
                steps.write(DATA, flipped(m.data, m.size - 4), True),
                CHANGED,
            ),
        ):
            m.after(f"{where}-{name}", text, rules, twin, change, code)
        suite.case(
            f"{where}-touched", "Only its time differs.", "INT-004", files, steps.touch(DATA), read
        )
        kept = m.read(dataset=location, handle="${token}")
        again = suite.case(
            f"{where}-same-bytes-while-open",
            "It is written again between two reads.",
            "INT-004 INT-006",
            files,
            kept,
            steps.write(DATA, m.data),
            kept,
        )
        suite.case(
            f"{where}-rewritten-while-open",
            "It changes between two reads.",
            "INT-006",
            files,
            kept,
            steps.write(DATA, flipped(m.data, 20)),
            fails(kept, CHANGED),
            twin=again,
        )
    suite.case(
        "copied",
        "The dataset is copied with its source.",
        "INT-004",
        files,
        steps.copy("d", "copy/d"),
        steps.copy(DATA, "copy/data.bin"),
        steps.delete(DATA),
        m.read(dataset="${file}/copy/d"),
    )
    suite.case(
        "checked-range",
        "A range of a chunk is cut from the checked blocks.",
        "INT-003",
        files,
        steps.get("v/c/0/1", m.values[:2, 3:].tobytes()[-3:], {"suffix": 3}, dataset=REMOTE),
    )
    tagged = m.source(size=m.size, stamp=ETAG, checksums=inline(crcs(m.data)))
    twin = suite.case(
        "etag-and-checksums", "Both match.", "INT-003", tagged, m.read(dataset=REMOTE)
    )
    suite.refusal(
        "damaged-on-the-way",
        "The ETag matches and a bit does not.",
        "INT-003",
        twin,
        CHANGED,
        serve=faults({"kind": "flip-bit"}),
    )
    suite.case(
        "another-etag",
        "The ETag differs and the bytes do not.",
        "INT-004",
        tagged,
        m.read(dataset=REMOTE),
        serve=faults({"kind": "wrong-etag"}),
    )
    digits = np.frombuffer(b"123456789", "uint8")
    nine = edited(dataset(digits, gap=0), MANIFEST, ["sources", 0], example("sealed-source"))
    nine = without(nine, DATA) | {"nine.bin": digits.tobytes()}
    suite.case("example", "The example of the spec.", "INT-003 INT-004", nine, steps.read(digits))


def bad_checksums(suite: Suite, m: Matrix) -> None:
    files = m.source(size=m.size, checksums=inline(crcs(m.data)))
    twin = suite.case("checksums-alone", "There is no stamp.", "INT-002 INT-003", files, m.read())
    noted = edited(files, MANIFEST, ["sources", 0, "checksums", "x-by"], [1])
    suite.case("note-in-checksums", "The checksums have a note.", "MAN-006", noted, m.read())
    for name, text, path, value, code in (
        (
            "too-few-checksums",
            "One is missing.",
            ["checksums", "data"],
            inline(crcs(m.data)[:-4])["data"],
            "invalid-manifest",
        ),
        (
            "too-many-checksums",
            "There is one more than blocks.",
            ["checksums", "data"],
            inline(crcs(m.data) + bytes(4))["data"],
            "invalid-manifest",
        ),
        ("checksums-without-size", "The source has no size.", ["size"], REMOVE, "invalid-manifest"),
        (
            "unknown-algorithm",
            "The algorithm is not crc32.",
            ["checksums", "algorithm"],
            "crc33",
            "unsupported-feature",
        ),
    ):
        suite.refusal(
            name, text, "INT-002", twin, code, edited(files, MANIFEST, ["sources", 0, *path], value)
        )
    largest, beyond = (
        m.source(size=m.size, checksums=inline(crcs(m.data, block), block))
        for block in (2**24, 2**24 + 1)
    )
    twin = suite.case("largest-block", "Blocks of 16 MiB.", "INT-002", largest, m.read())
    suite.refusal("block-too-large", "One byte more.", "INT-002", twin, "limit-exceeded", beyond)
    stored = {"algorithm": "crc32", "block_size": BLOCK, "uri": "../sums"}
    files = m.source(size=m.size, checksums=stored) | {"d/sums": crcs(m.data)}
    for where, location in (("local", steps.LOCAL), ("remote", REMOTE)):
        twin = suite.case(
            f"{where}-checksum-file",
            "They are in a file.",
            "INT-002 INT-003",
            files,
            m.read(dataset=location),
        )
        suite.refusal(
            f"{where}-checksum-file-absent",
            "It is gone.",
            "INT-002",
            twin,
            "source-missing",
            without(files, "d/sums"),
        )
        suite.refusal(
            f"{where}-checksum-file-differs",
            "The source differs.",
            "INT-003",
            twin,
            CHANGED,
            files | {DATA: flipped(m.data, 5)},
        )
    elsewhere = edited(files, MANIFEST, ["sources", 0, "checksums", "uri"], "${file}/d/sums")
    suite.refusal(
        "local-checksum-file-from-afar",
        "A remote manifest names it.",
        "INT-021",
        twin,
        FORBIDDEN,
        elsewhere,
    )


def with_a_stamp(suite: Suite, m: Matrix) -> None:
    files = m.source(size=m.size, stamp=LOCAL_STAMP)
    twin = suite.case("stamp-unchanged", "There are no checksums.", "INT-005", files, m.read())
    m.after("stamp-touched", "The time differs.", "INT-005", twin, steps.touch(DATA), CHANGED)
    rewrite = steps.write(DATA, flipped(m.data, 20), keep_mtime=True)
    m.after(
        "stamp-time-restored", "Only ctime shows the rewrite.", "INT-005", twin, rewrite, CHANGED
    )
    moved = m.source(size=m.size, stamp=LOCAL_STAMP | {"ctime": "1", "place": "00000000"})
    twin = suite.case(
        "stamp-of-a-copy", "ctime differs, and so does the place.", "INT-005", moved, m.read()
    )
    m.after(
        "stamp-of-a-touched-copy", "So does the time.", "INT-005", twin, steps.touch(DATA), CHANGED
    )
    fraction = m.source(size=m.size, stamp={"mtime": "1700000000250000000", "x-other": "1"})
    twin = suite.case(
        "last-modified", "It has whole seconds only.", "INT-005", fraction, m.read(dataset=REMOTE)
    )
    m.after(
        "last-modified-differs",
        "It is another second.",
        "INT-005",
        twin,
        steps.touch(DATA),
        CHANGED,
    )
    suite.refusal(
        "nothing-to-compare",
        "The server sends none.",
        "INT-005",
        twin,
        CHANGED,
        serve={"last_modified": False},
    )
    twin = suite.case(
        "size-alone", "Only the size is recorded.", "INT-001", m.source(size=m.size), m.read()
    )
    m.after(
        "size-alone-grown",
        "The file gained a byte.",
        "INT-001",
        twin,
        steps.write(DATA, m.data + b"\0"),
        CHANGED,
    )


def with_an_etag(suite: Suite, m: Matrix) -> None:
    files, read = m.source(size=m.size, stamp=ETAG), m.read(dataset=REMOTE)
    twin = suite.case("etag-unchanged", "The ETag matches.", "INT-005", files, read)
    suite.case(
        "etag-weak", "It is sent as a weak one.", "INT-005", files, read, serve={"etag": "weak"}
    )
    suite.refusal(
        "etag-gone", "The server sends none.", "INT-005", twin, CHANGED, serve={"etag": False}
    )
    suite.refusal(
        "etag-differs",
        "It sends another.",
        "INT-005",
        twin,
        CHANGED,
        serve=faults({"kind": "wrong-etag"}),
    )
    suite.refusal(
        "total-differs",
        "It reports another size.",
        "INT-001",
        twin,
        CHANGED,
        serve=faults({"kind": "wrong-total"}),
    )
    deaf = suite.case(
        "conditions-ignored",
        "If-Match is ignored.",
        "INT-005",
        files,
        read,
        serve=faults({"kind": "ignore-conditions"}),
    )
    m.after(
        "conditions-ignored-rewritten",
        "And the file changed.",
        "INT-005",
        deaf,
        steps.write(DATA, flipped(m.data, 20)),
        CHANGED,
    )
    one, two = (faults({"kind": "headers", "headers": {"x-amz-version-id": v}}) for v in "12")
    twin = suite.case(
        "version-unchanged",
        "The version matches.",
        "INT-005",
        m.source(stamp={"version": "1"}),
        read,
        serve=one,
    )
    suite.refusal("version-differs", "It is another.", "INT-005", twin, CHANGED, serve=two)
