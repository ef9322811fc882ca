"""Marker genes: information gain, the Biomarker Identifier, tiers and pathways."""
