"""Validation of scalar parameters. Each function returns the normalized value."""

import math
import numbers
import operator
from collections.abc import Collection
from typing import Any

from spm._validation.errors import InputError, Parameter
from spm._validation.messages import format_values, to_python_scalar


def is_finite(value: Any) -> bool:
    """`math.isfinite`, which is also False for an integer that overflows a float."""
    try:
        return math.isfinite(value)
    except OverflowError:
        return False


def is_real(value: Any) -> bool:
    """Whether `value` is a finite real number, excluding booleans."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and is_finite(value)


def check_integer(name: str, value: Any, minimum: float = 1, maximum: float = math.inf) -> int:
    """Require an integer in [minimum, maximum]. 5.0 is accepted, and True is not."""
    is_integer = isinstance(value, numbers.Integral) or (is_real(value) and value == int(value))
    if not is_integer or isinstance(value, bool) or not minimum <= value <= maximum:
        raise InputError(
            t"{Parameter(name, value)} must be an integer{_format_range(minimum, maximum)}."
        )
    return operator.index(int(value))


def check_real(
    name: str, value: Any, minimum: float = -math.inf, maximum: float = math.inf
) -> float:
    """Require a finite number in [minimum, maximum]. The float32 0.1 is returned as 0.1."""
    if not is_real(value) or not minimum <= value <= maximum:
        raise InputError(
            t"{Parameter(name, value)} must be a finite number{_format_range(minimum, maximum)}."
        )
    return float(value) if isinstance(value, numbers.Rational) else float(str(value))


def check_boolean(name: str, value: Any) -> bool:
    """Require True or False, as a Python or NumPy value."""
    if not isinstance(to_python_scalar(value), bool):
        raise InputError(t"{Parameter(name, value)} must be True or False.")
    return bool(value)


def check_choice[T](name: str, value: Any, choices: Collection[T]) -> T:
    """Require one of `choices`, which are strings or None."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise InputError(
            t"{Parameter(name, value)} must be one of {format_values(choices, len(choices))}."
        )
    return value  # type: ignore[return-value]


def _format_range(minimum: float, maximum: float) -> str:
    if maximum < math.inf:
        return f" from {minimum:,} to {maximum:,}"
    return f" of at least {minimum:,}" if minimum > -math.inf else ""
