"""Harrell's concordance index (C-index) of risk scores, in O(n log n).

A pair of samples is comparable if one has an event before the other's time, or at the time at
which the other is censored. It is concordant if that sample has the higher risk; equal risks
count one half.
"""

import numpy as np
from numpy.typing import NDArray


def compute_concordance_index(
    times: NDArray[np.float64], events: NDArray[np.bool_], risks: NDArray[np.float64]
) -> float:
    """Return the concordant fraction of the comparable pairs, or NaN if there are none.

    Samples with a NaN time or risk are ignored.
    """
    concordant_counts, pair_counts = count_concordant_pairs(times, events, risks)
    return float(concordant_counts.sum() / pair_counts.sum()) if pair_counts.any() else np.nan


def count_concordant_pairs(
    times: NDArray[np.float64], events: NDArray[np.bool_], risks: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the number of concordant pairs, and of comparable pairs, that contain each sample."""
    times, events, risks = np.asarray(times), np.asarray(events, bool), np.asarray(risks, float)
    concordant_counts, pair_counts = np.zeros((2, len(times)))
    rows = np.flatnonzero(~np.isnan(times) & ~np.isnan(risks))
    # A pair is comparable if the sample with the lower key has an event.
    keys = 2 * np.unique(times[rows], return_inverse=True)[1] + ~events[rows]
    order = np.argsort(keys)
    rows, keys = rows[order], keys[order]
    ranks = np.unique(risks[rows], return_inverse=True)[1]
    is_event = events[rows]

    # Each event against the samples after it: a prefix of the reversed order.
    later_counts = len(rows) - np.searchsorted(keys, keys[is_event], side="right")
    concordant_counts[rows[is_event]] = _count_lower(ranks[::-1], later_counts, ranks[is_event])
    pair_counts[rows[is_event]] = later_counts
    # Each sample against the events before it.
    earlier_counts = np.searchsorted(keys[is_event], keys)
    concordant_counts[rows] += earlier_counts - _count_lower(ranks[is_event], earlier_counts, ranks)
    pair_counts[rows] += earlier_counts
    return concordant_counts, pair_counts


def _count_lower(
    values: NDArray[np.intp], stops: NDArray[np.intp], bounds: NDArray[np.intp]
) -> NDArray[np.float64]:
    """For each query i, count the `values[:stops[i]]` below `bounds[i]`; equal ones count half.

    This is a range query on a wavelet matrix. Each pass partitions the values by one bit, and
    narrows each query's range to the values that equal its bound in the bits seen so far.
    """
    starts = np.zeros_like(stops)
    counts = np.zeros(len(stops))
    n_bits = int(max(values.max(initial=0), bounds.max(initial=0))).bit_length()
    for bit in reversed(range(n_bits)):
        is_zero = (values >> bit) & 1 == 0
        zero_counts = np.concatenate([[0], np.cumsum(is_zero)])
        start_zeros, stop_zeros = zero_counts[starts], zero_counts[stops]
        is_set = (bounds >> bit) & 1 == 1
        counts += is_set * (stop_zeros - start_zeros)
        starts = np.where(is_set, zero_counts[-1] + starts - start_zeros, start_zeros)
        stops = np.where(is_set, zero_counts[-1] + stops - stop_zeros, stop_zeros)
        values = np.concatenate([values[is_zero], values[~is_zero]])
    return counts + (stops - starts) / 2
