"""Format options, which arrive as strings from the command line."""

from zchunkstore.core.errors import InvalidArgumentError
from zchunkstore.formats.interface import ScanOptions

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def flag(options: ScanOptions, name: str) -> bool | None:
    """None if the option was not given."""
    value = options.format_options.get(name)
    if value is not None and str(value).lower() not in _FLAGS:
        raise InvalidArgumentError(f"the option {name} must be true or false, not {value!r}")
    return None if value is None else _FLAGS[str(value).lower()]


def count(options: ScanOptions, name: str) -> int:
    """0 if the option was not given."""
    if not str(value := options.format_options.get(name, 0)).isdecimal():
        raise InvalidArgumentError(f"the option {name} must be a whole number, not {value!r}")
    return int(value)
