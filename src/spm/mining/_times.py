"""Converts event times and time bounds to ticks: the integers that native code compares."""

import datetime
import math
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spm._validation.errors import InputError, Parameter
from spm._validation.parameters import check_real

MAX_TICKS = 2**62  # a tick plus a bound fits in an int64
_MAX_EXACT_FLOAT = 2**51  # below this, scaling a decimal float and rounding it is exact
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

type TimeBound = float | str | datetime.timedelta | np.timedelta64


@dataclass(frozen=True)
class TimeScale:
    """Maps a tick to the time `(tick + origin) / ticks_per_unit`."""

    dtype: np.dtype[Any]  # of the original times
    origin: int = 0
    ticks_per_unit: Fraction = Fraction(1)  # per second for dates and durations
    timezone: Any = None  # of dates, which are stored in UTC
    rounded_times: NDArray[np.float64] | None = None  # sorted and distinct, if ticks are inexact

    def convert_bound(self, name: str, bound: Any) -> Fraction:
        """Validate a time bound, and return its exact number of ticks."""
        if self.dtype.kind in "mM":
            return _convert_to_seconds(name, bound) * self.ticks_per_unit
        if is_duration(bound):
            raise InputError(
                t"{Parameter(name, bound)} must be a number, because the database's times are "
                t"numbers. Use their unit."
            )
        number = check_real(name, bound, minimum=0)
        exact = int(bound) if isinstance(bound, int | np.integer) else Fraction(repr(number))
        return exact * self.ticks_per_unit

    def decode_times(self, ticks: NDArray[np.int64]) -> Any:
        """Return the times of `ticks` in their original type."""
        scaled = ticks + self.origin
        if self.dtype.kind == "f":
            if self.rounded_times is None:
                return _unscale_floats(scaled, self.ticks_per_unit)
            all_scaled = _scale_distinct_floats(self.rounded_times, self.ticks_per_unit)
            return self.rounded_times[all_scaled.searchsorted(scaled)]
        if self.timezone is None:
            return scaled.astype(self.dtype)
        import pandas as pd

        return pd.DatetimeIndex(scaled.view(self.dtype), tz="UTC").tz_convert(self.timezone).array

    def decode_durations(self, ticks: NDArray[np.int64]) -> NDArray[Any]:
        """Return differences of ticks as numbers, or as timedeltas for dates."""
        if self.dtype.kind in "mM":
            return ticks.view(f"m8[{np.datetime_data(self.dtype)[0]}]")
        return _unscale_floats(ticks, self.ticks_per_unit) if self.dtype.kind == "f" else ticks


def encode_times(
    times: NDArray[Any], timezone: Any = None
) -> tuple[NDArray[np.int64], TimeScale] | tuple[None, None]:
    """Convert numbers, datetime64 or timedelta64 values, none of them missing, to ticks.

    Floats are rounded to 15 significant digits of the largest one, so that 0.4 - 0.1 is exactly
    0.3. Distinct times have distinct ticks. The result is (None, None) for infinite times, and
    for times that span more than `MAX_TICKS`.
    """
    if not len(times):
        return None, None
    ticks_per_unit, rounded_times = Fraction(1), None
    if times.dtype.kind in "mM":
        times = _convert_to_supported_unit(times)
        ticks_per_unit = Fraction(_TICKS_PER_SECOND[np.datetime_data(times.dtype)[0]])
        scaled = times.view(np.int64)
    elif times.dtype.kind == "f":
        if not np.isfinite(times).all():
            return None, None
        times = _convert_to_float64(times)
        ticks_per_unit = _choose_decimal_scale(times)
        scaled = _scale_floats(times, ticks_per_unit)
        if not np.array_equal(_unscale_floats(scaled, ticks_per_unit), times):
            rounded_times, indices = np.unique(times, return_inverse=True)
            scaled = _scale_distinct_floats(rounded_times, ticks_per_unit)[indices]
    else:
        scaled = times
    origin, maximum = int(scaled.min()), int(scaled.max())
    if maximum - origin >= MAX_TICKS or maximum >= 2**63:
        return None, None
    ticks = np.subtract(scaled, origin, dtype=np.int64, casting="unsafe")
    return ticks, TimeScale(times.dtype, origin, ticks_per_unit, timezone, rounded_times)


def is_duration(value: Any) -> bool:
    """Whether `value` has one of the types of a time bound for dates."""
    return isinstance(value, str | datetime.timedelta | np.timedelta64)


def _convert_to_supported_unit(times: NDArray[Any]) -> NDArray[Any]:
    unit = np.datetime_data(times.dtype)[0]
    if unit not in _TICKS_PER_SECOND:
        return times.astype(f"{times.dtype.kind}8[s]")
    integers = times.view(np.int64)
    is_too_wide = int(integers.max()) - int(integers.min()) >= MAX_TICKS  # 146 years, in ns
    if unit == "ns" and is_too_wide and not (integers % 1000).any():
        return times.astype(f"{times.dtype.kind}8[us]")
    return times


def _convert_to_float64(times: NDArray[Any]) -> NDArray[np.float64]:
    """Widen through the shortest decimal representation: the float32 0.1 becomes 0.1."""
    if times.dtype.itemsize >= 8:
        return times.astype(np.float64, copy=False)
    distinct_times, indices = np.unique(times, return_inverse=True)
    return distinct_times.astype(str).astype(np.float64)[indices]


def _choose_decimal_scale(times: NDArray[np.float64]) -> Fraction:
    magnitude = max(-times.min(), times.max())
    if magnitude < MAX_TICKS and np.array_equal(times, np.rint(times)):
        return Fraction(1)
    return Fraction(10) ** min(22, math.floor(math.log10(_MAX_EXACT_FLOAT) - math.log10(magnitude)))


def _scale_floats(times: NDArray[np.float64], ticks_per_unit: Fraction) -> NDArray[np.int64]:
    return np.rint(times * float(ticks_per_unit)).astype(np.int64)


def _scale_distinct_floats(
    sorted_times: NDArray[np.float64], ticks_per_unit: Fraction
) -> NDArray[np.int64]:
    """Scale and round, then separate equal results by one tick each."""
    indices = np.arange(len(sorted_times))
    return np.maximum.accumulate(_scale_floats(sorted_times, ticks_per_unit) - indices) + indices


def _unscale_floats(scaled: NDArray[np.int64], ticks_per_unit: Fraction) -> NDArray[np.float64]:
    return scaled / float(ticks_per_unit)


def _convert_to_seconds(name: str, bound: Any) -> Fraction:
    import pandas as pd

    # pandas would read a number without a unit as nanoseconds.
    has_unit = is_duration(bound) and not re.fullmatch(r"[\d\s.,+-]*", str(bound))
    # pandas would read "1,5h" as 15 hours, and the ISO 8601 month "P1M" as a minute.
    is_misread = isinstance(bound, str) and re.search(r"\d,\d|P[^T]*M", bound)
    try:
        duration = pd.Timedelta(bound) if has_unit and not is_misread else pd.NaT
    except ValueError, OverflowError:
        duration = pd.NaT
    if not isinstance(duration, pd.Timedelta) or "generic" in str(bound):
        raise InputError(
            t"{Parameter(name, bound)} must be a duration with a unit, such as '90min', '12h' or "
            t"'7D', because the database's times are dates."
        )
    ticks = int(duration.to_timedelta64().astype(np.int64))
    if ticks < 0:
        raise InputError(t"{Parameter(name, bound)} must not be negative.")
    return Fraction(ticks, _TICKS_PER_SECOND[duration.unit])
