"""`zchunkstore convert`."""

import argparse

from zchunkstore.cli.common import add_storage_option, progress_bar, storage_options
from zchunkstore.cli.index import add_exclude, add_manifest_form

_FORMS = ("zchunkstore", "kerchunk", "kerchunk-parquet", "icechunk", "prototype", "zarr")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", help="a dataset in any dialect, or kerchunk's JSON or Parquet")
    parser.add_argument("-o", "--output", required=True, help="where to write")
    parser.add_argument(
        "--to", choices=_FORMS,
        help="default: by the output's suffix (.json, .parquet, .icechunk), else zchunkstore. "
        "zarr copies the data",
    )  # fmt: skip
    parser.add_argument("--overwrite", action="store_true", help="replace the output")
    add_manifest_form(parser, "for zchunkstore; ")
    add_exclude(parser)
    parser.add_argument(
        "--copy-below", metavar="BYTES", type=int, default=0,
        help="copy smaller arrays that the output could not refer to",
    )  # fmt: skip
    parser.add_argument(
        "--checksums", action=argparse.BooleanOptionalAction,
        help="record checksums of imported sources (default: for local files up to 256 MiB)",
    )  # fmt: skip
    parser.add_argument("--source", metavar="URL", help="the file, for manifests that name none")
    parser.add_argument(
        "--allow", metavar="PREFIX", action="append", help="also take sources under this URL prefix"
    )
    add_storage_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from zchunkstore.interchange import convert

    with progress_bar("copying", "chunk") as progress:
        convert(
            arguments.input,
            arguments.output,
            to=arguments.to,
            overwrite=arguments.overwrite,
            manifest_form=arguments.manifest_form,
            exclude=arguments.exclude,
            copy_below=arguments.copy_below,
            checksums=arguments.checksums,
            source=arguments.source,
            allow=arguments.allow,
            storage_options=storage_options(arguments),
            progress=progress,
        )
