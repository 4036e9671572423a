"""zchunkstore serve"""

import argparse

from zchunkstore.cli.common import add_dataset, open_options


def configure(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to bind (default: %(default)s)"
    )
    parser.add_argument(
        "--port", type=int, default=8000, help="0 picks a free one (default: %(default)s)"
    )
    parser.add_argument(
        "--cors",
        metavar="ORIGIN",
        action="append",
        default=[],
        help="let pages from this origin read it",
    )


def run(arguments: argparse.Namespace) -> None:
    import socket

    from zchunkstore.core.errors import InvalidArgumentError
    from zchunkstore.dataset.hierarchy import Hierarchy
    from zchunkstore.integrations.gateway import LOOPBACK_NAMES, Gateway
    from zchunkstore.sources.fetcher import Access

    options, host = open_options(arguments), arguments.host
    strict = options.pop("strict")
    hierarchy = Hierarchy(arguments.dataset, Access(**options), strict=strict)
    gateway = Gateway(hierarchy, arguments.cors, LOOPBACK_NAMES if host in LOOPBACK_NAMES else ())
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, arguments.port), family=family, backlog=512)
    except (OSError, OverflowError) as error:
        raise InvalidArgumentError(
            f"cannot listen on {shown}:{arguments.port} ({error}). Pass another --port"
        ) from error
    print(
        f"Serving {hierarchy.name('')} at http://{shown}:{listener.getsockname()[1]}/", flush=True
    )
    gateway.run(listener)
