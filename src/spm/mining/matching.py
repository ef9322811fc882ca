"""Locates the matches of patterns in each sample."""

from __future__ import annotations  # inspect.signature would evaluate `pd`, a lazy import

from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from spm._core import find_embeddings
from spm._native.search import prefix_tree
from spm._runtime.threads import raise_if_cancelled
from spm.mining._query import EmbeddingConstraints, Query
from spm.mining._times import TimeBound
from spm.mining.containment import build_containment_query, convert_to_pattern_set, translate_paths
from spm.mining.database import SequenceDatabase, get_encoded_data
from spm.mining.patterns import Pattern, PatternSet

if TYPE_CHECKING:
    import pandas as pd

_COLLECTION_TYPES = (list, tuple, set, frozenset)


def matches(
    db: SequenceDatabase,
    pattern: Any,
    *,
    max_gap: int | None = None,
    min_time_gap: TimeBound | None = None,
    max_time_gap: TimeBound | None = None,
    max_time_span: TimeBound | None = None,
    required_items: Any = None,
    excluded_items: Any = None,
    starts_with: Any = None,
    ends_with: Any = None,
) -> pd.DataFrame:
    """Find the earliest match of a pattern in each sample that supports it.

    Parameters
    ----------
    db : SequenceDatabase
        The samples to search.
    pattern : Pattern, list of itemsets, PatternSet or list of Pattern
        One pattern, or several. Items are matched by name, as in `contains`.
    max_gap, min_time_gap, max_time_gap, max_time_span : optional
        As in `mine`. Each defaults to the value under which the pattern was mined.
    required_items, excluded_items, starts_with, ends_with : optional
        As in `mine`. A pattern that violates one of them has no match.

    Returns
    -------
    DataFrame
        One row per pattern and supporting sample, indexed by sample id, or else by sample index.

        - ``pattern``: the pattern as text; only if several patterns were passed.
        - ``sequence``: the first of the sample's sequences with a match, from 0. For expression
          data it is the group of genes.
        - ``positions``: the position in that sequence of each itemset, from 0. For expression data
          they are windows, which at gap 0 are ranks.
        - ``start_time``, ``end_time``, ``duration``: the times of the first and the last itemset,
          and their difference; only if the database has times.
    """
    import pandas as pd

    data = get_encoded_data(db)
    is_collection = _is_pattern_collection(pattern, db)
    patterns = convert_to_pattern_set(db, pattern if is_collection else [pattern])
    query = build_containment_query(
        db,
        patterns,
        EmbeddingConstraints(max_gap, min_time_gap, max_time_gap, max_time_span),
        required_items=required_items,
        excluded_items=excluded_items,
        starts_with=starts_with,
        ends_with=ends_with,
    )
    match_counts: list[int] = []
    positions: list[tuple[int, ...]] = []
    blocks = [np.empty((4, 0), np.int64)]
    for samples, embeddings in _iterate_embeddings(db, patterns, query):
        match_counts.append(len(samples))
        positions += zip(*embeddings[:, 1:].T.tolist(), strict=True)
        blocks.append(np.vstack([samples, embeddings[:, [0, 1, -1]].T]))
    samples, sequences, first_positions, last_positions = np.hstack(blocks)

    columns: dict[str, Any] = {}
    if is_collection:
        columns["pattern"] = pd.array(patterns.to_strings(), str).repeat(match_counts)
    columns["sequence"] = sequences
    columns["positions"] = np.fromiter(positions, object, len(positions))
    if db._time_scale is not None:
        start_ticks = data.get_times(samples, sequences, first_positions)
        end_ticks = data.get_times(samples, sequences, last_positions)
        columns["start_time"] = db._time_scale.decode_times(start_ticks)
        columns["end_time"] = db._time_scale.decode_times(end_ticks)
        columns["duration"] = db._time_scale.decode_durations(end_ticks - start_ticks)
    ids = samples if db.sample_ids is None else [db.sample_ids[i] for i in samples.tolist()]
    return pd.DataFrame(columns, index=pd.Index(ids, name="sample", tupleize_cols=False))


def _is_pattern_collection(value: Any, db: SequenceDatabase) -> bool:
    """Whether `value` is several patterns. A list of lists of items is one pattern."""
    if isinstance(value, PatternSet):
        return True
    if not isinstance(value, list | tuple):
        return False

    def is_itemset(member: Any) -> bool:  # a tuple can also be an item
        is_nested = isinstance(member, _COLLECTION_TYPES)
        return is_nested and not (isinstance(member, Hashable) and member in db.items)

    return any(
        isinstance(element, Pattern)
        or (isinstance(element, list | tuple) and any(map(is_itemset, element)))
        for element in value
    )


def _iterate_embeddings(
    db: SequenceDatabase, patterns: PatternSet, query: Query
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.int64]]]:
    """For each pattern, yield its supporting samples and their rows from `find_embeddings`."""
    projection = db._data.create_containment_factory(query)()
    item_map = db._find_items(patterns._items)
    for chunk in patterns._iterate_chunks():
        paths, is_feasible = translate_paths(chunk._trace_paths(), item_map, db._data, query)
        for index, path in enumerate(np.split(paths.extensions, paths.offsets[1:-1])):
            raise_if_cancelled()
            if not is_feasible[index]:
                yield np.empty(0, np.intp), np.empty((0, 2), np.int64)
                continue
            _, starts_itemset = prefix_tree.decode_extensions(path, len(db.items))
            embeddings = np.empty((len(db), 1 + starts_itemset.sum()), np.int64)
            find_embeddings(projection, path, embeddings)
            samples = np.flatnonzero(embeddings[:, 0] >= 0)
            yield samples, embeddings[samples]
