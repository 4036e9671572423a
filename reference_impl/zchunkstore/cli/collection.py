"""`zchunkstore collection`: create, list, insert and check."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from zchunkstore.cli.common import add_storage_option, storage_options

if TYPE_CHECKING:
    import xarray

    from zchunkstore.collection import Collection


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", dest="action", required=True)

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=summary, description=summary)
        action.add_argument("collection", help="a path or URL")
        action.add_argument(
            "--allow", metavar="PREFIX", action="append", help="also read files under this prefix"
        )
        add_storage_option(action)
        return action

    create = add("create", "make an empty collection with the variables of a file")
    create.add_argument("file", help="a netCDF or HDF5 file")
    create.add_argument("--axis", required=True, metavar="NAME", help="what orders the rows")
    by = create.add_mutually_exclusive_group(required=True)
    by.add_argument("--date", choices=list("YMDh"), help="partition by the axis's date")
    by.add_argument("--sequence", nargs="+", metavar="NAME", help="partition by these integers")
    listing = add("list", "show the partitions")
    insert = add("insert", "insert the rows of netCDF or HDF5 files")
    insert.add_argument("files", nargs="+", metavar="FILE")
    insert.add_argument("--virtual", action="store_true", help="point to the files; copy nothing")
    insert.add_argument("--merge", choices=["upsert", "replace", "time_series"], default="upsert")
    insert.add_argument("--tolerance", help="for time_series: rows in longer gaps stay, as in 90s")
    insert.add_argument("--fill-missing", action="store_true", help="let files lack variables")
    check = add("check", "read every value, and report what is wrong")
    check.add_argument("--repair", action="store_true", help="clear up after interrupted writers")
    check.add_argument("--adopt", action="store_true", help="accept chunks that others rewrote")
    for action in (create, insert):
        action.add_argument("--group", default="", help="the group that holds the variables")
        action.add_argument(
            "--exclude", metavar="NAME", action="append", default=[], help="leave this out"
        )
    for action in (listing, check):
        action.add_argument("--filter", help="such as 'year == 2022 and month in (3, 4)'")
        action.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    from zchunkstore.collection import Date, Sequence, create_collection, open_collection

    options: dict[str, Any] = {
        "storage_options": storage_options(arguments),
        "allow": arguments.allow,
    }
    if arguments.action != "create":
        collection = open_collection(arguments.collection, **options)
        return _ACTIONS[arguments.action](collection, arguments)
    by = Date(arguments.axis, arguments.date) if arguments.date else Sequence(arguments.sequence)
    dataset = _open_file(arguments.file, arguments)
    create_collection(arguments.collection, dataset, arguments.axis, by, **options)
    return 0


def _open_file(file: str, arguments: argparse.Namespace) -> "xarray.Dataset":
    from zchunkstore.collection.granules import open_file
    from zchunkstore.sources.fetcher import Access
    from zchunkstore.sources.locations import to_uri

    access = Access(storage_options(arguments), arguments.allow)
    return open_file(to_uri(file), arguments.group, arguments.exclude, access)


def _list(collection: "Collection", arguments: argparse.Namespace) -> int:
    states = [piece.base for piece in collection.pieces(arguments.filter)]
    rows = [(s.path, s.rows, "virtual" if s.segments else "stored") for s in states]
    if arguments.json:
        print(json.dumps([dict(zip(("path", "rows", "kind"), row, strict=True)) for row in rows]))
    else:
        for row in rows:
            print(*row, sep="\t")
    return 0


def _insert(collection: "Collection", arguments: argparse.Namespace) -> int:
    paths = collection.insert_files(
        arguments.files,
        arguments.merge,
        tolerance=arguments.tolerance,
        fill_missing=arguments.fill_missing,
        group=arguments.group,
        exclude=arguments.exclude,
        copy=not arguments.virtual,
    )
    for path in paths:
        print(path)
    return 0


def _check(collection: "Collection", arguments: argparse.Namespace) -> int:
    problems = collection.check(arguments.filter, repair=arguments.repair, adopt=arguments.adopt)
    if arguments.json:
        print(json.dumps([vars(problem) for problem in problems]))
    else:
        print("\n".join(map(str, problems)) or "no problems")
    return int(bool(problems))


_ACTIONS = {"list": _list, "insert": _insert, "check": _check}
