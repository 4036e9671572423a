"""How files are named, and where they are scanned."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pytest
import xarray as xr
import zstandard

import zchunkstore as zcs
from tests.combine.archives import check, concatenated, write
from zchunkstore.cli.main import main
from zchunkstore.combine import workers
from zchunkstore_conformance.server import RangeServer


@pytest.fixture
def paths(tmp_path):
    (tmp_path / "data").mkdir()
    return [write(tmp_path / f"data/day {day}.nc", [day]) for day in range(3)]


@pytest.mark.parametrize(
    "text",
    [
        "data/day 0.nc\ndata/day 1.nc\ndata/day 2.nc",
        '\ufeff# all of it\r\n"data/day 2.nc"\r\n\r\n  data/day 0.nc \r\ndata/day 1.nc\r\n',
        "../data/*.nc\n",
    ],
)
def test_list_files(tmp_path, paths, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/all.txt").write_bytes(text.encode())
    assert (
        main(["index", "--files-from", "lists/all.txt", "-o", "all", "--concat-dim", "time"]) == 0
    )
    check(tmp_path / "all", concatenated(paths))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["data/*.h5"], "no file matches"),
        (["data/*.nc", "data/day 1.nc"], "listed twice"),
        (["@absent.txt"], "cannot read the list"),
        (["@wide.txt"], "UTF-8"),
        ([], "at least one file"),
        (["data/*.nc", "--workers", "0"], "one worker"),
        (["data/*.nc", "--name-pattern", "x{n}.nc"], "does not match"),
        (["data/*.nc", "--name-pattern", "day {time}.nc"], "has its own time"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, paths, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wide.txt").write_text("data/day 0.nc", "utf-16")
    assert main(["index", *words, "-o", "all", "--concat-dim", "time"]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "all").exists()


def test_globs_on_another_file_system(tmp_path, paths):
    for path in paths:
        fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/2000/{path.name}", path.read_bytes())
    zcs.index(f"memory://{tmp_path.name}/**/*.nc", tmp_path / "all", concat_dim="time", workers=2)
    check(tmp_path / "all", concatenated(paths))


def test_any_executor(tmp_path, paths):
    reports = []
    with ThreadPoolExecutor(2) as executor:
        options = {"executor": executor, "progress": lambda *report: reports.append(report)}
        zcs.index(paths, tmp_path / "all", concat_dim="time", **options)
    check(tmp_path / "all", concatenated(paths))
    assert reports == [(1, 3), (2, 3), (3, 3)]


UNGUARDED = """
import sys, threading, time
import zchunkstore
from zchunkstore.combine import workers

print("started")
threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
scan = workers.scan_one

def wait_for_a_helper(self):
    return self.done.get() if self.running else scan(self.waiting.popleft(), *self.job)

workers._Helpers.next_outcome = wait_for_a_helper
workers.scan_one = None
zchunkstore.index(sys.argv[1], sys.argv[2], concat_dim="time", workers=2)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="helpers are forked only on Linux")
def test_a_file_that_crashes_its_helper_is_named(tmp_path, paths, monkeypatch):
    scan, here = workers.scan_one, os.getpid()

    def crashing(uri, *job):
        if os.getpid() != here and uri.endswith("1.nc"):
            os._exit(9)
        return scan(uri, *job)

    def waiting(self):
        found = self.done.get(timeout=60)
        return scan(found, *self.job) if isinstance(found, str) else found

    monkeypatch.setattr(workers, "scan_one", crashing)
    monkeypatch.setattr(workers, "can_fork", lambda: True)
    monkeypatch.setattr(workers._Helpers, "next_outcome", waiting)
    with pytest.raises(zcs.ZChunkStoreError, match=r"(?s)1 of 3 files.*day 1\.nc: the worker"):
        zcs.index(paths, tmp_path / "all", concat_dim="time", workers=3)


@pytest.mark.slow
def test_helper_processes_need_no_main_guard(tmp_path, paths):
    (tmp_path / "script.py").write_text(UNGUARDED)
    command = [sys.executable, tmp_path / "script.py", tmp_path / "data/*.nc", tmp_path / "all"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr, done.returncode) == ("started\n", "", 0)
    check(tmp_path / "all", concatenated(paths))


@pytest.mark.slow
def test_a_dask_cluster_scans_and_reads(tmp_path, paths):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        zcs.index(paths, tmp_path / "all", concat_dim="time", executor=client)
        view = xr.open_dataset(tmp_path / "all", engine="zchunkstore", chunks={})
        xr.testing.assert_equal(view.compute(), concatenated(paths))


def test_dask_tasks_do_not_carry_the_manifest(tmp_path):
    paths = [
        write(tmp_path / f"{n}.nc", np.arange(500) + 500 * n, chunksizes=(1, 1, 1)) for n in (0, 1)
    ]
    zcs.index(paths, tmp_path / "all", concat_dim="time")
    view = xr.open_dataset(
        tmp_path / "all", engine="zchunkstore", chunks={"time": 500, "lat": 3, "lon": 4}
    )
    view.t[0].compute()
    assert len(pickle.dumps(view.t.data)) < view.t.size


def test_files_on_a_server_leave_no_signature_behind(tmp_path, paths):
    with RangeServer(tmp_path / "data") as server:
        urls = [f"{server.url}/day%20{day}.nc?X-Amz-Signature=hush" for day in range(3)]
        zcs.index(urls[:2], tmp_path / "all", concat_dim="time")
        zcs.update(tmp_path / "all", urls, remove=urls[0])
        check(tmp_path / "all", concatenated(paths))
    stored = [path.read_bytes() for path in (tmp_path / "all").rglob("*") if path.is_file()]
    states = [
        zstandard.decompress(data) for data in stored if data.startswith(zstandard.FRAME_HEADER)
    ]
    assert states and not any(b"hush" in data for data in stored + states)


def test_a_folder_of_files_is_answered_with_a_glob(paths, tmp_path):
    with pytest.raises(zcs.ZChunkStoreError, match=r"data is a folder.*\*\.nc"):
        zcs.index(f"{tmp_path}/data/", tmp_path / "all.zarr", concat_dim="time")


def test_accented_names_under_an_ascii_locale(paths, tmp_path):
    expected = concatenated(paths)
    (tmp_path / "data").rename(tmp_path / "été")
    (tmp_path / "é.txt").write_text("été/*.nc", encoding="utf-8")
    code = (
        "import zchunkstore as zcs\n"
        f"for n, source in enumerate({['été/*.nc', '@é.txt']!a}):\n"
        f"    zcs.index(source, {'à'!a} + str(n), concat_dim='time')"
    )
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([sys.executable, "-c", code], env=ascii_only, cwd=tmp_path, check=True)
    for name in ("à0", "à1"):
        xr.testing.assert_equal(xr.open_dataset(tmp_path / name, engine="zchunkstore"), expected)
