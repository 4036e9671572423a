"""Runs a command with a real S3 server beside it: `python -m tests.s3_server -- COMMAND...`.

The server is SeaweedFS, on loopback only. If `weed` is not on PATH, micromamba installs it from
conda-forge into the folder `--prefix`. Tests use the `s3` fixture of this module.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

ENDPOINT = "ZCHUNKSTORE_TEST_S3_ENDPOINT"
KEY, SECRET, BUCKET = "test-key", "test-secret-value", "test"

_PORTS = [
    f"-{service}.port{kind}"
    for service in ("master", "volume", "filer", "s3")
    for kind in ("", ".grpc")
]


@dataclass
class Bucket:
    url: str
    """An empty prefix, `s3://test/NAME`."""
    options: dict
    """To pass as `storage_options`."""
    client: Any

    def upload(self, folder):
        for file in Path(folder).rglob("*"):
            if file.is_file():
                self.put(file.relative_to(folder).as_posix(), file.read_bytes())

    def key(self, name):
        return f"{self.url.rpartition('/')[2]}/{name}"

    def put(self, name, data):
        self.client.put_object(Bucket=BUCKET, Key=self.key(name), Body=data)


def _client(endpoint):
    from botocore.config import Config
    from botocore.session import Session

    config = Config(signature_version="s3v4", retries={"max_attempts": 0}, read_timeout=60)
    return Session().create_client(
        "s3", "us-east-1", endpoint_url=endpoint, config=config,
        aws_access_key_id=KEY, aws_secret_access_key=SECRET,
    )  # fmt: skip


@pytest.fixture
def s3():
    if not (endpoint := os.environ.get(ENDPOINT)):
        pytest.skip("needs `python -m tests.s3_server -- pytest -m s3`")
    options = {"endpoint_url": endpoint, "key": KEY, "secret": SECRET}
    return Bucket(f"s3://{BUCKET}/{uuid.uuid4().hex}", options, _client(endpoint))


def _program(prefix):
    found = shutil.which("weed") or prefix / "bin" / "weed"
    if not Path(found).exists():
        if not shutil.which("micromamba"):
            sys.exit("this needs SeaweedFS's `weed`, or micromamba to install it, on PATH")
        create = ["micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*create, "seaweedfs"], check=True)
    return found


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [one.getsockname()[1] for one in sockets]


def _await_writes(endpoint, process, log):
    from botocore.exceptions import BotoCoreError, ClientError

    client, end = _client(endpoint), time.monotonic() + 120
    while process.poll() is None and time.monotonic() < end:
        try:
            if not client.list_buckets().get("Buckets"):
                client.create_bucket(Bucket=BUCKET)
            # The writes after the first wait for the server to make its volumes.
            for number in range(4):
                client.put_object(Bucket=BUCKET, Key=f"ready/{number}", Body=bytes(2**16))
            return
        except (BotoCoreError, ClientError):
            time.sleep(0.3)
    sys.exit(f"the S3 server did not start:\n{log.read_text()[-3000:]}")


@contextmanager
def running(program):
    """The endpoint of a new server, which has the bucket `test`."""
    with tempfile.TemporaryDirectory() as name:
        folder, ports = Path(name), dict(zip(_PORTS, _free_ports(len(_PORTS)), strict=True))
        identity = {
            "name": "test",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            program, f"-logdir={folder}", "server", f"-dir={folder}", "-s3", "-s3.config=s3.json",
            "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0",
            "-master.peers=none", "-master.telemetry=false",
            "-master.volumeSizeLimitMB=256", "-volume.max=32",
            *(f"{flag}={port}" for flag, port in ports.items()),
        ]  # fmt: skip
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            endpoint = f"http://127.0.0.1:{ports['-s3.port']}"
            _await_writes(endpoint, process, folder / "log")
            yield endpoint
        finally:
            process.kill()
            process.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    parser.add_argument("--prefix", type=Path, default=cache / "zchunkstore" / "seaweedfs")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with running(_program(arguments.prefix.absolute())) as endpoint:
        environment = {name: value for name, value in os.environ.items() if name[:4] != "AWS_"} | {
            ENDPOINT: endpoint,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        return subprocess.run(arguments.command, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
