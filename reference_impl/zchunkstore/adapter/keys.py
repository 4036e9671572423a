"""Operations on the keys of the store."""

from functools import partial

from zchunkstore.adapter.options import opened
from zchunkstore.store import FileChunkStore
from zchunkstore_conformance.zarr_stores import key_operations

PROFILES = ("ranges",)
OPERATIONS = key_operations(partial(opened, FileChunkStore))
