"""Benchmarks of the validation statistics."""
