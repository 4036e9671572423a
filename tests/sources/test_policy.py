"""What a remote manifest may read, and where credentials go."""

import base64
import io
import logging
import shutil
import ssl
import subprocess
import sys
import time
import traceback
import zipfile

import fsspec
import pytest
import zarr

import zchunkstore as zcs
from tests.sources.samples import READERS, VALUES, assert_right, by_open
from zchunkstore.core.errors import SourceNotAllowedError, SourceUnavailableError
from zchunkstore.core.source import Source
from zchunkstore.core.uris import public, resolve
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.dataset.virtual import load_dataset
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.locations import relative
from zchunkstore.sources.policy import Policy, remapped
from zchunkstore_conformance.faults import Fault

SECRET = "s3cr3t%2fvalue"
KEY = {"X-Api-Key": SECRET}


def keys_seen(server):
    return {exchange.headers.get("x-api-key") for exchange in server.log}


@pytest.mark.parametrize(
    ("uri", "allowed"),
    [
        ("https://home.invalid/x/a", True),
        ("https://HOME.invalid:443/a", True),
        ("https://other.invalid/open/a", True),
        ("s3://bucket/a", True),
        ("http://home.invalid/a", False),
        ("https://home.invalid:444/a", False),
        ("https://home.invalid.other.invalid/a", False),
        ("https://home.invalid@other.invalid/a", False),
        ("https://other.invalid/opener/a", False),
        ("https://other.invalid/open/../a", False),
        ("https://other.invalid/open/%2e%2E/a", False),
        ("https://other.invalid/open/..%5Ca", False),
        ("s3://bucket2/a", False),
        ("s3://bucket/../bucket2/a", False),
        ("s3://bucket/a::file:///data/a", False),
        ("simplecache::s3://bucket/a", False),
        ("zip://a::file:///data/a", False),
        ("file:///data/a", False),
        ("FILE:///data/a", False),
        ("local:///data/a", False),
        ("memory://a", False),
    ],
)
def test_the_policy(uri, allowed):
    allow = ["https://other.invalid/open", "s3://bucket", "file:///data", "zip://"]
    policy = Policy("https://home.invalid/d", Access(allow=allow))
    if allowed:
        assert policy.locate(uri)[0] == uri
    else:
        with pytest.raises(SourceNotAllowedError):
            policy.locate(uri)


def test_another_origin_needs_allow_and_gets_no_credentials(sample, server, other):
    sample.index(f"{other.url}/a.h5")
    other.log.clear()
    for read in READERS:
        with pytest.raises(SourceNotAllowedError, match=rf"allow=\['{other.url}/'\]"):
            read(f"{server.url}/a.zarr")
    assert not other.log
    server.log.clear()
    options = {"allow": [other.url], "storage_options": {"headers": KEY}}
    assert_right(by_open(f"{server.url}/a.zarr", **options))
    assert (keys_seen(server), keys_seen(other)) == ({SECRET}, {None})


def test_redirects(sample, server, other):
    server.faults = [Fault("redirect", "a.h5", to=f"{other.url}/a.h5")]
    sample.index(f"{server.url}/a.h5", storage_options={"headers": KEY})
    assert_right(by_open(sample.dataset, storage_options={"headers": KEY}))
    assert (keys_seen(server), keys_seen(other)) == ({SECRET}, {None})
    sample.index()
    with pytest.raises(SourceNotAllowedError, match="allow="):
        by_open(f"{server.url}/a.zarr")
    assert_right(by_open(f"{server.url}/a.zarr", allow=[other.url]))
    server.faults = [Fault("redirect", "a.h5", to=sample.source.as_uri())]
    with pytest.raises(SourceNotAllowedError):
        by_open(f"{server.url}/a.zarr", allow=["file:///"])


def test_options_by_prefix(sample, server):
    sample.index()
    options = {f"{server.url}/a.h5": {"headers": KEY}}
    assert_right(by_open(f"{server.url}/a.zarr", storage_options=options))
    assert {one.file for one in server.log if "x-api-key" in one.headers} == {"a.h5"}


@pytest.mark.parametrize("form", ["password", "sig", "unheard-of"])
def test_a_secret_in_a_url_is_sent_as_typed_and_kept_nowhere(sample, server, caplog, form):
    caplog.set_level(logging.DEBUG)
    if form == "password":
        base, query = server.url.replace("//", f"//me:{SECRET}@"), ""
        header = "Basic " + base64.b64encode(b"me:s3cr3t/value").decode()
        server.faults = [Fault("require", headers={"Authorization": header})]
    else:
        base, query = server.url, f"?e=1&{form}={SECRET}"
        server.faults = [Fault("require", query=query[1:])]
    sample.index(signed := f"{base}/a.h5{query}")
    assert_right(by_open(sample.dataset, source=signed))
    shown = sample.stored_text().decode("latin-1")
    with pytest.raises(SourceUnavailableError, match="403"):
        by_open(sample.dataset)
    sample.index()
    root = zcs.open(location := f"{base}/a.zarr{query}")
    assert_right(root["v"][...])
    shown += repr((root, root["v"], root["v"].explain().requests, zcs.FileChunkStore(location)))
    server.faults = [Fault("drop")]
    with pytest.raises(SourceUnavailableError) as raised:
        by_open(location, storage_options={"timeout": 0.1})
    shown += "".join(traceback.format_exception(raised.value)) + caplog.text
    assert "s3cr3t" not in shown


