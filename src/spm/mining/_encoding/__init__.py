"""The encodings of a database that the native search reads."""
