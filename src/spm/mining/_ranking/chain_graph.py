"""Builds the itemset graph of the exact join. `_native/ranking/chain_graph.pxd` describes it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm._native.dispatch import load_vectorized
from spm._runtime.threads import raise_if_cancelled
from spm.mining._encoding.ranks import FIRST_WINDOW_PLANE, LAST_WINDOW_PLANE, RANK_PLANE
from spm.mining._ranking.class_view import ClassView

MAX_ORDER_MASK_BYTES = 1 << 28
_MAX_VERTICES_PER_GENE = 16
_MIN_RANK, _MAX_RANK, _FIRST_WINDOW, _LAST_WINDOW = range(4)


class JoinTooLarge(Exception):
    """The join would exceed its memory limits. The depth-first search needs little memory."""


class ChainGraph(NamedTuple):
    """The vertices after the empty itemset are in ascending order of mean rank in class 0."""

    has_gap: bool
    class_ends: NDArray[np.uint32]
    class_sizes: NDArray[np.uint32]
    n_close_classes: int
    box_class_ends: NDArray[np.uint32]
    box_half_words: NDArray[np.uint32]
    rows: NDArray[np.uint16]
    order_masks: NDArray[np.uint64]
    n_genes: int
    gene_offsets: NDArray[np.uint32]
    genes: NDArray[np.uint32]

    @classmethod
    def from_view(cls, view: ClassView, group: int, max_length: int) -> ChainGraph:
        n_planes, n_genes, n_lanes = view.planes.shape
        itemsets, rows = _find_frequent_itemsets(view, group, max_length)
        own_ranks = rows[:, _MIN_RANK, : view.class_sizes[0]]
        mean_ranks = own_ranks.sum(axis=1) / np.count_nonzero(own_ranks, axis=1)
        order = np.argsort(mean_ranks, kind="stable")
        itemsets = [(), *(itemsets[index] for index in order)]
        rows = np.concatenate([np.zeros((1, *rows.shape[1:]), np.uint16), rows[order]])
        order_masks = np.empty((len(rows), len(rows), n_lanes // 64), np.uint64)
        load_vectorized("ranking.graph_masks").compute_order_masks(rows, order_masks)
        half_words = [
            np.arange(start // 32, (start + size + 31) // 32, dtype=np.uint32)
            for start, size in zip(view.class_starts, view.class_sizes, strict=True)
        ]
        return cls(
            has_gap=n_planes > 1,
            class_ends=np.array([*view.class_starts[1:], n_lanes], np.uint32) // 64,
            class_sizes=view.class_sizes,
            n_close_classes=view.n_close_classes,
            box_class_ends=np.cumsum([*map(len, half_words)], dtype=np.uint32),
            box_half_words=np.concatenate(half_words),
            rows=rows,
            order_masks=order_masks,
            n_genes=n_genes,
            gene_offsets=np.cumsum([0, *map(len, itemsets)], dtype=np.uint32),
            genes=np.array([gene for itemset in itemsets for gene in itemset], np.uint32),
        )


def _find_frequent_itemsets(
    view: ClassView, group: int, max_length: int
) -> tuple[list[tuple[int, ...]], NDArray[np.uint16]]:
    """The itemsets of a group that are frequent in class 0, and their vertex rows."""
    n_planes, n_genes, n_lanes = view.planes.shape
    genes = np.arange(group * view.group_size, min((group + 1) * view.group_size, n_genes))
    genes = genes[view.is_allowed[genes]]
    genes = genes[np.count_nonzero(view.own_ranks[genes], axis=1) >= view.min_count]
    row_planes = [RANK_PLANE, RANK_PLANE, FIRST_WINDOW_PLANE, LAST_WINDOW_PLANE]
    gene_rows = np.ascontiguousarray(view.planes[np.array(row_planes) % n_planes, genes[:, None]])
    max_vertices = min(
        _MAX_VERTICES_PER_GENE * len(genes), (MAX_ORDER_MASK_BYTES / (n_lanes // 8)) ** 0.5
    )
    level: list[tuple[int, ...]] = [(gene,) for gene in genes.tolist()]
    itemsets, rows = list(level), [gene_rows]
    count_shared_windows = load_vectorized("ranking.graph_masks").count_shared_windows
    while level and len(level[0]) < max_length:
        raise_if_cancelled()
        counts = np.empty((len(level), len(genes)), np.uint32)
        count_shared_windows(rows[-1], gene_rows, view.class_starts[1] // 64, counts)
        is_extension = (counts >= view.min_count) & (genes > np.array(level)[:, -1:])
        if len(itemsets) + np.count_nonzero(is_extension) > max_vertices:
            raise JoinTooLarge
        parents, added_genes = np.nonzero(is_extension)
        level = [(*level[p], int(genes[g])) for p, g in zip(parents, added_genes, strict=True)]
        itemsets += level
        rows.append(_add_genes(rows[-1][parents], gene_rows[added_genes]))
    return itemsets, np.concatenate(rows)


def _add_genes(rows: NDArray[np.uint16], gene_rows: NDArray[np.uint16]) -> NDArray[np.uint16]:
    """The rows of each itemset with the corresponding gene added."""
    result = np.minimum(rows, gene_rows)
    maximized = [_MAX_RANK, _FIRST_WINDOW]
    result[:, maximized] = np.maximum(rows[:, maximized], gene_rows[:, maximized])
    result[:, _MIN_RANK] *= result[:, _FIRST_WINDOW] <= result[:, _LAST_WINDOW]
    return result
