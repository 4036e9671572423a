"""The programs that write fixtures/. None of them imports the reference."""