def test_a_query_that_names_the_file_is_kept():
    assert public("https://h.invalid/get?id=7&v=2") == "https://h.invalid/get?id=7&v=2"
    assert (
        public("https://u:p@h.invalid/a?versionId=7&X-Amz-Signature=f")
        == "https://h.invalid/a?versionId=7"
    )
    base = "s3://bucket/d/v/.zchunkstore"
    assert resolve(base, relative(base, "s3://bucket/a#1.nc")) == "s3://bucket/a#1.nc"
    mirror = [("s3://bucket", "https://h.invalid")]
    assert remapped("s3://bucket/a#1.nc", mirror) == "https://h.invalid/a%231.nc"


def test_connections_are_kept_and_ranges_overlap(sample, server):
    fetcher = Fetcher(server.url)
    source, data = fetcher.identify(f"{server.url}/a.h5"), sample.source.read_bytes()
    for _ in range(5):
        fetcher.read(source, [(0, 1)])
    connections = set(server._listener.connections)
    assert 1 <= len(connections) <= 2
    ranges, server.latency, started = [(100 * n, n) for n in range(60)], 0.2, time.monotonic()
    assert fetcher.read(source, ranges) == [data[at : at + size] for at, size in ranges]
    assert time.monotonic() - started < 4


def test_https(sample, server, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    pem = str(tmp_path / "both.pem")
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1",
         "-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1",
         "-keyout", pem, "-out", pem],
        check=True, capture_output=True,
    )  # fmt: skip
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    server._listener.socket = context.wrap_socket(server._listener.socket, server_side=True)
    url = server.url.replace("http", "https") + "/a.zarr"
    sample.index()
    with pytest.raises(SourceUnavailableError, match="certificate"):
        by_open(url)
    assert_right(by_open(url, storage_options={"verify": pem}))


def test_other_file_systems(sample, tmp_path):
    memory, folder = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    memory.pipe_file(f"{folder}/a.h5", sample.source.read_bytes())
    for _ in range(2):
        zcs.index(f"{folder}/a.h5", f"{folder}/a.zarr", overwrite=True)
    for read in READERS:
        assert_right(read(f"{folder}/a.zarr"))
    memory.pipe_file(f"{folder}/a.h5", bytes(sample.source.stat().st_size))
    with pytest.raises(zcs.ZChunkStoreError, match="changed"):
        by_open(f"{folder}/a.zarr")
    Fetcher(folder).delete(folder)
    assert not memory.exists(folder)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(sample.source, "in/a.h5")
    assert_right(by_open(sample.index(f"zip://in/a.h5::{(tmp_path / 'a.zip').as_uri()}").dataset))


def test_an_open_file(sample):
    class Stingy(io.BytesIO):
        def read(self, size):
            return super().read(min(size, 7))

    data = sample.source.read_bytes()
    with sample.source.open("rb") as plain:
        for file in (plain, Stingy(data)):
            fetcher = Fetcher(sample.folder.as_uri(), Access(source=file))
            assert fetcher.read(Source(""), [(5, 100)]) == [data[5:105]]
            assert file.tell() == 0
            with pytest.raises(zcs.ZChunkStoreError, match="shorter"):
                fetcher.read(Source(""), [(len(data) - 1, 2)])


def test_a_zarr_folder_on_a_server_that_lists(sample, server):
    zarr.open_group(sample.folder / "plain", mode="w").create_array("v", data=VALUES)
    zarr.consolidate_metadata(sample.folder / "plain")
    server.listing = True
    assert_right(by_open(sample.index(f"{server.url}/plain").dataset))


def test_copying_a_remote_dataset_does_not_lift_the_policy(sample, server):
    manifest = sample.index().dataset / "v/.zchunkstore"
    manifest.write_text(manifest.read_text().replace("../../a.h5", sample.source.as_uri()))
    with pytest.raises(SourceNotAllowedError):
        load_dataset(Hierarchy(f"{server.url}/a.zarr"))
    assert [p.code for p in zcs.verify(f"{server.url}/a.zarr").problems] == ["source-not-allowed"]


def test_a_local_read_imports_no_network_library(sample):
    code = "import sys, zchunkstore as z; z.open(sys.argv[1])['v'][0]; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code, sample.index().dataset], capture_output=True)
    modules = set(run.stdout.decode().split())
    assert "numpy" in modules and not modules & {"fsspec", "urllib3", "http.client", "botocore"}
