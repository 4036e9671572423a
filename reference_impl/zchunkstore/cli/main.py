"""Picks the command. Its module, with `configure(parser)` and `run(arguments)`, loads only then."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from zchunkstore import ZChunkStoreError, __version__

COMMANDS = {
    "index": "write a dataset that points to the data in files",
    "info": "show a dataset's groups and arrays as a tree",
    "read": "print or save values of an array",
    "validate": "check a dataset's documents against the spec",
    "verify": "check a dataset against its sources",
    "relocate": "point a dataset to sources that have moved",
    "update": "add, replace or remove files in a combined dataset",
    "seek-points": "index the inside of a dataset's large deflate chunks",
    "relayout": "make a Zarr store's chunk keys flat or nested, or declare them",
    "convert": "convert to and from kerchunk, Icechunk, plain Zarr and manifest forms",
    "serve": "show a dataset as ordinary Zarr over HTTP",
    "collection": "list, insert into and check partitioned collections",
    "adapter": "speak the conformance protocol on standard input and output",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else list(argv)
    if argv is None:
        # No command does linear algebra, and numpy is imported sooner without these threads.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    parser = argparse.ArgumentParser(
        prog="zchunkstore", description="Read files as Zarr, where they lie."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    try:
        for name, summary in COMMANDS.items():
            command = commands.add_parser(name, help=summary, description=summary)
            if words[:1] == [name]:
                module = import_module(f"zchunkstore.cli.{name.replace('-', '_')}")
                module.configure(command)
        arguments = parser.parse_args(words)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"warning: {message}", file=sys.stderr
            )
            status = module.run(arguments) or 0
        sys.stdout.flush()
    except ZChunkStoreError as error:
        print(f"error [{error.code}]: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
