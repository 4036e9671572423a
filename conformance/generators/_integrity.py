"""What the integrity cases share."""

import base64
import struct
import zlib
from typing import Any

from conformance.generators.kit import steps
from conformance.generators.kit.files import Files, dataset, edited
from conformance.generators.kit.steps import fails
from conformance.generators.kit.suite import Added, Suite

MANIFEST, DATA = "d/v/.zchunkstore", "data.bin"
CHANGED, UNAVAILABLE, FORBIDDEN = "source-changed", "source-unavailable", "source-not-allowed"
LOCAL_STAMP = {"mtime": "${mtime:data.bin}", "ctime": "${ctime:data.bin}"}
ETAG = {"etag": "${etag:data.bin}"}
BLOCK, SECRET = 16, "0pen-s3same"
KEY = {"X-Api-Key": SECRET}


def crcs(data: bytes, block: int = BLOCK) -> bytes:
    blocks = [data[at : at + block] for at in range(0, len(data), block)]
    return struct.pack(f"<{len(blocks)}I", *map(zlib.crc32, blocks))


def inline(values: bytes, block: int = BLOCK) -> dict[str, Any]:
    return {"algorithm": "crc32", "block_size": block, "data": base64.b64encode(values).decode()}


def flipped(data: bytes, at: int) -> bytes:
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def faults(*listed: dict[str, Any]) -> dict[str, Any]:
    return {"faults": [{"file": DATA} | fault for fault in listed]}


def redirect(file: str, to: str, status: int = 302) -> dict[str, Any]:
    return {"kind": "redirect", "file": file, "to": to, "status": status}


class Matrix:
    """One small array, whose source is recorded and then mistreated in each way."""

    def __init__(self, suite: Suite) -> None:
        self.suite, self.values = suite, suite.values("grid", (4, 6), "int16")
        self.files = dataset(self.values, (2, 3))
        self.data: bytes = self.files[DATA]
        self.size = len(self.data)

    def source(self, **members: Any) -> Files:
        return edited(self.files, MANIFEST, ["sources", 0], {"uri": "../../data.bin"} | members)

    def read(self, **members: Any) -> dict[str, Any]:
        return steps.read(self.values, **members)

    def after(self, name: str, text: str, rules: str, twin: Added, change: Any, code: str) -> None:
        """`twin`, with a change before its read that makes the read fail."""
        last = fails(twin.steps[-1], code, mentions=[DATA])
        self.suite.case(name, text, rules, twin.files, change, last, twin=twin, serve=twin.serve)
