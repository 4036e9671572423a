"""Why files cannot be one dataset. Each message names both files and the difference."""

from zchunkstore.core.errors import ZChunkStoreError


class CannotCombineError(ZChunkStoreError):
    """The base of the refusals."""


class GridMismatchError(CannotCombineError):
    code = "grid-mismatch"


class UnitsMismatchError(CannotCombineError):
    code = "units-mismatch"


class CalendarMismatchError(CannotCombineError):
    code = "calendar-mismatch"


class OverlapError(CannotCombineError):
    code = "overlapping-coordinates"


class TypeMismatchError(CannotCombineError):
    code = "type-mismatch"


class VariableConflictError(CannotCombineError):
    code = "variable-conflict"


class NotCombinedError(ZChunkStoreError):
    code = "not-combined"
