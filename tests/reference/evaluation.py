"""Brute-force versions of the evaluation statistics."""

from itertools import permutations

import numpy as np


def count_concordant_pairs(times, events, risks):
    """The number of concordant pairs, and of comparable pairs, that contain each sample."""
    concordant_counts, pair_counts = np.zeros((2, len(times)))
    for i, j in permutations(range(len(times)), 2):
        is_earlier = times[i] < times[j] or (times[i] == times[j] and not events[j])
        if events[i] and is_earlier and not np.isnan(risks[i] + risks[j]):
            concordant_counts[[i, j]] += (1 + np.sign(risks[i] - risks[j])) / 2
            pair_counts[[i, j]] += 1
    return concordant_counts, pair_counts
