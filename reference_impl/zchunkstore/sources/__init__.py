"""Bytes from a file or URL, checked against what was indexed."""
