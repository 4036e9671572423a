"""One self-contained page of implementations by rule, made from JSON reports."""

import re
from collections import Counter
from collections.abc import Sequence
from html import escape

from zchunkstore_conformance.resources import Json
from zchunkstore_conformance.spec import Rule

# The label, colour and meaning of each standing, the gravest first.
STANDINGS = {
    "wrong-answer": ("wrong", "bad", "gave other values, bytes or keys than the right ones"),
    "error": ("crash", "bad", "crashed, hung or broke the protocol"),
    "accepts-invalid": ("lax", "poor", "answered where the standard asks for an error"),
    "refuses-valid": ("refuses", "poor", "gave an error on valid input"),
    "wrong-error": ("other error", "poor", "gave an error with another code or message"),
    "traffic": ("traffic", "poor", "gave the right answer, with requests that are out of bounds"),
    "known-failure": ("known", "poor", "failed, and its authors list the case with a reason"),
    "fail": ("listed", "poor", "passed a case that is listed as a known failure"),
    "pass": ("pass", "good", "gave the right answer"),
    "unsupported": ("unsupported", "none", "has no such feature, or cannot be given this input"),
    "not-claimed": ("not claimed", "none", "does not claim the profile or rule, so was not asked"),
}
_CASES_A_CELL = 4
_STYLE = """
:root { color-scheme: light dark; --line: #8884; --paper: Canvas }
body { font: 14px/1.4 system-ui, sans-serif; margin: 1.5rem; }
p { max-width: 52rem }
table { border-collapse: collapse; margin-bottom: 2rem; width: 100%; min-width: 50rem }
th, td { border: 1px solid var(--line); padding: .3rem .5rem }
th, td { vertical-align: top; text-align: left }
table.grid { table-layout: fixed }
table.grid thead th:first-child { width: 28% }
thead th { position: sticky; top: 0; z-index: 2; background: var(--paper) }
tbody th { font-weight: normal }
th[colspan] { background: #8882; font-weight: bold }
summary { cursor: pointer }
th summary { white-space: nowrap; overflow: hidden; text-overflow: ellipsis }
th details[open] summary span { display: none }
small { opacity: .75; font-weight: normal }
pre { white-space: pre-wrap; overflow-wrap: anywhere; font-size: 12px; margin: .4rem 0 }
.good { background: #2a42 } .poor { background: #f904 } .bad { background: #e225 }
td details { position: relative }
td details div { position: absolute; z-index: 1; right: 0; width: min(30rem, 36vw); padding: .5rem }
td details div { background: var(--paper); border: 1px solid; box-shadow: 0 2px 8px #0006 }
.none { color: GrayText }
table.key { width: auto; min-width: 0 }
body:has(#faults:checked) tr.clean { display: none }
"""


def standing(case: Json) -> str:
    if not case["claimed"]:
        return "not-claimed"
    return str((case["outcome"] == "fail" and case["mistake"]) or case["outcome"])


def tally(cases: Sequence[Json]) -> dict[str, int]:
    """How many cases have each standing, the gravest first."""
    found = Counter(map(standing, cases))
    return {name: found[name] for name in STANDINGS if found[name]}


def tally_text(cases: Sequence[Json]) -> str:
    counts = tally(cases)
    if counts.keys() <= {"not-claimed"}:
        return "not claimed" if counts else "not run"
    return ", ".join(f"{count} {STANDINGS[name][0]}" for name, count in counts.items())


def _is_fault(case: Json) -> bool:
    return STANDINGS[standing(case)][1] in ("bad", "poor")


def _cell(cases: Sequence[Json], explained: bool) -> str:
    colour = next((STANDINGS[name][1] for name in tally(cases)), "none")
    text = ", ".join(
        part.replace(" ", "\N{NO-BREAK SPACE}") for part in tally_text(cases).split(", ")
    )
    faults = sorted(filter(_is_fault, cases), key=lambda case: [*STANDINGS].index(standing(case)))
    if explained and faults:
        shown = "".join(
            f"<pre><b>{escape(case['id'])}</b>\n{escape(case['detail'][-400:])}</pre>"
            for case in faults[:_CASES_A_CELL]
        )
        rest = ", ".join(escape(case["id"]) for case in faults[_CASES_A_CELL:])
        shown += f"<pre>Also: {rest}</pre>" if rest else ""
        text = f'<details name="cell"><summary>{text}</summary><div>{shown}</div></details>'
    return f'<td class="{colour}">{text}</td>'


