"""The data model of the standard. Nothing here does I/O."""
