"""The codec `zchunkstore.NAME` is `CODEC` in this package's module NAME."""
