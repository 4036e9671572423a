"""A damaged file of any format is indexed and read, or refused with one of our errors."""

from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import given

import zchunkstore as zcs
from tests.fuzz.mutating import budget, damaged_bytes, randoms, read_corners, result_or_our_error

SAMPLES = {
    name: write
    for module in sorted((Path(__file__).parents[1] / "formats").glob("samples_*.py"))
    for name, write in import_module(f"tests.formats.{module.stem}").SAMPLES.items()
}


def index_damaged(sample, target, random):
    files = sorted(f for f in sample.rglob("*") if f.is_file()) if sample.is_dir() else [sample]
    file = random.choice(files)
    sound = file.read_bytes()
    file.write_bytes(damaged_bytes(sound, random))
    try:
        with result_or_our_error():
            zcs.index(sample, target, overwrite=True)
            read_corners(target)
    finally:
        file.write_bytes(sound)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file(name, tmp_path):
    (tmp_path / "in").mkdir()
    sample = SAMPLES[name](tmp_path / "in")

    @budget()
    @given(randoms)
    def attempt(random):
        index_damaged(sample, tmp_path / "out.zarr", random)

    attempt()
