"""Bringing times to one unit and one epoch, without moving any of them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from zchunkstore.combine.calendars import (
    DAY,
    GREGORIAN,
    REFORM,
    STEPS,
    TimeUnits,
    calendar_of,
    date_text,
    ends_of,
    exactly,
    parse_units,
)
from zchunkstore.combine.decoding import FLOAT64, INT64, PACKING, Decoding
from zchunkstore.combine.errors import CalendarMismatchError, UnitsMismatchError
from zchunkstore.combine.members import Description, Member, Variable, bounds_of
from zchunkstore.combine.units import check_meaning, units_differ
from zchunkstore.core.ranges import Values
from zchunkstore.dataset.datatypes import DType

NOT_A_TIME = -(2**63)


def spelling(description: Description) -> tuple[str, str]:
    attributes = description.metadata.attributes
    return str(attributes.get("units")), calendar_of(attributes)


def time_units(path: str, described: Mapping[Description, Member]) -> dict[Description, TimeUnits]:
    """Each file's units, if one can be turned into another."""
    found: dict[Description, TimeUnits] = {}
    first = next(iter(described.items()))
    for description, member in described.items():
        calendars = {spelling(first[0])[1], spelling(description)[1]}
        if len(calendars) > 1 and not calendars <= set(GREGORIAN):
            raise _calendars_differ(path, first, (description, member))
    for description in described:
        units = parse_units(*spelling(description))
        if units is None or (units.epoch is None) != (found.get(first[0], units).epoch is None):
            others = (item for item in described.items() if spelling(item[0]) != spelling(first[0]))
            raise units_differ(path, first, next(others))
        found[description] = units
    return found


def _calendars_differ(
    path: str, one: tuple[Description, Member], other: tuple[Description, Member]
) -> CalendarMismatchError:
    return CalendarMismatchError(
        f"{path} has the calendar {spelling(one[0])[1]} in {one[1]} "
        f"but {spelling(other[0])[1]} in {other[1]}"
    )


def _check_reform(path: str, described: Mapping[Description, Member], earliest: int) -> None:
    by_calendar = {spelling(item[0])[1]: item for item in described.items()}
    if len(by_calendar) > 1 and earliest < REFORM:
        raise _calendars_differ(path, *by_calendar.values())


def rescaled(
    path: str, described: Mapping[Description, Member]
) -> tuple[str, dict[Description, Decoding]]:
    """For times too many to copy: common units, and the conversion of each file's to them."""
    units = time_units(path, described)
    first = next(iter(units.values()))
    _check_reform(path, described, min(found.epoch or REFORM for found in units.values()))
    shifts = {key: (found.epoch or 0) - (first.epoch or 0) for key, found in units.items()}
    spans = [*shifts.values(), *(found.step for found in units.values())]
    name, step = next(item for item in STEPS.items() if not any(n % item[1] for n in spans))
    whole = all(key.decoding.raw.kind != "f" and not key.decoding.packed for key in units)
    working = INT64 if whole else FLOAT64
    decodings = {}
    for description, found in units.items():
        own, ratio = description.decoding, found.step // step
        scale = (1 if own.scale is None else own.scale) * ratio
        offset = (own.offset or 0) * ratio + shifts[description] // step
        decodings[description] = replace(
            own,
            missing=tuple({*own.missing, *[NOT_A_TIME] * (own.stored == INT64)}),
            working=working,
            decoded=working,
            scale=None if scale == 1 else scale,
            offset=offset or None,
        )
    return name + first.since, decodings


def harmonised(members: Sequence[Member]) -> list[Member]:
    """The members, with each copied time variable and its bounds written alike in all."""
    copies = [replace(member, variables=dict(member.variables)) for member in members]
    times: dict[str, dict[Description, Member]] = {}
    referenced = set()
    for member in copies:
        for path, variable in member.variables.items():
            times.setdefault(path, {}).setdefault(variable.description, member)
            if variable.values is None:
                referenced.add(path)
    times = {p: d for p, d in times.items() if p not in referenced and any(k.is_time for k in d)}
    bounds = {
        path: sorted(
            times.keys() & {b for k in found for b in bounds_of(path, k.metadata.attributes)}
        )
        for path, found in times.items()
    }
    for path in sorted(times.keys() - {name for names in bounds.values() for name in names}):
        family = {name: times[name] for name in (path, *bounds[path])}
        for name, described in family.items():
            check_meaning(name, described)
        if any(_needs_converting(described) for described in family.values()):
            _rewrite(family, copies)
    return copies


def _needs_converting(described: Mapping[Description, Member]) -> bool:
    spellings = {spelling(description) for description in described}
    if len(spellings) > 1:
        return True
    differ = len({description.decoding for description in described}) > 1
    return differ and parse_units(*spellings.pop()) is not None


