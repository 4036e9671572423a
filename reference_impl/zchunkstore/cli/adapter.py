"""`zchunkstore adapter`: the reference, as the conformance runner drives it."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'Run it with: zchunkstore-conformance run --adapter "zchunkstore adapter"'


def run(arguments: argparse.Namespace) -> None:
    from zchunkstore.adapter import error_code, operations
    from zchunkstore_conformance.adapting import serve

    serve(operations(), error_code)
