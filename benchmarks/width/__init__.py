"""Every feature through every interface, at three sizes: `python -m benchmarks.width`.

A module here has `jobs(folder, scale)`. It yields jobs of the same names at each scale.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

SCALES = {"Small": 0.01, "Usual": 1.0, "Ten times": 10.0}

# An installed package has bytecode. Without it, a command's time is mostly the compiler's.
_WITH_BYTECODE = os.environ | {
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(Path(tempfile.gettempdir(), f"zchunkstore-bytecode-{os.getuid()}")),
}


def scaled(usual: int, scale: float) -> int:
    return max(round(usual * scale), 1)


def command(*arguments: object) -> str:
    """What `zchunkstore ARGUMENTS` prints, in a process of its own."""
    return python("-m", "zchunkstore", *arguments)


def python(*arguments: object) -> str:
    words = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        words, check=True, stdout=subprocess.PIPE, text=True, env=_WITH_BYTECODE
    ).stdout
