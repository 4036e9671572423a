"""Why references cannot be brought in, or given out."""

from zchunkstore.core.errors import ZChunkStoreError


class InvalidReferencesError(ZChunkStoreError):
    code = "invalid-references"


class NotExportableError(ZChunkStoreError):
    code = "not-exportable"
