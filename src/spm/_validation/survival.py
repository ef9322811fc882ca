"""Validates a right-censored survival outcome and joins it to the samples."""

import re
import warnings
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm._validation.errors import InputError, InputWarning, InterfaceText, Parameter
from spm._validation.frames import convert_to_pandas, get_sample_ids, is_pandas
from spm._validation.identifiers import resolve_identifiers
from spm._validation.labels import align_by_id
from spm._validation.messages import format_values
from spm._validation.missing_values import is_missing_label

_ID_HEADERS = ("sample", "sampleid", "id")
# A header has a role if it contains one of these words, as OS_MONTHS and vital.status do.
_TIME_WORDS = frozenset({"time", "futime", "duration", "days", "weeks", "months", "years"})
_EVENT_WORDS = frozenset({"event", "status", "fustat", "death", "dead", "deceased"})
# Among more than two columns, a header with any other word, such as er_status, is a covariate.
_OUTCOME_WORDS = (
    _TIME_WORDS
    | _EVENT_WORDS
    | {"os", "dss", "dfs", "rfs", "dmfs", "mfs", "pfs", "efs", "dfi", "pfi", "e", "t"}
    | {"overall", "survival", "surv", "vital", "disease", "specific", "free", "distant"}
    | {"relapse", "recurrence", "progression", "metastasis", "observed", "indicator"}
    | {"follow", "up", "followup", "fu", "last", "to", "in", "of", "is"}
)
# Under these headers, 1 means an event in some data sets and no event in others.
_INVERTED_WORDS = frozenset(
    {"cens", "censor", "censored", "censoring", "cnsr", "alive", "living", "survived", "survivor"}
)
_INVERTED_SUFFIX = re.compile(r"(survival|free)\W*$", re.IGNORECASE)
# Times are missing by outcome if at least this many samples, and this fraction, of one have none.
_MIN_UNTIMED_COUNT = 5
_MIN_UNTIMED_FRACTION = 0.9

_EVENT_CODES = frozenset(
    {"true", "t", "yes", "y", "event", "dead", "deceased", "died", "death", "metastasis"}
    | {"relapse", "relapsed", "recurred", "recurrence", "progressed", "progression"}
    | {"recurred/progressed"}
)
_CENSORED_CODES = frozenset(
    {"false", "f", "no", "n", "no event", "alive", "living", "censored", "diseasefree"}
    | {"disease free", "disease-free", "no relapse", "no recurrence", "no metastasis"}
)
_BOOLEAN_CODES = frozenset({"true", "t", "yes", "y", "false", "f", "no", "n"})
_NUMBERED_CODE = re.compile(r"([01])\s*:.*")  # cBioPortal's 1:DECEASED


class SurvivalOutcome(NamedTuple):
    """One entry per sample. A sample with a missing time or event has time NaN and event False."""

    times: NDArray[np.float64]
    events: NDArray[np.bool_]  # False: censored
    time_name: str = "time"
    event_name: str = "event"

    @property
    def is_known(self) -> NDArray[np.bool_]:
        """The mask of the samples that have an outcome."""
        return ~np.isnan(self.times)


def check_survival_outcome(
    y: Any, samples: Sequence[Hashable] | None, n_samples: int, name: str = "y"
) -> SurvivalOutcome:
    """Validate a data frame or structured array of times and events, in the order of `samples`.

    It is joined as in `join_sample_table`. Samples without an outcome are reported in a warning.
    `name` is the parameter that error messages refer to.
    """
    if not is_survival_outcome(y):
        raise InputError(
            t"{Parameter(name)} should be a data frame with time and event columns, or "
            t"scikit-survival's structured array, not this {type(y).__name__}."
        )
    table = join_sample_table(y, samples, n_samples, name)
    time_name, event_name = _find_columns(table, name)
    times = _parse_times(table[time_name])
    events = _parse_events(table[event_name])
    _check_both_outcomes_have_times(times, events, time_name)
    times[np.isnan(events)] = np.nan
    if (is_invalid := (times < 0) | np.isinf(times)).any():
        ids = table.index if samples is None else np.fromiter(samples, object)
        raise ValueError(
            f"Survival times must be finite and not negative, but column {time_name!r} has "
            f"{format_values(times[is_invalid])} for samples {format_values(ids[is_invalid])}. "
            "Correct these times, or mark them as missing."
        )
    is_known = ~np.isnan(times)
    outcome = SurvivalOutcome(times, is_known & (events == 1), str(time_name), str(event_name))
    if not outcome.events.any():
        raise ValueError(
            f"Column {event_name!r} has no events among the {is_known.sum():,} samples with a "
            "survival time. At least one event is required; code it as 1 or True."
        )
    if n_missing := int((~is_known).sum()):
        message = f"{n_missing} of {n_samples} samples have no time or event and are left out."
        warnings.warn(InputWarning(message), stacklevel=3)
    return outcome


