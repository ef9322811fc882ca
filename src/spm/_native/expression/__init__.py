"""The projections for expression data."""
