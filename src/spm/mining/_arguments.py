"""Validates the numeric parameters of a search."""

import math
from typing import Any

from spm._validation.errors import InputError, Parameter
from spm._validation.parameters import check_integer, check_real

PATTERN_LIMIT = 100_000_000
WORK_LIMIT = 10_000_000_000
UNBOUNDED = 2**31 - 1


def check_bound(name: str, value: Any) -> int:
    """Return a positive integer for native code. None becomes `UNBOUNDED`."""
    return UNBOUNDED if value is None else min(check_integer(name, value), UNBOUNDED)


def check_limit(name: str, value: Any) -> float:
    """Return a positive integer. None becomes infinity."""
    return math.inf if value is None or value == math.inf else check_integer(name, value)


def count_for_support(min_support: Any, n_samples: int) -> int:
    """Return the lowest count whose fraction of `n_samples` is at least `min_support`."""
    fraction = check_real("min_support", min_support)
    if not 0 < fraction <= 1:
        raise InputError(
            t"{Parameter('min_support', min_support)} must be a fraction of the samples, above 0 "
            t"and at most 1. For a number of samples, use {Parameter('min_count')}."
        )
    return max(1, math.ceil(fraction * n_samples * (1 - 1e-14)))  # 0.07 * 100 rounds to above 7


def resolve_min_count(min_support: Any, min_count: Any, n_samples: int) -> int:
    """Return the support threshold as a count. Exactly one of the two parameters must be set."""
    if (min_support is None) == (min_count is None):
        raise InputError(
            t"Pass either {Parameter('min_support')} (a fraction of the samples) or "
            t"{Parameter('min_count')} (a number of samples)."
        )
    if min_count is None:
        return count_for_support(min_support, n_samples)
    if isinstance(min_count, float) and 0 < min_count < 1:
        raise InputError(
            t"{Parameter('min_count', min_count)} must be a number of samples. For a fraction, use "
            t"{Parameter('min_support', min_count)}."
        )
    return check_bound("min_count", min_count)
