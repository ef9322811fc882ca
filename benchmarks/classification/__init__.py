"""Accuracy and fit time of the classifiers."""
