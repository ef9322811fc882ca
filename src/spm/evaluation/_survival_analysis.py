"""Relates predicted classes or risk scores to a survival outcome."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from spm._validation.errors import InputError, InputWarning, Parameter
from spm._validation.labels import Labels, get_class_keys
from spm._validation.messages import format_values
from spm._validation.survival import check_survival_outcome
from spm.classify._concordance import count_concordant_pairs
from spm.evaluation import _cox
from spm.evaluation._calls import convert_calls, infer_data_kind, require_distinct_samples
from spm.evaluation._intervals import INTERVAL_COLUMNS, NORMAL_QUANTILE, Sampling
from spm.evaluation._survival_result import estimate_c_index
from spm.evaluation._text import format_survival_analysis

_RISK_TERM = "risk score, per SD"
_MAX_INTEGER_CLASSES = 10


@dataclass(frozen=True, eq=False, repr=False)
class SurvivalAnalysis:
    """The result of `analyze_survival`. Print it for a summary.

    Attributes
    ----------
    hazard_ratios : DataFrame
        A row per term of the Cox model, the prediction's first: `hazard_ratio`, its 95% bounds
        `lower` and `upper`, `p_value`, and a `note` that names the cause if there is no estimate.
    unadjusted_hazard_ratios : DataFrame
        The same for the model without covariates.
    p_value : float
        The p-value of the log-rank test between the groups; NaN if there is one group.
    confidence_intervals : DataFrame
        The `estimate` and the 95% bounds `lower` and `upper` of `c_index`.
    groups : DataFrame
        A row per group, the reference first: `n_samples`, `n_events` and `median_time`.
    kaplan_meier : DataFrame
        A row per `group` and `time`: `n_at_risk`, `n_events`, `n_censored`, and `survival` with its
        pointwise 95% bounds `lower` and `upper`.
    samples : DataFrame
        The `time`, `event` and `group` of each analyzed sample, and its `risk_score` if any.
    covariates : list of str
        The names of the covariates in the adjusted model.
    n_adjusted, n_dropped : int
        The number of samples in the adjusted model, and that without a prediction or an outcome.
    time_name, event_name : str
        The columns of the outcome.
    data : str
        "validation", "training" or "unverified", as in `Evaluation`.
    """

    hazard_ratios: pd.DataFrame
    unadjusted_hazard_ratios: pd.DataFrame
    p_value: float
    confidence_intervals: pd.DataFrame
    groups: pd.DataFrame
    kaplan_meier: pd.DataFrame
    samples: pd.DataFrame
    covariates: list[str]
    n_adjusted: int
    n_dropped: int
    time_name: str
    event_name: str
    data: str

    @property
    def c_index(self) -> float:
        """Harrell's C-index of the risk scores or the classes.

        Classes such as "low" and "high" have that order of risk. Others are ordered by their
        hazards in this cohort.
        """
        return float(self.confidence_intervals["estimate"].iloc[0])

    def count_at_risk(self, times: Any) -> pd.DataFrame:
        """Return the number of samples at risk, as groups x times.

        Parameters
        ----------
        times : array-like
            Times in the unit of the outcome.
        """
        times = pd.Index(np.atleast_1d(times), name="time")
        is_at_risk = self.samples["time"].to_numpy()[:, None] >= times.to_numpy()
        groups = self.samples["group"].to_numpy()
        counts = [is_at_risk[groups == name].sum(axis=0) for name in self.groups.index]
        return pd.DataFrame(counts, self.groups.index, times)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables by name. The names differ from those of an `Evaluation`."""
        tables = {"hazard_ratios": self.hazard_ratios}
        if self.covariates:
            tables["unadjusted_hazard_ratios"] = self.unadjusted_hazard_ratios
        log_rank = pd.DataFrame({"estimate": self.p_value}, ["log_rank_p_value"])
        return tables | {
            "survival_summary": pd.concat([self.confidence_intervals, log_rank]).rename_axis(
                "measure"
            ),
            "survival_groups": self.groups,
            "kaplan_meier": self.kaplan_meier.set_index("group"),
        }

    def __repr__(self) -> str:
        return format_survival_analysis(self)


