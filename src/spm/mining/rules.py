"""Sequential rules, derived from the prefix tree of the frequent patterns."""

from __future__ import annotations  # inspect.signature would evaluate `pd`, a lazy import

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from spm._native.search import prefix_tree, rules
from spm._runtime.threads import get_thread_count
from spm._validation.errors import InputError, Parameter
from spm._validation.parameters import check_real
from spm.mining._arguments import PATTERN_LIMIT, WORK_LIMIT, check_bound, resolve_min_count
from spm.mining._query import build_query
from spm.mining._times import TimeBound
from spm.mining._tree import PrefixTree
from spm.mining.containment import count_supporting_samples
from spm.mining.database import SequenceDatabase, get_encoded_data
from spm.mining.patterns import PatternSet, get_embedding_constraints
from spm.mining.search import collect_all_patterns, collect_top_patterns

if TYPE_CHECKING:
    import pandas as pd

_TOP_K_GROWTH = 4  # patterns mined per requested rule, and the factor between attempts


def mine_rules(
    db: SequenceDatabase,
    min_support: float | None = None,
    min_count: int | None = None,
    min_confidence: float = 0.5,
    top_k: int | None = None,
    *,
    min_length: int = 1,
    max_length: int | None = None,
    max_gap: int | None = None,
    min_time_gap: TimeBound | None = None,
    max_time_gap: TimeBound | None = None,
    max_time_span: TimeBound | None = None,
    required_items: Any = None,
    excluded_items: Any = None,
    starts_with: Any = None,
    ends_with: Any = None,
    n_jobs: int | None = None,
    pattern_limit: int | None = PATTERN_LIMIT,
    work_limit: int | None = WORK_LIMIT,
) -> pd.DataFrame:
    """Find sequential rules: frequent patterns whose last itemset often follows the others.

    The consequent of a pattern of two or more itemsets is its last itemset, and the antecedent is
    the rest. Confidence is count(pattern) / count(antecedent), and lift is confidence /
    support(consequent).

    Parameters
    ----------
    db : SequenceDatabase
        The samples to mine.
    min_support, min_count : float, int
        The fraction, or the number, of samples that must support the whole pattern. Pass exactly
        one. With `top_k` both are optional.
    min_confidence : float
        The lowest confidence of a rule, from 0 to 1.
    top_k : int, optional
        Return only the k rules with the highest support, in descending order of support.
    min_length, max_length : int
        Bounds on the number of items in the antecedent and the consequent together.
    max_gap, min_time_gap, max_time_gap, max_time_span : optional
        As in `mine`. They apply to the count of the antecedent too.
    required_items, excluded_items, starts_with, ends_with : optional
        As in `mine`, on the whole pattern: `ends_with` selects consequents. They change no count.
    n_jobs : int, optional
        The number of threads; -1 is every core.
    pattern_limit, work_limit : int or None
        As in `mine`. They apply to the frequent patterns from which the rules are derived.

    Returns
    -------
    DataFrame
        One row per rule, in the order of `mine`, with the columns antecedent (a tuple of
        itemsets), consequent (an itemset), count, support, confidence and lift.

    Examples
    --------
    >>> import spm
    >>> db = spm.SequenceDatabase.from_sequences([["a", "b"], ["a", "b"], ["a"], ["c"]])
    >>> spm.mine_rules(db, min_count=2).round(2).values.tolist()
    [[(('a',),), ('b',), 2, 0.5, 0.67, 1.33]]
    """
    n_samples = get_encoded_data(db).n_samples
    min_confidence = check_real("min_confidence", min_confidence, 0, 1)
    if top_k is not None and min_support is None and min_count is None:
        min_count = 1
    query = build_query(
        db,
        [resolve_min_count(min_support, min_count, n_samples)],
        min_length=min_length,
        max_length=max_length,
        max_gap=max_gap,
        min_time_gap=min_time_gap,
        max_time_gap=max_time_gap,
        max_time_span=max_time_span,
        required_items=required_items,
        excluded_items=excluded_items,
        starts_with=starts_with,
        ends_with=ends_with,
        pattern_limit=pattern_limit,
        work_limit=work_limit,
    )
    if query.max_length < 2:
        raise InputError(t"{Parameter('max_length', max_length)} must be at least 2 for a rule.")
    n_threads = get_thread_count(n_jobs)
    if top_k is None:
        # The shorter patterns are visited in any case, and are the antecedents.
        patterns = collect_all_patterns(db, replace(query, min_length=1), n_threads)
        return _derive_rules(db, patterns, min_confidence, query.min_length, n_threads)

    n_patterns = k = check_bound("top_k", top_k)
    while True:
        n_patterns = check_bound("top_k", n_patterns * _TOP_K_GROWTH)
        patterns = collect_top_patterns(db, query, n_patterns, n_threads)
        table = _derive_rules(db, patterns, min_confidence, query.min_length, n_threads)
        if len(table) >= k or len(patterns) < n_patterns:
            return table.head(k)


