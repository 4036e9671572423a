import csv
import io
import re

import numpy as np
import pyarrow.csv
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zchunkstore as zcs
from tests.formats.checking_other import Indexed, assert_same
from zchunkstore.formats.csv import rows

CLEAN = {"n": [1, 2, 3], "x": [0.5, 1234.25, -2.0], "s": ["a", "é", "c"]}


def indexed(folder, text, chunk_bytes=16, **options):
    (folder / "a.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return Indexed(folder / "a.csv", folder, chunk_bytes=chunk_bytes, format_options=options)


def columns(folder, text, **options):
    root = indexed(folder, text, **options).root
    return {name: array[...].tolist() for name, array in root.arrays()}


@pytest.mark.parametrize(
    "text",
    [
        "n,x,s\n1,0.5,a\n2,1234.25,é\n3,-2,c",
        "\ufeffn,x,s\r\n1,0.5,a\r\n2,1234.25,é\r\n3,-2,c\r\n",
        "n\tx\ts\r1\t0.5\ta\r2\t1234.25\té\r3\t-2\tc\r",
        "n;x;s\n1;0,5;a\n2;1234,25;é\n3;-2;c\n",
        "sep=;\nn;x;s\n1;0,5;a\n2;1.234,25;é\n3;-2;c\n",
        'n,x,s\n1,"0,5",a\n2,"1234,25",é\n3,-2,c\n',
        '"n","x","s"\n"1","0.5","a"\n"+2","1,234.25","é"\n"3","-2","c"\n',
        "A report\n\nn|x|s\n1| 0.5|a\n\n 2 |1234.25|é\n3|-2|c\n\n\n",
        "n, x, s\n1, 0.5, a\n  \n2, 1\u00a0234.25, é\n3, \u22122, c\n",
        "A report,,,\nYear:,2020,,\n,,,\nn,x,s,\n1,0.5,a,\n2,1234.25,é,\n3,-2,c,\n,,,\n",
    ],
)
def test_ways_of_saving_one_table(text, tmp_path):
    assert columns(tmp_path, text) == CLEAN


def test_types_hold_for_the_whole_file(tmp_path):
    last = "0.5,x,,007,18446744073709551615,99999999999999999999,False,2020-01-02 03:04:05.5\n"
    text = "real,text,gap,code,big,huge,flag,at\n" + "1,1,1,1,1,1,true,2020-01-01\n" * 9 + last
    found = indexed(tmp_path, text, chunk_bytes=100)
    assert_same(found["real"], [1.0] * 9 + [0.5])
    assert_same(found["gap"], [1.0] * 9 + [np.nan])
    assert_same(found["big"], np.array([1] * 9 + [2**64 - 1], "u8"))
    assert_same(found["flag"], [True] * 9 + [False])
    assert_same(found["at"], np.array(["2020-01-01"] * 9 + ["2020-01-02T03:04:05.5"], "M8[ms]"))
    assert [found[name][-1] for name in ("text", "code", "huge")] == ["x", "007", "9" * 20]


def test_thousands_keep_whole_numbers_whole(tmp_path):
    assert_same(indexed(tmp_path, "n;x\n1.500;0,5\n12;1\n")["n"], [1500, 12])


def test_zones_and_dates_that_are_not_iso(tmp_path):
    found = indexed(tmp_path, "at,day\n2020-01-01T01:00:00+01:00,01/02/2020\nNA,02/02/2020\n")
    assert_same(found["at"], np.array(["2020-01-01", "NaT"], "M8[s]"))
    assert found["day"].tolist() == ["01/02/2020", "02/02/2020"]


@settings(max_examples=20)
@given(st.lists(st.text('a,"\n\r é', max_size=6), min_size=3, max_size=12), st.integers(1, 60))
def test_any_quoted_text(tmp_path_factory, texts, chunk_bytes):
    csv.writer(file := io.StringIO()).writerows([("n", "s"), (0, "x"), *enumerate(texts, 1)])
    found = columns(tmp_path_factory.mktemp("csv"), file.getvalue(), chunk_bytes=chunk_bytes)
    assert found == {"n": list(range(len(texts) + 1)), "s": ["x", *texts]}


def test_stray_quotes_across_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MAX_ROW_BYTES", 24)
    text = "n,s\n" + '1,5" disk\n2,"two\n""lines"""\n' * 5
    assert columns(tmp_path, text) == pyarrow.csv.read_csv(tmp_path / "a.csv").to_pydict()


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1.5,2\n3,4\n", {}, {"column_0": [1.5, 3], "column_1": [2, 4]}),
        ("k,2019,2020\na,1,2\n", {}, {"k": ["a"], "2019": [1], "2020": [2]}),
        ("a,a,\n1,2,3\n", {}, {"a": [1], "a_1": [2], "column_2": [3]}),
        ("only\n1\n2\n", {}, {"only": [1, 2]}),
        ("a,b\n", {}, {"a": [], "b": []}),
        ("a,1\nb,2\n", {"header": "false"}, {"column_0": ["a", "b"], "column_1": [1, 2]}),
        ("a;b\n1,234;1\n", {"decimal": ","}, {"a": [1.234], "b": [1]}),
        ("a;b\n1,234;1\n", {"decimal": "."}, {"a": [1234], "b": [1]}),
        ("a;b\n1,234;0,5\n", {}, {"a": [1.234], "b": [0.5]}),
        ("x y\na b\n1 2\n", {"skip_rows": "1", "delimiter": " "}, {"a": [1], "b": [2]}),
        ("é,b\né,1\n".encode("cp1252"), {"encoding": "cp1252"}, {"é": ["é"], "b": [1]}),
    ],
)
def test_headers_and_options(text, options, expected, tmp_path):
    assert columns(tmp_path, text, **options) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b\n1,234;1\n", r"column a, '1,234'.*decimal="),
        ("a;b\n1.234;1\n", r"column a, '1\.234'.*decimal="),
        ("a,1\nb,2\n", "line 1 names the columns"),
        ("a,b\n0,1,2\n1,3,4\n2,5,6\n", "line 2 names the columns"),
        ("x\n1,5\n2,5\n", "line 2 names the columns"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "line 4 has 2 cells"),
        ('a,b\n1,2\n3,"cut', "quote on line 3"),
        ("a,b\né,1\n".encode("cp1252"), "not utf-8.*encoding"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-16"),
        ("<!DOCTYPE html><p>Not found", "markup"),
    ],
)
def test_doubts_are_named(text, cause, tmp_path):
    with pytest.raises(zcs.ZChunkStoreError, match=cause):
        indexed(tmp_path, text)


