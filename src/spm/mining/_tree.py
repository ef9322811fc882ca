"""Patterns in flat integer arrays. `_native/search/extensions.pxd` defines an extension."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm._native.search import prefix_tree
from spm._native.search.prefix_tree_collector import PrefixTreeCollector, select_results
from spm._runtime.threads import run_blocks

_MIN_PARALLEL_MERGE_NODES = 1 << 21
_HUGE_PAGE_BYTES = 1 << 21


class Paths(NamedTuple):
    """Pattern i is `extensions[offsets[i]:offsets[i + 1]]`."""

    extensions: NDArray[np.uint32]
    offsets: NDArray[np.int64]


class PrefixTree(NamedTuple):
    """Each node is a pattern: that of its parent plus one extension. Parents precede children."""

    parents: NDArray[np.uint32]
    extensions: NDArray[Any]

    @classmethod
    def from_paths(cls, paths: Paths) -> tuple[PrefixTree, NDArray[np.uint32]]:
        """Return a tree without shared prefixes, and the node of each pattern."""
        parents = np.arange(len(paths.extensions), dtype=np.uint32) - np.uint32(1)
        parents[paths.offsets[:-1]] = prefix_tree.ROOT
        return cls(parents, paths.extensions), (paths.offsets[1:] - 1).astype(np.uint32)

    def compute_lengths(self, nodes: NDArray[np.uint32]) -> NDArray[np.int64]:
        return prefix_tree.compute_depths(self.parents, np.ascontiguousarray(nodes))

    def trace_paths(self, nodes: NDArray[np.uint32]) -> Paths:
        offsets = np.zeros(len(nodes) + 1, np.int64)
        np.cumsum(self.compute_lengths(nodes), out=offsets[1:])
        path_nodes = prefix_tree.trace_paths(self.parents, np.ascontiguousarray(nodes), offsets)
        return Paths(self.extensions.take(path_nodes).astype(np.uint32, copy=False), offsets)


def _allocate_columns(n_rows: int, dtypes: list[np.dtype[Any]]) -> list[NDArray[Any]]:
    """Return uninitialized arrays in one block, which starts at a huge page if it is large.

    NumPy requests huge pages from 4 MiB on. Faulting in small pages takes half as long as mining.
    """
    column_sizes = [-(-n_rows // 8) * 8 * dtype.itemsize for dtype in dtypes]
    alignment = _HUGE_PAGE_BYTES if sum(column_sizes) > _HUGE_PAGE_BYTES // 2 else 8
    block = np.empty(sum(column_sizes) + 2 * alignment, np.uint8)
    offsets = accumulate(column_sizes[:-1], initial=-block.ctypes.data % alignment)
    return [np.ndarray(n_rows, d, block, start) for d, start in zip(dtypes, offsets, strict=True)]


class TreeBuilder:
    """Creates a collector for each task of a search, and merges the collectors into one tree."""

    def __init__(self, n_items: int, n_samples: int) -> None:
        self.extension_dtype = np.min_scalar_type(2 * n_items)
        self.count_dtype = np.min_scalar_type(n_samples)

    def create_collector(self, previous: PrefixTreeCollector | None = None) -> PrefixTreeCollector:
        """`previous` is an earlier collector of the same thread, whose arena is shared."""
        widths = self.extension_dtype.itemsize, self.count_dtype.itemsize
        return PrefixTreeCollector(*widths, previous)

    def merge_collectors(
        self,
        collectors: Sequence[PrefixTreeCollector],
        prefix_depths: Sequence[int],
        n_threads: int,
    ) -> tuple[PrefixTree, NDArray[np.uint32] | range, NDArray[Any]]:
        """Return the tree, and the nodes and counts of the results: by length, then task order.

        Collector i has no results at depths up to `prefix_depths[i]`. Those levels are stored
        first, so that the results of an unfiltered search are one range of nodes.
        """
        levels = sorted(
            (depth > prefix_depths[task], depth, task, size)
            for task, collector in enumerate(collectors)
            for depth, size in enumerate(collector.get_level_sizes(), 1)
        )
        n_nodes = sum(size for *_, size in levels)
        if n_nodes >= prefix_tree.ROOT:
            raise MemoryError(f"A PatternSet must have fewer than {prefix_tree.ROOT:,} patterns.")
        parents, extensions, counts = _allocate_columns(
            n_nodes, [np.dtype(np.uint32), self.extension_dtype, self.count_dtype]
        )

        parent_offsets = [prefix_tree.ROOT] * len(collectors)
        offset = first_result = 0
        transfers = []
        for has_results, depth, task, size in levels:
            transfers.append((task, depth, parent_offsets[task], slice(offset, offset + size)))
            parent_offsets[task] = offset
            offset += size
            if not has_results:
                first_result = offset

        def copy_level(index: int, _end: int) -> None:
            task, depth, parent_offset, target = transfers[index]
            arrays = parents[target], extensions[target], counts[target]
            collectors[task].copy_level(depth, parent_offset, *arrays)

        is_large = n_nodes > _MIN_PARALLEL_MERGE_NODES
        run_blocks(copy_level, len(transfers), 1, n_threads if is_large else 1)
        tree = PrefixTree(parents, extensions)
        n_results = sum(collector.n_collected for collector in collectors)
        if n_results == n_nodes - first_result:
            return tree, range(first_result, n_nodes), counts[first_result:]
        [nodes] = _allocate_columns(n_results, [np.dtype(np.uint32)])
        select_results(counts, nodes)
        return tree, nodes, counts[:n_results]
