"""`zchunkstore verify`."""

import argparse
import sys

from zchunkstore.cli.common import add_dataset, open_options, progress_bar


def configure(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument("--decode", action="store_true", help="also read and decode every chunk")


def run(arguments: argparse.Namespace) -> int:
    from zchunkstore.verification import verify

    with progress_bar("verifying", "B") as progress:
        result = verify(
            arguments.dataset, decode=arguments.decode, progress=progress, **open_options(arguments)
        )
    for problem in result.problems:
        print(f"error [{problem.code}]: {problem}", file=sys.stderr)
    print(
        f"{'ok' if result else 'FAILED'}: problems: {len(result.problems)}; sources that match: "
        f"{result.by_checksums} by checksums, {result.by_stamp} by stamp only, "
        f"{result.by_size} by size only"
    )
    return 0 if result else 1
