"""Input validation and normalization, for every layer."""
