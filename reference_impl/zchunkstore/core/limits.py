"""Sizes past which input is refused. The spec states the same figures."""

MAX_INTEGER = 2**53 - 1
MAX_DOCUMENT_BYTES = 256 * 2**20
MAX_NESTING = 64
MAX_DIMENSIONS = 32
MAX_LISTED = 2**24
"""Chunks or nodes that have to be found by listing, or by trying each."""
MAX_DECODED_BYTES = 2**31
"""The most that is decoded in one piece. Uncompressed chunks and shards may be larger."""
