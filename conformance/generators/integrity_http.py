"""Cases for faulty servers."""

from typing import Any

import numpy as np

from conformance.generators._integrity import (
    CHANGED,
    DATA,
    FORBIDDEN,
    MANIFEST,
    UNAVAILABLE,
    Matrix,
    faults,
    redirect,
)
from conformance.generators._partial import ordinary
from conformance.generators.kit import steps
from conformance.generators.kit.files import dataset, sparse
from conformance.generators.kit.steps import REMOTE
from conformance.generators.kit.suite import Suite


def generate(suite: Suite) -> None:
    matrix = Matrix(suite)
    for section in (answers, whole_files, retries, redirects):
        section(suite, matrix)


def answers(suite: Suite, m: Matrix) -> None:
    read = m.read(dataset=REMOTE, options={"timeout": 0.5})
    rules = "INT-010 INT-011 INT-012 INT-014"
    twin = suite.case(
        "honest-server", "Nothing is recorded, and nothing goes wrong.", rules, m.files, read
    )

    def refuse(name: str, text: str, rule: str, code: str = UNAVAILABLE, **fault: Any) -> None:
        fault = {"kind": name, "file": DATA} | fault
        suite.refusal(name, text, rule, twin, code, serve=faults(fault), mentions=[fault["file"]])

    refuse("ignore-range", "The whole file comes, with a 200.", "INT-010")
    refuse("wrong-range", "Another range of the right length comes.", "INT-010")
    refuse("no-content-range", "A 206 does not say what it holds.", "INT-010")
    refuse("short-body", "The body lacks a byte.", "INT-010")
    refuse("long-body", "The body has a byte too many.", "INT-010")
    refuse("gzip", "The body is compressed.", "INT-011")
    refuse(
        "encoded",
        "An encoded body has the right length.",
        "INT-011",
        kind="headers",
        headers={"Content-Encoding": "br"},
    )
    refuse("status-200", "A page of text comes, with a 200.", "INT-010", kind="status", status=200)
    refuse(
        "status-416", "The range is past the end.", "INT-010", CHANGED, kind="status", status=416
    )
    for status in (400, 401, 403, 404, 410):
        code = "source-missing" if status > 403 else UNAVAILABLE
        refuse(
            f"status-{status}",
            f"The source gives {status}.",
            "INT-012",
            code,
            kind="status",
            status=status,
        )
    for file in (MANIFEST, "d/zarr.json"):
        name = f"denied-{file.rpartition('/')[2].strip('.').replace('.', '-')}"
        refuse(
            name,
            "A 403 is not an absent document.",
            "INT-012",
            kind="status",
            status=403,
            file=file,
        )
    refuse("always-503", "Every attempt fails.", "INT-014", kind="status", status=503)
    refuse("drop", "Every connection is closed with no answer.", "INT-014")
    refuse("cut", "Every body breaks off.", "INT-010 INT-014")
    refuse("stall", "No answer comes.", "INT-014")
    refuse("stall-body", "Half of the body comes.", "INT-014")
    patient = m.read(dataset=REMOTE, options={"timeout": 1})
    prompt = suite.case("within-a-second", "The answer comes in time.", "INT-014", m.files, patient)
    slowly = faults({"kind": "trickle"})
    suite.refusal(
        "trickle", "Five bytes come a second.", "INT-014", prompt, UNAVAILABLE, serve=slowly
    )
    refuse(
        "retry-tomorrow",
        "Retry-After is past the deadline.",
        "INT-014",
        kind="status",
        status=429,
        headers={"Retry-After": "86400"},
    )
    m.after(
        "remote-too-short",
        "The file ends inside a chunk.",
        "INT-010",
        twin,
        steps.write(DATA, m.data[:-8]),
        CHANGED,
    )


def whole_files(suite: Suite, m: Matrix) -> None:
    values = np.tile(m.values, (2**13, 1))
    files, serve = ordinary(dataset(values, gap=0)), {"faults": [{"kind": "ignore-range"}]}
    files["d/v/c/0/0"] = sparse(values.nbytes, {values.nbytes - 12: values[-1].tobytes()})
    suite.case(
        "ordinary-ignore-range", "One row of a large chunk file, and every answer is whole.",
        "INT-017", files, steps.read(values, -1, dataset=REMOTE), serve=serve,
    )  # fmt: skip


def retries(suite: Suite, m: Matrix) -> None:
    passing = {f"status-{n}": {"kind": "status", "status": n} for n in (429, 500, 502, 503, 504)}
    passing |= {"drop": {"kind": "drop"}, "cut": {"kind": "cut"}}
    passing |= {"document": {"kind": "status", "status": 503, "file": MANIFEST}}
    for name, fault in passing.items():
        times = 3 if name == "status-503" else 1
        suite.case(
            f"retried-{name}",
            "A passing fault is ridden out.",
            "INT-013",
            m.files,
            m.read(dataset=REMOTE),
            serve=faults(fault | {"times": times}),
        )


def redirects(suite: Suite, m: Matrix) -> None:
    files, read = m.source(uri="../../hop"), m.read(dataset=REMOTE)
    for status in (301, 302, 303, 307, 308):
        serve = faults(redirect("hop", DATA, status))
        twin = suite.case(
            f"redirect-{status}", "It is followed.", "INT-015 INT-023", files, read, serve=serve
        )
    names = ["hop", "2", "3", "4", "5", DATA]
    suite.case(
        "five-redirects",
        "All are followed.",
        "INT-015",
        files,
        read,
        serve=faults(*map(redirect, names, names[1:])),
    )
    for name, text, rule, code, to in (
        ("redirect-loop", "It never ends.", "INT-015", UNAVAILABLE, "hop"),
        ("redirect-elsewhere", "It leaves the origin.", "INT-023", FORBIDDEN, "${other}/data.bin"),
        ("redirect-to-a-file", "It names a local file.", "INT-023", FORBIDDEN, "${file}/data.bin"),
    ):
        suite.refusal(name, text, rule, twin, code, serve=faults(redirect("hop", to, 308)))
    away = faults(redirect("hop", "${other}/data.bin"))
    allowed = m.read(dataset=REMOTE, options={"allow": ["${other}/"]})
    suite.case(
        "redirect-allowed", "It leads to an allowed origin.", "INT-023", files, allowed, serve=away
    )
    files = m.source(uri="${http}/hop")
    twin = suite.case(
        "redirect-from-local",
        "A local manifest may go anywhere.",
        "INT-015 INT-023",
        files,
        m.read(),
        serve=away,
    )
    suite.refusal(
        "redirect-from-local-to-a-file",
        "But not back to a file.",
        "INT-023",
        twin,
        FORBIDDEN,
        serve=faults(redirect("hop", "${file}/data.bin")),
    )
