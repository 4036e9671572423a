"""Cases for reading and writing collections."""

import zlib

import numpy as np

from conformance.generators._collections import (
    SCHEMA,
    collection,
    insert,
    joined,
    listing,
    partition,
    query,
    rows,
    schema,
    variable,
)
from conformance.generators.kit import steps
from conformance.generators.kit.files import REMOVE, edited, without
from conformance.generators.kit.suite import Suite

NUMBERS = [20, 22, 25, 31, 104]
RECORD, CHUNK = "d/cycle=2/.zmetadata", "d/cycle=2/h/0"
INVALID, UNSUPPORTED = "invalid-collection", "unsupported-feature"


def generate(suite: Suite) -> None:
    for group in (_documents, _partitions, _checksums, _filters, _ranges, _keys, _merges, _commits):
        group(suite)


def _documents(suite: Suite) -> None:
    files, everything = collection(NUMBERS), query(rows(NUMBERS))
    plain = suite.case(
        "whole", "Cycle 2 comes before cycle 10.", "COL-001 COL-007", files, everything
    )
    theirs = collection(NUMBERS, ours=False)
    suite.case("zcollection", "No document has our members.", "COL-001 COL-008", theirs, everything)
    found = {"attributes": {"": {"mission": "test"}, "h": {"units": "m"}}}
    suite.case(
        "attributes",
        "They come from the schema.",
        "COL-002",
        files,
        steps.ask("collection_query", found),
    )
    suite.refusal(
        "no-schema",
        "There is no .zcollection.",
        "COL-001",
        plain,
        "node-not-found",
        without(files, SCHEMA),
    )
    for name, text, rule, code, file, path, value in [
        ("no-axis", "The schema names no axis.", "COL-001", INVALID, SCHEMA, ["axis"], REMOVE),
        ("unknown-axis", "The axis is no variable.", "COL-001", INVALID, SCHEMA, ["axis"], "t"),
        (
            "float-key",
            "A sequence is of floats.",
            "COL-001",
            INVALID,
            SCHEMA,
            ["partitioning", "variables", 0],
            "h",
        ),
        (
            "unknown-partitioning",
            "Its id is not known.",
            "COL-003",
            UNSUPPORTED,
            SCHEMA,
            ["partitioning", "id"],
            "Hash",
        ),
        (
            "later-schema",
            "The schema has version 2.",
            "COL-003",
            UNSUPPORTED,
            SCHEMA,
            ["zchunkstore", "version"],
            2,
        ),
        (
            "later-record",
            "A record has version 2.",
            "COL-003",
            UNSUPPORTED,
            RECORD,
            ["zchunkstore", "version"],
            2,
        ),
        (
            "wrong-rows",
            "The arrays are longer than the record says.",
            "COL-009",
            INVALID,
            RECORD,
            ["zchunkstore", "rows"],
            2,
        ),
        (
            "no-axis-array",
            "A partition lacks the axis.",
            "COL-009",
            INVALID,
            RECORD,
            ["metadata", "n/.zarray"],
            REMOVE,
        ),
    ]:
        suite.refusal(name, text, rule, plain, code, edited(files, file, path, value))
    suite.refusal(
        "no-record",
        "A partition has lost its record.",
        "COL-008",
        plain,
        INVALID,
        without(files, RECORD),
    )
    padded = files | {"d/cycle=07/.keep": ""}
    suite.refusal(
        "padded-folder", "A sequence's number starts with 0.", "COL-006", plain, INVALID, padded
    )


def _partitions(suite: Suite) -> None:
    files, paths = collection(NUMBERS), listing("cycle=2", "cycle=3", "cycle=10")
    litter = {"d/README": "", "d/cycle=5": "", "d/cycle=x/a": "", "d/recycle=4/a": ""}
    suite.case("other-files", "They are ignored.", "COL-006", files | litter, paths)
    unborn = partition("d/cycle=4", {}) | {"d/cycle=4/h/0": b"junk", "d/cycle=5/.draft-1": ""}
    suite.case("being-created", "Neither has rows yet.", "COL-008", files | unborn, paths)
    suite.case("empty", "There are no partitions.", "COL-007", schema(), query(rows([])))
    suite.case(
        "negative-keys",
        "-2 comes before -1.",
        "COL-007",
        collection([-15, -5, 5]),
        query(rows([-15, -5, 5])),
    )
    added = collection([20], variable("a", "<i2", fill_value=-7), variable("b", "<f4"))
    blank = {"a": np.int16([-7]), "b": np.float32([np.nan])}
    suite.case("lacking-variables", "They hold missing values.", "COL-009", added, query(blank))
    x = {"x": np.array([5, 6], "<i2")}
    once = collection([20, 31], variable("x", "<i2", ["x"]))
    stored = partition("d/.immutable", x, dimension="x", rows=1)
    twin = suite.case(
        "immutable", "It is stored once.", "COL-010", once | stored, query(rows([20, 31]) | x)
    )
    lost = steps.delete("d/.immutable"), steps.fails(twin.steps[0], INVALID)
    suite.case("immutable-lost", "It was not copied.", "COL-010", twin.files, *lost, twin=twin)
    again = insert(rows([21]) | x, "cycle=2")
    twin = suite.case("immutable-inserted", "It agrees.", "COL-022", once | stored, again)
    other = steps.fails(insert(rows([21]) | {"x": x["x"] + 1}), "schema-mismatch")
    suite.case(
        "immutable-differs", "It does not agree.", "COL-022", once | stored, other, twin=twin
    )


