"""`zchunkstore index`."""

import argparse
import os
from typing import Any

from zchunkstore.cli.common import add_storage_option, pair, progress_bar, storage_options


def add_manifest_form(parser: argparse.ArgumentParser, note: str = "") -> None:
    parser.add_argument(
        "--manifest-form", choices=("auto", "json", "packed"), default="auto",
        help=f"{note}auto packs tables of more than 1,000 chunks",
    )  # fmt: skip


def add_exclude(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--exclude", metavar="GLOB", action="append", default=[],
        help="leave out these arrays or groups",
    )  # fmt: skip


def add_scan_options(parser: argparse.ArgumentParser) -> None:
    """What `index` and `update` share."""
    parser.add_argument(
        "--files-from", metavar="LIST", action="append", default=[],
        help="a text file with a path or URL on each line; - is standard input",
    )  # fmt: skip
    parser.add_argument(
        "--workers", metavar="N", type=int, help="processes that scan (default: one a core)"
    )
    parser.add_argument(
        "--checksums", action=argparse.BooleanOptionalAction,
        help="record checksums of the sources (default: for local files up to 256 MiB)",
    )  # fmt: skip
    add_manifest_form(parser)
    add_storage_option(parser)


def scan_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "workers": arguments.workers,
        "checksums": arguments.checksums,
        "manifest_form": arguments.manifest_form,
        "storage_options": storage_options(arguments),
    }


def listed_sources(arguments: argparse.Namespace) -> list[str]:
    return [*arguments.sources, *(f"@{name}" for name in arguments.files_from)]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        metavar="SOURCE",
        nargs="*",
        help="a path, a URL, a glob, or @LIST for a list file",
    )
    parser.add_argument("-o", "--output", metavar="DATASET", required=True, help="where to write")
    parser.add_argument("--overwrite", action="store_true", help="replace the dataset there")
    parser.add_argument(
        "--concat-dim", metavar="DIM", action="append", default=[],
        help="join the files along this dimension; repeat it to tile along several",
    )  # fmt: skip
    parser.add_argument(
        "--name-pattern", metavar="PATTERN",
        help="take coordinates from file names, as in 'run_{member}_{time:%%Y%%m%%d}.nc'",
    )  # fmt: skip
    add_exclude(parser)
    parser.add_argument(
        "--seek-points", action="store_true", help="also index the inside of large deflate chunks"
    )
    parser.add_argument(
        "--chunk-bytes",
        metavar="N",
        type=int,
        help="chunk size, where the format leaves the choice",
    )
    parser.add_argument("--format", help="the files' format (default: told from their content)")
    parser.add_argument(
        "--format-option", metavar="NAME=VALUE", type=pair, action="append", default=[],
        help="an option of that format",
    )  # fmt: skip
    parser.add_argument(
        "--source", metavar="URL", help="the data file, for an index that names none"
    )
    parser.add_argument(
        "--zarr-format", type=int, choices=(2, 3), default=3,
        help="2 writes the prototype's form, which plain zarr reads as nothing but fill values",
    )  # fmt: skip
    add_scan_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from zchunkstore.formats.interface import DEFAULT_CHUNK_BYTES
    from zchunkstore.indexing import index

    sources = listed_sources(arguments)
    is_one_file = len(sources) == 1 and os.path.isfile(sources[0])
    counts_bytes = is_one_file and not (arguments.concat_dim or arguments.name_pattern)
    with progress_bar("scanning", "B" if counts_bytes else "file") as progress:
        index(
            sources,
            arguments.output,
            concat_dim=arguments.concat_dim,
            name_pattern=arguments.name_pattern,
            overwrite=arguments.overwrite,
            exclude=arguments.exclude,
            seek_points=arguments.seek_points,
            chunk_bytes=DEFAULT_CHUNK_BYTES
            if arguments.chunk_bytes is None
            else arguments.chunk_bytes,
            format=arguments.format,
            format_options=dict(arguments.format_option),
            source=arguments.source,
            zarr_format=arguments.zarr_format,
            progress=progress,
            **scan_options(arguments),
        )