def _rewrite(family: Mapping[str, Mapping[Description, Member]], members: list[Member]) -> None:
    path = next(iter(family))
    described = {key: member for found in family.values() for key, member in found.items()}
    units = time_units(path, described)
    places = [(m, name) for name in family for m in members if name in m.variables]
    zero = next(iter(units.values())).epoch or 0
    decoded = {
        variable: _instants(variable, units[variable.description], zero)
        for variable in dict.fromkeys(member.variables[name] for member, name in places)
    }
    instants = np.concatenate([found for found, _ in decoded.values()])
    _check_reform(path, described, zero + ends_of(instants)[0] if len(instants) else REFORM)
    model = min(
        (variable for variable in decoded if variable.description in family[path]),
        key=lambda variable: (not len(decoded[variable][0]), decoded[variable][0][:1].tolist()),
    ).description
    gaps = not all(present.all() for _, present in decoded.values())
    chosen = _encode(instants, zero, model, units[model], gaps)
    if chosen is None:
        raise UnitsMismatchError(
            f"no one unit holds every {path} of {described[model]} and {members[-1]} exactly"
        )
    text, numbers = chosen
    fill = np.nan if numbers.dtype.kind == "f" else NOT_A_TIME if gaps else 0
    descriptions = {key: _described(key, model, text, numbers.dtype, gaps) for key in described}
    rewritten, at = {}, 0
    for variable, (found, present) in decoded.items():
        values = np.full(present.shape, fill, numbers.dtype)
        values[present] = numbers[at : at + len(found)]
        rewritten[variable] = Variable(descriptions[variable.description], values=values)
        at += len(found)
    for member, name in places:
        member.variables[name] = rewritten[member.variables[name]]


def _instants(variable: Variable, units: TimeUnits, zero: int) -> tuple[Values, Values]:
    """Those that are not missing, and which they are."""
    raw, decoding = np.asarray(variable.values), variable.description.decoding
    present = ~decoding.absent(raw) & np.isfinite(raw)
    if raw.dtype == INT64:
        present &= raw != NOT_A_TIME
    return units.instants(decoding.exact(raw[present]), zero), np.asarray(present)


def _encode(
    instants: Values, zero: int, model: Description, own: TimeUnits, gaps: bool
) -> tuple[str, Values] | None:
    """The earliest file's units and type if they keep every instant; else the nearest that do."""
    last_resort, middle = None, zero + sum(ends_of(instants)) // 2 if len(instants) else None
    for text, dtype in _candidates(middle, model, own, gaps):
        units = parse_units(text, own.calendar)
        if units is None:
            continue
        spans = exactly(instants, shift=zero - (units.epoch or 0))
        if dtype.kind == "f":
            numbers = _divided(spans, units.step).astype(dtype)
        else:
            steps, limits = spans // units.step, np.iinfo(dtype)
            low, high = ends_of(steps)
            if low < limits.min or high > limits.max or (spans % units.step).any():
                continue
            numbers = steps.astype(dtype)
            last_resort = text, numbers
        if np.array_equal(units.instants(numbers, zero), instants):
            return text, numbers
    return last_resort


def _divided(spans: Values, step: int) -> Values:
    """Rounded once. numpy would first round an integer that a float cannot hold."""
    quotients: Values = (spans / step).astype(FLOAT64)
    with np.errstate(invalid="ignore"):
        rounded = np.flatnonzero(spans.astype(FLOAT64).astype(spans.dtype) != spans)
    quotients[rounded] = [span / step for span in spans[rounded].tolist()]
    return quotients


def _candidates(
    middle: int | None, model: Description, own: TimeUnits, gaps: bool
) -> Iterator[tuple[str, DType]]:
    stored = model.decoding.stored
    if not model.decoding.packed and (stored.kind == "f" or not gaps):
        yield spelling(model)[0], stored
    yield from ((spelling(model)[0], dtype) for dtype in (INT64, FLOAT64))
    epochs = [own.since]
    if own.epoch is not None and middle is not None:
        # A fill value that is not declared as one may lie beyond every date.
        with suppress(ValueError, OverflowError):
            epochs.append(f" since {date_text(middle // DAY * DAY, own.calendar)}")
    yield from ((name + since, INT64) for since in epochs for name in STEPS)


def _described(
    description: Description, model: Description, units: str, dtype: DType, gaps: bool
) -> Description:
    old = description.metadata
    dropped = (*PACKING, "calendar")
    attributes = {n: v for n, v in old.attributes.items() if n not in dropped} | {"units": units}
    if "calendar" in model.metadata.attributes:
        attributes["calendar"] = model.metadata.attributes["calendar"]
    if gaps:
        attributes["_FillValue"] = dtype.type(np.nan if dtype.kind == "f" else NOT_A_TIME)
    metadata = replace(old, dtype=dtype, fill_value=dtype.type(0), attributes=attributes)
    return Description(metadata, description.role)


def show(value: object, description: Description) -> str:
    """A coordinate value as messages give it."""
    units = parse_units(*spelling(description)) if description.is_time else None
    if units is None or units.epoch is None or not np.isfinite(number := np.array([value])).all():
        return str(value)
    try:
        return date_text(int(units.instants(number)[0]), units.calendar)
    except (ValueError, OverflowError):
        return str(value)
