"""`python -m conformance.lint [TEXT...]`: do rules, cases and mutants account for each other?"""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from conformance.mutants import Mutant, StaleMutantError, load_mutants
from zchunkstore_conformance.cases import Case, fixture_files, load_cases
from zchunkstore_conformance.resources import read_json, schema_problems
from zchunkstore_conformance.spec import Spec

_HOST = re.compile(r"\b(?:https?|s3|gs|gcs|az|abfs|ftp)://(?!\$\{)[^/\"\\\s]+")
_ABSENT = object()
Change = tuple[str, Any, Any]
"""A place, and what the twin and the case have there."""


def rule_problems(spec: Spec, cases: Sequence[Case], mutants: Sequence[Mutant]) -> Iterator[str]:
    rules = spec.rules()
    known = Counter(rule.id for rule in rules)
    cited = {name for case in cases for name in case.rules}
    broken = {mutant.rule for mutant in mutants}
    yield from (f"{name} is stated {count} times" for name, count in known.items() if count > 1)
    for rule in rules:
        if rule.binding:
            if rule.id not in cited:
                yield f"{rule.id} ({rule.file}) has no case"
            if rule.id not in broken:
                yield f"{rule.id} ({rule.file}) has no mutant"
    for file, paragraph in spec.unnumbered_requirements():
        yield f"{file} has a requirement without a rule ID: {paragraph[:70]!r}"
    for case in cases:
        yield from (f"{case.id} cites {n}, which is no rule" for n in case.rules if n not in known)
    yield from (f"{name} is no rule, but has a mutant" for name in sorted(broken - known.keys()))


def mutant_problems(mutants: Sequence[Mutant]) -> Iterator[str]:
    for mutant in mutants:
        try:
            mutant.sources()
        except StaleMutantError as error:
            yield f"mutants/{mutant.group}.py: the mutant of {mutant.rule} is stale: {error}"


def case_problems(spec: Spec, cases: Sequence[Case]) -> Iterator[str]:
    codes, first_with = spec.error_codes(), dict[str, str]()
    twins = {case.twin for case in cases}
    for name, count in Counter(case.id for case in cases).items():
        if count > 1:
            yield f"{name} is the ID of {count} cases"
    for case in cases:
        if case.profile != case.folder.name:
            yield f"{case.id} is in the folder of another profile"
        expectations = [step["expect"] for step in case.steps if "expect" in step]
        if case.id not in twins and all(expect == {"result": {}} for expect in expectations):
            yield f"{case.id} expects nothing"
        for code in sorted(set(_codes(expectations)) - codes):
            yield f"{case.id} expects {code!r}, which is in no table of error codes"
        substance = json.dumps([case.profile, case.files, case.serve, case.steps], sort_keys=True)
        if first_with.setdefault(substance, case.id) != case.id:
            yield f"{case.id} is the same as {first_with[substance]}"
        # A faulty implementation would contact it.
        if host := _HOST.search(substance):
            yield f"{case.id} names the host {host[0]}. Use ${{other}}"


def _codes(expectations: Sequence[Any]) -> Iterator[str]:
    for expect in expectations:
        yield from expect.get("error", ())
        problems = expect.get("result", {}).get("problems")
        if isinstance(problems, dict):
            wanted = (problem.get("code") for problem in problems.get("$contains", ()))
            yield from (code for code in wanted if isinstance(code, str))


def twin_problems(cases: Sequence[Case]) -> Iterator[str]:
    by_id = {case.id: case for case in cases}
    for case in cases:
        twin = by_id.get(case.twin or "")
        if twin is None:
            if case.invalid or case.twin:
                yield f"{case.id} has no valid twin"
        elif twin.invalid:
            yield f"{case.id} has the twin {twin.id}, which is itself invalid"
        else:
            # The same edit in two places, as in consolidated metadata, is one difference.
            places = {
                repr(change[1:]): change[0] for change in _changes(_input(twin), _input(case))
            }
            if not places or (len(places) > 1 and not case.difference):
                where = ", ".join(list(places.values())[:4])
                yield f"{case.id} differs from its twin in {len(places)} places: {where}"
            elif len(places) == 1 and case.difference:
                yield f"{case.id} differs from its twin in one place, and needs no explanation"


