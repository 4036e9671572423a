"""The released zcollection, in the Python that `ZCOLLECTION_PYTHON` names."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np

PYTHON = os.environ.get("ZCOLLECTION_PYTHON")


class PeerError(Exception):
    pass


def save(dataset, file):
    """Write `dataset` for zcollection_peer.py, and return the file's name."""
    variables = {name: (item.dims, item.attrs) for name, item in dataset.variables.items()}
    layout = json.dumps({"variables": variables, "attrs": dataset.attrs})
    np.savez(file, layout=layout, **{name: dataset[name].values for name in variables})
    return str(file)


@contextmanager
def zcollection():
    """A function that calls those of zcollection_peer.py by name."""
    command = [PYTHON, "-P", Path(__file__).with_name("zcollection_peer.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:

        def call(function, **arguments):
            print(json.dumps([function, arguments], default=str), file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
            if "error" in reply:
                raise PeerError(reply["error"])
            return reply["result"]

        yield call
