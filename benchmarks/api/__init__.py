"""Time and memory of the public functions and commands."""
