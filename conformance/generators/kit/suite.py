"""The cases of one generator, and the fixture files that hold them."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from conformance.generators.kit.files import Content, Files
from conformance.generators.kit.steps import fails
from zchunkstore_conformance.adapting import encode_bytes
from zchunkstore_conformance.resources import Json

_BLOB_ABOVE = 384


@dataclass(frozen=True)
class Added:
    """A case that was added, to derive others from."""

    id: str
    files: Files
    steps: Sequence[Json]
    serve: Json | None
    optional: bool


class Suite:
    def __init__(self, name: str) -> None:
        self.name, self.profile = name, name.partition("_")[0]
        self.cases: dict[str, Json] = {}
        self.blobs: dict[str, bytes] = {}

    def random(self, seed: str) -> np.random.RandomState:
        """Seeded by name, so that a new case changes no other. numpy keeps this stream frozen."""
        return np.random.RandomState(zlib.crc32(f"{self.profile}/{seed}".encode()))

    def values(self, seed: str, shape: Sequence[int], dtype: DTypeLike = "int16") -> NDArray[Any]:
        """Numbers that fill the type's bytes, and are never the usual fill value 0."""
        kind, random = np.dtype(dtype), self.random(seed)
        if kind.kind == "b":
            return np.asarray(random.random_sample(shape) < 0.5)
        if kind.kind in "iu":
            count = int(np.prod(shape))
            drawn = np.frombuffer(random.bytes(count * kind.itemsize), kind).reshape(shape)
            return np.where(drawn == 0, 1, drawn).astype(kind)
        real, imaginary = random.uniform(-1000, 1000, (2, *shape))
        return np.asarray(real + 1j * imaginary if kind.kind == "c" else real).astype(kind)

    def case(
        self,
        name: str,
        description: str,
        rules: str,
        files: Files,
        *steps: Json,
        serve: Json | None = None,
        twin: Added | None = None,
        difference: str | None = None,
        optional: bool = False,
    ) -> Added:
        """Add a case. `rules` are IDs with spaces between. A reader need not `validate`."""
        identifier = f"{self.profile}/{name}"
        if identifier in self.cases:
            raise ValueError(f"two cases are named {identifier}")
        validates = any(step.get("request", {}).get("op") == "validate" for step in steps)
        entry = {
            "id": identifier,
            "description": description,
            "rules": rules.split(),
            "twin": twin and twin.id,
            "difference": difference,
            "optional": optional or validates or None,
            "serve": serve,
            "files": {path: self._content(content) for path, content in files.items()},
            "steps": [
                step | {"content": self._content(step["content"])} if "content" in step else step
                for step in steps
            ],
        }
        present = {member: value for member, value in entry.items() if value is not None}
        self.cases[identifier] = json.loads(json.dumps(present, default=_plain, allow_nan=False))
        return Added(identifier, files, steps, serve, optional)

    def refusal(
        self,
        name: str,
        description: str,
        rules: str,
        twin: Added,
        error: str,
        files: Files | None = None,
        *,
        serve: Json | None = None,
        difference: str | None = None,
        **about_message: Sequence[str],
    ) -> Added:
        """`twin` with other files or server settings, so that its last step gives `error`."""
        last = {member: value for member, value in twin.steps[-1].items() if member != "io"}
        return self.case(
            name, description, rules, twin.files if files is None else files,
            *twin.steps[:-1], fails(last, *error.split(), **about_message),
            serve=serve or twin.serve, twin=twin, difference=difference, optional=twin.optional,
        )  # fmt: skip

    def _content(self, content: Any) -> Json:
        if isinstance(content, Content):
            return content.members
        if isinstance(content, str):
            return {"text": content}
        if not isinstance(content, bytes | bytearray | memoryview):
            return {"json": content}
        if len(data := bytes(content)) <= _BLOB_ABOVE:
            return {"base64": encode_bytes(data)}
        blob = f"{self.name}/{hashlib.sha256(data).hexdigest()[:16]}.bin"
        self.blobs[blob] = data
        return {"blob": blob}


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"{value!r} cannot be written as JSON")
