"""The scores of a signature from a version 1 model file, whose rules vote +1, -1 or 0."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spm.classify._rules import HOLDS, MISSING, REVERSED, STATES, TIED

_WEIGHTS_PER_UNIT = 2.0**30

_VOTES = np.zeros(len(STATES))
_VOTES[[HOLDS, REVERSED]] = 1, -1


def compute_vote_weights(
    mean_votes: NDArray[np.float64], states: NDArray[np.int8]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return integer weights as states x rules x classes, and divisors as samples x 1.

    A rule's weight for a class falls with the squared distance of its vote from the class's entry
    in `mean_votes`, classes x rules. The weights sum to 0 over the classes.
    """
    importances = np.abs(mean_votes - mean_votes.mean(axis=0)).max(axis=0)
    similarities = -((_VOTES[:, None, None] - mean_votes.T) ** 2) / 2 * importances[:, None]
    weights = np.round(
        (similarities - similarities.mean(axis=2, keepdims=True)) * _WEIGHTS_PER_UNIT
    )
    weights[MISSING] = 0
    is_measured = states != MISSING
    # A sample in which every rule is tied scores 0 for every class.
    has_order = (is_measured & (states != TIED)).any(axis=1)
    divisors = np.where(has_order, is_measured.sum(axis=1) * _WEIGHTS_PER_UNIT, np.inf)
    return weights, divisors[:, None]