def _derive_rules(
    db: SequenceDatabase,
    patterns: PatternSet,
    min_confidence: float,
    min_length: int,
    n_threads: int,
) -> pd.DataFrame:
    import pandas as pd

    def fill_counts(tree: PrefixTree, counts: NDArray[Any], nodes: NDArray[Any]) -> None:
        """Count the support of those of `nodes` that were not mined, whose entry is 0."""
        missing_nodes = np.unique(nodes[counts.take(nodes) == 0])
        if len(missing_nodes):
            constraints = get_embedding_constraints(patterns)
            missing = PatternSet(
                tree, missing_nodes, counts[missing_nodes], db.items, len(db), None, constraints
            )
            counts[missing_nodes] = count_supporting_samples(db, missing, n_threads)

    tree = patterns._tree
    antecedents, itemset_ids, *itemset_arrays = rules.split_last_itemsets(
        tree.parents, tree.extensions.astype(np.uint32, copy=False), len(db.items)
    )
    itemset_tree = PrefixTree(*itemset_arrays)
    nodes = patterns._get_node_array()
    is_complete = len(nodes) == len(antecedents)  # whether every node of the tree is a result
    if is_complete:
        counts = patterns._counts.astype(np.uint32)
    else:
        counts = np.zeros(len(antecedents), np.uint32)
        counts[nodes] = patterns._counts
    itemset_nodes = np.flatnonzero((antecedents == prefix_tree.ROOT) & (counts > 0))
    itemset_counts = np.zeros(len(itemset_tree.parents), np.uint32)
    itemset_counts[itemset_ids[itemset_nodes]] = counts[itemset_nodes]

    if min_length > 2:
        nodes = nodes[patterns.lengths >= min_length]
    if not is_complete:
        antecedent_nodes = antecedents.take(nodes)
        fill_counts(tree, counts, antecedent_nodes[antecedent_nodes != prefix_tree.ROOT])
    rule_nodes = rules.select_confident_rules(nodes, antecedents, counts, min_confidence)

    is_used = np.zeros(len(itemset_counts), bool)
    is_used[itemset_ids] = True
    used_ids = np.flatnonzero(is_used).astype(np.uint32)
    fill_counts(itemset_tree, itemset_counts, used_ids)
    itemsets = _convert_itemsets(itemset_tree, used_ids, db.items)
    columns = rules.build_rule_columns(
        rule_nodes, antecedents, counts, itemset_ids, itemset_counts, itemsets, len(db)
    )
    return pd.DataFrame(columns, copy=False)


def _convert_itemsets(
    itemset_tree: PrefixTree, used_ids: NDArray[np.uint32], items: tuple[Any, ...]
) -> list[Any]:
    """Return a list that maps each id in `used_ids` to its itemset, a tuple of items."""
    patterns = prefix_tree.convert_to_tuples(*itemset_tree.trace_paths(used_ids), items)
    itemsets: list[Any] = [None] * len(itemset_tree.parents)
    for itemset_id, (itemset,) in zip(used_ids.tolist(), patterns, strict=True):
        itemsets[itemset_id] = itemset
    return itemsets
