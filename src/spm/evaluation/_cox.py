"""Fits a Cox proportional hazards model, and encodes its covariates."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from spm._validation.errors import InputError, Parameter
from spm._validation.labels import Labels, encode_labels, order_classes
from spm._validation.messages import format_values
from spm._validation.missing_values import is_missing_label
from spm._validation.survival import join_sample_table
from spm.evaluation._intervals import NORMAL_QUANTILE

MAX_LEVELS = 32
_MAX_ITERATIONS = 60
# Of a standardized term. Under separation the likelihood is flat where the iteration stops.
_MAX_STANDARD_ERROR = 100
_MAX_NEWTON_DECREMENT = 1e-10
_RISK_WORDS = ("low", "good", "intermediate", "medium", "high", "poor")


def encode_levels(column: pd.Series) -> Labels:
    """Encode a categorical variable, with its reference level first."""
    classes, codes = encode_labels(column.to_numpy(object))
    order = order_classes(column, classes)
    risk_ranks = get_risk_ranks(classes)
    if risk_ranks is not None and not getattr(column.dtype, "ordered", False):
        order = np.argsort(risk_ranks)
    return reorder_levels(Labels(classes, codes), order)


def get_risk_ranks(classes: NDArray[Any]) -> NDArray[np.float64] | None:
    """Rank names such as "low risk" and "high risk" by risk; None if any is another name."""
    words = [str(name).lower().removesuffix("risk").rstrip(" -_") for name in classes]
    if not set(words) <= set(_RISK_WORDS):
        return None
    return np.array([_RISK_WORDS.index(word) for word in words], float)


def reorder_levels(levels: Labels, order: NDArray[np.intp]) -> Labels:
    return Labels(levels.classes[order], np.append(np.argsort(order), -1)[levels.codes])


def build_indicators(levels: Labels, prefix: str = "") -> dict[str, NDArray[np.float64]]:
    """Return a 0/1 term for each level but the first."""
    return {
        f"{prefix}{name} vs {levels.classes[0]}": (levels.codes == code).astype(float)
        for code, name in enumerate(levels.classes)
        if code
    }


def join_covariates(
    covariates: Any, ids: Sequence[Hashable] | None, n_samples: int
) -> pd.DataFrame:
    """Return a frame with a row per sample, in which missing-value codes are NaN."""
    table = join_sample_table(covariates, ids, n_samples, "covariates")
    names = [f"covariate {x + 1}" if isinstance(x, int) else str(x) for x in table.columns]
    if len(set(names)) < len(names):
        raise InputError(
            t"{Parameter('covariates')} has duplicate columns: {format_values(names)}."
        )
    table = table.set_axis(names, axis=1).reset_index(drop=True)
    return table.mask(table.astype(object).map(is_missing_label))


def encode_covariates(table: pd.DataFrame) -> dict[str, NDArray[np.float64]]:
    """Return a term for each numeric column, and indicators for each other column."""
    terms = {}
    for name, column in table.items():
        if (numbers := _parse_numbers(column)) is not None:
            terms[str(name)] = numbers
        elif len((levels := encode_levels(column)).classes) > MAX_LEVELS:
            raise ValueError(
                f"Covariate {name!r} has {len(levels.classes):,} levels, such as "
                f"{format_values(levels.classes, 3)}, and the limit is {MAX_LEVELS}. Convert it to "
                "numbers, or merge levels."
            )
        else:
            terms |= build_indicators(levels, f"{name}: ")
    return terms


def _parse_numbers(column: pd.Series) -> NDArray[np.float64] | None:
    """Return the values of a numeric covariate, or None for a categorical one."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return None
    cells = column.astype(str)
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float)
    is_number = np.isfinite(numbers)
    if is_number.all():
        return numbers
    if len(np.unique(numbers[is_number])) > 10:
        raise ValueError(
            f"Covariate {column.name!r} is numeric except for "
            f"{format_values(cells[~is_number].unique())}. Replace these with numbers or NaN."
        )
    return None


