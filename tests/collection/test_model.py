"""All operations in any order, against rows kept in a dict."""

import copy
import shutil
import tempfile
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.collection.samples import HOUR, START, Killed, daily, killed_after, swath
from zchunkstore.collection import ViewStaleError, create_view

DAYS = {0: "day == 30", 1: "day == 31", 2: "day == 1"}
days = st.sampled_from(list(DAYS))
hours = st.lists(st.sampled_from(range(0, 72, 4)), min_size=1, max_size=6, unique=True)
merges = st.sampled_from(
    [("upsert", None), ("replace", None), ("time_series", 4), ("time_series", None)]
)


def rows_of(dataset):
    names = [name for name in ("height", "more") if name in dataset]
    columns = {name: dataset[name].fillna(-1).values.tolist() for name in names}
    at = ((dataset.time.values - START) // HOUR).tolist()
    assert at == sorted(set(at))
    return {hour: {name: columns[name][row] for name in names} for row, hour in enumerate(at)}


def merged(model, given, merge, tolerance):
    """The existing rows that stay."""

    def goes(hour):
        near = sorted(other for other in given if other // 24 == hour // 24)
        if merge != "time_series" or hour in near:
            return hour in near or (merge == "replace" and bool(near))
        pairs = pairwise(near)
        return any(a < hour < b and (tolerance is None or b - a <= tolerance) for a, b in pairs)

    return {hour: row for hour, row in model.items() if not goes(hour)}


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.collection = daily(self.folder / "c")
        self.view = create_view(self.folder / "v", self.collection)
        self.view.add_variable("twice")
        self.model, self.has_more, self.version, self.held = {}, False, 0, None
        self.computed = {}
        """For each day, the heights that the view was computed from."""

    def teardown(self):
        shutil.rmtree(self.folder)

    def day(self, day):
        return {hour: row for hour, row in self.model.items() if hour // 24 == day}

    def heights(self, day):
        return {hour: row["height"] for hour, row in self.day(day).items()}

    def inserted(self, given, merge="upsert", tolerance=None):
        more = {"more": -1} if self.has_more else {}
        rows = {hour: {"height": hour + self.version / 8, **more} for hour in given}
        return merged(self.model, given, merge, tolerance) | rows

    @rule(given=hours, how=merges, virtual=st.booleans())
    def insert(self, given, how, virtual):
        self.version += 1
        dataset, options = swath(given, self.version), {"tolerance": how[1] and how[1] * HOUR}
        if virtual:
            dataset.to_netcdf(file := self.folder / f"{self.version}.nc", engine="scipy")
            self.collection.insert_files(file, how[0], **options)
        else:
            self.collection.insert(dataset, how[0], **options)
        self.model = self.inserted(given, *how)

    @rule(hour=st.sampled_from(range(0, 72, 4)), writes=st.integers(0, 20))
    def killed_insert(self, hour, writes):
        self.version += 1
        with killed_after(writes), suppress(Killed):
            self.collection.insert(swath([hour], self.version))
        if rows_of(self.collection.query()) != self.model:
            self.model = self.inserted([hour])

    @rule(day=days, name=st.sampled_from(["height", "more"]))
    def update(self, day, name):
        name = name if self.has_more else "height"
        self.collection.update(lambda part: {name: part.height + 1000}, DAYS[day])
        for row in self.day(day).values():
            row[name] = row["height"] + 1000

    @rule()
    def add_or_drop_variable(self):
        (self.collection.drop_variable if self.has_more else self.collection.add_variable)("more")
        self.has_more, self.held = not self.has_more, None
        for row in self.model.values():
            row.update(more=-1) if self.has_more else row.pop("more")

    @rule(day=days)
    def drop_partition(self, day):
        self.collection.drop_partitions(DAYS[day])
        self.model, self.held = {h: r for h, r in self.model.items() if h // 24 != day}, None

    @rule(day=days, first=st.integers(0, 71), length=st.integers(0, 40))
    def query_and_map(self, day, first, length):
        found = self.collection.query(
            axis_range=(START + first * HOUR, START + (first + length) * HOUR)
        )
        assert rows_of(found) == {h: r for h, r in self.model.items() if 0 <= h - first <= length}
        mapped = self.collection.map(rows_of, DAYS[day])
        assert list(mapped.values()) == [self.day(day)] * bool(self.day(day))

    @rule()
    def hold_a_query(self):
        if self.held:
            assert rows_of(self.held[0]) == self.held[1]
        self.held = self.collection.query(), copy.deepcopy(self.model)

    @rule()
    def repair(self):
        assert self.collection.check(repair=True) == []

    @rule()
    def sync_view(self):
        self.view.sync(lambda part: {"twice": part.height * 2})
        assert self.view.is_synced()
        self.computed = {day: self.heights(day) for day in DAYS}

    @precondition(lambda self: self.model)
    @rule(day=days)
    def read_view(self, day):
        if self.day(day) and self.computed.get(day) != self.heights(day):
            with pytest.raises(ViewStaleError):
                self.view.query(DAYS[day])
        elif not self.view.stale(DAYS[day]):
            expected = [2 * height for _, height in sorted(self.heights(day).items())]
            np.testing.assert_array_equal(self.view.query(DAYS[day]).twice, expected)

    @invariant()
    def rows_agree(self):
        found = self.collection.query()
        assert rows_of(found) == self.model
        assert (found.wave[:, 0] // 100).values.tolist() == sorted(self.model)


TestModel = Machine.TestCase
TestModel.settings = settings(settings.default, max_examples=10, stateful_step_count=20)
