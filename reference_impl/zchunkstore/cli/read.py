"""`zchunkstore read`."""

import argparse
import json
import os
import re
import sys
from typing import TYPE_CHECKING, Any

from zchunkstore.cli.common import add_dataset, open_options
from zchunkstore.core.errors import (
    InvalidArgumentError,
    InvalidSelectionError,
    NodeNotFoundError,
    TargetExistsError,
)

if TYPE_CHECKING:
    from zchunkstore.arrays.nodes import Array

_NAMES_SHOWN = 20
_INTEGER = r"[+-]?[0-9]{1,19}"
_SLICE = re.compile(f"({_INTEGER})?:({_INTEGER})?(?::({_INTEGER})?)?")
_LIST = re.compile(rf"\[{_INTEGER}(,{_INTEGER})*,?\]")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")


def configure(parser: argparse.ArgumentParser) -> None:
    # Without this, argparse takes a selection such as -1,: for an option.
    parser._negative_number_matcher = re.compile(r"-[0-9]")
    add_dataset(parser)
    parser.add_argument("array", nargs="?", default="", help="the array's path in the dataset")
    parser.add_argument(
        "selection", nargs="?", default="", help="as in numpy, such as '0, 10:20, ::2'"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("-o", "--output", metavar="FILE", help="save the values as a .npy file")
    form.add_argument("--json", action="store_true", help="print all the values as JSON")
    form.add_argument("--explain", action="store_true", help="show the requests, and read nothing")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


def run(arguments: argparse.Namespace) -> None:
    from zchunkstore.dataset.attributes import plain
    from zchunkstore.dataset.datatypes import number_json

    if arguments.output and os.path.lexists(arguments.output) and not arguments.overwrite:
        raise TargetExistsError(f"{arguments.output} exists. To replace it, pass --overwrite")
    array, text = _array(arguments)
    selection = parse_selection(text)
    if arguments.explain:
        print(array.explain(selection))
    elif arguments.output:
        _save(array[selection], arguments.output)
    elif arguments.json:
        print(json.dumps(plain(array[selection], number_json)))
    else:
        _show(array[selection])


def _array(arguments: argparse.Namespace) -> tuple["Array", str]:
    """The array and the selection. A dataset that is one array needs no path."""
    from zchunkstore.arrays.nodes import Array, open

    root = open(arguments.dataset, **open_options(arguments))
    if isinstance(root, Array):
        if arguments.selection and arguments.array.strip("/"):
            raise NodeNotFoundError(f"the dataset is one array, with no {arguments.array!r} in it")
        return root, arguments.selection or arguments.array.strip("/")
    if isinstance(node := root.get(arguments.array), Array):
        return node, arguments.selection
    paths = [path for path, _ in root.arrays()]
    fault = f"there is no array {arguments.array!r}" if arguments.array else "name an array"
    more = ", ..." * (len(paths) > _NAMES_SHOWN)
    raise NodeNotFoundError(f"{fault}. The dataset has: {', '.join(paths[:_NAMES_SHOWN])}{more}")


def parse_selection(text: str) -> tuple[Any, ...]:
    """A numpy index as typed between the brackets, or with them. Nothing is evaluated."""
    if re.search(r"[0-9]\s+[0-9]", text):
        raise InvalidSelectionError(f"the selection {text!r} needs commas between its items")
    text = "".join(text.split())
    if re.fullmatch(r"\[([^\[\]]|\[[^\[\]]*\])*\]|\(.*\)", text):
        text = text[1:-1]
    items = _COMMA_OUTSIDE_BRACKETS.split(text.removesuffix(",")) if text else ["..."]
    return tuple(map(_item, items))


def _item(text: str) -> Any:
    if text == "...":
        return ...
    if re.fullmatch(_INTEGER, text):
        return int(text)
    if bounds := _SLICE.fullmatch(text):
        return slice(*(bound and int(bound) for bound in bounds.groups()))
    if _LIST.fullmatch(text):
        return [int(number) for number in re.findall(_INTEGER, text)]
    raise InvalidSelectionError(
        f"{text!r} is not an integer, a slice such as 2:8, a list such as [1,5], or ..."
    )


def _show(values: Any) -> None:
    import numpy as np

    with np.printoptions(floatmode="unique"):
        print(values)
    if np.size(values) > np.get_printoptions()["threshold"]:
        print("Shortened. For all the values, pass --json or -o FILE", file=sys.stderr)


def _save(values: Any, path: str) -> None:
    import numpy as np

    from zchunkstore.sources.local_writing import writing

    values = np.asarray(values)
    if values.dtype.kind == "O":
        raise InvalidArgumentError("a .npy file holds such bytes only as a pickle. Pass --json")
    if values.dtype.kind == "T":
        values = np.array(values.tolist(), str).reshape(values.shape)
    draft = os.path.join(os.path.dirname(path), f".draft-{os.urandom(8).hex()}")
    try:
        with writing(path):
            with open(draft, "wb") as file:
                np.save(file, values, allow_pickle=False)
            os.replace(draft, path)
    finally:
        if os.path.exists(draft):
            os.remove(draft)
