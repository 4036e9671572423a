"""The conformance protocol's operations, on top of the library.

Each module here lists the `PROFILES` that it serves and the `OPERATIONS` that it adds.
"""

import pkgutil
from importlib import import_module

from zchunkstore import ZChunkStoreError, __version__
from zchunkstore_conformance.adapting import Operation


def operations() -> dict[str, Operation]:
    modules = [import_module(f"{__name__}.{name}") for _, name, _ in pkgutil.iter_modules(__path__)]
    profiles = sorted({name for module in modules for name in getattr(module, "PROFILES", ())})
    identity = {"protocol": 1, "name": "zchunkstore", "version": __version__, "profiles": profiles}
    found: dict[str, Operation] = {"hello": lambda request: identity}
    for module in modules:
        found |= getattr(module, "OPERATIONS", {})
    return found


def error_code(error: Exception) -> str | None:
    return error.code if isinstance(error, ZChunkStoreError) else None
