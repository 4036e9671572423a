"""A server without ranges, and a terminal without UTF-8."""

import os
import subprocess
import sys

import numpy as np
import pytest
import zarr

import zchunkstore as zcs
from zchunkstore_conformance.faults import Fault


@pytest.mark.parametrize(
    "options",
    [
        {"compressors": None},
        {"compressors": zarr.codecs.BloscCodec()},
        {"shards": (400, 400), "chunks": (50, 50)},
        {},
    ],
    ids=["raw", "blosc", "sharded", "zstd"],
)
def test_ordinary_zarr_needs_no_ranges(sample, server, options):
    values = np.random.default_rng(0).integers(0, 999, (400, 400), "u2")
    zarr.create_array(sample.folder / "z", data=values, **{"chunks": (400, 400)} | options)
    server.faults = [Fault("ignore-range")]
    url = f"{server.url}/z"
    for array in (zcs.open(url), zarr.open_array(zcs.FileChunkStore(url), mode="r")):
        for selection in (np.s_[7], np.s_[:, 7], np.s_[:]):
            np.testing.assert_array_equal(array[selection], values[selection])


def test_the_command_prints_under_an_ascii_locale(sample):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "zchunkstore", "info", sample.index().dataset]
    assert "└── v" in subprocess.check_output(command, env=ascii_only).decode()
