import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import zchunkstore as zcs
from zchunkstore.arrays.codecs import format_codec_names
from zchunkstore.cli.main import COMMANDS

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]

SHOW_HELP = """
import contextlib, sys
from zchunkstore.cli.main import main
for words in [[], *([name] for name in sys.argv[1:])]:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
    assert "numpy" not in sys.modules, words
"""


def test_importing_and_help_load_no_library():
    shown = subprocess.run(
        [sys.executable, "-c", SHOW_HELP, *COMMANDS], capture_output=True, text=True
    )
    assert (shown.stderr, shown.stdout.count("usage:")) == ("", len(COMMANDS) + 1)


@pytest.mark.parametrize("name", zcs.__all__)
def test_every_public_name_is_documented(name):
    assert getattr(zcs, name).__doc__


def test_zarr_finds_each_of_our_codecs():
    assert set(format_codec_names()) <= PROJECT["entry-points"]["zarr.codecs"].keys()
