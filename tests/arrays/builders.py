"""Datasets over bytes that the tests lay out themselves."""

import struct

import numpy as np
import zstandard

import zchunkstore as zcs
from zchunkstore.core.grid import grid_shape
from zchunkstore.dataset.writing import write_dataset
from zchunkstore.formats import ChunkTable, SourceFile, VirtualDataset, chunked, element_codec
from zchunkstore.formats.seek_points import with_seek_points
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.local import LocalBackend


def disk_requests(monkeypatch):
    """A list that gains the offset and size of each read of a local source."""
    seen, read, read_into = [], LocalBackend.read, LocalBackend.read_into

    def noting(backend, uri, offset, out):
        seen.append((offset, len(out)))
        return read_into(backend, uri, offset, out)

    monkeypatch.setattr(LocalBackend, "read", lambda *call: seen.extend(call[2]) or read(*call))
    monkeypatch.setattr(LocalBackend, "read_into", noting)
    return seen


def field(shape, dtype="<f4", seed=0):
    """Values that compress to about half."""
    return (np.random.default_rng(seed).normal(size=shape) * 300).round().astype(dtype)


def shuffled(values):
    return np.frombuffer(values.tobytes(), "u1").reshape(-1, values.itemsize).T.tobytes()


def zstd_frames(data, step, table):
    pieces = [data[at : at + step] for at in range(0, len(data), step)]
    frames = [zstandard.ZstdCompressor(write_checksum=True).compress(piece) for piece in pieces]
    entries = b"".join(
        struct.pack("<II", len(f), len(p)) for f, p in zip(frames, pieces, strict=True)
    )
    footer = entries + struct.pack("<IBI", len(frames), 0, 0x8F92EAB1)
    return b"".join(frames) + (struct.pack("<II", 0x184D2A5E, len(footer)) + footer) * table


def source_file(folder, data):
    (folder / "raw").write_bytes(data)
    uri = (folder / "raw").as_uri()
    return SourceFile.at(Fetcher(uri), uri)


def stored(folder, array, seek_points=True, **options):
    dataset = VirtualDataset()
    dataset.add_array("v", array)
    if seek_points:
        dataset = with_seek_points(dataset, Fetcher(folder.as_uri()))
    write_dataset(dataset, folder / "out", **options)
    return zcs.open(folder / "out")["v"]


def one_chunk(folder, values, data, *codecs, **options):
    """An array like `values` whose only chunk is `data`. Its source has no identity."""
    file = source_file(folder, b"front" + data + b"back")
    grid = grid_shape(values.shape, values.shape)
    table = ChunkTable.build(grid, [type(file.ref)(file.uri)], offset=[5], size=[len(data)])
    codecs = [element_codec(values.dtype), *codecs]
    return stored(
        folder, chunked(values.shape, values.dtype, values.shape, codecs, table), **options
    )
