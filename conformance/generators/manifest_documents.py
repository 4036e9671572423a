"""Cases for a manifest's JSON, members, keys and entries."""

# Tables hold a case a line.
# ruff: noqa: E501

import base64
import json

import numpy as np

from conformance.generators._core import MANIFEST, accept_edits, add_example, blanked, refuse_edits
from conformance.generators.kit import steps
from conformance.generators.kit.files import REMOVE, dataset, edited, sparse
from conformance.generators.kit.suite import Added, Suite

INVALID, UNSUPPORTED = "invalid-manifest", "unsupported-feature"
ENTRY = ["chunks", "0.1"]


def generate(suite: Suite) -> None:
    add_example(suite, "first", "MAN-013 MAN-014 MAN-016 MAN-018 MAN-019 MAN-021", "int16")
    values = suite.values("grid", (4, 6))
    plain = suite.case(
        "plain", "Four references into one source.", "MAN-001 MAN-009 MAN-011 MAN-014",
        dataset(values, (2, 3)), steps.read(values),
    )  # fmt: skip
    _text(suite, plain)
    _integers(suite, plain)
    _members(suite, plain)
    _keys(suite, plain)
    _references(suite)
    _strided(suite)
    _inline(suite)
    _long_table(suite)
    _validation(suite, plain)


def _text(suite: Suite, plain: Added) -> None:
    document = plain.files[MANIFEST]
    text = json.dumps(document)
    as_text = suite.case(
        "text", "The manifest on one line.", "MAN-002", plain.files | {MANIFEST: text}, *plain.steps
    )
    backwards = {"chunks": dict(reversed(document["chunks"].items()))} | document
    backwards["chunks"] = dict(reversed(document["chunks"].items()))
    for name, description, rule, content in [
        ("byte-order-mark", "A byte order mark comes first.", "MAN-002", b"\xef\xbb\xbf" + text.encode()),
        ("crlf-and-tabs", "Windows line ends and tabs.", "MAN-002", json.dumps(document, indent="\t").replace("\n", "\r\n")),
        ("members-reversed", "Chunks come first, and last to first.", "MAN-002", json.dumps(backwards)),
        ("escaped-strings", "A key and a URI use escapes.", "MAN-002", text.replace('"0.1"', '"\\u0030.1"').replace("/", "\\/")),
        ("key-inside-a-string", "A note looks like a repeated key.", "MAN-003", text[:-1] + ', "x-note": "\\"chunks\\": {"}'),
        ("integer-with-fraction", "Sizes are written 12.0.", "MAN-004", text.replace(": 12}", ": 12.0}")),
        ("integer-with-exponent", "Sizes are written 1.2e1.", "MAN-004", text.replace(": 12}", ": 1.2e1}")),
        ("version-with-fraction", "The version is written 1.0.", "MAN-004", text.replace(": 1,", ": 1.0,", 1)),
    ]:  # fmt: skip
        suite.case(name, description, rule, plain.files | {MANIFEST: content}, *plain.steps)
    entry = '"0.1": ' + json.dumps(document["chunks"]["0.1"])
    for name, description, content in [
        ("empty-file", "The manifest has no bytes.", ""),
        ("truncated", "The manifest ends early.", text[:-2]),
        ("trailing-comma", "A comma follows the last member.", text[:-1] + ",}"),
        ("two-documents", "A second object follows.", text + "{}"),
        ("comment", "A comment comes first.", "// made by a script\n" + text),
        ("array-document", "The document is an array.", f"[{text}]"),
        ("null-document", "The document is null.", "null"),
    ]:
        files = plain.files | {MANIFEST: content}
        suite.refusal(name, description, "MAN-001", as_text, "invalid-json", files)
    for name, description, content in [
        ("duplicate-chunk", "A key has two entries.", text.replace(entry, '"0.1": {"offset": 3, "size": 12}, ' + entry)),
        ("duplicate-equal-chunk", "An entry is there twice.", text.replace(entry, f"{entry}, {entry}")),
        ("duplicate-escaped", "A key is repeated with an escape.", text.replace(entry, entry.replace("0.1", "0\\u002e1") + ", " + entry)),
        ("duplicate-offset", "A reference has two offsets.", text.replace('{"offset"', '{"offset": 0, "offset"', 1)),
        ("duplicate-table", "There are two tables.", '{"chunks": {}, ' + text[1:]),
        ("duplicate-uri", "A source has two URIs.", text.replace('{"uri"', '{"uri": "other.bin", "uri"')),
    ]:  # fmt: skip
        files = plain.files | {MANIFEST: content}
        suite.refusal(name, description, "MAN-003", as_text, "duplicate-key", files)


