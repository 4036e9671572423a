import gzip
import http.client

import pytest

from zchunkstore_conformance.faults import KINDS, Fault
from zchunkstore_conformance.resources import SCHEMAS, read_json
from zchunkstore_conformance.server import RangeServer


@pytest.fixture
def server(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / "a b").write_bytes(b"0123456789")
    (tmp_path / "outside").write_bytes(b"x")
    with RangeServer(tmp_path / "root") as server:
        yield server


@pytest.fixture
def get(server):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=5)

    def get(span="2-4", path="/a%20b", **headers):
        connection.request("GET", path, headers={"Range": f"bytes={span}", **headers})
        response = connection.getresponse()
        return response.status, response.getheader("Content-Range"), response.read()

    yield get
    connection.close()


def test_ranges_are_served_and_counted_on_one_connection(server, get):
    assert get("2-4") == (206, "bytes 2-4/10", b"234")
    assert get("8-99") == get("8-") == get("-2") == (206, "bytes 8-9/10", b"89")
    assert get("10-") == get("-0") == (416, "bytes */10", b"")
    assert get("0-1,4-5") == (200, None, b"0123456789")
    assert (server.requests, server.bytes_sent) == (7, 19)


def test_only_files_below_the_root_are_served(server, get):
    for path in ("/", "/../outside", "/%2e%2e/outside", "/a%00", "/none"):
        assert get(path=path)[0] == 404
    server.listing = True
    assert b'href="/a%20b"' in get(path="/")[2]


def test_conditions(server, get):
    assert get(**{"If-Match": '"old"'})[0] == 412
    server.faults = [Fault("ignore-conditions")]
    assert get(**{"If-Match": '"old"'})[0] == 206


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("ignore-range", (200, None, b"0123456789")),
        ("wrong-range", (206, "bytes 3-5/10", b"345")),
        ("short-body", (206, "bytes 2-4/10", b"23")),
        ("long-body", (206, "bytes 2-4/10", b"234\0")),
        ("flip-bit", (206, "bytes 2-4/10", b"334")),
        ("gzip", (206, "bytes 2-4/10", gzip.compress(b"234", mtime=0))),
        ("no-content-range", (206, None, b"234")),
        ("wrong-total", (206, "bytes 2-4/11", b"234")),
        ("redirect", (302, None, b"")),
    ],
)
def test_a_fault_befalls_only_its_turn(server, get, kind, expected):
    server.faults = [Fault(kind, "a*", after=1, times=1)]
    right = (206, "bytes 2-4/10", b"234")
    assert [get(), get(), get()] == [right, expected, right]


@pytest.mark.parametrize(
    ("kind", "error"), [("drop", ConnectionError), ("cut", http.client.IncompleteRead)]
)
def test_broken_connections(server, get, kind, error):
    server.faults = [Fault(kind)]
    with pytest.raises(error):
        get()


def test_required_credentials(server, get):
    server.faults = [Fault("require", headers={"Key": "k"}, query="s=%2F")]
    assert get(path="/a%20b?s=%2F", Key="k")[0] == 206
    assert get(path="/a%20b?s=/", Key="k")[0] == get(path="/a%20b?s=%2F")[0] == 403


def test_the_schema_lists_every_fault():
    schema = read_json(SCHEMAS / "conformance-cases.schema.json")
    assert set(schema["$defs"]["fault"]["properties"]["kind"]["enum"]) == KINDS
