"""The interfaces of the search, and its result collectors."""
