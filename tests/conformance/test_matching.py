import numpy as np
import pytest

from conformance.generators.kit import steps
from zchunkstore_conformance.adapting import encode_values
from zchunkstore_conformance.matching import difference, reply_difference, traffic_problems
from zchunkstore_conformance.server import Exchange

OTHER_NAN = np.array([0xFFC00001], "u4").view("f4")


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ({"a": 1}, {"a": 1.0, "b": 2}, {"a": True}),
        ({"a": None}, {"a": None}, {}),
        ([1], [1], [1, 1]),
        ({"$exactly": {"a": 1}}, {"a": 1}, {"a": 1, "b": 2}),
        ({"$unordered": ["a", "b"]}, ["b", "a"], ["a", "b", "b"]),
        ({"$contains": [{"a": 1}]}, [{}, {"a": 1, "b": 2}], [{"a": 2}]),
        ({"$any_of": [1, 2]}, 2, 3),
        ({"a": {"$absent": True}}, {}, {"a": None}),
        ({"$bytes": ""}, "", None),
        ({"$json": {"a": 1}}, "eyJhIjoxfQ==", "e30="),
    ],
)
def test_matchers(expected, right, wrong):
    assert difference(expected, right, "$") is None
    assert difference(expected, wrong, "$")


@pytest.mark.parametrize("length", [1, 1000])
@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        (np.float32("nan"), OTHER_NAN, np.float32(0)),
        (0.0, 0.0, -0.0),
        (np.int64(2**53 + 1), np.array(2**53 + 1, ">i8"), np.int64(2**53)),
        (np.int16(1), np.int16(1), np.uint16(1)),
        ("a", np.array("a", object), "b"),
    ],
)
def test_values_are_compared_exactly(expected, right, wrong, length):
    matcher = steps.values(np.resize(expected, length))
    assert difference(matcher, encode_values(np.resize(right, length)), "$") is None
    assert difference(matcher, encode_values(np.resize(wrong, length)), "$")
    assert difference(matcher, encode_values(np.resize(right, (length, 1))), "$")


def test_values_beside_an_error_are_shown_as_numbers():
    values, error = np.int16([[1, -2]]), {"code": "a", "message": "no"}
    refused = reply_difference({"result": {"values": steps.values(values)}}, {"error": error})
    accepted = reply_difference({"error": ["a"]}, {"result": {"values": encode_values(values)}})
    assert all("int16 values of shape [1, 2]: [1, -2]" in text for text in (refused, accepted))
    assert '"values": 3' in reply_difference({"error": ["a"]}, {"result": {"values": 3}})


def test_an_error_needs_its_code_and_message():
    expect = {"error": ["a"], "mentions": ["x.nc"], "conceals": ["secret"]}
    replies = [("a", "x.nc"), ("b", "x.nc"), ("a", "y.nc"), ("a", "x.nc?secret")]
    found = [reply_difference(expect, {"error": {"code": c, "message": m}}) for c, m in replies]
    assert [bool(problem) for problem in found] == [False, True, True, True]


@pytest.mark.parametrize(
    ("bound", "broken"),
    [
        ({"max_bytes": 8, "max_requests": 2, "min_requests": 2, "within": [[0, 4]]}, False),
        ({"max_bytes": 7}, True),
        ({"max_requests": 1}, True),
        ({"min_requests": 3}, True),
        ({"within": [[1, 9]]}, True),
        ({"conceals": ["key"]}, True),
    ],
)
def test_bounds_on_traffic(bound, broken):
    traffic = [
        Exchange("GET", name, "", {"a": "key"}, 206, (0, 4), 4) for name in ("a1", "a2", "b")
    ]
    assert any(traffic_problems({"a*": bound}, traffic)) == broken
