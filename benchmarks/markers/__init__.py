"""Results and speed of the marker-gene filters."""
