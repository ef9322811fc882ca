"""Native parts of the beam search and of the exact join."""