def _table(reports: Sequence[Json], corner: str, rows: Sequence[str]) -> str:
    heads = "".join(
        f"<th>{escape(who['name'])}<br><small>{escape(who['version'])}"
        f"{'' if who['error_codes'] else ' †'}</small></th>"
        for who in (report["implementation"] for report in reports)
    )
    body = "\n".join(rows)
    return f'<table class="grid"><thead><tr><th>{corner}</th>{heads}</tr></thead>\n{body}</table>'


def profile_cases(report: Json, profile: str) -> list[Json]:
    return [case for case in report["cases"] if case["id"].partition("/")[0] == profile]


def _profile_rows(reports: Sequence[Json]) -> list[str]:
    profiles = dict.fromkeys(name for report in reports for name in report["profiles"])
    return [
        f"<tr><th><b>{escape(profile)}</b></th>"
        + "".join(_cell(profile_cases(report, profile), False) for report in reports)
        + "</tr>"
        for profile in profiles
    ]


def _rule_rows(reports: Sequence[Json], rules: Sequence[Rule]) -> list[str]:
    citing: dict[str, list[list[Json]]] = {}
    for column, report in enumerate(reports):
        for case in report["cases"]:
            for name in case["rules"]:
                citing.setdefault(name, [[] for _ in reports])[column].append(case)
    by_id = {rule.id: rule for rule in rules}
    first_seen = list(dict.fromkeys(name.partition("-")[0] for name in citing))
    rows, file = [], None
    for name in sorted(citing, key=lambda name: (first_seen.index(name.partition("-")[0]), name)):
        rule = by_id.get(name, Rule(name, "Not in this version of the spec.", "other"))
        if file != (file := rule.file):
            rows.append(f'<tr><th colspan="{len(reports) + 1}">{escape(file)}</th></tr>')
        plain = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", escape(rule.text))
        text = re.sub(r"`([^`]+)`", r"<code>\1</code>", plain)
        clean = not any(_is_fault(case) for cases in citing[name] for case in cases)
        rows.append(
            f'<tr id="{escape(name)}" class="{"clean" * clean}"><th><details><summary>'
            f"<b>{escape(name)}</b> <span>{plain.replace('`', '')}</span></summary>{text}</details>"
            f"</th>{''.join(_cell(cases, True) for cases in citing[name])}</tr>"
        )
    return rows


def matrix_page(reports: Sequence[Json], rules: Sequence[Rule]) -> str:
    used = {standing(case) for report in reports for case in report["cases"]}
    key = "".join(
        f'<tr><td class="{colour}">{label}</td><td>The implementation {meaning}.</td></tr>'
        for name, (label, colour, meaning) in STANDINGS.items()
        if name in used
    )
    uncoded = (
        "<p>† Has no error codes, so any refusal counts as the right one if the case's valid twin "
        "passes. A library that was not written to this standard gets its input translated, and "
        "its results show where it differs from the standard, not from its own promises.</p>"
    ) * any(not report["implementation"]["error_codes"] for report in reports)
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>zchunkstore conformance</title><style>{_STYLE}</style></head><body>
<h1>zchunkstore conformance</h1>
<p>Each cell counts cases, and takes the colour of its gravest result. Grey is not a failure.</p>
<table class="key">{key}</table>{uncoded}
<h2>By profile</h2>
{_table(reports, "Profile", _profile_rows(reports))}
<h2>By rule</h2>
<p>Open a rule for its text, and a cell for the cases that went wrong.
<label><input type="checkbox" id="faults"> Only rules with failures</label></p>
{_table(reports, "Rule", _rule_rows(reports, rules))}
</body></html>
"""
