"""The array reader: selection, plan, fetch, decode."""
