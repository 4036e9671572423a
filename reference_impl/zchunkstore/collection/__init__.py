"""Partitioned collections and views, in the format of zcollection. See docs/collections.md."""

from zchunkstore.core.errors import needs_extra

with needs_extra("xarray"):
    from zchunkstore.collection.collection import Collection, create_collection, open_collection
    from zchunkstore.collection.errors import (
        InvalidCollectionError,
        InvalidFilterError,
        SchemaMismatchError,
        ViewStaleError,
    )
    from zchunkstore.collection.partitioning import Date, GroupedSequence, Sequence
    from zchunkstore.collection.views import View, create_view, open_view

__all__ = [
    "Collection",
    "Date",
    "GroupedSequence",
    "InvalidCollectionError",
    "InvalidFilterError",
    "SchemaMismatchError",
    "Sequence",
    "View",
    "ViewStaleError",
    "create_collection",
    "create_view",
    "open_collection",
    "open_view",
]
