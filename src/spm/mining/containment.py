"""Tests which samples support given patterns."""

import threading
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spm._core import mark_containment
from spm._native.search import prefix_tree
from spm._runtime.progress import Progress
from spm._runtime.threads import run_blocks
from spm._validation.errors import InputError, InputWarning, Parameter
from spm._validation.messages import format_values
from spm.mining._encoding.protocol import EncodedDatabase
from spm.mining._query import EmbeddingConstraints, Query, build_query
from spm.mining._times import TimeBound
from spm.mining._tree import Paths
from spm.mining.database import SequenceDatabase, get_encoded_data
from spm.mining.patterns import (
    Pattern,
    PatternSet,
    build_pattern_tree,
    get_embedding_constraints,
)

_BLOCK_COST = 1 << 22  # matrix cells, or their equivalent in time, between checks for Ctrl-C


def contains(
    db: SequenceDatabase,
    patterns: Any,
    *,
    max_gap: int | None = None,
    min_time_gap: TimeBound | None = None,
    max_time_gap: TimeBound | None = None,
    max_time_span: TimeBound | None = None,
    required_items: Any = None,
    excluded_items: Any = None,
    starts_with: Any = None,
    ends_with: Any = None,
    n_jobs: int | None = None,
    sparse: bool = False,
) -> Any:
    """Test whether each sample supports each pattern.

    Parameters
    ----------
    db : SequenceDatabase
        The samples to test.
    patterns : PatternSet, Pattern or list of patterns
        In a list, each pattern is a `Pattern` or a list of itemsets. Items are matched by name. No
        sample supports a pattern with an item that is not in `db.items`; if that pattern is a list
        of itemsets, a warning names the item.
    max_gap, min_time_gap, max_time_gap, max_time_span : optional
        As in `mine`. Each defaults to the value under which the patterns were mined.
    required_items, excluded_items, starts_with, ends_with : optional
        As in `mine`. No sample supports a pattern that violates one of them.
    n_jobs : int, optional
        The number of threads; -1 is every core.
    sparse : bool
        Return a SciPy CSC array, without allocating the dense matrix.

    Returns
    -------
    ndarray or csc_array
        A Boolean matrix of samples x patterns.
    """
    get_encoded_data(db)
    patterns = convert_to_pattern_set(db, patterns)
    query = build_containment_query(
        db,
        patterns,
        EmbeddingConstraints(max_gap, min_time_gap, max_time_gap, max_time_span),
        required_items=required_items,
        excluded_items=excluded_items,
        starts_with=starts_with,
        ends_with=ends_with,
    )
    if not sparse:
        matrix = np.zeros((len(patterns), len(db)), bool)
        _mark_blocks(db, patterns, query, n_jobs, lambda _: None, matrix)
        return matrix.T
    blocks = _mark_blocks(db, patterns, query, n_jobs, _convert_to_sparse_block)
    return _concatenate_sparse_blocks(blocks, (len(db), len(patterns)))


def count_supporting_samples(
    db: SequenceDatabase, patterns: PatternSet, n_jobs: int | None
) -> NDArray[np.int64]:
    """The column sums of `contains(db, patterns)`, without allocating that matrix."""
    query = build_containment_query(db, patterns, EmbeddingConstraints())
    return np.concatenate(_mark_blocks(db, patterns, query, n_jobs, _count_row_marks))


def _mark_blocks[Result](
    db: SequenceDatabase,
    patterns: PatternSet,
    query: Query,
    n_jobs: int | None,
    reduce_block: Callable[[NDArray[np.bool_]], Result],
    output: NDArray[np.bool_] | None = None,
) -> list[Result]:
    """Compute the matrix of patterns x samples in blocks of rows, and reduce each block.

    The blocks are slices of the zeroed `output`, or else reuse one buffer per thread.
    """
    data = db._data
    item_map = db._find_items(patterns._items)
    n_scanned_events = 0 if data.is_expression and not query.max_gap else data.n_events
    used_items = _find_used_items(patterns, item_map) if n_scanned_events else None
    create_projection = data.create_containment_factory(query, used_items)
    block_size = 1 + _BLOCK_COST // (len(db) + n_scanned_events // 16 + 256)
    results: dict[int, Result] = {}
    thread_state = threading.local()

    def process_block(start: int, end: int) -> None:
        if not hasattr(thread_state, "projection"):
            thread_state.projection = create_projection()
            n_buffer_rows = min(block_size, len(patterns)) if output is None else 0
            thread_state.buffer = np.empty((n_buffer_rows, len(db)), bool)
        thread_state.buffer.fill(False)
        block = thread_state.buffer[: end - start] if output is None else output[start:end]
        offset = 0
        for chunk in patterns[start:end]._iterate_chunks():
            paths, is_feasible = translate_paths(chunk._trace_paths(), item_map, data, query)
            rows = block[offset : offset + len(chunk)]
            if is_feasible.any():
                mark_containment(thread_state.projection, *paths, rows.view(np.uint8))
                rows[~is_feasible] = False
            offset += len(chunk)
        results[start] = reduce_block(block)
        progress.show(end)

    with Progress("Matching", len(patterns), " patterns") as progress:
        run_blocks(process_block, len(patterns), block_size, n_jobs)
    return [results[start] for start in sorted(results)]


def _find_used_items(patterns: PatternSet, item_map: NDArray[np.int64]) -> NDArray[np.int64]:
    """The database's indices of the items in the patterns' tree, as `translate_paths` maps them."""
    extensions = np.flatnonzero(np.bincount(patterns._tree.extensions)).astype(np.uint32)
    items, _ = prefix_tree.decode_extensions(extensions, len(item_map))
    return np.maximum(item_map[items], 0)


