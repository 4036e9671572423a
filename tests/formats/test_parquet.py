import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import zchunkstore as zcs
from tests.formats.checking_other import Indexed, assert_same
from tests.formats.samples_other import values

NUMBERS = {
    kind: values(20, kind)
    for kind in [
        "?",
        "i1",
        "u1",
        "i2",
        "u2",
        "i4",
        "i8",
        "f2",
        "f4",
        "f8",
        "M8[ms]",
        "M8[ns]",
        "m8[s]",
    ]
}
NUMBERS |= {"u4": values(20, "u4") + 2**31, "u8": values(20, "u8") + 2**63}


def written(table, folder, sizes=None, **options):
    with pq.ParquetWriter(folder / "a.parquet", table.schema, **options) as writer:
        for size in sizes or [len(table)]:
            writer.write_table(table[:size])
            table = table[size:]
    return Indexed(folder / "a.parquet", folder)


def test_types_in_unequal_row_groups(tmp_path):
    indexed = written(pa.table(NUMBERS), tmp_path, [3, 6, 0, 6, 5])
    for name, expected in NUMBERS.items():
        assert_same(indexed[name], expected)
    assert indexed.root["i4"][2:11].tolist() == NUMBERS["i4"][2:11].tolist()


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
@pytest.mark.parametrize(("version", "dictionary"), [("1.0", True), ("2.0", False)])
def test_pages(compression, version, dictionary, tmp_path):
    table = pa.table({"n": values(500, "i8"), "s": values(500, "i8").astype(str)})
    options = {"data_page_size": 64, "write_batch_size": 50, "data_page_version": version}
    indexed = written(
        table, tmp_path, compression=compression, use_dictionary=dictionary, **options
    )
    assert_same(indexed["n"], table["n"])
    assert_same(indexed["s"], table["s"])


@pytest.mark.parametrize("statistics", [True, False])
def test_nulls(statistics, tmp_path):
    table = pa.table(
        {
            "whole": [1, 2, 3],
            "small": pa.array([1, None, 3], pa.int32()),
            "large": [2**62 + 1, None, -1],
            "text": ["", None, "é"],
            "day": pa.array([1, None, 0], pa.date32()),
            "price": [Decimal("0.10"), None, Decimal("12.34")],
            "point": [{"x": 1}, None, {"x": None}],
        }
    )
    indexed = written(table, tmp_path, [2, 1], write_statistics=statistics)
    assert_same(indexed["whole"], [1, 2, 3])
    assert_same(indexed["small"], [1, np.nan, 3])
    assert_same(indexed["large"], [2**62 + 1, -(2**63), -1])
    assert_same(indexed["day"], np.array(["1970-01-02", "NaT", "1970-01-01"], "M8[s]"))
    assert_same(indexed["price"], [0.1, np.nan, 12.34])
    assert indexed["point.x"][0] == 1
    assert indexed["text"].tolist() == ["", "", "é"]
    assert indexed["text.is_null"].tolist() == [False, True, False]
    assert indexed.xarray()["day"].isnull().values.tolist() == [False, True, False]


def test_lists_and_maps_are_json(tmp_path):
    lists = [[[1, None], []], None, [], [None, [2]]]
    maps = pa.array([[("a", 1.5)], [], None, [("b", None)]], pa.map_(pa.string(), pa.float64()))
    indexed = written(pa.table({"lists": lists, "maps": maps}), tmp_path, [3, 1])
    assert [json.loads(row) for row in indexed["lists"]] == lists
    assert indexed["maps.key"].tolist() == ['["a"]', "[]", "null", '["b"]']


def test_categories_bytes_and_old_timestamps(tmp_path):
    kinds = pa.array(["b", "a", "b"]).dictionary_encode()
    table = pa.table({"kind": kinds, "raw": [b"\xff", b"", b"a\0"], "at": values(3, "M8[ns]")})
    indexed = written(table, tmp_path, use_deprecated_int96_timestamps=True)
    assert indexed["kind"].tolist() == ["b", "a", "b"]
    assert indexed["raw"].tolist() == [b"\xff", b"", b"a\0"]
    assert_same(indexed["at"], values(3, "M8[ns]"))


def test_no_rows(tmp_path):
    assert written(pa.table({"n": pa.array([], pa.int16())}), tmp_path)["n"].shape == (0,)


def test_a_page_that_fails_its_checksum(tmp_path):
    path, table = tmp_path / "a.parquet", pa.table({"n": np.arange(100)})
    pq.write_table(table, path, compression="none", use_dictionary=False, write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace((50).to_bytes(8, "little"), bytes(8), 1))
    with pytest.raises(zcs.ZChunkStoreError, match="CRC"):
        Indexed(path, tmp_path)["n"]
