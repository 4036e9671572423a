"""Damaged manifests, metadata, packed pages, seek points and chunks.

The conformance cases are the seeds, so every dialect and codec that has a case is covered.
"""

import base64
import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

import zchunkstore as zcs
from tests.fuzz.mutating import (
    budget,
    damaged_bytes,
    damaged_json,
    randoms,
    read_corners,
    result_or_our_error,
)
from zchunkstore.dataset.packed import decode_page, encode_page
from zchunkstore.sources.seekpoint_builder import build_seek_points
from zchunkstore.sources.seekpoints import HEADER, SPAN, inflate_ranges
from zchunkstore.sources.stored import InMemory

FIXTURES = Path(__file__).parents[2] / "fixtures"
GROUPS = {f"{path.parent.name}/{path.stem}": path for path in sorted(FIXTURES.glob("*/*.json"))}


def seeds(group):
    """The files of each case that reads a dataset with success."""
    path = GROUPS[group]
    for case in json.loads(path.read_text())["cases"]:
        step, files = case["steps"][0], {}
        location = step.get("request", {}).get("dataset", "").partition("}/")[2]
        for name, content in case["files"].items():
            if "json" in content:
                files[name] = content["json"]
            elif "text" in content:
                files[name] = content["text"].encode(errors="surrogatepass")
            elif "base64" in content:
                files[name] = base64.b64decode(content["base64"])
            elif "blob" in content:
                files[name] = (path.parent / content["blob"]).read_bytes()
        if files and location and "result" in step["expect"]:
            yield files, location


def use_damaged(files, location, folder, random):
    name = random.choice(sorted(files))
    content = files[name]
    if isinstance(content, bytes) or random.random() < 0.1:
        files = files | {name: damaged_bytes(_encoded(content), random)}
    else:
        files = files | {name: damaged_json(content, random)}
    shutil.rmtree(folder, ignore_errors=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(_encoded(content))
    read_corners(folder / location)
    with result_or_our_error():
        zcs.validate(folder / location)


def _encoded(content):
    return content if isinstance(content, bytes) else json.dumps(content).encode()


@pytest.mark.parametrize("group", [group for group in GROUPS if any(seeds(group))])
def test_a_damaged_dataset(group, tmp_path):
    cases = list(seeds(group))

    @budget(4)
    @given(randoms)
    def attempt(random):
        use_damaged(*random.choice(cases), tmp_path / "case", random)

    attempt()


@budget(20)
@given(randoms)
def test_a_damaged_page_with_a_right_checksum(random):
    rows = np.arange(50)
    page = encode_page(np.stack([rows * 3, rows % 2, rows**3, rows + 1, rows * 0, rows * 0 + 1]))
    header, planes = page[:10], zlib.decompress(page[10:], -15)
    for damaged in (
        damaged_bytes(page, random).ljust(10, b"\0"),
        header + zlib.compress(damaged_bytes(planes, random), wbits=-15),
    ):
        with result_or_our_error():
            assert decode_page(damaged).min() >= 0


@pytest.mark.parametrize("resealed", [False, True])
def test_damaged_seek_points(resealed):
    plain = np.random.default_rng(0).integers(0, 16, 1_500_000, "uint8").tobytes()
    stream = InMemory(zlib.compress(plain, 1))
    points, _ = build_seek_points(stream, "zlib")
    magic, count, checksum = HEADER.unpack_from(points)
    end = HEADER.size + count * SPAN.itemsize

    def offsets(document):
        return np.frombuffer(document, SPAN, count, HEADER.size)["plain_end"].tolist()

    @budget(8)
    @given(randoms)
    def attempt(random):
        table = damaged_bytes(points[HEADER.size : end], random)
        header = HEADER.pack(magic, count, zlib.crc32(table) if resealed else checksum)
        damaged = header + table + points[end:]
        at = random.randrange(len(plain) - 9)
        with result_or_our_error():
            (piece,) = inflate_ranges(stream, InMemory(damaged), [(at, 9)], len(plain))
            # Other offsets under a right checksum are a valid table of some other stream.
            if not resealed or offsets(damaged) == offsets(points):
                assert bytes(piece) == plain[at : at + 9]

    attempt()
