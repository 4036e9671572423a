"""The `zchunkstore` command."""
