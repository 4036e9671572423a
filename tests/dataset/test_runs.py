"""Long tables are read from the text. That must give what a JSON parser would."""

import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import zchunkstore as zcs
from zchunkstore.core.source import Source
from zchunkstore.dataset.runs import Run, expanded, parse_with_runs, quick_table

VALUES = np.arange(72, dtype="<i4").reshape(8, 9)
ARRAY = {
    "zarr_format": 2, "shape": [8, 9], "chunks": [1, 1], "dtype": "<i4", "order": "C",
    "fill_value": -1, "compressor": None, "filters": None,
}  # fmt: skip
SPELLINGS = [{"separators": (",", ":")}, {}, {"indent": 2}, {"indent": "\t", "sort_keys": True}]


def table(prefix="", separator=".", shift=0):
    return {
        f"{prefix}{i}{separator}{j}": {"offset": 4 * (9 * i + j + shift), "size": 4}
        for i, j in np.ndindex(VALUES.shape)
    }


@settings(max_examples=40)
@given(
    st.dictionaries(
        st.tuples(st.integers(0, 11), st.integers(0, 10)),
        st.tuples(st.integers(0, 2), st.integers(0, 2**52), st.integers(0, 99)),
        min_size=40,
        max_size=45,
    ),
    st.sampled_from(SPELLINGS),
    st.permutations(["source", "offset", "size"]),
)
def test_every_spelling_gives_the_same_table(rows, spelling, order):
    entries = {}
    for (i, j), (source, offset, size) in rows.items():
        members = {"source": source, "offset": offset, "size": size}
        entries[f"{i}.{j}"] = {name: members[name] for name in order if source or name != "source"}
    found = parse_with_runs(json.dumps({"chunks": entries}, **spelling).encode())["chunks"]
    assert [type(entry) for entry in found.values()] == [Run]
    assert expanded(found) == entries
    columns = quick_table(found, "$", (12, 11), [Source(name) for name in "abc"]).columns
    assert columns.T.tolist() == sorted([i * 11 + j, *row, 0, 1] for (i, j), row in rows.items())


def write(folder, manifest, edit=lambda text: text):
    np.arange(200, dtype="<i4").tofile(folder / "a.bin")
    (folder / ".zarray").write_text(json.dumps(ARRAY))
    (folder / ".zchunkstore").write_text(edit(json.dumps(manifest)))
    return folder


def versioned(entries):
    return {"chunks": entries, "zchunkstore": 1, "sources": [{"uri": "a.bin"}]}


def prototype(entries):
    return entries | {"source": {"uri": "a.bin"}}


def test_other_entries_may_lie_among_runs(tmp_path):
    strided = {"offset": 120, "size": 2, "stride": 2, "count": 2}
    entries = table() | {"3.3": strided, "5.8": {"data": "NQAAAA=="}}
    assert_array_equal(zcs.open(write(tmp_path, versioned(entries)))[...], VALUES)


@pytest.mark.parametrize("form", [versioned, prototype])
@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ('"4.4"', '"4.9"', "invalid-chunk-key"),
        ('"4.4"', '"4.04"', "invalid-chunk-key"),
        ('"4.4"', '"4.3"', "duplicate-key"),
        ('"4.4": {', '"7.0": {"size": 4, "offset": 0}, "4.4": {', "duplicate-key"),
        ('"offset": 160', '"offset": -160', "invalid-manifest"),
        ('"offset": 160', '"offset": 9007199254740990', "invalid-manifest"),
        ('"offset": 160', '"offset": 160, "offset": 160', "duplicate-key"),
        ('"offset": 160', '"source": 1, "offset": 160', None),
    ],
)
def test_a_fault_inside_a_run_is_found(tmp_path, form, old, new, code):
    write(tmp_path, form(table()), lambda text: text.replace(old, new))
    (problem,) = zcs.validate(tmp_path)
    with pytest.raises(zcs.ZChunkStoreError) as raised:
        zcs.open(tmp_path)[0, 0]
    assert problem.code == raised.value.code == (code or problem.code)
    (tmp_path / ".zarray").unlink()
    assert len(zcs.validate(tmp_path / ".zchunkstore")) == (new != '"4.9"')


@pytest.mark.parametrize("separator", [".", "/"])
@pytest.mark.parametrize("names", [("0", "1"), ("t2m", "é/7")])
def test_a_sidecar_has_runs_of_several_arrays(tmp_path, separator, names):
    write(tmp_path, {})
    document = {f"{name}/.zarray": ARRAY | {"dimension_separator": separator} for name in names}
    for shift, name in enumerate(names):
        document |= table(f"{name}/", separator, shift)
    (tmp_path / "a.bin.zchunkstore").write_text(json.dumps(document))
    for shift, name in enumerate(names):
        assert_array_equal(zcs.open(tmp_path / "a.bin.zchunkstore")[name][...], VALUES + shift)


@pytest.mark.parametrize(
    "document",
    [
        {".zattrs": {"chunks": table()}},
        {"note": json.dumps(table())},
        {'"0.0': table()["0.0"]} | table(),
    ],
)
def test_what_only_looks_like_a_run_stays_as_it_is(document):
    assert expanded(parse_with_runs(json.dumps(document).encode())) == document


@pytest.mark.parametrize(
    "again", ['"7/4.4"', '"7\\/4.4"', '"7/4.\\u0034"'], ids=["plain", "slash", "digit"]
)
@pytest.mark.parametrize("length", [1, 20])
def test_a_key_twice_in_one_array_spoils_the_whole_document(tmp_path, again, length):
    keys = [again, *(again.replace("4.", f"{row}.") for row in range(10, 9 + length))]
    added = "".join(f', {key}: {{"offset": 0, "size": 4}}' for key in keys)
    document = table("7/") | {"7/.zarray": ARRAY, "v/.zarray": ARRAY}
    (tmp_path / "a.zchunkstore").write_text(json.dumps(document)[:-1] + added + "}")
    with pytest.raises(zcs.ZChunkStoreError, match=r"'7/4\.4' appears twice") as raised:
        zcs.open(tmp_path / "a.zchunkstore")["v"]
    assert raised.value.rule == "MAN-003"


@pytest.mark.parametrize("line_end", ["", "\r\n"])
def test_a_run_is_found_after_a_short_one_and_across_lines(line_end):
    document = {"u/0": {"offset": 0, "size": 4}} | table("v/")
    text = json.dumps(document, separators=(",", ":")).replace("},", "}," + line_end)
    found = parse_with_runs(text.encode())
    assert len(found) <= 16
    assert expanded(found) == document


def test_a_run_through_many_arrays_is_cut_once(tmp_path):
    write(tmp_path, {})
    document = {f"{n}/.zarray": ARRAY for n in range(1000)}
    document |= {f"{n}/0.{j}": {"offset": 4 * j, "size": 4} for j in range(9) for n in range(1000)}
    (tmp_path / "a.bin.zchunkstore").write_text(json.dumps(document))
    tracemalloc.start()
    try:
        assert_array_equal(zcs.open(tmp_path / "a.bin.zchunkstore")["999"][0], VALUES[0])
        assert tracemalloc.get_traced_memory()[1] < 30 * 2**20
    finally:
        tracemalloc.stop()
