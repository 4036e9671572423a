"""The ways of failing that only collections have."""

from zchunkstore.core.errors import ZChunkStoreError


class InvalidCollectionError(ZChunkStoreError):
    code = "invalid-collection"


class InvalidFilterError(ZChunkStoreError, ValueError):
    code = "invalid-filter"


class SchemaMismatchError(ZChunkStoreError, ValueError):
    code = "schema-mismatch"


class ViewStaleError(ZChunkStoreError):
    code = "view-stale"
