"""A case's files on disk and on two loopback origins, and the steps that change them."""

import base64
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from zchunkstore_conformance.cases import Case
from zchunkstore_conformance.faults import Fault
from zchunkstore_conformance.resources import Json
from zchunkstore_conformance.server import Exchange, RangeServer, etag_of

MTIME = 1_700_000_000
"""When every file of a case was last modified, unless the case says otherwise."""

_PLACEHOLDER = re.compile(r"\$\{(file|dir|http|other|token|etag|mtime|ctime)(?::([^}]+))?\}")
_STAMP = re.compile(r"\$\{(etag|mtime|ctime):")


@dataclass(frozen=True)
class Stage:
    """What the cases of one run share."""

    root: Path
    servers: dict[str, RangeServer]

    @contextmanager
    def workspace(self, case: Case, keep: bool = False) -> Iterator["Workspace"]:
        # A new name for each case, so that no cache in an adapter carries over.
        folder = Path(tempfile.mkdtemp(prefix="case", dir=self.root))
        try:
            workspace = Workspace(case, folder, self.servers)
            workspace.write_all(case.files)
            workspace.serve(case.serve)
            yield workspace
        finally:
            if not keep:
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def staged(root: Path | None = None) -> Iterator[Stage]:
    with ExitStack() as stack:
        if root is None:
            root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="conformance")))
        servers = {name: stack.enter_context(RangeServer(root)) for name in ("http", "other")}
        yield Stage(root.resolve(), servers)


def content_bytes(content: Json, blobs: Path) -> bytes:
    if "json" in content:
        return json.dumps(content["json"]).encode()
    if "text" in content:
        return str(content["text"]).encode()
    if "blob" in content:
        return (blobs / content["blob"]).read_bytes()  # type: ignore[no-any-return]
    return base64.b64decode(content["base64"])


def write_file(path: Path, content: Json, blobs: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if "symlink" in content:
        path.symlink_to(content["symlink"])
        return
    with path.open("wb") as file:
        if "sparse" in content:
            file.truncate(content["sparse"])
            for offset, piece in content["pieces"].items():
                file.seek(int(offset))
                file.write(base64.b64decode(piece))
        else:
            file.write(content_bytes(content, blobs))
    mtime = content.get("mtime", MTIME)
    os.utime(path, (mtime, mtime))


@dataclass(frozen=True)
class Workspace:
    case: Case
    folder: Path
    servers: dict[str, RangeServer]

    def filled(self, value: Any) -> Any:
        """`value` with the placeholders in its strings replaced."""
        if isinstance(value, str):
            return _PLACEHOLDER.sub(self._replacement, value)
        if isinstance(value, dict):
            return {self.filled(name): self.filled(item) for name, item in value.items()}
        return [self.filled(item) for item in value] if isinstance(value, list) else value

    def unfilled(self, text: str) -> str:
        """`text` without the paths and ports of this run, so that reports can be compared."""
        for placeholder in ("${file}", "${dir}", "${http}", "${other}", "${token}"):
            text = text.replace(self.filled(placeholder), placeholder)
        return text.replace(str(self.folder.parent).lstrip("/"), "...")

    def _replacement(self, found: re.Match[str]) -> str:
        name, file = found.groups()
        if file:
            status = (self.folder / file).stat()
            return etag_of(status) if name == "etag" else str(getattr(status, f"st_{name}_ns"))
        if name in self.servers:
            return f"{self.servers[name].url}/{self.folder.name}"
        if name == "file":
            return self.folder.as_uri()
        return self.folder.name if name == "token" else str(self.folder)

    def write_all(self, files: dict[str, Json]) -> None:
        # A document that quotes a file's stamp is written after that file.
        for name in sorted(files, key=lambda name: bool(_STAMP.search(str(files[name])))):
            write_file(self.folder / name, self.filled(files[name]), self.case.folder)

    def serve(self, settings: Json) -> None:
        for server in self.servers.values():
            server.listing = settings.get("listing", False)
            server.etag = settings.get("etag", True)
            server.last_modified = settings.get("last_modified", True)
            server.latency = settings.get("latency", 0.0)
            server.faults = []
        for fault in self.filled(settings.get("faults", [])):
            server = self.servers[fault.pop("origin", "http")]
            fault["file"] = f"{self.folder.name}/{fault.get('file', '*')}"
            server.faults.append(Fault(**fault))

    def take_traffic(self) -> list[Exchange]:
        """The requests since the last call. Files on the second origin start with `other:`."""
        traffic = []
        prefix = f"{self.folder.name}/"
        for origin, server in self.servers.items():
            log, server.log = server.log, []
            label = "" if origin == "http" else f"{origin}:"
            traffic += [
                replace(exchange, file=label + exchange.file.removeprefix(prefix))
                for exchange in log
                if exchange.file.startswith(prefix)
            ]
        return traffic

    def perform(self, step: Json) -> None:
        action = step["action"]
        if action == "serve":
            self.serve(step["settings"])
            return
        path = self.folder / step["file"]
        if action in ("write", "touch"):
            self._modify(path, step)
        elif action == "delete":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        else:
            target = self.folder / step["to"]
            target.parent.mkdir(parents=True, exist_ok=True)
            if action == "move":
                path.replace(target)
            elif path.is_dir():
                shutil.copytree(path, target, copy_function=shutil.copyfile)
            else:
                shutil.copyfile(path, target)

    def _modify(self, path: Path, step: Json) -> None:
        before = path.stat() if path.exists() else None
        if "content" in step:
            write_file(path, self.filled(step["content"]), self.case.folder)
        mtime = before.st_mtime_ns if before and step.get("keep_mtime") else time.time_ns()
        os.utime(path, ns=(mtime, mtime))
        # File systems keep coarse time, and a change within one tick would leave no trace.
        while os.name == "posix" and before and path.stat().st_ctime_ns == before.st_ctime_ns:
            time.sleep(0.002)
            os.utime(path, ns=(mtime, mtime))
