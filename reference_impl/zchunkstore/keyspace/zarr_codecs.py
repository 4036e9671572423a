"""Our codecs as zarr's. For entry points, the attribute NAME is the codec `zchunkstore.NAME`."""

import asyncio
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self

from zarr.abc.codec import ArrayBytesCodec, BytesBytesCodec
from zarr.registry import register_codec

from zchunkstore.arrays.codecs import ArrayCodec, ChunkSpec, find_codec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError, ReadOnlyError, ZChunkStoreError
from zchunkstore.core.limits import MAX_DECODED_BYTES
from zchunkstore.dataset.datatypes import native
from zchunkstore.dataset.metadata_v2 import ELEMENT_FILTERS
from zchunkstore.keyspace.keys import ZARR_CODECS, known_codec


def register_with_zarr(name: str) -> bool:
    """Make zarr know a codec. False if we must decode for it; an error if we do not know it."""
    if known_codec(name).startswith("numcodecs."):
        # zarr runs these on arrays, where Zarr v2 ran them on bytes.
        return name.removeprefix("numcodecs.") not in ELEMENT_FILTERS
    if name not in ZARR_CODECS:
        register_codec(name, zarr_codec(name))
    return True


@dataclass(frozen=True)
class _Adapter:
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
        raise ReadOnlyError(f"the codec {self.name} only decodes")

    async def _decode_single(self, chunk_data: Any, chunk_spec: Any) -> Any:
        return await asyncio.to_thread(self._decode, chunk_data.as_numpy_array().data, chunk_spec)

    def _decode(self, data: memoryview, chunk_spec: Any) -> Any:
        spec = ChunkSpec(
            chunk_spec.shape, native(chunk_spec.dtype.to_native_dtype()), chunk_spec.fill_value
        )
        kind = find_codec(self.name)
        try:
            if issubclass(kind, ArrayCodec):
                values = kind(self.configuration, spec).decode(data).reshape(spec.shape)
                return chunk_spec.prototype.nd_buffer.from_numpy_array(
                    values.astype(spec.dtype, copy=False)
                )
            limit = min(4 * spec.nbytes + 16 * 2**20, MAX_DECODED_BYTES)
            return chunk_spec.prototype.buffer.from_bytes(
                kind(self.configuration).decode(data, limit)
            )
        except ZChunkStoreError:
            raise
        except Exception as error:
            raise CorruptChunkError(f"{self.name} cannot decode a chunk: {error}") from error


@cache
def zarr_codec(name: str) -> Any:
    base = ArrayBytesCodec if issubclass(find_codec(name), ArrayCodec) else BytesBytesCodec
    return type(name.replace(".", "_"), (_Adapter, base), {"name": name, "__module__": __name__})


def _revive(name: str, configuration: Json) -> Any:
    return zarr_codec(name)(configuration)


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return zarr_codec(f"zchunkstore.{name}")
