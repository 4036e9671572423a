"""What generators build cases from."""
