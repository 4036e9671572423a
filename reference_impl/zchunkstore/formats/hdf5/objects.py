"""A group or dataset. HDF5 opens it only for what its header does not plainly say."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from h5py import h5d, h5g

from zchunkstore.core.keys import Shape
from zchunkstore.formats.hdf5.files import File, Identifier, address
from zchunkstore.formats.hdf5.structures import (
    SURPRISES,
    Layout,
    Message,
    messages,
    parse_layout,
    parse_space,
)

_SPACE, _TYPE, _OLD_FILL, _FILL, _EXTERNAL, _LAYOUT, _FILTERS = 1, 3, 4, 5, 7, 8, 11
_VIRTUAL = b"\x03"
_SHARED, _VARIABLE_LENGTH = 2, 9


class Object:
    def __init__(self, file: File, header: int, opener: Callable[[], Identifier]) -> None:
        self.file, self.address, self._opener = file, header, opener

    @classmethod
    def opened(cls, file: File, identifier: Identifier) -> "Object":
        return cls(file, address(identifier), lambda: identifier)

    @cached_property
    def id(self) -> Identifier:
        return self._opener()

    @cached_property
    def messages(self) -> list[Message] | None:
        """None if the header is not as it is known here."""
        with suppress(*SURPRISES):
            return list(messages(self.file.blocks, self.address)) if self.file.blocks else None
        return None

    @cached_property
    def _bodies(self) -> dict[int, bytes | None]:
        """By type. None stands for a message that is kept elsewhere, to be shared."""
        return {k: None if f & _SHARED else body for k, f, _, body in reversed(self.messages or [])}

    @property
    def is_dataset(self) -> bool:
        return _LAYOUT in self._bodies or isinstance(self.id, h5d.DatasetID)

    @property
    def is_group(self) -> bool:
        return isinstance(self.id, h5g.GroupID)

    @cached_property
    def space(self) -> tuple[Shape | None, Shape]:
        """The shape, which is None for a null dataspace, and the shape that it may grow to."""
        # A virtual dataset grows with its sources, which its header may not know of.
        if (self._bodies.get(_LAYOUT) or b"")[1:2] != _VIRTUAL:
            with suppress(*SURPRISES):
                return parse_space(self._bodies.get(_SPACE) or b"")
        space = self.id.get_space()
        return space.shape, space.get_simple_extent_dims(True) if space.shape else ()

    @cached_property
    def layout(self) -> Layout | None:
        with suppress(*SURPRISES):
            return None if _EXTERNAL in self._bodies else parse_layout(self._bodies[_LAYOUT] or b"")
        return None

    @property
    def varies_in_length(self) -> bool:
        """Whether each element is a pointer into a heap."""
        return (self._bodies.get(_TYPE) or b"\0")[0] & 15 == _VARIABLE_LENGTH

    @property
    def compact_data(self) -> bytes | None:
        body = self._bodies.get(_LAYOUT) or b"\0"
        if body[0] < 3 or body[1]:
            return None
        return body[4 : 4 + int.from_bytes(body[2:4], "little")]

    @property
    def likeness(self) -> tuple[Any, ...] | None:
        """Equal for datasets, in any file, that have the same type, fill value and filters."""
        key = tuple(self._bodies.get(kind, b"") for kind in (_TYPE, _OLD_FILL, _FILL, _FILTERS))
        return key if key[0] and None not in key else None
