"""`zchunkstore relayout`."""

import argparse
from collections import Counter

from zchunkstore.cli.common import add_storage_option, progress_bar, storage_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", help="an ordinary Zarr store, or a group or array in one")
    parser.add_argument(
        "--to", choices=("flat", "nested"), help="without this, only declare the present layout"
    )
    add_storage_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from zchunkstore.relaying import relayout

    with progress_bar("copying", "chunk") as progress:
        options = storage_options(arguments)
        layouts = relayout(
            arguments.store, arguments.to, storage_options=options, progress=progress
        )
    counts = [f"{count} {layout}" for layout, count in sorted(Counter(layouts.values()).items())]
    print(f"{arguments.store}: arrays declared: {', '.join(counts) or 'none'}")