def _checksums(suite: Suite) -> None:
    files, everything = collection([20, 22]), query(rows([20, 22]))
    plain = suite.case("checksums", "They match.", "COL-011", files, everything)
    changed = files | {CHUNK: rows([20, 22], 1)["h"].tobytes()}
    suite.refusal(
        "changed-chunk", "A chunk has other values.", "COL-011", plain, "corrupt-chunk", changed
    )
    suite.refusal(
        "missing-chunk",
        "A chunk is gone.",
        "COL-011",
        plain,
        "corrupt-chunk",
        without(files, CHUNK),
    )
    name = f"cycle=2/h,0-{zlib.crc32(files[CHUNK]):08x}"
    killed = partition("d/cycle=2", rows([20, 22]), interrupted=True) | {CHUNK: changed[CHUNK]}
    killed = files | killed | {f"d/.retired/1700000040/{name}": files[CHUNK]}
    twin = suite.case(
        "interrupted", "A writer died after one chunk.", "COL-012", killed, everything
    )
    spoiled = killed | {f"d/.retired/1700000040/{name}": changed[CHUNK]}
    suite.refusal(
        "spoiled-copy", "The copy is wrong too.", "COL-012", twin, "corrupt-chunk", spoiled
    )
    suite.case(
        "insert-after-kill",
        "The committed rows are merged.",
        "COL-012 COL-023",
        killed,
        insert(rows([21]), "cycle=2"),
        query(rows([20, 21, 22])),
    )
    suite.case(
        "copies-in-use",
        "Expired copies stay until the partition is put back.",
        "COL-023",
        killed,
        insert(rows([31]), "cycle=3"),
        query(rows([20, 22, 31])),
    )


def _filters(suite: Suite) -> None:
    by = {"id": "Sequence", "variables": ["cycle", "pass"]}
    files = schema(variable("pass", "<i2"), partitioning=by)
    keys = [(1, 1), (1, 2), (2, 1), (10, 3)]
    for cycle, number in keys:
        files |= partition(
            f"d/cycle={cycle}/pass={number}", rows([10 * cycle]) | {"pass": np.int16([number])}
        )
    for name, text, chosen in [
        ("keyword", "pass == 01", [0, 2]),
        ("precedence", "cycle == 10 or cycle == 1 and not pass == 1", [1, 3]),
        ("chain", "1 < cycle < 10 != pass", [2]),
        ("membership", "cycle in range(1, 10) and pass not in [2, 3,]", [0, 2]),
        ("arithmetic", "(cycle - 2) // 4 == -1 and -pass % 3 == 1", [1]),
        ("nothing", "cycle == 7", []),
    ]:
        paths = ["cycle={}/pass={}".format(*keys[at]) for at in chosen]
        twin = suite.case(
            f"filter-{name}",
            f"The filter is {text}.",
            "COL-013",
            files,
            listing(*paths, filter=text),
        )
    for name, text in [
        ("unknown-name", "month == 7"),
        ("call", "cycle == len([1])"),
        ("trailing", "cycle == 1 2"),
        ("bare-number", "cycle == 1 or 2"),
        ("zero", "cycle % 0 == 1"),
    ]:
        step = steps.fails(listing(filter=text), "invalid-filter")
        suite.case(f"filter-{name}", f"{text} is refused.", "COL-014", files, step, twin=twin)
    files = collection(NUMBERS)
    suite.case(
        "excluded-partition",
        "Its record is not even JSON.",
        "COL-015",
        files | {RECORD: "?"},
        query(rows([31, 104]), filter="cycle > 2"),
    )
    suite.case(
        "excluded-variable",
        "Its chunk is gone.",
        "COL-015",
        without(files, CHUNK),
        query({"cycle": rows(NUMBERS)["cycle"]}, variables=["cycle"]),
    )


