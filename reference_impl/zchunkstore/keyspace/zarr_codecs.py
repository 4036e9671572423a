"""Our codecs as zarr's. For entry points, the attribute NAME is the codec `zchunkstore.NAME`."""

import asyncio
import math
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self

from zarr.abc.codec import ArrayBytesCodec, BytesBytesCodec
from zarr.codecs import numcodecs
from zarr.registry import register_codec

from zchunkstore.arrays.codecs import ArrayCodec, ChunkSpec, find_codec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError, ReadOnlyError, ZChunkStoreError
from zchunkstore.core.limits import MAX_DECODED_BYTES
from zchunkstore.dataset.datatypes import native
from zchunkstore.dataset.metadata_v2 import ELEMENT_FILTERS
from zchunkstore.keyspace.keys import ZARR_CODECS, known_codec

_NOT_WORTH_A_THREAD = 2**15
"""Elements. Handing a smaller chunk to a thread costs more than decoding it."""


def name_for_zarr(name: str) -> str | None:
    """Make zarr know a codec, and give the name to show it. None if we must decode for it."""
    if known_codec(name) in ZARR_CODECS:
        return name
    if not name.startswith("numcodecs."):
        register_codec(name, zarr_codec(name))
        return name
    short = name.removeprefix("numcodecs.")
    if short in _STAND_INS:
        register_codec(f"zchunkstore.{short}", _STAND_INS[short])
        return f"zchunkstore.{short}"
    # zarr runs these filters on arrays, where Zarr v2 ran them on bytes.
    return None if short in ELEMENT_FILTERS else name


class _Decoding:
    to_dict: Any

    async def _decode_single(self, chunk_data: Any, chunk_spec: Any) -> Any:
        if math.prod(chunk_spec.shape) <= _NOT_WORTH_A_THREAD:
            return self._decode_sync(chunk_data, chunk_spec)
        return await asyncio.to_thread(self._decode_sync, chunk_data, chunk_spec)

    def _decode_sync(self, chunk_data: Any, chunk_spec: Any) -> Any:
        data, described = chunk_data.as_numpy_array().data, self.to_dict()
        kind, dtype = find_codec(described["name"]), chunk_spec.dtype.to_native_dtype()
        try:
            if issubclass(kind, ArrayCodec):
                spec = ChunkSpec(chunk_spec.shape, native(dtype), chunk_spec.fill_value)
                values = kind(described["configuration"], spec).decode(data).reshape(spec.shape)
                return chunk_spec.prototype.nd_buffer.from_numpy_array(
                    values.astype(spec.dtype, copy=False)
                )
            slack = 2**28 if dtype.kind in "OT" else 2**16
            limit = min(2 * math.prod(chunk_spec.shape) * dtype.itemsize + slack, MAX_DECODED_BYTES)
            return chunk_spec.prototype.buffer.from_bytes(
                kind(described["configuration"]).decode(data, limit)
            )
        except ZChunkStoreError:
            raise
        except Exception as error:
            raise CorruptChunkError(
                f"{described['name']} cannot decode a chunk: {error}"
            ) from error


class _StandIn(_Decoding):
    """Is zarr's own codec in all but decoding, and is saved under that codec's name.

    zarr's is slower, and its shuffle rejects the odd bytes that HDF5's checksum can leave.
    """

    codec_name: str

    def __init__(self, **configuration: Any) -> None:
        identifier = self.codec_name.removeprefix("numcodecs.")
        object.__setattr__(self, "codec_config", configuration | {"id": identifier})

    @classmethod
    def from_dict(cls, data: Any) -> Self:
        return cls(**data.get("configuration", {}))


class Zlib(_StandIn, numcodecs.Zlib):
    pass


class Shuffle(_StandIn, numcodecs.Shuffle):
    pass


_STAND_INS: dict[str, Any] = {"zlib": Zlib, "shuffle": Shuffle}


@dataclass(frozen=True)
class _Adapter(_Decoding):
    name: ClassVar[str]
    is_fixed_size: ClassVar[bool] = False
    configuration: Json

    @classmethod
    def from_dict(cls, data: Any) -> Self:
        return cls(data.get("configuration") or {})

    def to_dict(self) -> Any:
        return {"name": self.name, "configuration": self.configuration}

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (self.name, self.configuration)

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: Any) -> int:
        raise NotImplementedError

    async def _encode_single(self, chunk_data: Any, chunk_spec: Any) -> Any:
        raise ReadOnlyError(
            f"the codec {self.name} only decodes. To save a copy, call drop_encoding() first"
        )


@cache
def zarr_codec(name: str) -> Any:
    base = ArrayBytesCodec if issubclass(find_codec(name), ArrayCodec) else BytesBytesCodec
    return type(name.replace(".", "_"), (_Adapter, base), {"name": name, "__module__": __name__})


def _revive(name: str, configuration: Json) -> Any:
    return zarr_codec(name)(configuration)


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return _STAND_INS.get(name) or zarr_codec(f"zchunkstore.{name}")
