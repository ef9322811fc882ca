"""Information gain of each gene about the class."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm._native.statistics.information_gain import (
    make_entropy_table,
    score_dense,
    score_sparse,
)
from spm._native.statistics.rank_statistics import fill_sort_keys
from spm._validation.labels import check_labels
from spm._validation.matrix import Matrix
from spm._validation.parameters import check_choice
from spm.filters._gene_blocks import GeneValues, SortedColumns
from spm.filters._inputs import LabelledMatrix
from spm.filters.scale import COUNT_SCALES, SCALES, detect_count_scale


class Gains(NamedTuple):
    gains: NDArray[np.float64]
    best_cut_gains: NDArray[np.float64]  # the gain of the best single cut, accepted or not
    class_entropy: float


def information_gain(
    X: Any, y: Any, *, scale: str = "auto", layer: str | None = None, n_jobs: int | None = None
) -> Any:
    """The information of each gene about the class, in bits: H(class) - H(class | bin).

    Bins come from Fayyad and Irani's method, as in Weka's `InfoGainAttributeEval`. A gene with no
    accepted cut, such as a constant one, scores 0. Only the order of a gene's values matters, so
    linear and log values have the same gains.

    Parameters
    ----------
    X : array, data frame, sparse matrix or AnnData
        Samples x genes. NaN is a missing value.
    y : labels, or the name of an `obs` column
        Two or more classes. Unlabelled samples are dropped.
    scale : str
        The count scales of `bmi` normalize by library size, and "auto" does so if it detects such
        values. With any other scale the values are used as they are.
    layer : str or None
        The layer to read if `X` is an AnnData.
    n_jobs : int or None
        The number of threads; None is one and -1 is all cores.

    Returns
    -------
    Series or array
        One gain per gene, in column order: a Series if `X` has gene names, and otherwise an array.
        `attrs["highest"]` is H(class), the maximum possible gain, and `attrs["scale"]` is set if
        counts were normalized.
    """
    data = LabelledMatrix.read(X, y, layer)
    values = read_gain_values(data.matrix, scale)
    result = compute_information_gain(values, data.class_indices, n_jobs)
    attrs: dict[str, Any] = {"highest": result.class_entropy}
    if values.scale in COUNT_SCALES:
        attrs["scale"] = values.scale
    return data.name_scores(result.gains, "information_gain", attrs)


def class_entropy(y: Any) -> float:
    """H(class) in bits: the information gain of a gene that separates all classes.

    Parameters
    ----------
    y : labels
        Two or more classes. Unlabelled samples are dropped.
    """
    class_indices = check_labels(y, None, len(y)).codes
    return _compute_entropy(np.bincount(class_indices[class_indices >= 0]))


def read_gain_values(matrix: Matrix, requested_scale: str) -> GeneValues:
    """The gain depends on the scale only through the normalization of counts."""
    scale: str = check_choice("scale", requested_scale, SCALES)
    if scale == "auto":
        scale = detect_count_scale(matrix) or "linear"
    return GeneValues.from_matrix(matrix, scale, requested_scale)


def compute_information_gain(
    values: GeneValues, class_indices: NDArray[np.intp], n_jobs: int | None
) -> Gains:
    """Score the samples whose class index is not negative."""
    rows = np.flatnonzero(class_indices >= 0)
    all_labels = class_indices.astype(np.int32)
    labels = all_labels[rows]
    class_sizes = np.bincount(labels).astype(np.int32)
    entropy_table = make_entropy_table(len(rows))
    output = np.empty((values.gene_count, 2))

    def score_dense_block(block: NDArray[np.float64], genes: slice) -> None:
        keys = np.empty(block.shape, np.uint64)
        fill_sort_keys(block, keys)
        keys.sort(axis=1)
        score_dense(block, keys, labels, class_sizes, entropy_table, output[genes])

    def score_sparse_block(block: SortedColumns, genes: slice) -> None:
        score_sparse(*block, all_labels, class_sizes, entropy_table, output[genes])

    values.process_blocks(score_dense_block, score_sparse_block, rows, n_jobs, "Information gain")
    entropy = _compute_entropy(class_sizes)
    return Gains(np.minimum(output[:, 0], entropy), output[:, 1], entropy)


def _compute_entropy(class_sizes: NDArray[Any]) -> float:
    fractions = class_sizes / class_sizes.sum()
    return float(-(fractions * np.log2(fractions)).sum())
