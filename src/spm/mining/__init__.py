"""Databases, patterns, mining and ranking."""