def test_a_repeated_name_never_takes_another_columns(tmp_path):
    assert columns(tmp_path, "a,a_2,a\n1,2,3\n") == {"a": [1], "a_2": [2], "a_2_2": [3]}


def test_a_row_of_units_and_a_row_of_totals(tmp_path):
    text = "s,x,n\n,mm,1\na,0.5,1\nb,1.5,2\nTotal,2.0,3\n"
    with pytest.warns(zcs.ZChunkStoreWarning) as caught:
        assert columns(tmp_path, text, chunk_bytes=99)["x"] == ["mm", "0.5", "1.5", "2.0"]
    ending, units = (str(warning.message) for warning in caught)
    assert "'Total'" in ending
    assert "column x is text, because of the cell 'mm'" in units
    found = indexed(tmp_path, text, units_row="true", skip_footer="1")
    assert_same(found["x"], [0.5, 1.5])
    assert [found.root[name].attrs.get("units") for name in "sxn"] == [None, "mm", "1"]


@pytest.mark.parametrize("cell", ["#DIV/0!", "(3.5)", "3.5-", "\uff11"])
def test_the_cell_that_makes_text_of_numbers_is_named(cell, tmp_path):
    with pytest.warns(zcs.ZChunkStoreWarning, match=re.escape(repr(cell))):
        assert columns(tmp_path, "n,x\n" + "1,2.5\n" * 20 + f"1,{cell}\n")["x"][-1] == cell


@pytest.mark.parametrize("date", ["01/03/2024", "1.3.2024", "2024/03/01", "1 Mar 2024"])
def test_dates_that_stay_text_are_named(date, tmp_path):
    with pytest.warns(zcs.ZChunkStoreWarning, match="not an ISO 8601 date"):
        assert columns(tmp_path, f"n,at\n1,{date}\n")["at"] == [date]


@pytest.mark.parametrize("before", ["10", "5", "-0"])
def test_a_leading_zero_shows_whatever_cell_comes_before(before, tmp_path):
    found = columns(tmp_path, f"n,code\n100,{before}\n0,07\n", chunk_bytes=99)
    assert found == {"n": [100, 0], "code": [before, "07"]}


def test_columns_read_in_turn_come_from_their_own_bytes(tmp_path):
    for last in (3, 4):
        text = f"a,b,c,d\n1,,x,2020-01-01\n2,2.5,,\n{last},{last},NA,2020-01-0{last}\n"
        found = indexed(tmp_path, text, chunk_bytes=99)
        assert_same(found["a"], [1, 2, last])
        assert_same(found["b"], [np.nan, 2.5, last])
        assert found["c"].tolist() == ["x", "", "NA"]
        assert_same(found["d"], np.array(["2020-01-01", "NaT", f"2020-01-0{last}"], "M8[s]"))
