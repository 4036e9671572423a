"""Writing cases out as ordinary folders, for use without Python."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from zchunkstore_conformance.cases import Case
from zchunkstore_conformance.resources import SCHEMAS, SPEC, Json, UsageError
from zchunkstore_conformance.workspace import content_bytes, write_file


def export(cases: Sequence[Case], target: Path) -> None:
    """A folder a case, holding `case.json` and `files/`. It appears whole or not at all."""
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise UsageError(f"{target} exists and is not an empty folder. Pick another name")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=target.parent) as scratch:
        draft = Path(scratch, "export")
        shutil.copytree(SPEC, draft / "spec")
        shutil.copytree(SCHEMAS, draft / "schemas" / SCHEMAS.name)
        index = [_export_case(case, draft / "cases" / case.id) for case in cases]
        (draft / "index.json").write_text(json.dumps(index, indent=1), encoding="utf-8")
        draft.replace(target)


def _export_case(case: Case, folder: Path) -> Json:
    (folder / "files").mkdir(parents=True)
    # A sparse file would swell to gigabytes in an archive, so it stays a description.
    unwritten = {name: content for name, content in case.files.items() if "sparse" in content}
    for name in case.files.keys() - unwritten:
        write_file(folder / "files" / name, case.files[name], case.folder)
    for step in case.steps:
        if blob := step.get("content", {}).get("blob"):
            (folder / blob).parent.mkdir(exist_ok=True)
            (folder / blob).write_bytes(content_bytes(step["content"], case.folder))
    document = {name: value for name, value in vars(case).items() if value and name != "folder"}
    document["files"] = unwritten
    (folder / "case.json").write_text(json.dumps(document, indent=1), encoding="utf-8")
    text = json.dumps([case.steps, case.files])
    return {
        "id": case.id,
        "rules": case.rules,
        "needs_server": "${http}" in text or "${other}" in text,
        "needs_setup": bool(unwritten) or "${" in json.dumps(case.files),
    }
