"""The packed form holds exactly what the JSON form does, and is read a page at a time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zchunkstore as zcs
from tests.arrays.builders import source_file, stored
from zchunkstore.dataset import packed
from zchunkstore.formats import ChunkTable, Source, chunked, codec

BYTES = [codec("bytes")]
BIG = st.integers(0, 2**50)


@settings(max_examples=40)
@given(
    st.dictionaries(
        BIG,
        st.tuples(st.integers(0, 2), BIG, st.integers(0, 2**30), st.integers(1, 9)),
        min_size=1,
        max_size=40,
    ),
    st.sampled_from(["json", "packed"]),
)
def test_round_trip(tmp_path_factory, rows, form):
    source, offset, size, count = np.array(list(rows.values())).T
    sources = [Source(f"file:///data/{n}") for n in range(3)]
    stride = (size + 3) * (count > 1)
    table = ChunkTable.build(
        (2**51,),
        sources,
        number=list(rows),
        source=source,
        offset=offset,
        size=size,
        stride=stride,
        count=count,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packed, "PAGE_ROWS", 3)
        array = stored(
            tmp_path_factory.mktemp("packed"),
            chunked((2**51,), "u1", (1,), BYTES, table),
            form=form,
        )
        chunks = array.hierarchy.manifest("v").chunks
        loaded = chunks.load()
        found = {
            n: (int(loaded.sources[s].uri[-1]), o, z, c)
            for n, s, o, z, _, c in loaded.columns.T.tolist()
        }
        assert found == rows
        wanted = np.unique([*list(rows)[::2], 0, 2**51 - 1])
        assert chunks.select(wanted).column("number").tolist() == [n for n in wanted if n in rows]


def many_chunks(folder, count):
    values = np.random.default_rng(0).integers(0, 255, count, "u1")
    file = source_file(folder, values.tobytes())
    table = ChunkTable.build((count,), [file.ref], offset=np.arange(count)[::-1], size=1)
    return values[::-1], stored(folder, chunked((count,), "u1", (1,), BYTES, table))


def test_one_value_reads_two_pages(tmp_path):
    values, array = many_chunks(tmp_path, 300_000)
    assert array[123_456] == values[123_456]
    assert len(array.hierarchy.manifest("v").chunks._cache) == 2
    np.testing.assert_array_equal(array[5::7], values[5::7])


def test_a_damaged_page_is_an_error(tmp_path):
    _, array = many_chunks(tmp_path, 5000)
    (pages,) = (tmp_path / "out/.zattachments").iterdir()
    pages.write_bytes(b"\x01" + pages.read_bytes()[1:])
    with pytest.raises(zcs.ZChunkStoreError, match="checksum"):
        array[0]
