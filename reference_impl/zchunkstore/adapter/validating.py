"""The operation `validate`."""

from dataclasses import asdict

from zchunkstore.adapter.options import open_options
from zchunkstore.core.documents import Json


def validate(request: Json) -> Json:
    from zchunkstore import validation

    options = open_options(request)
    known = {
        name: options[name] for name in ("strict", "allow", "storage_options") if name in options
    }
    problems = validation.validate(request["dataset"], **known)
    return {"valid": not problems, "problems": [asdict(problem) for problem in problems]}


OPERATIONS = {"validate": validate}