def analyze_survival(
    calls: Any, outcome: Any, covariates: Any = None, *, reference: Any = None
) -> SurvivalAnalysis:
    """Test whether predicted classes or risk scores are associated with survival.

    Samples without a prediction or an outcome are dropped with a warning. Samples with a missing
    covariate are dropped from the adjusted Cox model only.

    Parameters
    ----------
    calls : data frame or array-like
        The table from ``model.calls(X)``, or one class or risk score per sample. Numbers are risk
        scores if they include a fraction or more than 10 distinct values. Risk scores have one
        hazard ratio, per standard deviation; their groups are the table's `risk_group`, or the two
        sides of their median.
    outcome : data frame or structured array
        The time and event of each sample. A pandas frame is joined by sample id.
    covariates : data frame, optional
        Variables to adjust the hazard ratios for, joined by sample id. A numeric column has one
        hazard ratio per unit. Any other has one per level, against its first level.
    reference : label, optional
        The class that the others are compared with. The default is the first in category order or
        sorted order; "low" and "good" precede "high" and "poor".
    """
    table, ids = convert_calls(calls)
    require_distinct_samples(ids, "calls")
    survival = check_survival_outcome(outcome, ids, len(table), "outcome")
    risks = _get_risk_scores(table)
    predictions = table["call"] if risks is None else pd.Series(risks)
    has_prediction = (
        _cox.encode_levels(predictions).codes >= 0 if risks is None else ~np.isnan(risks)
    )
    if not has_prediction.all():
        message = f"{(~has_prediction).sum()} of {len(table)} samples have no prediction"
        warnings.warn(InputWarning(f"{message} and are left out."), stacklevel=2)
    rows = np.flatnonzero(has_prediction & survival.is_known)
    times, events = survival.times[rows], survival.events[rows]
    if not events.any():
        raise ValueError(f"outcome has no events among the {len(rows)} samples with a prediction.")
    if covariates is None:
        covariates = pd.DataFrame(index=range(len(table)))
    else:
        covariates = _cox.join_covariates(covariates, ids, len(table))
    covariates = _drop_constant_covariates(covariates.iloc[rows])
    is_complete = _find_complete_cases(covariates, events)
    table, risks = table.iloc[rows], None if risks is None else risks[rows]

    groups = _encode_groups(table, risks, reference)
    if risks is None:
        terms = _cox.build_indicators(groups)
    else:
        terms = {_RISK_TERM: risks / (pd.Series(risks).std() or 1)}
    unadjusted = adjusted = _cox.fit_cox_model(times, events, terms)
    if covariates.shape[1]:
        terms = {name: values[is_complete] for name, values in terms.items()}
        terms |= _cox.encode_covariates(covariates[is_complete])
        adjusted = _cox.fit_cox_model(times[is_complete], events[is_complete], terms)
    for term, note in adjusted["note"][adjusted["note"] != ""].items():
        warnings.warn(InputWarning(f"The hazard ratio of {term!r} is {note}."), stacklevel=2)

    columns = {"time": times, "event": events, "group": groups.classes[groups.codes]}
    samples = pd.DataFrame(columns, table.index.to_flat_index().rename("sample"))
    if risks is None:
        risks = _estimate_class_risks(times, events, groups, unadjusted)
    else:
        samples["risk_score"] = risks
    sampling = Sampling(np.arange(len(rows)), np.arange(len(rows)))
    c_index = estimate_c_index(*count_concordant_pairs(times, events, risks), events, sampling)
    curves = {
        name: _estimate_survival_curve(times[groups.codes == code], events[groups.codes == code])
        for code, name in enumerate(groups.classes.tolist())
    }
    return SurvivalAnalysis(
        adjusted,
        unadjusted,
        _compute_log_rank_p_value(times, events, groups.codes),
        pd.DataFrame([c_index], pd.Index(["c_index"], name="measure"), INTERVAL_COLUMNS),
        pd.DataFrame(list(map(_summarize_curve, curves.values())), pd.Index(curves, name="group")),
        pd.concat(curves, names=["group"]).reset_index("group").reset_index(drop=True),
        samples,
        covariates.columns.tolist(),
        int(is_complete.sum()),
        len(survival.times) - len(rows),
        survival.time_name,
        survival.event_name,
        infer_data_kind(table)[0],
    )


def _get_risk_scores(table: pd.DataFrame) -> NDArray[np.float64] | None:
    """Return the risk scores, or None if the predictions are classes."""
    if "risk_score" in table.columns:
        risks = table["risk_score"].to_numpy(float, na_value=np.nan)
    elif "call" not in table.columns:
        raise ValueError(
            f"calls has no 'call' or 'risk_score' column, only {format_values(table.columns)}. "
            "Pass the table from model.calls(X), or one class or risk score per sample."
        )
    elif table.shape[1] > 1 or (column := table["call"].infer_objects()).dtype.kind not in "iuf":
        return None
    else:
        risks = column.to_numpy(float, na_value=np.nan)
        values = np.unique(risks[~np.isnan(risks)])
        if len(values) <= _MAX_INTEGER_CLASSES and (values == np.round(values)).all():
            return None
    if np.isinf(risks).any():
        raise ValueError("calls has an infinite risk score. Replace it with a number or NaN.")
    return risks