def _input(case: Case) -> dict[str, Any]:
    """What the implementation is given. What is expected of it does not count."""
    steps = [step.get("request", step) for step in case.steps if "inspect" not in step]
    return {"files": case.files, "serve": case.serve, "steps": steps}


def _changes(old: Any, new: Any, place: str = "") -> list[Change]:
    """Setting, adding, removing or renaming one thing is one change, however large it is."""
    if json.dumps(old, default=repr) == json.dumps(new, default=repr):
        return []
    if isinstance(old, dict) and isinstance(new, dict):
        gone, added = old.keys() - new.keys(), new.keys() - old.keys()
        found = [(place, sorted(gone), sorted(added))] if len(gone) == len(added) == 1 else []
        names = old.keys() & new.keys() if found else old.keys() | new.keys()
        for name in sorted(names):
            found += _changes(old.get(name, _ABSENT), new.get(name, _ABSENT), f"{place}/{name}")
        return found
    if isinstance(old, list) and isinstance(new, list):
        return _list_changes(old, new, place)
    return [(place, old, new)]


def _list_changes(old: list[Any], new: list[Any], place: str) -> list[Change]:
    if not any(isinstance(item, dict) for item in (*old, *new)):
        return [(place, old, new)]
    if len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        return [change for at, pair in pairs for change in _changes(*pair, f"{place}/{at}")]
    short, long = sorted((old, new), key=len)
    extra = [item for item in long if item not in short] or long[-1:]
    return [(place, None, item) for item in extra]


def example_problems(spec: Spec, cases: Sequence[Case]) -> Iterator[str]:
    documents = [json.dumps(document, sort_keys=True) for c in cases for document in _documents(c)]
    everything = "\n".join(documents)
    for block in spec.examples():
        labels = block.labels
        if labels.keys() & {"read", "get"}:
            # These hold what is expected, which a case words differently.
            name = labels.get("example", "")
            if not any("example" in case.id and name in case.id for case in cases):
                yield f"{block.file}: no case's ID has the words example and {name}"
        elif "json" in labels and "fragment" not in labels:
            what = f"{block.file}: the example {' '.join(block.text.split())[:50]!r}"
            text = _HOST.sub("${other}", block.text)
            try:
                if json.dumps(json.loads(text), sort_keys=True) not in everything:
                    yield f"{what} is in no case"
            except ValueError:
                yield f"{what} is not JSON. Mend it, or label it `json fragment`"


def _documents(case: Case) -> Iterator[Any]:
    yield case.steps
    for content in case.files.values():
        with suppress(ValueError, RecursionError):
            yield json.loads(content["text"]) if "text" in content else content.get("json")


def file_problems(cases: Sequence[Case]) -> Iterator[str]:
    for path in fixture_files():
        name = f"{path.parent.name}/{path.name}"
        yield from (f"{name}: {p}" for p in schema_problems("conformance-cases", read_json(path)))
    for case in cases:
        for content in (*case.files.values(), *(step.get("content", {}) for step in case.steps)):
            if "blob" in content and not (case.folder / content["blob"]).is_file():
                yield f"{case.id} needs the missing blob {content['blob']}"


def main(filters: Sequence[str]) -> int:
    spec, cases, mutants = Spec(), load_cases(), load_mutants()
    problems = [
        *file_problems(cases),
        *rule_problems(spec, cases, mutants),
        *mutant_problems(mutants),
        *case_problems(spec, cases),
        *twin_problems(cases),
        *example_problems(spec, cases),
    ]
    problems = [line for line in problems if any(text in line for text in filters or [""])]
    for line in problems:
        print(line)
    rules = spec.rules()
    print(
        f"{len(rules)} rules ({sum(rule.binding for rule in rules)} with a MUST), "
        f"{len(cases)} cases "
        f"({sum(case.invalid for case in cases)} invalid, of which "
        f"{sum(bool(case.difference) for case in cases)} explain their difference), "
        f"{len(mutants)} mutants: {len(problems)} problems"
    )
    return 1 if problems else 0


if __name__ == "__main__":
    raise SystemExit(main(sys.argv[1:]))
