"""Calibrates a signature's class probabilities on out-of-fold scores."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import softmax

# The lower bound keeps the order of the probabilities when the rules predict nothing.
_MIN_INVERSE_TEMPERATURE = 1e-3
_MAX_INVERSE_TEMPERATURE = 1e3


def fit_inverse_temperature(scores: NDArray[np.float64], class_indices: NDArray[np.intp]) -> float:
    """Return the factor on `scores` whose softmax has the least class-balanced log loss.

    With one factor for all classes, the most probable class is the predicted one. The labels are
    smoothed as in Platt's method, so that a few correct predictions do not imply certainty.
    """
    if not len(scores):
        return 1.0
    sample_weights = 1 / np.bincount(class_indices)[class_indices]
    effective_sample_count = sample_weights.sum() ** 2 / (sample_weights**2).sum()
    label_smoothing = 1 / (2 + effective_sample_count)
    true_scores = scores[np.arange(len(scores)), class_indices]
    other_scores = (scores.sum(axis=1) - true_scores) / (scores.shape[1] - 1)
    target_scores = (1 - label_smoothing) * true_scores + label_smoothing * other_scores

    def compute_gradient(inverse_temperature: float) -> float:
        expected_scores = (softmax(inverse_temperature * scores, axis=1) * scores).sum(axis=1)
        return float((expected_scores - target_scores) @ sample_weights)

    if compute_gradient(_MIN_INVERSE_TEMPERATURE) >= 0:
        return _MIN_INVERSE_TEMPERATURE
    if compute_gradient(_MAX_INVERSE_TEMPERATURE) <= 0:
        return _MAX_INVERSE_TEMPERATURE
    return brentq(compute_gradient, _MIN_INVERSE_TEMPERATURE, _MAX_INVERSE_TEMPERATURE)
