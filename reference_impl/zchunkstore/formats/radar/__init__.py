"""Weather radar. Each sweep is a group `sweep_N`, and each of its moments an array."""