def convert_to_pattern_set(db: SequenceDatabase, patterns: Any) -> PatternSet:
    """Convert the `patterns` of `contains`, and warn about unknown items in lists of itemsets."""
    if isinstance(patterns, PatternSet):
        return patterns
    if isinstance(patterns, Pattern):
        patterns = [patterns]
    mined_patterns = []
    if isinstance(patterns, Iterable) and not isinstance(patterns, str | bytes | dict):
        patterns = list(patterns)
        mined_patterns = [pattern for pattern in patterns if isinstance(pattern, Pattern)]
        patterns = [
            pattern.itemsets if isinstance(pattern, Pattern) else pattern for pattern in patterns
        ]
    constraint_sets = set(map(get_embedding_constraints, mined_patterns))
    if len(constraint_sets) > 1:
        raise InputError(
            t"{Parameter('patterns')} were mined under different max_gap or time constraints. "
            t"Test each group in a separate call."
        )
    tree, nodes, items = build_pattern_tree(patterns)

    # An item of a mined pattern is no typing error: it can be absent from held-out samples.
    unknown_items = [items[index] for index in np.flatnonzero(db._find_items(items) < 0)]
    mined_items = {item for pattern in mined_patterns if unknown_items for item in pattern.items}
    if unknown_items := [item for item in unknown_items if item not in mined_items]:
        warnings.warn(
            InputWarning(
                t"No sample supports the patterns with {format_values(unknown_items)}: the "
                t"database has no such item. Its items are {format_values(db.items)}."
            ),
            stacklevel=3,
        )
    constraints = next(iter(constraint_sets), EmbeddingConstraints())
    return PatternSet(tree, nodes, np.zeros(len(nodes), np.uint8), items, 1, None, constraints)


def build_containment_query(
    db: SequenceDatabase,
    patterns: PatternSet,
    overrides: EmbeddingConstraints,
    **item_constraints: Any,
) -> Query:
    """Build a query with the constraints of `patterns`, except for those set in `overrides`."""
    constraints = get_embedding_constraints(patterns)._asdict()
    constraints |= {name: value for name, value in overrides._asdict().items() if value is not None}
    return build_query(db, **constraints, **item_constraints)


def translate_paths(
    paths: Paths, item_map: NDArray[np.int64], data: EncodedDatabase, query: Query
) -> tuple[Paths, NDArray[np.bool_]]:
    """Convert paths to the item indices of `data`. `item_map` is -1 for an item that it lacks.

    The second result is False for a pattern that no sample can support, whose path is arbitrary:
    it has an unknown item, spans two groups, or violates an item constraint.
    """
    extensions = paths.extensions
    if not np.array_equal(item_map, np.arange(data.n_items)):
        known_items = np.maximum(item_map, 0).astype(np.uint32)
        extensions = prefix_tree.remap_extensions(extensions, known_items, data.n_items)
    starts = paths.offsets[:-1]
    is_feasible = np.ones(len(starts), bool)
    if data.group_size < data.n_items or item_map.min() < 0:
        source_items, _ = prefix_tree.decode_extensions(paths.extensions, len(item_map))
        groups = (item_map // data.group_size).take(source_items)
        first_groups = np.minimum.reduceat(groups, starts)
        is_feasible = (first_groups >= 0) & (first_groups == np.maximum.reduceat(groups, starts))
    if query.has_item_constraints or query.excluded_items:
        items, starts_itemset = prefix_tree.decode_extensions(extensions, data.n_items)
        is_feasible &= _test_item_constraints(items, starts_itemset, paths.offsets, query)
    return Paths(extensions, paths.offsets), is_feasible


def _test_item_constraints(
    items: NDArray[np.uint32],
    starts_itemset: NDArray[np.bool_],
    offsets: NDArray[np.int64],
    query: Query,
) -> NDArray[np.bool_]:
    starts = offsets[:-1]
    is_valid = ~np.logical_or.reduceat(np.isin(items, query.excluded_items), starts)
    for item in query.required_items:
        is_valid &= np.logical_or.reduceat(items == item, starts)
    itemset_indices = starts_itemset.cumsum() - 1
    for allowed_items, anchors in ((query.starts_with, starts), (query.ends_with, offsets[1:] - 1)):
        if allowed_items is not None:
            itemset_matches = np.logical_or.reduceat(
                np.isin(items, allowed_items), np.flatnonzero(starts_itemset)
            )
            is_valid &= itemset_matches[itemset_indices[anchors]]
    return is_valid


def _count_row_marks(block: NDArray[np.bool_]) -> NDArray[np.int64]:
    return np.bitwise_count(np.packbits(block, axis=1)).sum(axis=1, dtype=np.int64)


def _convert_to_sparse_block(block: NDArray[np.bool_]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Return the number of true cells in each row, and their columns."""
    flat_indices = np.flatnonzero(block)
    row_starts = np.arange(0, block.size + 1, block.shape[1])
    row_counts = np.diff(flat_indices.searchsorted(row_starts))
    return row_counts, (flat_indices - row_starts[:-1].repeat(row_counts)).astype(np.int32)


def _concatenate_sparse_blocks(blocks: list[tuple[Any, Any]], shape: tuple[int, int]) -> Any:
    from scipy.sparse import csc_array

    offsets = np.concatenate([[0], *(counts for counts, _ in blocks)]).cumsum()
    indices = np.concatenate([np.empty(0, np.int32), *(indices for _, indices in blocks)])
    if offsets[-1] < 2**31:
        offsets = offsets.astype(np.int32)
    return csc_array((np.ones(len(indices), bool), indices, offsets), shape=shape)
