"""Against a real S3 server."""

import logging
import multiprocessing
import os
import threading
import time

import pytest

import zchunkstore as zcs
from tests.s3_server import BUCKET, SECRET
from tests.sources.samples import READERS, assert_right, by_open
from zchunkstore.core.errors import (
    ConflictError,
    SourceChangedError,
    SourceMissingError,
    SourceNotAllowedError,
    SourceUnavailableError,
)
from zchunkstore.core.uris import child
from zchunkstore.relocation import relocate
from zchunkstore.sources import lease
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.verification import verify

pytestmark = pytest.mark.s3
FORK = multiprocessing.get_context("fork")


@pytest.fixture
def fetcher(s3):
    return Fetcher(s3.url, Access(s3.options))


@pytest.fixture
def indexed(s3, sample):
    s3.upload(sample.folder)
    zcs.index(f"{s3.url}/a.h5", f"{s3.url}/a.zarr", storage_options=s3.options)
    return f"{s3.url}/a.zarr"


def test_indexed_in_place_and_overwritten(s3, indexed):
    zcs.index(f"{s3.url}/a.h5", indexed, overwrite=True, checksums=True, storage_options=s3.options)
    for read in READERS:
        assert_right(read(indexed, storage_options=s3.options))
    assert verify(indexed, storage_options=s3.options).by_checksums == 1


def test_uploaded_with_its_source(s3, sample):
    s3.upload(sample.index().folder)
    assert_right(by_open(f"{s3.url}/a.zarr", storage_options=s3.options))
    assert relocate(f"{s3.url}/a.zarr", storage_options=s3.options) == 1
    assert_right(by_open(f"{s3.url}/a.zarr"))  # with the environment's endpoint and keys


def test_replaced_and_deleted(s3, sample, indexed):
    sample.rewrite(keep_time=True)
    s3.upload(sample.folder)
    with pytest.raises(SourceChangedError, match=r"a\.h5"):
        by_open(indexed, storage_options=s3.options)
    s3.client.delete_object(Bucket=BUCKET, Key=s3.key("a.h5"))
    with pytest.raises(SourceMissingError, match=r"a\.h5"):
        by_open(indexed, storage_options=s3.options)


def test_a_dataset_on_s3_reads_no_local_file_until_relocated(s3, sample):
    s3.upload(sample.folder)
    zcs.index(sample.source, target := f"{s3.url}/a.zarr", storage_options=s3.options)
    with pytest.raises(SourceNotAllowedError):
        by_open(target, storage_options=s3.options)
    relocate(target, {sample.folder: s3.url}, storage_options=s3.options)
    assert_right(by_open(target, storage_options=s3.options))


def test_secrets_stay_out_of_errors_and_logs(s3, indexed, caplog):
    caplog.set_level(logging.DEBUG)
    options = s3.options | {"secret": "wrong-secret", "token": "a-session-token"}
    with pytest.raises(SourceUnavailableError) as raised:
        by_open(indexed, storage_options=options)
    assert_right(by_open(indexed, storage_options=s3.options))
    for secret in (SECRET, "wrong-secret", "a-session-token"):
        assert secret not in caplog.text + str(raised.value)


def test_presigned_url(s3, sample):
    s3.upload(sample.folder)
    url = s3.client.generate_presigned_url("get_object", {"Bucket": BUCKET, "Key": s3.key("a.h5")})
    assert b"X-Amz" not in sample.index(url).stored_text()
    assert_right(by_open(sample.dataset, source=url))


def test_awkward_names_and_long_listings(s3, fetcher):
    names = ["a b+c%20#é&.bin", *(f"n/{number:04}" for number in range(1005))]
    for name in names:
        fetcher.put(child(s3.url, name), name.encode())
    stored = s3.client.get_object(Bucket=BUCKET, Key=s3.key(names[0]))["Body"].read()
    assert stored == fetcher.get(child(s3.url, names[0])) == names[0].encode()
    assert fetcher.names(s3.url) == [names[0], "n/"]
    assert len(fetcher.names(child(s3.url, "n"))) == 1005
    assert fetcher.identify(child(s3.url, "n")) is None
    fetcher.delete(child(s3.url, "n"))
    assert fetcher.names(s3.url) == names[:1]
    assert fetcher.names(child(s3.url, "absent")) == []


def test_fork_after_use(s3, indexed):
    def read():
        for reader in READERS:
            assert_right(reader(indexed, storage_options=s3.options))

    read()
    (process := FORK.Process(target=read, daemon=True)).start()
    read()
    process.join(30)
    assert process.exitcode == 0


def test_the_lock_excludes(s3, fetcher):
    def count():
        for _ in range(3):
            with fetcher.lock(f"{s3.url}/.zlock"):
                fetcher.put(f"{s3.url}/n", (fetcher.get(f"{s3.url}/n") or b"") + b".")

    threads = [threading.Thread(target=count) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert fetcher.get(f"{s3.url}/n") == b"." * 18
    assert fetcher.names(s3.url) == ["n"]


def test_a_dead_holder_is_taken_over(s3, fetcher, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.5)

    def die():
        with fetcher.lock(f"{s3.url}/.zlock"):
            os._exit(0)

    (process := FORK.Process(target=die)).start()
    process.join()
    assert fetcher.names(s3.url) == [".zlock"]
    with fetcher.lock(f"{s3.url}/.zlock"):
        s3.put(".zlock", b"another writer's")
        time.sleep(0.3)
        with pytest.raises(ConflictError):
            fetcher.put(f"{s3.url}/late", b"")