def _integers(suite: Suite, plain: Added) -> None:
    wrong = {
        "negative": -1, "fraction": 12.5, "string": "12", "boolean": True, "null": None,
        "2-to-the-53": 2**53, "2-to-the-64": 2**64 + 12,
    }  # fmt: skip
    refuse_edits(suite, plain, MANIFEST, [
        (f"{member}-{name}", f"The {member} is {json.dumps(value)}.", "MAN-004", INVALID, [*ENTRY, member], value)
        for member in ("offset", "size") for name, value in wrong.items()
    ])  # fmt: skip
    values = suite.values("far", (4,))
    for bits in (31, 32):
        files = edited(dataset(values), MANIFEST, ["chunks", "0", "offset"], 2**bits + 5)
        files["data.bin"] = sparse(2**bits + 64, {5: b"\xee" * 8, 2**bits + 5: values.tobytes()})
        description = f"An offset is above 2^{bits}."
        suite.case(f"offset-above-{bits}-bits", description, "MAN-004", files, steps.read(values))


def _members(suite: Suite, plain: Added) -> None:
    accept_edits(suite, plain, MANIFEST, [
        ("note-in-manifest", "The manifest has a note.", "MAN-006", ["x-by"], {"tool": [1]}),
        ("note-in-source", "A source has a note.", "MAN-006", ["sources", 0, "x-uri"], "other.bin"),
        ("note-in-reference", "A reference has a note.", "MAN-006", [*ENTRY, "x-offset"], 0),
        ("explicit-source", "A reference names source 0.", "MAN-015", [*ENTRY, "source"], 0),
        ("no-parts", "The list of parts is empty.", "MAN-005", ["parts"], []),
    ])  # fmt: skip
    packed = {"uri": "pages", "depth": 0, "offset": 0, "size": 20, "crc32": 0}
    refuse_edits(suite, plain, MANIFEST, [
        ("unknown-in-manifest", "The manifest has an unknown member.", "MAN-005", UNSUPPORTED, ["base_offset"], 4),
        ("unknown-in-source", "A source has an unknown member.", "MAN-005", UNSUPPORTED, ["sources", 0, "skip"], 4),
        ("unknown-in-reference", "A reference has an unknown member.", "MAN-005", UNSUPPORTED, [*ENTRY, "filter_mask"], 1),
        ("note-in-capitals", "A name starts with X-, not x-.", "MAN-005 MAN-006", UNSUPPORTED, ["X-by"], 1),
        ("note-in-table", "The table has a note.", "MAN-006 MAN-012", "invalid-chunk-key", ["chunks", "x-note"], {"offset": 3, "size": 12}),
        ("no-offset", "A reference has no offset.", "MAN-007", INVALID, [*ENTRY, "offset"], REMOVE),
        ("no-size", "A reference has no size.", "MAN-007", INVALID, [*ENTRY, "size"], REMOVE),
        ("entry-null", "An entry is null.", "MAN-007", INVALID, ENTRY, None),
        ("entry-array", "An entry is an array.", "MAN-007", INVALID, ENTRY, [18, 12]),
        ("table-array", "The table is an array.", "MAN-007", INVALID, ["chunks"], []),
        ("table-null", "The table is null.", "MAN-007", INVALID, ["chunks"], None),
        ("sources-object", "The sources are an object.", "MAN-007", INVALID, ["sources"], {"0": {"uri": "../../data.bin"}}),
        ("source-string", "A source is a bare string.", "MAN-007", INVALID, ["sources", 0], "../../data.bin"),
        ("uri-empty", "A URI is empty.", "MAN-007", INVALID, ["sources", 0, "uri"], ""),
        ("uri-null", "A URI is null.", "MAN-007", INVALID, ["sources", 0, "uri"], None),
        ("revision-number", "The revision is a number.", "MAN-007", INVALID, ["revision"], 7),
        ("version-2", "The version is 2.", "MAN-009", UNSUPPORTED, ["zchunkstore"], 2),
        ("version-0", "The version is 0.", "MAN-009", UNSUPPORTED, ["zchunkstore"], 0),
        ("version-string", "The version is a string.", "MAN-004", INVALID, ["zchunkstore"], "1"),
        ("version-true", "The version is true.", "MAN-004", INVALID, ["zchunkstore"], True),
        ("no-table", "There is no table.", "MAN-010", INVALID, ["chunks"], REMOVE),
        ("two-tables", "There is a packed table too.", "MAN-010", f"{INVALID} {UNSUPPORTED}", ["packed"], packed),
        ("source-past-list", "A reference names source 1 of 1.", "MAN-015", INVALID, [*ENTRY, "source"], 1),
        ("source-negative", "A reference names source -1.", "MAN-004 MAN-015", INVALID, [*ENTRY, "source"], -1),
        ("no-sources", "References use a list that is not there.", "MAN-015", INVALID, ["sources"], REMOVE),
        ("ends-past-limit", "A reference ends above 2^53 - 1.", "MAN-017", INVALID, [*ENTRY, "offset"], 2**53 - 2),
    ])  # fmt: skip


