"""Speed and memory of the pattern search."""
