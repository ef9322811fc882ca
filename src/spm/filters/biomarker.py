"""The Biomarker Identifier (BMI) of each gene, for one class against another."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from spm._native.dispatch import load_vectorized
from spm._validation.errors import InputError, Parameter
from spm._validation.messages import format_values
from spm._validation.parameters import check_choice
from spm.filters._gene_blocks import GeneValues, SortedColumns
from spm.filters._inputs import LabelledMatrix
from spm.filters.scale import convert_to_linear, resolve_scale

LAMBDA = 100
DIRECTIONS = ("up", "down")

# Why a gene has no score. The first that applies is reported.
REASONS = (
    "fewer than two values in a class",
    "constant gene",
    "mean of 0 or below",
    "median of 0 or below",
    "CV of 0",
    "values out of range",
)


@dataclass(frozen=True)
class BMIOptions:
    """The variant of the score, with every "auto" resolved."""

    is_biomarker_form: bool
    is_balanced: bool
    average: str

    @classmethod
    def resolve(cls, form: str, class_weight: str | None, average: str) -> Self:
        is_biomarker_form = check_choice("form", form, ("paper", "biomarker")) == "biomarker"
        if check_choice("class_weight", class_weight, ("auto", "balanced", None)) == "auto":
            class_weight = None if is_biomarker_form else "balanced"
        if check_choice("average", average, ("auto", "mean", "median")) == "auto":
            average = "median" if is_biomarker_form else "mean"
        return cls(is_biomarker_form, class_weight == "balanced", average)


class ClassSummaries(NamedTuple):
    """Per-gene statistics of linear values. The records are those of `SUMMARY` in bmi.pyx."""

    reference: NDArray[Any]
    comparison: NDArray[Any]
    rank_statistics: NDArray[np.float64] | None  # genes x (Mann-Whitney U, tie term)


class BMIComponents(NamedTuple):
    bmi: NDArray[np.float64]
    ratio: NDArray[np.float64]
    cv_ratio: NDArray[np.float64]
    tp2: NDArray[np.float64]
    direction: NDArray[np.int8]  # an index into DIRECTIONS, or -1
    reason: NDArray[np.int8]  # an index into REASONS, or -1

    def to_columns(self) -> dict[str, Any]:
        import pandas as pd

        return self._asdict() | {
            "direction": pd.Categorical.from_codes(self.direction, pd.Index(DIRECTIONS)),
            "reason": pd.Categorical.from_codes(self.reason, pd.Index(REASONS)),
        }


def bmi(
    X: Any,
    y: Any,
    reference: Hashable | None = None,
    comparison: Hashable | None = None,
    scale: str = "auto",
    *,
    parts: bool = False,
    form: str = "paper",
    class_weight: str | None = "auto",
    average: str = "auto",
    layer: str | None = None,
    n_jobs: int | None = None,
) -> Any:
    """The signed Biomarker Identifier of each gene, for `comparison` against `reference`.

    On linear intensities, BMI = 100 TP2 sign(D) sqrt(|D| CV(reference) / CV(comparison)). D is
    the ratio of the class means, or -1 / ratio below 1, and TP2 is the product of both classes'
    true-positive rates under a one-gene logistic regression. A positive score is over-expression
    in `comparison`. A gene with a mean of 0 or below, a CV of 0 or fewer than two values in either
    class scores NaN, and `parts=True` reports which.

    Parameters
    ----------
    X : array, data frame, sparse matrix or AnnData
        Samples x genes. NaN is a missing value, and is excluded from that gene's score.
    y : labels, or the name of an `obs` column
        Two or more classes. Unlabelled samples are dropped.
    reference : label or None
        The baseline class. Of two classes, the default is the first category of a categorical
        `y`, and otherwise the first in sorted order, with numbers in text compared by value.
    comparison : label or None
        The class of interest. Of two classes, the default is the other one.
    scale : str
        "linear"; "log2", "ln" or "log10"; "log2p1", "log1p" or "log10p1" for the logarithm of
        1 + x; "counts", or "log2_counts", "ln_counts" or "log10_counts" for the logarithm of
        1 + count, which are normalized by library size; or "auto" to infer it as
        `expression_scale` does.
    parts : bool
        Return a DataFrame with the columns `bmi`, `ratio`, `cv_ratio`, `tp2`, `direction` ("up" or
        "down"), `reason` (why a score is missing) and `scale`.
    form : str
        "paper", or "biomarker" for the R package BiomarkeR's, which uses (TP2 - 0.25) * 4/3, or 0
        if either rate is below 0.5, and floors the CV ratio at 1.
    class_weight : str or None
        "balanced" weighs both classes equally in the regression; None weighs all samples equally.
        "auto" is balanced in the paper's form and None in BiomarkeR's.
    average : str
        "mean" or "median", in the ratio. "auto" is the mean in the paper's form and the median in
        BiomarkeR's.
    layer : str or None
        The layer to read if `X` is an AnnData.
    n_jobs : int or None
        The number of threads; None is one and -1 is all cores.

    Returns
    -------
    Series or array
        One score per gene, in column order: a Series if `X` has gene names, and otherwise an
        array. The `attrs` of a Series contain the `scale`, `reference` and `comparison` used.
    """
    options = BMIOptions.resolve(form, class_weight, average)
    data = LabelledMatrix.read(X, y, layer)
    pair = _resolve_pair(data, reference, comparison)
    data.require_two_samples(pair)
    values = GeneValues.from_matrix(data.matrix, resolve_scale(data.matrix, scale), scale)
    pair_labels = np.select([data.class_indices == index for index in pair], [0, 1], -1)
    [summaries] = summarize_classes(values, [pair_labels], options, n_jobs)
    components = compute_bmi_components(summaries, options)
    reference, comparison = data.classes[pair].tolist()
    attrs: dict[Any, Any] = {
        "scale": values.scale,
        "reference": reference,
        "comparison": comparison,
    }
    if not parts:
        return data.name_scores(components.bmi, "bmi", attrs)
    import pandas as pd

    frame = pd.DataFrame(components.to_columns() | {"scale": values.scale}, data.make_gene_index())
    frame.attrs.update(attrs)
    return frame


def summarize_classes(
    values: GeneValues,
    pair_labels: Sequence[NDArray[np.intp]],
    options: BMIOptions,
    n_jobs: int | None,
    *,
    with_rank_statistics: bool = False,
) -> list[ClassSummaries]:
    """Summarize several comparisons, which share the copy and the conversion of each block.

    In each of `pair_labels`, a reference sample is 0, a comparison sample 1, and any other -1.
    """
    labels = np.array(pair_labels, np.int32)
    class_sizes = np.column_stack([(labels == label).sum(axis=1) for label in (0, 1)])
    rows = np.flatnonzero((labels >= 0).any(axis=0))
    rows = rows[labels[0, rows].argsort(kind="stable")]  # a single comparison needs no reordering
    pair_columns = [
        np.concatenate([np.flatnonzero(pair[rows] == label) for label in (0, 1)]) for pair in labels
    ]
    native = load_vectorized("statistics.bmi")
    shape = len(labels), values.gene_count, 2
    summaries = np.empty(shape, native.SUMMARY)
    rank_statistics = np.empty(shape) if with_rank_statistics else None

    def get_outputs(*index: Any) -> tuple[Any, Any]:
        return summaries[index], None if rank_statistics is None else rank_statistics[index]

    def summarize_dense_block(block: NDArray[np.float64], genes: slice) -> None:
        convert_to_linear(block, values.block_scale)
        for pair, (n_reference, _) in enumerate(class_sizes):
            pair_block = block.take(pair_columns[pair], axis=1) if len(labels) > 1 else block
            pair_block[:, :n_reference].sort(axis=1)
            pair_block[:, n_reference:].sort(axis=1)
            outputs = get_outputs(pair, genes)
            native.summarize_dense(pair_block, n_reference, options.is_balanced, *outputs)

    def summarize_sparse_block(block: SortedColumns, genes: slice) -> None:
        linear_values = np.append(block.values, 0)  # the last is the implicit value
        convert_to_linear(linear_values, values.block_scale)
        for pair, sizes in enumerate(class_sizes.astype(np.int32)):
            native.summarize_sparse(
                linear_values,
                block.samples,
                block.offsets,
                linear_values[-1],
                labels[pair],
                sizes,
                options.is_balanced,
                *get_outputs(pair, genes),
            )

    with np.errstate(all="ignore"):
        values.process_blocks(summarize_dense_block, summarize_sparse_block, rows, n_jobs, "BMI")
    return [
        ClassSummaries(pair_summaries[:, 0], pair_summaries[:, 1], pair_rank_statistics)
        for pair_summaries, pair_rank_statistics in map(get_outputs, range(len(labels)))
    ]


@np.errstate(all="ignore")
def compute_bmi_components(summaries: ClassSummaries, options: BMIOptions) -> BMIComponents:
    reference, comparison, _ = summaries

    def get_minimum(field: str) -> NDArray[np.float64]:
        return np.minimum(reference[field], comparison[field])

    ratio = comparison[options.average] / reference[options.average]
    cv_ratio = (reference["sd"] / reference["mean"]) / (comparison["sd"] / comparison["mean"])
    tp2 = reference["true_positive_rate"] * comparison["true_positive_rate"]
    if options.is_biomarker_form:
        tp2 = np.where(get_minimum("true_positive_rate") < 0.5, 0, (tp2 - 0.25) * 4 / 3)
        cv_ratio = np.maximum(cv_ratio, 1)
    magnitude = LAMBDA * tp2 * np.sqrt(np.maximum(ratio, 1 / ratio) * cv_ratio)

    reason_masks = [
        get_minimum("size") < 2,
        (reference["sd"] + comparison["sd"] == 0) & (reference["mean"] == comparison["mean"]),
        get_minimum("mean") <= 0,
        get_minimum(options.average) <= 0,
        get_minimum("sd") == 0,
        ~np.isfinite(magnitude + reference["sd"] + comparison["sd"]),
    ]
    reason = np.select(reason_masks, range(len(REASONS)), -1).astype(np.int8)
    score = np.where(ratio >= 1, magnitude, 0 - magnitude)  # subtraction avoids -0.0
    score[reason >= 0] = cv_ratio[reason >= 0] = np.nan
    ratio[~(np.isfinite(ratio) & (get_minimum(options.average) > 0))] = np.nan
    difference = comparison[options.average] - reference[options.average]
    direction = np.select([difference > 0, difference < 0], [0, 1], -1).astype(np.int8)
    return BMIComponents(score, ratio, cv_ratio, tp2, direction, reason)


def _resolve_pair(data: LabelledMatrix, reference: Hashable, comparison: Hashable) -> list[int]:
    if len(data.classes) > 2 and (reference is None or comparison is None):
        raise InputError(
            t"The BMI compares two classes, but y has {format_values(data.classes, 20)}. Pass both "
            t"{Parameter('reference')} and {Parameter('comparison')}, or use spm.find_markers for "
            t"every pair."
        )
    first = None if reference is None else data.find_class(reference, "reference")
    second = None if comparison is None else data.find_class(comparison, "comparison")
    if first is None:
        first = data.class_order[0] if second is None else 1 - second
    if first == second:
        raise InputError(
            t"{Parameter('reference')} and {Parameter('comparison')} are both {reference!r}."
        )
    return [first, 1 - first if second is None else second]
