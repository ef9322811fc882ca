"""The projection for ordinary sequence databases."""
