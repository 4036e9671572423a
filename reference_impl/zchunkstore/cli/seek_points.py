"""zchunkstore seek-points"""

import argparse

from zchunkstore.cli.common import add_dataset, open_options, progress_bar


def configure(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)


def run(arguments: argparse.Namespace) -> None:
    from zchunkstore.formats.seek_points import add_seek_points

    with progress_bar("seek points", "chunk") as progress:
        add_seek_points(arguments.dataset, progress=progress, **open_options(arguments))