def _encode_groups(
    table: pd.DataFrame, risks: NDArray[np.float64] | None, reference: Any
) -> Labels:
    if risks is None:
        column = table["call"]
    elif "risk_group" in table.columns:
        column = table["risk_group"]
    else:
        median = np.median(risks)
        is_high = risks > median if median < risks.max() else risks >= median
        column = pd.Series(np.where(is_high, "high", "low"))
    groups = _cox.encode_levels(column)
    if len(groups.classes) > _cox.MAX_LEVELS:
        raise ValueError(
            f"calls has {len(groups.classes):,} classes, such as "
            f"{format_values(groups.classes, 3)}, and the limit is {_cox.MAX_LEVELS}. "
            "Pass risk scores as numbers."
        )
    if reference is None:
        return groups
    keys = get_class_keys([*groups.classes.tolist(), reference])
    is_other = [keys[name] != keys[reference] for name in groups.classes.tolist()]
    if all(is_other):
        raise InputError(
            t"{Parameter('reference', reference)} is not among the predicted groups "
            t"({format_values(groups.classes)})."
        )
    return _cox.reorder_levels(groups, np.argsort(is_other, kind="stable"))


def _drop_constant_covariates(covariates: pd.DataFrame) -> pd.DataFrame:
    is_constant = covariates.nunique() < 2
    if is_constant.any():
        names = format_values(covariates.columns[is_constant])
        warnings.warn(InputWarning(f"Covariate {names} is constant and is left out."), stacklevel=3)
    return covariates.loc[:, ~is_constant]


def _find_complete_cases(covariates: pd.DataFrame, events: NDArray[np.bool_]) -> NDArray[np.bool_]:
    is_complete = covariates.notna().all(axis=1).to_numpy()
    if not is_complete.all():
        names = format_values(covariates.columns[covariates.isna().any()])
        cause = (
            f"{(~is_complete).sum()} of {len(events)} samples have a missing covariate ({names})"
        )
        if not events[is_complete].any():
            raise ValueError(f"{cause}, and the others have no events. Drop that covariate.")
        message = f"{cause} and are left out of the adjusted model."
        warnings.warn(InputWarning(message), stacklevel=3)
    return is_complete


def _estimate_class_risks(
    times: NDArray[np.float64], events: NDArray[np.bool_], groups: Labels, ratios: pd.DataFrame
) -> NDArray[np.float64]:
    """Return the risk that each sample's class names, or else the class's hazard in this cohort."""
    if (risk_ranks := _cox.get_risk_ranks(groups.classes)) is not None:
        return risk_ranks[groups.codes]
    hazards = np.append(1, ratios["hazard_ratio"])
    if np.isnan(hazards).any():  # use the event rates
        hazards = np.bincount(groups.codes, events) / np.bincount(groups.codes, times + 1e-12)
    return hazards[groups.codes]


def _compute_log_rank_p_value(
    times: NDArray[np.float64], events: NDArray[np.bool_], codes: NDArray[np.intp]
) -> float:
    from statsmodels.duration.survfunc import survdiff

    is_at_risk = times >= times[events].min()
    n_groups = len(np.unique(codes[is_at_risk]))
    if n_groups < 2:
        return np.nan
    try:
        statistic, _ = survdiff(times[is_at_risk], events[is_at_risk], codes[is_at_risk])
    except np.linalg.LinAlgError:  # all samples at risk have their event at one time
        return np.nan
    return float(special.chdtrc(n_groups - 1, statistic))  # survdiff's p-value is 0 below 1e-16


def _estimate_survival_curve(times: NDArray[np.float64], events: NDArray[np.bool_]) -> pd.DataFrame:
    """Return the Kaplan-Meier table, with Greenwood's variance on the log-log scale."""
    distinct_times, indices = np.unique(times, return_inverse=True)
    # The first row is the state before any event, also if there is an event at time 0.
    n_leaving = np.bincount(indices + 1)
    n_events = np.bincount(indices + 1, events).astype(int)
    n_at_risk = len(times) - np.cumsum(n_leaving) + n_leaving
    survival = np.cumprod(1 - n_events / n_at_risk)
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = np.cumsum(n_events / (n_at_risk * (n_at_risk - n_events)))
        factor = np.exp(-NORMAL_QUANTILE * np.sqrt(variance) / np.log(survival))
    return pd.DataFrame(
        {
            "time": np.append(0, distinct_times),
            "n_at_risk": n_at_risk,
            "n_events": n_events,
            "n_censored": n_leaving - n_events,
            "survival": survival,
            "lower": survival**factor,
            "upper": survival ** (1 / factor),
        }
    )


def _summarize_curve(curve: pd.DataFrame) -> dict[str, Any]:
    return {
        "n_samples": curve["n_at_risk"].iloc[0],
        "n_events": curve["n_events"].sum(),
        "median_time": curve.loc[curve["survival"] <= 0.5 + 1e-12, "time"].min(),
    }