def _keys(suite: Suite, plain: Added) -> None:
    reference = plain.files[MANIFEST]["chunks"]["0.1"]
    refuse_edits(suite, plain, MANIFEST, [
        (f"key-{name}", f"A key is {key!r}, in a grid of 2 by 2.", "MAN-012", "invalid-chunk-key", ["chunks", key], reference)
        for name, key in {
            "past-rows": "2.0", "past-columns": "0.2", "too-short": "0", "too-long": "0.0.0",
            "leading-zero": "0.01", "negative": "0.-1", "plus": "+0.1", "space": "0. 1",
            "newline": "0.1\n", "nested": "0/1", "prefixed": "c/0/1", "with-path": "v/0.1",
            "empty": "", "trailing-dot": "0.", "other-digits": "0.\u0661", "exponent": "0.1e0",
            "wraps-at-64-bits": f"0.{2**64 + 1}",
        }.items()
    ])  # fmt: skip
    scalar = suite.values("scalar", ())
    case = suite.case(
        "scalar", "A scalar's key is 0.", "MAN-011", dataset(scalar), steps.read(scalar)
    )
    refuse_edits(suite, case, MANIFEST, [
        (f"scalar-key-{name}", f"A scalar has the key {key!r}.", "MAN-012", "invalid-chunk-key", ["chunks", key], {"offset": 3, "size": 2})
        for name, key in {"empty": "", "c": "c", "one": "1"}.items()
    ])  # fmt: skip
    empty = np.zeros((0, 3), "int16")
    case = suite.case(
        "empty-array", "A length is 0.", "MAN-012", dataset(empty, (1, 3)), steps.read(empty)
    )
    files = edited(case.files, MANIFEST, ["chunks", "0.0"], {"offset": 0, "size": 3})
    suite.refusal(
        "empty-array-with-key", "It lists a chunk.", "MAN-012", case, "invalid-chunk-key", files
    )
    for name, shape in {"two-digit-keys": (12, 2), "three-dimensions": (2, 3, 4)}.items():
        values = suite.values(name, shape, "uint8")
        files, description = dataset(values, (1,) * len(shape)), f"The grid is {shape}."
        suite.case(name, description, "MAN-011", files, steps.read(values))


def _references(suite: Suite) -> None:
    data = suite.values("bytes", (16,), "uint8")
    for name, description, offsets in [
        ("references-backwards", "Chunks lie last to first.", [12, 8, 4, 0]),
        ("references-equal", "All chunks are the same bytes.", [5, 5, 5, 5]),
        ("references-overlap", "Chunks overlap.", [0, 1, 3, 6]),
        ("references-adjacent", "Chunks fill the source, with no gap.", [0, 4, 8, 12]),
    ]:
        values = np.concatenate([data[at : at + 4] for at in offsets])
        table = {str(n): {"offset": at, "size": 4} for n, at in enumerate(offsets)}
        files = edited(dataset(values, (4,)), MANIFEST, ["chunks"], table) | {
            "data.bin": data.tobytes()
        }
        suite.case(name, description, "MAN-014", files, steps.read(values))


def _strided(suite: Suite) -> None:
    records = suite.values("records", (5, 8), "uint8")
    cases = {}
    for name, description, columns, count, selection in [
        ("strided", "Five pieces of three bytes, eight apart.", (2, 5), 5, None),
        ("strided-selection", "Some of a strided chunk.", (2, 5), 5, (slice(1, 4), slice(1, 3))),
        ("strided-no-gaps", "The stride equals the size.", (0, 8), 5, None),
        ("strided-one-piece", "The count is 1.", (2, 5), 1, None),
        ("strided-single-bytes", "Each piece is one byte.", (7, 8), 5, None),
    ]:
        low, high = columns
        values = records[:count, low:high]
        entry = {"offset": low, "size": high - low, "stride": 8, "count": count}
        files = edited(dataset(values), MANIFEST, ["chunks", "0.0"], entry)
        files["data.bin"] = records.tobytes()[: 8 * (count - 1) + high]
        cases[name] = suite.case(name, description, "MAN-016", files, steps.read(values, selection))
    at = ["chunks", "0.0"]
    refuse_edits(suite, cases["strided"], MANIFEST, [
        ("stride-alone", "There is no count.", "MAN-017", INVALID, [*at, "count"], REMOVE),
        ("count-alone", "There is no stride.", "MAN-017", INVALID, [*at, "stride"], REMOVE),
        ("count-zero", "The count is 0.", "MAN-017", INVALID, [*at, "count"], 0),
        ("stride-below-size", "The pieces overlap.", "MAN-017", INVALID, [*at, "stride"], 2),
        ("stride-past-limit", "The last piece is above 2^53.", "MAN-017", INVALID, [*at, "stride"], 2**52),
    ])  # fmt: skip


