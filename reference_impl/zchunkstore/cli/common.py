"""Options and output that several commands share."""

import argparse
import json
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

from zchunkstore.sources.progress import Progress


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name, value


def add_storage_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--storage-option", metavar="NAME=VALUE", type=pair, action="append", default=[],
        help="an option for the file system; the value may be JSON",
    )  # fmt: skip


def storage_options(arguments: argparse.Namespace) -> dict[str, Any] | None:
    options: dict[str, Any] = dict(arguments.storage_option)
    for name, text in options.items():
        with suppress(ValueError):
            options[name] = json.loads(text)
    return options or None


def add_dataset(parser: argparse.ArgumentParser) -> None:
    """The dataset, and the options of `zchunkstore.open`."""
    parser.add_argument("dataset", help="a path or URL")
    parser.add_argument(
        "--allow", metavar="PREFIX", action="append", help="also read sources under this URL prefix"
    )
    parser.add_argument("--source", metavar="URL", help="the file, for manifests that name none")
    parser.add_argument(
        "--mirror",
        metavar="OLD=NEW",
        type=pair,
        action="append",
        default=[],
        help="read sources under OLD from NEW",
    )
    parser.add_argument(
        "--strict", action="store_true", help="refuse a chunk layout that is not declared"
    )
    add_storage_option(parser)


def open_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "storage_options": storage_options(arguments),
        "allow": arguments.allow,
        "strict": arguments.strict,
        "source": arguments.source,
        "mirrors": dict(arguments.mirror) or None,
    }


@contextmanager
def progress_bar(label: str, unit: str = "file") -> Iterator[Progress]:
    """A bar on standard error, which appears if the work takes more than a second."""
    shown_from, lock = time.monotonic() + 1, threading.Lock()
    with ExitStack() as stack:
        # Made late, since importing tqdm takes longer than many a command.
        @cache
        def bar() -> Any:
            from tqdm import tqdm

            return stack.enter_context(
                tqdm(desc=label, unit=unit, unit_scale=unit == "B", mininterval=0.5, leave=False)
            )

        def report(done: int, total: int) -> None:
            with lock:
                if time.monotonic() > shown_from:
                    bar().total = total
                    bar().update(done - bar().n)

        yield report
