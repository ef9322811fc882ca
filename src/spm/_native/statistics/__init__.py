"""Per-gene statistics, independent of the search."""
