"""`zchunkstore relocate`."""

import argparse

from zchunkstore.cli.common import add_storage_option, progress_bar, storage_options
from zchunkstore.core.errors import InvalidArgumentError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", help="a path or URL")
    parser.add_argument(
        "prefixes", metavar="OLD NEW", nargs="*",
        help="a folder, file or URL prefix and what replaces it; with none, renew all stamps",
    )  # fmt: skip
    parser.add_argument(
        "--checksums", action=argparse.BooleanOptionalAction,
        help="add checksums to files that have none (default: local files up to 256 MiB)",
    )  # fmt: skip
    parser.add_argument(
        "--trust", action="store_true",
        help="accept a file of the right size where nothing can show that it is the same",
    )  # fmt: skip
    parser.add_argument(
        "--allow", metavar="PREFIX", action="append", help="also read sources under this URL prefix"
    )
    add_storage_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from zchunkstore.relocation import relocate

    words = arguments.prefixes
    if len(words) % 2:
        raise InvalidArgumentError("prefixes come in pairs: relocate DATASET OLD NEW")
    with progress_bar("checking", "B") as progress:
        count = relocate(
            arguments.dataset,
            dict(zip(words[::2], words[1::2], strict=True)),
            checksums=arguments.checksums,
            trust=arguments.trust,
            progress=progress,
            storage_options=storage_options(arguments),
            allow=arguments.allow,
        )
    print(f"sources checked and renewed: {count}")
