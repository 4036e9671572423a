"""Every feature through every interface, at three sizes: `python -m benchmarks.width`.

A module here has `jobs(folder, scale)`. It yields jobs of the same names at each scale.
"""

import subprocess
import sys
from pathlib import Path

SCALES = {"Small": 0.01, "Usual": 1.0, "Ten times": 10.0}


def scaled(usual: int, scale: float) -> int:
    return max(round(usual * scale), 1)


def command(*arguments: object) -> str:
    """What `zchunkstore ARGUMENTS` prints, in a process of its own."""
    program = Path(sys.executable).with_name("zchunkstore")
    words = [str(word) for word in (program, *arguments)]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout
