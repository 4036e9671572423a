"""`zchunkstore update`."""

import argparse

from zchunkstore.cli.common import progress_bar
from zchunkstore.cli.index import add_scan_options, listed_sources, scan_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", help="a dataset that `index` combined from files")
    parser.add_argument(
        "sources", metavar="SOURCE", nargs="*", help="a file to add: a path, a URL, a glob or @LIST"
    )
    parser.add_argument(
        "--add", metavar="SOURCE", nargs="+", action="extend", default=[], help="the same, by name"
    )
    parser.add_argument(
        "--replace", action="store_true",
        help="let new files take the place of those whose coordinates they cover",
    )  # fmt: skip
    parser.add_argument(
        "--remove", metavar="SOURCE", nargs="+", action="extend", default=[],
        help="files to take out of the dataset; they are not deleted, and need not exist",
    )  # fmt: skip
    parser.add_argument(
        "--allow", metavar="PREFIX", action="append", help="also read sources under this URL prefix"
    )
    add_scan_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from zchunkstore.indexing import update

    with progress_bar("scanning") as progress:
        update(
            arguments.dataset,
            [*listed_sources(arguments), *arguments.add],
            remove=arguments.remove,
            replace=arguments.replace,
            allow=arguments.allow,
            progress=progress,
            **scan_options(arguments),
        )
