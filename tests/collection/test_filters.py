from itertools import product
from unittest import mock

import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from tests.collection.samples import watching
from zchunkstore.collection import InvalidFilterError, Sequence, create_collection
from zchunkstore.collection.filters import Filter
from zchunkstore.core.errors import LimitExceededError
from zchunkstore.sources.fetcher import Fetcher

numbers = st.integers(-2, 5).map(str)
terms = st.one_of(numbers, st.sampled_from(["a", "b", "a", "b", "-a", "a % 2", "(a + 1) * b // 2"]))
signs = st.sampled_from(["==", "!=", "<", "<=", ">", ">="])
sets = st.sampled_from(["(1, 3)", "[]", "{-1, 2,}", "range(3)", "range(4, 0, -2)", "range(1, 4)"])
comparisons = st.one_of(
    st.tuples(terms, signs, terms),
    st.tuples(terms, signs, terms, signs, terms),
    st.tuples(terms, st.sampled_from(["in", "not in"]), sets),
).map(" ".join)
conditions = st.recursive(
    comparisons,
    lambda inner: st.one_of(
        inner.map("not {}".format),
        inner.map("({})".format),
        st.tuples(inner, st.sampled_from(["and", "or"]), inner).map(" ".join),
    ),
    max_leaves=5,
)


@given(conditions)
def test_filters_mean_what_they_mean_in_python(text):
    parsed = Filter(text, ["a", "b"])
    for a, b in product(range(-3, 6), repeat=2):
        expected = eval(text, {"a": a, "b": b})
        assert parsed.allows({"a": a, "b": b}) == expected
        if expected:
            assert parsed.allows({"a": a})
            for key, value, known in (("a", a, {}), ("b", b, {"a": a})):
                assert value in parsed.candidates(key, known)


@pytest.mark.parametrize(
    "text",
    [
        "a = 1", "a", "a == 1 &  b == 2", "c == 1", "a == 'x'", "a.real == 1", "print(a) == 1",
        "a == 1.5", "a ** 2 > 1", "a in range(1, 2, 0)", "(a == 1", "a == 1 or 2", "a in (b,)",
    ],
)  # fmt: skip
def test_anything_else_is_refused(text):
    with pytest.raises(InvalidFilterError):
        Filter(text, ["a", "b"])


def test_limits():
    assert Filter(" or ".join(f"a == {n:03d}" for n in range(5000)), ["a"]).allows({"a": 4999})
    assert Filter("(" * 32 + "a == 1" + ")" * 32, ["a"]).allows({"a": 1})
    for text in ("(" * 999 + "a == 1" + ")" * 999, "a" + " + a" * 999 + " > 1", "not " * 999):
        with pytest.raises(LimitExceededError):
            Filter(text, ["a"])


@pytest.mark.parametrize(
    ("keys", "text", "most_names"),
    [
        (["pass"], "pass == 7", 0),
        (["pass"], "5 <= pass < 9 or pass in (99998, 99999)", 0),
        (["cycle", "pass"], "cycle == 3", 400),
        (["cycle", "pass"], "cycle > 2 and cycle % 100 == 3 and pass == 7", 250),
    ],
)
def test_100_000_partitions_are_not_all_listed(tmp_path, keys, text, most_names):
    dataset = xr.Dataset({"n": [1], "cycle": ("n", [3]), "pass": ("n", [7])})
    collection = create_collection(tmp_path, dataset, "n", Sequence(keys))
    collection.insert(dataset)
    counts, listed = dict(zip(keys, [250, 400] if keys[1:] else [100_000], strict=True)), []

    def names(self, uri):
        level = uri.removeprefix(tmp_path.as_uri()).count("=")
        found = [f"{key}={n}/" for key in keys[level : level + 1] for n in range(counts[key])]
        listed.extend(found)
        return found

    with mock.patch.object(Fetcher, "names", names), watching("get") as fetched:
        assert collection.query(text).n.values.tolist() == [1]
    assert len(listed) <= most_names
    assert len(fetched) < most_names + 20