def _inline(suite: Suite) -> None:
    values = np.array([251, 255, 191, 1, 5, 6, 7, 8], "uint8")
    first, second = (base64.b64encode(half.tobytes()).decode() for half in np.split(values, 2))
    files = edited(dataset(values, (4,)), MANIFEST, ["chunks", "0"], {"data": first})
    case = suite.case(
        "inline", "One chunk is inline, with + and /.", "MAN-018", files, steps.read(values)
    )
    alone = {"zchunkstore": 1, "chunks": {"0": {"data": first}, "1": {"data": second}}}
    suite.case(
        "inline-only", "There are no sources.", "MAN-018", files | {MANIFEST: alone}, *case.steps
    )
    at = ["chunks", "0"]
    accept_edits(
        suite,
        case,
        MANIFEST,
        [("note-in-inline", "An inline chunk has a note.", "MAN-006", [*at, "x-a"], 1)],
    )
    refuse_edits(suite, case, MANIFEST, [
        ("inline-url-alphabet", "It uses - and _.", "MAN-018", INVALID, [*at, "data"], first.replace("+", "-").replace("/", "_")),
        ("inline-unpadded", "It lacks padding.", "MAN-018", INVALID, [*at, "data"], first.rstrip("=")),
        ("inline-line-break", "It holds a line break.", "MAN-018", INVALID, [*at, "data"], f"{first[:4]}\n{first[4:]}"),
        ("inline-with-offset", "It has an offset too.", "MAN-018", INVALID, [*at, "offset"], 3),
        ("inline-array", "The data is an array.", "MAN-007", INVALID, [*at, "data"], [251, 255, 191, 1]),
        ("inline-too-short", "It is too short for a chunk.", "MAN-020", "corrupt-chunk", [*at, "data"], first[:4]),
    ])  # fmt: skip


def _long_table(suite: Suite) -> None:
    """Readers often have a fast path for long, regular tables. It has to be as strict."""
    values = suite.values("long", (8, 8), "uint8")
    files = dataset(values, (1, 1), gap=1)
    text = json.dumps(files[MANIFEST], separators=(",", ":"))
    entry = '"7.6":{"offset":125,"size":1}'
    assert entry in text
    case = suite.case(
        "long-table",
        "64 entries, with no spaces.",
        "MAN-011 MAN-014",
        files | {MANIFEST: text},
        steps.read(values),
    )
    gap = files | {MANIFEST: text.replace(f"{entry},", "")}
    suite.case(
        "long-table-gap",
        "One of 64 is absent.",
        "MAN-013",
        gap,
        steps.read(blanked(values, 0, (7, 6))),
    )
    for name, rule, code, changed in [
        ("duplicate", "MAN-003", "duplicate-key", entry.replace("7.6", "0.0")),
        ("outside", "MAN-012", "invalid-chunk-key", entry.replace("7.6", "7.8")),
        ("leading-zero", "MAN-012", "invalid-chunk-key", entry.replace("7.6", "7.06")),
        ("negative", "MAN-004", INVALID, entry.replace("125", "-125")),
        ("boolean", "MAN-004", INVALID, entry.replace(":1}", ":true}")),
        ("2-to-the-53", "MAN-004", INVALID, entry.replace("125", str(2**53))),
        ("unlisted-source", "MAN-015", INVALID, entry.replace("{", '{"source":1,')),
        ("unknown-member", "MAN-005", UNSUPPORTED, entry.replace("}", ',"mask":1}')),
    ]:
        description = f"One entry of 64 is {changed}."
        suite.refusal(
            f"long-table-{name}",
            description,
            rule,
            case,
            code,
            files | {MANIFEST: text.replace(entry, changed)},
        )


def _validation(suite: Suite, plain: Added) -> None:
    valid = suite.case(
        "validates", "A validator accepts it.", "MAN-008", plain.files, steps.validate()
    )
    for name, rule, code, path, value, where in [
        ("offset", "MAN-004", INVALID, [*ENTRY, "offset"], -1, "$.chunks['0.1'].offset"),
        ("key", "MAN-012", "invalid-chunk-key", ["chunks", "2.0"], {"offset": 3, "size": 12}, "$.chunks['2.0']"),
        ("source", "MAN-015", INVALID, [*ENTRY, "source"], 1, "$.chunks['0.1']"),
        ("chunk-size", "MAN-020", "corrupt-chunk", [*ENTRY, "size"], 11, "$.chunks['0.1']"),
    ]:  # fmt: skip
        suite.case(
            f"validator-finds-{name}", f"A validator reports {where}.", rule,
            edited(plain.files, MANIFEST, path, value),
            steps.validate({"rule": rule, "code": code, "path": where}), twin=valid,
        )  # fmt: skip
