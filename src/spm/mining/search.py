"""Mines and counts patterns."""

from dataclasses import replace
from typing import Any

import numpy as np

from spm._native.search.interfaces import Collector
from spm._native.search.prefix_tree import decode_extensions
from spm._native.search.prefix_tree_collector import PrefixTreeCollector
from spm._runtime.cluster import active_cluster
from spm._runtime.threads import get_thread_count
from spm._validation.errors import InputError, Parameter
from spm.mining._arguments import (
    PATTERN_LIMIT,
    UNBOUNDED,
    WORK_LIMIT,
    check_bound,
    resolve_min_count,
)
from spm.mining._distributed import DistributedSearch
from spm.mining._encoding.protocol import EncodedDatabase
from spm.mining._limits import check_pattern_count, suggest_feasible_search
from spm.mining._query import Query, build_query
from spm.mining._scheduler import Scheduler, Task, create_searches
from spm.mining._times import TimeBound
from spm.mining._top_k import RankedPatterns, TopKProblem, search_top_k
from spm.mining._tree import TreeBuilder
from spm.mining.database import SequenceDatabase, get_encoded_data
from spm.mining.patterns import PatternSet

_MIN_PROBED_LENGTH = 5  # below this max_length, BackScan saves less than the probe costs


def mine(
    db: SequenceDatabase,
    min_support: float | None = None,
    *,
    min_count: int | None = None,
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
    kind: str = "frequent",
    top_k: int | None = None,
    n_jobs: int | None = None,
    pattern_limit: int | None = PATTERN_LIMIT,
    work_limit: int | None = WORK_LIMIT,
) -> PatternSet:
    """Find every frequent pattern, sorted by length and then in the order of `db.items`.

    Parameters
    ----------
    db : SequenceDatabase
        The samples to mine.
    min_support, min_count : float, int
        The fraction, or the number, of samples that must support a pattern. Pass exactly one.
        With `top_k` both are optional, unless `kind` is "maximal".
    min_length, max_length : int
        Bounds on the number of items in a pattern.
    max_gap : int, optional
        The maximum distance, in itemsets, between the matches of consecutive itemsets; 1 means
        adjacent. It is not available for expression data with a gap above 0.
    min_time_gap, max_time_gap : number, timedelta or str, optional
        Inclusive bounds on the time between the matches of consecutive itemsets. Pass a number for
        numeric times, and a timedelta or text such as "90min" for dates. A sample supports a
        pattern if any one of its embeddings satisfies all constraints.
    max_time_span : number, timedelta or str, optional
        An inclusive bound on the time from the match of the first itemset to that of the last.
    required_items, excluded_items : item or list of items, optional
        A pattern must contain all of `required_items`, and none of `excluded_items`.
    starts_with, ends_with : item or list of items, optional
        The first, or the last, itemset of a pattern must contain at least one of these items.
    kind : {"frequent", "closed", "maximal"}
        A closed pattern has no superpattern with the same support, and a maximal pattern has no
        frequent superpattern. Only superpatterns that satisfy `max_length` and `excluded_items`
        count. Neither kind can be combined with `max_gap` or a time constraint.
    top_k : int, optional
        Return only the k results with the highest support, in descending order of support.
    n_jobs : int, optional
        The number of threads; -1 is every core. The result does not depend on it.
    pattern_limit : int or None
        Raise `LimitError` if the result would have more patterns than this.
    work_limit : int or None
        Raise `LimitError` after this many units of work in one group of genes, or in a database
        without groups. Work is counted, not timed; the default is 10 to 60 seconds on one core.

    Returns
    -------
    PatternSet

    Examples
    --------
    >>> import spm
    >>> db = spm.SequenceDatabase.from_sequences([[{"a", "b"}, "c"], ["a", "c"]])
    >>> spm.mine(db, min_count=2).to_strings()
    ['(a)', '(c)', '(a)(c)']
    """
    n_samples = get_encoded_data(db).n_samples
    if top_k is not None and min_support is None and min_count is None:
        if kind == "maximal":
            raise InputError(
                t"{Parameter('kind', kind)} requires {Parameter('min_support')} or "
                t"{Parameter('min_count')}, even with {Parameter('top_k')}."
            )
        min_count = 1
    query = build_query(
        db,
        [resolve_min_count(min_support, min_count, n_samples)],
        min_length=min_length,
        max_length=max_length,
        kind=kind,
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
    n_threads = get_thread_count(n_jobs)
    with suggest_feasible_search(db._data, query):
        if top_k is not None:
            return collect_top_patterns(db, query, check_bound("top_k", top_k), n_threads)
        if _selects_closed_pairs(db._data, query):
            return _collect_closed_pairs(db, query, n_threads)
        return collect_all_patterns(db, query, n_threads)


def count(
    db: SequenceDatabase,
    min_support: float | None = None,
    *,
    min_count: int | None = None,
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
    kind: str = "frequent",
    n_jobs: int | None = None,
    work_limit: int | None = WORK_LIMIT,
) -> int:
    """Count the patterns that `mine` would return, without storing them.

    Parameters
    ----------
    db : SequenceDatabase
        The samples to mine.
    min_support, min_count : float, int
        The support threshold, as in `mine`. Pass exactly one.
    min_length, max_length, kind
        The selection of patterns, as in `mine`.
    max_gap, min_time_gap, max_time_gap, max_time_span : optional
        The constraints on embeddings, as in `mine`.
    required_items, excluded_items, starts_with, ends_with : optional
        The constraints on items, as in `mine`.
    n_jobs : int, optional
        The number of threads; -1 is every core.
    work_limit : int or None
        Raise `LimitError` after this many units of work, as in `mine`.

    Returns
    -------
    int
    """
    data = get_encoded_data(db)
    query = build_query(
        db,
        [resolve_min_count(min_support, min_count, data.n_samples)],
        min_length=min_length,
        max_length=max_length,
        kind=kind,
        max_gap=max_gap,
        min_time_gap=min_time_gap,
        max_time_gap=max_time_gap,
        max_time_span=max_time_span,
        required_items=required_items,
        excluded_items=excluded_items,
        starts_with=starts_with,
        ends_with=ends_with,
        work_limit=work_limit,
    )
    with suggest_feasible_search(data, query):
        if _selects_closed_pairs(data, query) and data.n_items**2 <= PATTERN_LIMIT:
            return len(_collect_closed_pairs(db, query, get_thread_count(n_jobs)))
        return _count_patterns(data, query, get_thread_count(n_jobs))


def _count_patterns(data: EncodedDatabase, query: Query, n_threads: int) -> int:
    query = _drop_unreachable_max_length(data, query, n_threads)
    counters: list[Collector] = []
    if cluster := active_cluster.get():
        distributed_search = DistributedSearch(cluster, data, query)
        distributed_search.run_tasks("Counting", lambda: Collector, lambda _, c: counters.append(c))
    else:
        searches = create_searches(data, query, n_threads)
        counters += [Collector() for _ in searches]
        scheduler = Scheduler(searches, lambda i, _: counters[i], lambda _: None, query.work_limit)
        scheduler.run_tasks("Counting")
    return sum(counter.n_collected for counter in counters)


def collect_all_patterns(db: SequenceDatabase, query: Query, n_threads: int) -> PatternSet:
    query = _drop_unreachable_max_length(db._data, query, n_threads)
    builder = TreeBuilder(len(db.items), len(db))
    collectors: dict[Task, PrefixTreeCollector] = {}
    try:
        if cluster := active_cluster.get():
            _collect_on_cluster(DistributedSearch(cluster, db._data, query), builder, collectors)
        else:
            _collect_on_threads(db._data, query, n_threads, builder, collectors)
        tasks = sorted(collectors, key=Task.get_sort_key)
        # On a cluster, a collector also contains later tasks, which can have shorter prefixes.
        prefix_depths = [max(0 if cluster else len(t.prefix), query.min_length - 1) for t in tasks]
        storage = builder.merge_collectors([collectors[t] for t in tasks], prefix_depths, n_threads)
        return PatternSet(*storage, db.items, len(db), None, query.embedding_constraints)
    finally:  # a notebook retains the traceback of an error, and with it these collectors
        for collector in collectors.values():
            collector.free_levels()


def _collect_on_threads(
    data: EncodedDatabase,
    query: Query,
    n_threads: int,
    builder: TreeBuilder,
    collectors: dict[Task, PrefixTreeCollector],
) -> None:
    searches = create_searches(data, query, n_threads)
    # If every generated node is a result, pending nodes count toward the limit: on a long
    # sequence, they could otherwise exhaust the memory before they are collected.
    is_unfiltered = not (query.checks_closure or query.has_item_constraints or query.min_length > 1)
    last_collectors: dict[int, PrefixTreeCollector] = {}

    def create_collector(thread: int, task: Task) -> PrefixTreeCollector:
        collector = builder.create_collector(last_collectors.get(thread))
        collectors[task] = last_collectors[thread] = collector
        return collector

    def check_result_size(_thread: int) -> None:
        n_patterns = sum(s.n_generated if is_unfiltered else s.n_collected for s in searches)
        check_pattern_count(n_patterns, query.pattern_limit)

    Scheduler(searches, create_collector, check_result_size, query.work_limit).run_tasks("Mining")


def _collect_on_cluster(
    search: DistributedSearch, builder: TreeBuilder, collectors: dict[Task, PrefixTreeCollector]
) -> None:
    n_patterns = 0

    def store_collector(task: Task, collector: PrefixTreeCollector) -> None:
        nonlocal n_patterns
        collectors[task] = collector
        n_patterns += collector.n_collected
        check_pattern_count(n_patterns, search.query.pattern_limit)

    search.run_tasks("Mining", lambda: builder.create_collector, store_collector)


def _selects_closed_pairs(data: EncodedDatabase, query: Query) -> bool:
    """Whether `_collect_closed_pairs` applies, and is faster than the closure tests."""
    is_simple = not (data.is_expression or query.has_item_constraints)
    return query.checks_closure and query.max_length == 2 and is_simple


def _collect_closed_pairs(db: SequenceDatabase, query: Query, n_threads: int) -> PatternSet:
    """Mine the frequent patterns of up to two items, and remove the items that a pair subsumes.

    This uses the fastest projection of ordinary sequences, which has no closure tests.
    """
    patterns = collect_all_patterns(db, replace(query, kind="frequent"), n_threads)
    n_singles = np.count_nonzero(patterns.lengths == 1)  # they come first
    items, _ = decode_extensions(patterns._trace_paths().extensions, len(db.items))
    max_pair_counts = np.zeros(len(db.items), np.int64)
    np.maximum.at(max_pair_counts, items[n_singles:], patterns.counts[n_singles:].repeat(2))
    subsuming_counts = patterns.counts[:n_singles] if query.kind == "closed" else 1
    is_result = np.ones(len(patterns), bool)
    is_result[:n_singles] = max_pair_counts[items[:n_singles]] < subsuming_counts
    return patterns[is_result]


class _LongPatternFound(Exception):
    """Ends the search of `_drop_unreachable_max_length`."""


def _drop_unreachable_max_length(data: EncodedDatabase, query: Query, n_threads: int) -> Query:
    """Remove `max_length` from a closed or maximal query if no frequent pattern exceeds it.

    The result is the same, and BackScan pruning becomes valid. It can save a factor of up to
    2 ** max_length.
    """
    if not query.checks_closure or not _MIN_PROBED_LENGTH <= query.max_length < UNBOUNDED:
        return query
    unbounded_query = replace(query, max_length=UNBOUNDED)
    # With this min_length no node is a result, so only BackScan is evaluated.
    probe_query = replace(unbounded_query, min_length=UNBOUNDED, starts_with=None, ends_with=None)
    searches = create_searches(data, probe_query, n_threads)

    def check_depth(thread: int) -> None:
        if searches[thread].max_visited_depth > query.max_length:
            raise _LongPatternFound

    scheduler = Scheduler(searches, lambda *_: Collector(), check_depth, query.work_limit)
    try:
        scheduler.run_tasks("Mining")
    except _LongPatternFound:
        return query
    return unbounded_query


def collect_top_patterns(db: SequenceDatabase, query: Query, k: int, n_threads: int) -> PatternSet:
    """Halve the threshold until k patterns reach it: a low initial threshold prunes too little.

    Maximal patterns depend on the threshold, so they are mined once, at the query's.
    """
    min_count = 0 if query.kind == "maximal" else len(db)
    while True:
        min_count = max(query.min_counts[0], min_count // 2)
        round_query = replace(query, min_counts=(min_count,))
        round_query = _drop_unreachable_max_length(db._data, round_query, n_threads)
        collector, _ = search_top_k(TopKProblem(db._data, round_query, k, n_threads=n_threads))
        if collector.n_collected == k or min_count == query.min_counts[0]:
            ranked = RankedPatterns.from_collector(collector, 0)
            patterns = ranked.to_pattern_set(db.items, len(db), query)
            patterns.scores = None
            return patterns
