"""Finds samples that are copies of each other, which must stay on one side of a split.

A copy may be renamed, rounded, rescaled by a monotonic function or measured with slight noise.
It is recognized by a gap in the distances to its neighbours: its copies are far closer than the
next sample is. Distances are between within-sample ranks, and between values if there are too few
genes for their order to identify a sample.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from spm._validation.matrix import iterate_row_blocks, to_dense
from spm.classify._ranks import compute_sample_ranks
from spm.evaluation._samples import Rows, Samples

_MAX_GENES = 512
_MAX_COPIES = 12
_MIN_RANKED_GENES = 8
_MAX_GENES_FOR_VALUES = 32
# The largest ratio of the squared distance to a copy to that to the next sample. The second limit
# applies if no gene pair has opposite orders in the two, as after coarse rounding.
_GAP_RATIO = 0.08
_MONOTONIC_GAP_RATIO = 0.8
_VALUE_GAP_RATIO = 0.005
# Where samples differ by fewer swaps of adjacent ranks, equal gene orders occur by chance.
_MIN_SWAPS = 50
_MAX_BLOCK_SIZE = 2048
_N_PARTITIONS = 3


def find_duplicate_pairs(samples: Samples, *, match_ids: bool) -> NDArray[np.intp]:
    """Return pairs of labelled rows that are copies, with shape (n_pairs, 2)."""
    rows = np.flatnonzero(samples.codes >= 0)
    pairs = []
    if match_ids:
        first_rows: dict[Any, int] = {}
        for row, sample in zip(rows.tolist(), samples.get_ids(rows), strict=True):
            if isinstance(sample, str) and first_rows.setdefault(sample, row) != row:
                pairs.append((first_rows[sample], row))
    if (values := _get_numeric_values(samples)) is not None and values.shape[1]:
        values = to_dense(values[:, _select_genes(values)][rows])
        copies = np.array(list(_find_copies(values)), np.intp).reshape(-1, 2)
        pairs += rows[_drop_class_clusters(copies, samples.codes[rows])].tolist()
    return np.array(pairs, np.intp).reshape(-1, 2)


def merge_groups(pairs: NDArray[np.intp], groups: Rows) -> Rows:
    """Return group codes in which the two rows of each pair share a group; -1 is preserved."""
    size = groups.max() + 1
    graph = sparse.coo_array((np.ones(len(pairs)), tuple(groups[pairs].T)), (size, size))
    components = connected_components(graph, directed=False)[1]
    return np.where(groups < 0, -1, components[groups])


def _get_numeric_values(samples: Samples) -> Any:
    if samples.matrix is not None:
        return samples.matrix.values
    if hasattr(samples.X, "select_dtypes"):
        return samples.X.select_dtypes("number").to_numpy(float, na_value=np.nan)
    if not isinstance(samples.X, list | tuple):
        return None
    try:
        values = np.asarray(samples.X)
    except ValueError:  # sequences of unequal lengths
        return None
    return values if values.ndim == 2 and values.dtype.kind == "f" else None


def _select_genes(values: Any) -> Rows:
    """Select the genes with the most measured non-zero values; ties are broken at random."""
    n_genes = values.shape[1]
    if n_genes <= _MAX_GENES:
        return np.arange(n_genes)
    if sparse.issparse(values):
        counts = np.bincount(values.indices, minlength=n_genes)
    else:
        counts = np.zeros(n_genes, np.int64)
        for _, block in iterate_row_blocks(values):
            counts += (np.abs(block) > 0).sum(axis=0)
    order = np.random.default_rng(0).permutation(n_genes)
    return np.sort(order[np.argsort(-counts[order], kind="stable")[:_MAX_GENES]])


def _find_copies(values: NDArray[Any]) -> Iterator[tuple[Any, Any]]:
    n_genes = values.shape[1]
    if n_genes <= _MAX_GENES_FOR_VALUES:  # few genes identify a sample only if few are tied
        is_informative = np.diff(np.sort(values, axis=1), axis=1) > 0
    else:
        is_informative = values > np.fmin.reduce(values, axis=1, keepdims=True)
    rows = np.flatnonzero(is_informative.sum(axis=1) >= _MIN_RANKED_GENES)
    if len(rows) > 2:
        ranks = _center_columns(compute_sample_ranks(values[rows]))
        min_distance = _MIN_SWAPS * 2 / n_genes**2
        for row, neighbours, ratios in _find_gaps(ranks, min_distance, _MONOTONIC_GAP_RATIO):
            n_close = np.flatnonzero(ratios < _GAP_RATIO).max(initial=-1) + 1
            for index, other in enumerate(rows[neighbours]):
                if index < n_close or _is_monotonic(values[rows[row]], values[other]):
                    yield rows[row], other
    if 3 <= n_genes <= _MAX_GENES_FOR_VALUES:
        points = _center_columns(values.astype(float))
        points = points[:, points.std(axis=0) > 0]
        if points.shape[1] >= 3:
            points /= points.std(axis=0)
            step = np.median([np.diff(np.unique(column)).min() for column in points.T])
            # In d dimensions, a ratio r of squared distances has probability r ** (d / 2).
            max_ratio = min(_VALUE_GAP_RATIO, 1e-10 ** (1 / points.shape[1]))
            for row, neighbours, _ in _find_gaps(
                points, max(step**2, 1e-12) / max_ratio, max_ratio
            ):
                yield from ((row, other) for other in neighbours)


def _center_columns(values: NDArray[Any]) -> NDArray[Any]:
    """Center each column in place, and set its missing values to 0."""
    is_measured = np.isfinite(values)
    values -= values.sum(axis=0, where=is_measured) / np.maximum(is_measured.sum(axis=0), 1)
    values[~is_measured] = 0
    return values


def _find_gaps(
    points: NDArray[Any], min_distance: float, max_ratio: float
) -> Iterator[tuple[int, Rows, NDArray[Any]]]:
    """Yield a row, its neighbours before the last gap, and the distance ratio after each.

    A gap counts if the squared distance after it is above `min_distance`.
    """
    for rows in _partition_rows(points):
        block = points[rows]
        norms = np.square(block).sum(axis=1)
        distances = np.maximum(norms[:, None] - 2 * (block @ block.T) + norms, 0)
        np.fill_diagonal(distances, np.inf)
        n_neighbours = min(_MAX_COPIES, len(rows) - 1)
        nearest = np.sort(np.partition(distances, n_neighbours, axis=1)[:, :n_neighbours], axis=1)
        ratios = np.ones((len(rows), n_neighbours - 1))
        np.divide(nearest[:, :-1], nearest[:, 1:], out=ratios, where=nearest[:, 1:] > min_distance)
        for index in np.flatnonzero((ratios < max_ratio).any(axis=1)):
            count = np.flatnonzero(ratios[index] < max_ratio)[-1] + 1
            yield rows[index], rows[np.argsort(distances[index])[:count]], ratios[index, :count]


def _partition_rows(points: NDArray[Any]) -> Iterator[Rows]:
    """Yield the leaves of random projection trees, so that a large cohort is not quadratic."""
    rng = np.random.default_rng(0)
    pending = [np.arange(len(points))] * (_N_PARTITIONS if len(points) > _MAX_BLOCK_SIZE else 1)
    while pending:
        rows = pending.pop()
        if len(rows) <= _MAX_BLOCK_SIZE:
            yield rows
        else:
            direction = rng.standard_normal((points.shape[1],), points.dtype)
            pending += np.array_split(rows[np.argsort((points @ direction)[rows])], 2)


def _is_monotonic(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether no two genes have opposite orders. With few genes, that can happen by chance."""
    is_measured = ~np.isnan(first + second)
    first, second = first[is_measured], second[is_measured]
    is_sorted = (np.diff(second[np.lexsort((second, first))]) >= 0).all()
    return bool(is_sorted) and len(first) >= 2 * _MIN_RANKED_GENES


def _drop_class_clusters(pairs: NDArray[np.intp], codes: Rows) -> NDArray[np.intp]:
    """Drop the clusters that contain most of a class: they are a signal, and not copies."""
    components = merge_groups(pairs, np.arange(len(codes)))
    counts = np.zeros((components.max() + 1, codes.max() + 1), int)
    np.add.at(counts, (components, codes), 1)
    is_class_cluster = (2 * counts > np.maximum(counts.sum(axis=0), 2)).any(axis=1)
    return pairs[~is_class_cluster[components[pairs[:, 0]]]]
