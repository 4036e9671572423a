"""Checking a dataset's documents against the spec. No source is read."""

from collections.abc import Mapping, Sequence
from typing import Any

from zchunkstore.sources.fetcher import Access
from zchunkstore.sources.locations import Location
from zchunkstore.validation.datasets import examine
from zchunkstore.validation.report import Problem, Report

__all__ = ["Problem", "Report", "examine", "validate"]


def validate(
    location: Location,
    *,
    strict: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    allow: Sequence[str] | None = None,
) -> list[Problem]:
    """Every problem of a dataset, a single manifest or a single-document dialect.

    With `strict`, a chunk layout that is not declared is a problem too.
    """
    return examine(location, Access(storage_options, allow), strict=strict).problems