def convert_sample_table(value: Any) -> tuple[Any, bool]:
    """Convert to a pandas frame, and return whether its index contains sample ids.

    The ids are a pandas index, or a column such as `sample`, which then becomes the index.
    """
    import pandas as pd

    value = convert_to_pandas(value)
    table = pd.DataFrame(value)
    id_headers = [h for h in table.columns if re.sub(r"[\W_]", "", str(h).lower()) in _ID_HEADERS]
    if len(id_headers) == 1 and table.index.name is None and table.index.dtype.kind == "i":
        return table.set_index(id_headers[0]), True
    return table, get_sample_ids(value) is not None


def join_sample_table(
    value: Any, samples: Sequence[Hashable] | None, n_samples: int, name: str
) -> Any:
    """Return a pandas frame with a row per sample: by id if both sides have ids, or by position."""
    table, has_ids = convert_sample_table(value)
    if samples is not None and (header := _find_id_column(table, samples)) is not None:
        table, has_ids = table.set_index(header), True
    if has_ids and samples is not None:
        table = align_by_id(table, samples, name)
    if len(table) != n_samples:
        raise InputError(t"{Parameter(name)} has {len(table):,} rows for {n_samples:,} samples.")
    return table


def is_survival_outcome(y: Any) -> bool:
    """Whether `y` has the form of an outcome: a structured array, or a frame of several columns."""
    y = convert_to_pandas(y)
    if isinstance(y, np.ndarray):
        return y.dtype.names is not None and y.ndim == 1
    return is_pandas(y, "DataFrame") and y.shape[1] > 1


def _find_id_column(table: Any, samples: Sequence[Hashable]) -> Hashable | None:
    """Return the header of a column with text ids of `samples`, if the index has row numbers."""
    if table.index.dtype.kind != "i":
        return None
    ids = [sample for sample in samples if isinstance(sample, str) and not sample.isdigit()]
    match_counts = {
        header: (resolve_identifiers(ids, column.tolist()) >= 0).sum()
        for header, column in table.items()
        if ids and column.dtype.kind == "O"
    }
    header = max(match_counts, key=match_counts.__getitem__, default=None)
    return header if match_counts.get(header, 0) > len(ids) / 2 else None


def _check_both_outcomes_have_times(
    times: NDArray[np.float64], events: NDArray[np.float64], time_name: Hashable
) -> None:
    """Raise for a column such as days_to_death: dropping its missing values biases the result."""
    is_untimed = np.isnan(times)
    for code, description in enumerate(["censored samples", "samples with an event"]):
        has_code = events == code
        untimed_count = (is_untimed & has_code).sum()
        min_count = max(_MIN_UNTIMED_COUNT, _MIN_UNTIMED_FRACTION * has_code.sum())
        other_is_untimed = is_untimed[events == 1 - code]
        if untimed_count >= min_count and 2 * other_is_untimed.sum() < len(other_is_untimed):
            raise ValueError(
                f"Column {time_name!r} has no time for {untimed_count:,} of the "
                f"{has_code.sum():,} {description}. Pass one column with the time of the event, "
                "or of the last follow-up for a censored sample."
            )


