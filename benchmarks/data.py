"""Arrays that compress as measurements do, and a server to put them behind."""

import multiprocessing
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.utils import formatdate
from pathlib import Path
from typing import Any

import h5py
import numpy as np


def measurements(shape: tuple[int, ...], dtype: str = "f4") -> np.ndarray:
    """A smooth field with noise, kept to two decimals or to whole numbers."""
    values = np.random.default_rng(0).standard_normal(shape, "f4")
    for axis in np.ogrid[tuple(map(slice, shape))]:
        values += 10 * np.sin(axis / 37).astype("f4")
    return (values.round(2) + 280 if dtype[0] == "f" else values * 8 + 900).astype(dtype)


def write_hdf5(path: Path, values: np.ndarray, **options: Any) -> Path:
    with h5py.File(path, "w") as file:
        file.create_dataset("v", data=values, **options)
    return path


def equal_to(expected: np.ndarray) -> Callable[[Any], None]:
    def check(result: Any) -> None:
        assert np.array_equal(result, expected)

    return check


def _serve(listener: socket.socket, folder: Path, latency: float) -> None:
    import asyncio

    from aiohttp import web

    async def answer(request: web.Request) -> web.StreamResponse:
        await asyncio.sleep(latency)
        # Plain reads, since FileResponse's threads would take the CPU from the client.
        with (folder / request.match_info["name"]).open("rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            start, stop, _ = request.http_range.indices(status.st_size)
            body = os.pread(file.fileno(), stop - start, start)
        headers = {"ETag": f'"{status.st_mtime_ns}"', "Accept-Ranges": "bytes"}
        headers["Last-Modified"] = formatdate(status.st_mtime, usegmt=True)
        if "Range" in request.headers:
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{status.st_size}"
        return web.Response(
            body=body, status=206 if "Range" in request.headers else 200, headers=headers
        )

    application = web.Application()
    application.router.add_get("/{name:.*}", answer)
    web.run_app(application, sock=listener, print=None, access_log=None, backlog=512)


@contextmanager
def served(folder: Path, latency: float = 0.02) -> Iterator[str]:
    """The URL of `folder` on loopback. The server has a process, and so a GIL, of its own."""
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        process = multiprocessing.get_context("spawn").Process(
            target=_serve, args=(listener, folder, latency)
        )
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.join()
