"""The codecs that may run. A name that is not found here never runs."""

import pkgutil
from functools import cache

from zchunkstore.arrays import format_codecs
from zchunkstore.arrays.codecs.base import ArrayCodec, BytesCodec, ChunkSpec
from zchunkstore.core.errors import UnknownCodecError
from zchunkstore.dataset.metadata_v2 import ELEMENT_FILTERS

__all__ = ["ArrayCodec", "BytesCodec", "ChunkSpec", "CodecClass", "find_codec", "register_codec"]

CodecClass = type[ArrayCodec] | type[BytesCodec]

_BUILT_IN = {
    "bytes": "elements:Elements",
    "zchunkstore.record": "elements:Records",
    "vlen-utf8": "wrapped:Strings",
    "vlen-bytes": "wrapped:ByteStrings",
    "sharding_indexed": "sharding:Shard",
    "gzip": "compressors:Gzip",
    "numcodecs.gzip": "compressors:Gzip",
    "numcodecs.zlib": "compressors:Zlib",
    "numcodecs.bz2": "compressors:Bz2",
    "numcodecs.lzma": "compressors:Lzma",
    "numcodecs.lz4": "compressors:Lz4",
    "blosc": "blosc:Blosc",
    "numcodecs.blosc": "blosc:Blosc",
    "zstd": "zstd:Zstd",
    "numcodecs.zstd": "zstd:Zstd",
    "numcodecs.shuffle": "shuffle:Shuffle",
    "crc32c": "wrapped:Crc32c",
    "numcodecs.crc32c": "wrapped:Crc32c",
    "numcodecs.crc32": "wrapped:Crc32",
    "numcodecs.adler32": "wrapped:Adler32",
    "numcodecs.fletcher32": "wrapped:Fletcher32",
    "numcodecs.jenkins_lookup3": "wrapped:Lookup3",
    **{f"numcodecs.{name}": f"wrapped:{name.capitalize()}" for name in ELEMENT_FILTERS},
}
_registered: dict[str, CodecClass] = {}


def register_codec(name: str, codec: CodecClass) -> None:
    """Decode `name` with this class, as a `zchunkstore.codecs` entry point would."""
    _registered[name] = codec


@cache
def format_codec_names() -> list[str]:
    return [f"zchunkstore.{module.name}" for module in pkgutil.iter_modules(format_codecs.__path__)]


def find_codec(name: str) -> CodecClass:
    if name not in _registered:
        _registered[name] = pkgutil.resolve_name(_locate(name))
    return _registered[name]


def _locate(name: str) -> str:
    if name in _BUILT_IN:
        return f"{__name__}.{_BUILT_IN[name]}"
    if name in format_codec_names():
        return f"{format_codecs.__name__}.{name.removeprefix('zchunkstore.')}:CODEC"
    from importlib.metadata import entry_points

    for entry in entry_points(group="zchunkstore.codecs", name=name):
        return entry.value
    raise UnknownCodecError(
        f"the codec {name!r} is not known, so it is not run. Install the package that provides it"
    )