def _split_words(header: Hashable) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(header))}


def _find_columns(table: Any, name: str) -> tuple[Hashable, Hashable]:
    """Return the time and event headers. Of two columns, one known header decides both."""
    headers = table.columns.tolist()
    boolean_headers = [h for h, dtype in table.dtypes.items() if dtype.kind == "b"]
    candidates = [h for h in headers if len(headers) == 2 or _split_words(h) <= _OUTCOME_WORDS]
    time_headers = [h for h in headers if str(h).strip().lower() == "time"] or [
        h for h in candidates if _split_words(h) & _TIME_WORDS and h not in boolean_headers
    ]
    event_headers = [h for h in headers if str(h).strip().lower() == "event"] or [
        h for h in candidates if _split_words(h) & _EVENT_WORDS and h not in time_headers
    ]
    if len(headers) == 2:
        if not time_headers and not event_headers:
            event_headers = boolean_headers
        if len(time_headers) == 1:
            event_headers = [h for h in headers if h not in time_headers]
        elif len(event_headers) == 1:
            time_headers = [h for h in headers if h not in event_headers]
    if len(time_headers) != 1 or len(event_headers) != 1 or time_headers == event_headers:
        remedy = InterfaceText("Name them 'time' and 'event'.", "Pass --time and --event.")
        raise InputError(
            t"{Parameter(name)} must have one time column and one event column, but has "
            t"{format_values(headers, 10)}. {remedy}"
        )
    return time_headers[0], event_headers[0]


def _parse_times(column: Any) -> NDArray[np.float64]:
    """Convert to floats; durations become days."""
    import pandas as pd

    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    if column.dtype.kind in "iuf":
        times = column.to_numpy(float, na_value=np.nan, copy=True)
        return np.where(times == -666, np.nan, times)  # GCT's missing-value code
    cells = pd.Series([None if is_missing_label(x) else str(x) for x in column], dtype=object)
    numbers = pd.to_numeric(cells, errors="coerce")
    if (is_invalid := numbers.isna() & cells.notna()).any():
        raise ValueError(
            f"The time column {column.name!r} must contain numbers, but has "
            f"{format_values(cells[is_invalid].unique())}. Pass each sample's duration of "
            "follow-up, in one unit."
        )
    return numbers.to_numpy(float, na_value=np.nan, copy=True)


def _parse_events(column: Any) -> NDArray[np.float64]:
    """Convert to 1 for an event, 0 for a censored time and NaN for a missing value."""
    cells = [None if is_missing_label(x) else " ".join(str(x).lower().split()) for x in column]
    codes = {cell: _parse_event(cell) for cell in set(cells) if cell is not None}
    if set(codes.values()) in ({1, 2}, {2}):
        raise ValueError(
            f"The event column {column.name!r} is coded as 1 and 2, and either could be the event. "
            "Recode it as 1 for an event and 0 for a censored time."
        )
    if invalid_cells := sorted(cell for cell, code in codes.items() if code not in (0, 1)):
        raise ValueError(
            f"The event column {column.name!r} has the values {format_values(invalid_cells)}. "
            "Recode it as 1 for an event and 0 for a censored time."
        )
    has_descriptions = all(re.search("[a-z]", x) and x not in _BOOLEAN_CODES for x in codes)
    header = str(column.name)
    may_be_inverted = _split_words(header) & _INVERTED_WORDS or _INVERTED_SUFFIX.search(header)
    if may_be_inverted and not has_descriptions:
        raise ValueError(
            f"Column {column.name!r} may mark either events or censored times. Rename it to "
            "'event', coded as 1 for an event and 0 for a censored time."
        )
    return np.array([np.nan if cell is None else codes[cell] for cell in cells], float)


def _parse_event(cell: str) -> float:
    if cell in _EVENT_CODES or cell in _CENSORED_CODES:
        return float(cell in _EVENT_CODES)
    match = _NUMBERED_CODE.fullmatch(cell)
    try:
        return float(match[1] if match else cell)
    except ValueError:
        return np.nan
