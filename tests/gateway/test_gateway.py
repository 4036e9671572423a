import json
import os
import queue
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import h5py
import numpy as np
import pytest
import urllib3
import zarr

import zchunkstore as zcs

VALUES = np.arange(24 * 10, dtype="<i4").reshape(24, 10)
EXPECTED = np.where(np.arange(24)[:, None] < 16, VALUES, -1)
BROWSER = Path(__file__).parent / "browser"

request = partial(urllib3.PoolManager(maxsize=64).request, retries=False)


class Page(SimpleHTTPRequestHandler):
    def do_POST(self):
        self.server.reports.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving(dataset, *options):
    command = [sys.executable, "-m", "zchunkstore", "serve", dataset, "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


def write(path):
    with h5py.File(path, "w") as file:
        options = {"chunks": (8, 4), "compression": "gzip", "shuffle": True, "fillvalue": -1}
        file.create_dataset("v", VALUES.shape, ">i4", **options)[:16] = VALUES[:16]
        file["plain"] = VALUES


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Page, directory=folder)) as server:
        server.reports, server.folder = queue.Queue(), folder
        server.origin = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def url(tmp_path_factory, page):
    folder = tmp_path_factory.mktemp("gateway")
    write(folder / "a.h5")
    zcs.index(folder / "a.h5", folder / "a.zarr")
    with serving(folder / "a.zarr", "--cors", page.origin) as address:
        yield address


def test_it_binds_to_loopback_and_refuses_other_names(url):
    assert url.startswith("http://127.0.0.1:")
    assert request("GET", url + "zarr.json", headers={"Host": "other.invalid"}).status == 421


def test_zarr_python_reads_it(url):
    np.testing.assert_array_equal(zarr.open_group(url, mode="r")["v"][:], EXPECTED)


def test_tensorstore_reads_it(url):
    tensorstore = pytest.importorskip("tensorstore")
    array = tensorstore.open({"driver": "zarr3", "kvstore": url + "v/"}, read=True).result()
    np.testing.assert_array_equal(array.read().result(), EXPECTED)


@pytest.mark.slow
def test_zarrita_reads_it_in_a_browser(url, page, tmp_path):
    chromium, esbuild = shutil.which("chromium"), BROWSER / "node_modules/.bin/esbuild"
    if not chromium or not esbuild.exists():
        pytest.skip("needs chromium, and `npm install` in tests/gateway/browser")
    bundle = [
        esbuild,
        BROWSER / "page.js",
        "--bundle",
        "--format=esm",
        "--external:node:*",
        f"--outdir={page.folder}",
    ]
    subprocess.run(bundle, check=True, capture_output=True)
    (page.folder / "index.html").write_text('<script type="module" src="page.js"></script>')
    flags = [
        "headless",
        "disable-gpu",
        "disable-quic",
        "no-first-run",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
    ]
    flags += [
        "remote-debugging-port=0",
        f"user-data-dir={tmp_path}",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *(f"--{flag}" for flag in flags), f"{page.origin}/?dataset={url}"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as browser:
        try:
            assert page.reports.get(timeout=120) == {"values": EXPECTED.ravel().tolist()}
        finally:
            browser.terminate()


@pytest.mark.parametrize(
    ("wanted", "part"),
    [("4-11", slice(4, 12)), ("-8", slice(-8, None)), ("950-9999", slice(950, None))],
)
def test_ranges(url, wanted, part):
    response = request("GET", url + "plain/c/0/0", headers={"Range": f"bytes={wanted}"})
    assert (response.status, response.data) == (206, VALUES.tobytes()[part])


def test_head_and_conditions(url):
    get = partial(request, "GET", url + "plain/c/0/0")
    head = request("HEAD", url + "plain/c/0/0")
    assert (head.headers["Content-Length"], head.data) == (str(VALUES.nbytes), b"")
    assert get(headers={"If-None-Match": head.headers["ETag"]}).status == 304
    assert get(headers={"If-Match": '"other"'}).status == 412
    assert get(headers={"If-Range": '"other"', "Range": "bytes=0-1"}).status == 200
    assert get(headers={"Range": "bytes=960-"}).status == 416
    assert request("PUT", url + "plain/c/0/0", body=b"x").status == 405


@pytest.mark.parametrize(
    "key",
    [
        "v/c/2/0",
        "v/c/9/9",
        "v/.zchunkstore",
        "a.h5",
        "v/%2E%2E%2F%2E%2E%2Fa.h5",
        "",
        "v/",
        "x" * 300 + "/0",
    ],
)
def test_anything_but_a_present_key_is_404(url, key):
    assert request("GET", url + key).status == 404


def test_cors_is_for_the_named_origins_only(url, page):
    def allowed(origin):
        return request("GET", url + "v/c/2/0", headers={"Origin": origin}).headers.get(
            "Access-Control-Allow-Origin"
        )

    assert allowed(page.origin) == page.origin
    assert allowed("http://127.0.0.1:1") is None


def test_64_clients_at_once(url):
    ready = threading.Barrier(64)

    def client(number):
        ready.wait()
        return [request("GET", f"{url}v/c/{number % 2}/1").data for _ in range(4)]

    with ThreadPoolExecutor(64) as pool:
        for number, answers in enumerate(pool.map(client, range(64))):
            assert answers == [VALUES[8 * (number % 2) :][:8, 4:8].tobytes()] * 4


@pytest.mark.slow
def test_sources_outside_need_allow_and_unreadable_ones_are_5xx(tmp_path):
    (tmp_path / "public").mkdir()
    write(tmp_path / "a.h5")
    (tmp_path / "public/link.h5").symlink_to(tmp_path / "a.h5")
    zcs.index(tmp_path / "public/link.h5", dataset := tmp_path / "public/a.zarr")
    with serving(dataset) as url:
        refused = request("GET", url + "plain/c/0/0")
        assert (refused.status, refused.data.split(b":")[0]) == (502, b"source-not-allowed")
    with serving(dataset, "--allow", tmp_path) as url:
        assert request("GET", url + "plain/c/0/0").data == VALUES.tobytes()
        (tmp_path / "a.h5").unlink()
        assert {
            request(method, url + key).status
            for method in ("GET", "HEAD")
            for key in ("plain/c/0/0", "v/c/0/0")
        } == {502}
