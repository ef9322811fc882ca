"""Has only C-level functions."""
