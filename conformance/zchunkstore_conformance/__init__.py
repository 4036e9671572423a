"""The conformance runner. It never imports the reference."""