def _ranges(suite: Suite) -> None:
    files = collection(NUMBERS) | partition("d/cycle=2", rows([20, 22, 25]), span=["20", "25"])
    for name, ends, chosen in [
        ("closed", [22, 31], [22, 25, 31]),
        ("open", [None, 20], [20]),
        ("empty", [23, 24], []),
    ]:
        suite.case(
            f"range-{name}",
            f"The range is {ends}.",
            "COL-016",
            files,
            query(rows(chosen), range=ends),
        )
    unsorted = collection([25, 20, 23, 29], ours=False)
    suite.case(
        "range-unsorted",
        "Rows keep their order.",
        "COL-016 COL-007",
        unsorted,
        query(rows([25, 23]), range=[21, 25]),
    )


def _keys(suite: Suite) -> None:
    times = np.array(["2024-02-29T23:59:59", "1969-12-31T05:00:00"], "<M8[ns]")
    for resolution, paths in {
        "M": ["year=1969/month=12", "year=2024/month=02"],
        "h": ["year=1969/month=12/day=31/hour=05", "year=2024/month=02/day=29/hour=23"],
    }.items():
        by = {"id": "Date", "variables": ["t"], "resolution": resolution}
        suite.case(
            f"date-{paths[0].split('/')[-1].split('=')[0]}",
            "One time is before 1970.",
            "COL-004 COL-006",
            schema(variable("t", "<M8[ns]"), partitioning=by, axis="t"),
            insert(rows([1, 2]) | {"t": times}, *paths),
            listing(*paths),
            query({"t": times[:1]}, range=["2024-02-29T23:59:59", None]),
        )
    given = rows([104, -5, 20, 31])
    paths = ["cycle=-1", "cycle=2", "cycle=3", "cycle=10"]
    suite.case(
        "sequence", "Each value has a partition.", "COL-005", schema(), insert(given, *paths)
    )
    grouped = schema() | {"d/.grouping": {"size": 3, "start": 1}}
    suite.case(
        "grouped",
        "Three values share a partition.",
        "COL-005",
        grouped,
        insert(given, "cycle=-2", "cycle=1", "cycle=10"),
        query(joined(given)),
    )


def _merges(suite: Suite) -> None:
    files, new = collection([*range(20, 29), 31]), rows([26, 21, 23], 1)
    for name, rule, members, kept in [
        ("upsert", "COL-019", {}, [20, 22, 24, 25, 27, 28]),
        ("replace", "COL-020", {"merge": "replace"}, []),
        ("time-series", "COL-021", {"merge": "time_series"}, [20, 27, 28]),
        ("tolerance", "COL-021", {"merge": "time_series", "tolerance": 2}, [20, 24, 25, 27, 28]),
    ]:
        after = query(joined(rows([*kept, 31]), new))
        suite.case(
            f"merge-{name}",
            f"Rows {kept} stay.",
            rule,
            files,
            insert(new, "cycle=2", **members),
            after,
        )
    twice = joined(rows([20], 1), rows([20], 2))
    suite.case(
        "repeated-value",
        "Both inserted rows are kept.",
        "COL-019",
        collection([20]),
        insert(twice, "cycle=2"),
        query(twice),
    )
    suite.case(
        "into-zcollection",
        "A partition without checksums is merged.",
        "COL-019",
        collection([20, 22], ours=False),
        insert(rows([21]), "cycle=2"),
        query(rows([20, 21, 22])),
    )
    files, good = collection([20]), rows([21, 31])
    wide = good | {"cycle": good["cycle"].astype("int64"), "h": good["h"].astype("float64")}
    twin, widened = (
        suite.case(
            name,
            text,
            "COL-022",
            files,
            insert(columns, "cycle=2", "cycle=3"),
            query(rows([20, 21, 31])),
        )
        for name, text, columns in [
            ("matching", "The rows fit.", good),
            ("matching-wider", "They fit, though their types are wider.", wide),
        ]
    )
    for name, valid, columns in [
        ("unknown-variable", twin, good | {"more": good["h"]}),
        ("missing-variable", twin, {"n": good["n"], "cycle": good["cycle"]}),
        ("overflow", widened, wide | {"cycle": np.int64([2, 70000])}),
        ("rounding", widened, wide | {"h": np.float64([1, 0.1])}),
    ]:
        refused = steps.fails(insert(columns), "schema-mismatch"), query(rows([20]))
        suite.case(
            f"mismatch-{name}", "Nothing is written.", "COL-022", files, *refused, twin=valid
        )


def _commits(suite: Suite) -> None:
    change = insert(rows([20, 21], 1), "cycle=2")
    suite.case(
        "old-record",
        "The record from before an insert still gives its rows.",
        "COL-023",
        collection([20]),
        steps.copy(RECORD, "old"),
        change,
        steps.delete(RECORD),
        steps.move("old", RECORD),
        query(rows([20])),
    )
    suite.case(
        "drop",
        "One partition goes.",
        "COL-024",
        collection(NUMBERS),
        listing("cycle=3", op="drop", filter="cycle in (3, 4)"),
        query(rows([20, 22, 25, 104])),
    )
