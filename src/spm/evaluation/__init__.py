"""Validation of classifiers: repeated hold-out, cross-validation, new cohorts and stability."""
