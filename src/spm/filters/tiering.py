"""Sorts genes into primary, secondary, tertiary and uninformative by their scores."""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spm._native.statistics.kmeans_1d import find_cluster_starts
from spm._validation.errors import InputError, Parameter
from spm._validation.parameters import check_choice
from spm.filters.gain import Gains

TIERS = ("primary", "secondary", "tertiary", "uninformative")
INFORMATIVE = TIERS[:-1]
METHODS = ("kmeans", "fraction")
FRACTIONS = (0.67, 0.5, 0.0)

_TOLERANCE = 1e-12  # a gain of exactly half of H(class) is secondary despite rounding errors


@dataclass(frozen=True, eq=False, repr=False)
class Tiers:
    """Genes in tiers, as `tiers` returns them. Indexing and iteration apply to `labels`.

    Attributes
    ----------
    scores : Series
        The scores as given, with their signs.
    labels : Series
        Each gene's tier, in the same order; missing where the score is.
    cutoffs : Series
        The absolute score at which the primary, secondary and tertiary tiers start. A score of 0 is
        always uninformative. NaN marks a tier that k-means left empty.
    method : str
        "kmeans" or "fraction".
    """

    scores: pd.Series
    labels: pd.Series
    cutoffs: pd.Series
    method: str

    @property
    def counts(self) -> pd.Series:
        """The number of genes in each tier."""
        return self.labels.value_counts(sort=False).rename("genes")

    def genes(self, tier: str = "primary") -> pd.Index:
        """The genes of `tier` and of the tiers above it, best first.

        Parameters
        ----------
        tier : str
            "primary", "secondary", "tertiary" or "uninformative".
        """
        return self.scores.index[self.positions(tier)]

    def positions(self, tier: str = "primary") -> NDArray[np.intp]:
        """The column indices of `genes(tier)`. Equal scores stay in column order.

        Parameters
        ----------
        tier : str
            As in `genes`.
        """
        check_choice("tier", tier, TIERS)
        codes = self.labels.cat.codes.to_numpy()
        columns = np.flatnonzero((codes >= 0) & (codes <= TIERS.index(tier)))
        return columns[np.argsort(-np.abs(self.scores.to_numpy()[columns]), kind="stable")]

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.labels)

    def __getitem__(self, gene: Any) -> Any:
        return self.labels[gene]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.labels.to_numpy(dtype=dtype, copy=bool(copy))

    def __repr__(self) -> str:
        table = pd.DataFrame({"cutoff": self.cutoffs, "genes": self.counts}, index=list(TIERS))
        unscored_count = int(self.labels.isna().sum())
        note = f", {unscored_count:,} of them without a score" if unscored_count else ""
        heading = f"Tiers of {len(self):,} genes by {self.method}{note}"
        return f"{heading}\n{table.to_string(na_rep='', float_format='{:.4g}'.format)}"


def tiers(scores: Any, method: str = "kmeans", *, highest: float | str | None = None) -> Tiers:
    """Sort genes into primary, secondary, tertiary and uninformative by absolute score.

    Parameters
    ----------
    scores : array or Series
        One score per gene, from `bmi`, `information_gain` or elsewhere. A gene whose score is NaN
        is in no tier, and has no part in the cut-offs.
    method : str
        "kmeans" finds the best four clusters exactly, so it needs no seed; a cut-off lies midway
        between two cluster means. "fraction" starts primary at 0.67 of `highest`, secondary at 0.5
        of it, and tertiary above 0.
    highest : float, str or None
        For "fraction", the highest possible score. A Series from `information_gain` provides it,
        H(class); for an array pass `class_entropy(y)`. Netzer et al. use 1. "observed" is the
        highest of `scores`, which suits the unbounded BMI.
    """
    check_choice("method", method, METHODS)
    series = _convert_scores(scores)
    magnitudes = np.abs(series.to_numpy())
    if method == "fraction":
        if highest is None:
            highest = series.attrs.get("highest")
        cutoffs = np.multiply(FRACTIONS, _resolve_max_score(highest, magnitudes))
        starts = cutoffs * (1 - _TOLERANCE)
    elif highest is None:
        starts = cutoffs = _compute_kmeans_cutoffs(magnitudes[~np.isnan(magnitudes)])
    else:
        raise InputError(
            t"{Parameter('highest', highest)} applies only to {Parameter('method', 'fraction')}."
        )
    conditions = [np.isnan(magnitudes), magnitudes == 0, *(magnitudes >= start for start in starts)]
    codes = np.select(conditions, [-1, 3, 0, 1, 2], 3)
    labels = pd.Categorical.from_codes(codes, pd.Index(TIERS), ordered=True)
    return Tiers(
        series,
        pd.Series(labels, index=series.index, name="tier"),
        pd.Series(cutoffs, index=pd.Index(INFORMATIVE, name="tier"), name="cutoff"),
        method,
    )


def assign_gain_tiers(
    gains: Gains, genes: pd.Index, method: str, highest: float | str | None
) -> Tiers:
    scores = pd.Series(gains.gains, index=genes, name="information_gain")
    scores.attrs["highest"] = gains.class_entropy
    return tiers(scores, method, highest=highest)


def assign_bmi_tiers(scores: NDArray[np.float64], genes: pd.Index, method: str) -> Tiers:
    highest = "observed" if method == "fraction" else None
    return tiers(pd.Series(scores, index=genes, name="bmi"), method, highest=highest)


def _convert_scores(scores: Any) -> pd.Series:
    requirement = "scores must contain one number per gene, such as the result of spm.bmi(X, y)"
    if np.ndim(scores) != 1 and not isinstance(scores, dict):
        raise ValueError(f"{requirement}, but has shape {np.shape(scores)}. Choose one column.")
    try:
        series = (scores if isinstance(scores, pd.Series) else pd.Series(scores)).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{requirement}: {error}") from None
    if (is_infinite := np.isinf(series.to_numpy())).any():
        gene = series.index[is_infinite].tolist()[0]
        raise ValueError(f"The score of gene {gene!r} is infinite. Use NaN for no score.")
    return series


def _resolve_max_score(highest: object, magnitudes: NDArray[np.float64]) -> float:
    if highest == "observed":
        return float(np.fmax.reduce(magnitudes, initial=0))
    if isinstance(highest, numbers.Real) and 0 < float(highest) < np.inf:
        return float(highest)
    raise InputError(
        t"{Parameter('highest', highest)} must be the maximum possible score, above 0. For the "
        t"information gain pass spm.class_entropy(y), and for the BMI 'observed'."
    )


def _compute_kmeans_cutoffs(magnitudes: NDArray[np.float64]) -> NDArray[np.float64]:
    values, counts = np.unique(magnitudes, return_counts=True)
    if len(values) < len(TIERS):  # each distinct score above 0 gets a tier, from the top down
        return np.append(values[values > 0][::-1], [np.nan] * 3)[:3]
    # Scale to 0..1, so that squares neither overflow nor cancel.
    minimum, span = values[0], values[-1] - values[0]
    scaled, weights = (values - minimum) / span, counts.astype(float)
    starts = np.array(find_cluster_starts(scaled, weights, len(TIERS)))
    means = np.add.reduceat(scaled * weights, starts) / np.add.reduceat(weights, starts)
    midpoints = minimum + span * (means[1:] + means[:-1]) / 2
    # Rounding must not move a cut-off past a gene.
    return np.clip(midpoints, np.nextafter(values[starts[1:] - 1], np.inf), values[starts[1:]])[
        ::-1
    ]