def fit_cox_model(
    times: NDArray[np.float64], events: NDArray[np.bool_], terms: dict[str, NDArray[np.float64]]
) -> pd.DataFrame:
    """Return the hazard ratio of each term, with Wald's interval and p-value.

    Ties are handled by Efron's method. `note` names the cause where a term has no estimate.
    """
    index = pd.Index(list(terms), name="term", dtype=object)
    columns = ["hazard_ratio", "lower", "upper", "p_value"]
    table = pd.DataFrame(np.nan, index, columns).assign(note="")
    if not terms:
        return table
    design = np.column_stack(list(terms.values()))
    # Samples that are censored before the first event are in no risk set.
    is_at_risk = times >= times[events].min()
    times, events, design = times[is_at_risk], events[is_at_risk], design[is_at_risk]
    scales = design.std(axis=0)
    design = (design - design.mean(axis=0)) / np.where(scales > 0, scales, 1)
    is_estimable = _find_independent_columns(design)
    table.loc[~is_estimable, "note"] = "not estimable: constant, or collinear with earlier terms"
    if not is_estimable.any():
        return table
    coefficients, errors, has_converged = _maximize_likelihood(
        times, events, design[:, is_estimable]
    )
    if not has_converged:
        table.loc[is_estimable, "note"] = "not estimable: the Cox model did not converge"
        return table
    is_separated = ~(errors < _MAX_STANDARD_ERROR)
    errors[is_separated] = coefficients[is_separated] = np.nan
    log_ratios = coefficients + np.outer([0, -1, 1], NORMAL_QUANTILE * errors)
    with np.errstate(over="ignore"):
        ratios = np.exp(log_ratios / scales[is_estimable])
    p_values = 2 * special.ndtr(-np.abs(coefficients / errors))
    table.loc[is_estimable, columns] = np.column_stack([*ratios, p_values])
    table.loc[index[is_estimable][is_separated], "note"] = (
        "not estimable: complete separation, as when a group has no events"
    )
    return table


def _find_independent_columns(design: NDArray[np.float64]) -> NDArray[np.bool_]:
    is_independent = np.zeros(design.shape[1], bool)
    for column in range(design.shape[1]):
        is_independent[column] = True
        rank = np.linalg.matrix_rank(design[:, is_independent], rtol=1e-7)
        is_independent[column] = rank == is_independent.sum()
    return is_independent


def _maximize_likelihood(
    times: NDArray[np.float64], events: NDArray[np.bool_], design: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64], bool]:
    """Return the coefficients, their standard errors, and whether the iteration converged."""
    from statsmodels.duration.hazard_regression import PHReg

    model = PHReg(times, design, status=events.astype(int), ties="efron")
    # PHReg.fit takes undamped Newton steps, which overflow under separation.
    coefficients = np.zeros(design.shape[1])
    errors = np.full(design.shape[1], np.nan)
    with np.errstate(all="ignore"):
        for _ in range(_MAX_ITERATIONS):
            gradient, information = model.score(coefficients), -model.hessian(coefficients)
            if not np.isfinite(information).all():
                break
            eigenvalues, eigenvectors = np.linalg.eigh(information)
            covariance = eigenvectors / np.maximum(eigenvalues, 1e-12) @ eigenvectors.T
            step, errors = covariance @ gradient, np.sqrt(covariance.diagonal())
            if step @ gradient < _MAX_NEWTON_DECREMENT:
                return coefficients + step, errors, True
            min_likelihood = model.loglike(coefficients) - _MAX_NEWTON_DECREMENT
            while step.any() and not min_likelihood <= model.loglike(coefficients + step) < np.inf:
                step = step / 2 if np.abs(step).max() > 1e-9 else np.zeros_like(step)
            coefficients = coefficients + step
    return coefficients, errors, False
