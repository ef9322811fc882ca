"""Finds the patterns that best distinguish each class from the others."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from spm._runtime.threads import get_thread_count
from spm._validation.errors import InputError, Parameter
from spm._validation.labels import check_labels
from spm._validation.parameters import check_choice, check_integer, check_real
from spm.mining._arguments import WORK_LIMIT, check_bound, count_for_support
from spm.mining._limits import LimitError
from spm.mining._query import build_query
from spm.mining._ranking.class_view import get_rank_matrix
from spm.mining._ranking.permutations import compute_p_values
from spm.mining._ranking.selection import search_distinct_patterns, search_patterns
from spm.mining._times import TimeBound
from spm.mining._top_k import RankedPatterns, TopKProblem
from spm.mining.database import SequenceDatabase, get_encoded_data
from spm.mining.patterns import PatternSet

SEARCHES = ("exact", "beam")


class Ranking(dict[Any, PatternSet]):
    """Each class's patterns, best first.

    Attributes
    ----------
    is_approximate : bool
        Whether the beam search selected the patterns, so that better ones may exist. Counts and
        scores are always exact.
    nodes_visited : int
        How many patterns, or bounds on sets of patterns, the search scored.
    """

    is_approximate = False
    nodes_visited = 0

    def __repr__(self) -> str:
        note = "Approximate selection (beam search); counts and scores are exact:\n"
        return note * self.is_approximate + super().__repr__()


def rank_patterns(
    db: SequenceDatabase,
    y: Any,
    k: int = 100,
    min_support: float = 0.4,
    *,
    search: str = "exact",
    n_permutations: int = 0,
    max_overlap: float | None = None,
    random_state: Any = None,
    max_length: int | None = None,
    max_gap: int | None = None,
    min_time_gap: TimeBound | None = None,
    max_time_gap: TimeBound | None = None,
    max_time_span: TimeBound | None = None,
    required_items: Iterable[Hashable] | None = None,
    excluded_items: Iterable[Hashable] | None = None,
    starts_with: Iterable[Hashable] | None = None,
    ends_with: Iterable[Hashable] | None = None,
    n_jobs: int | None = None,
    work_limit: int | None = WORK_LIMIT,
) -> Ranking:
    """Find the k best patterns of each class, without enumerating the others.

    A pattern belongs to the class in which its support is highest, and must be frequent there. Its
    score is that support minus the second highest, and must be above 0. Among equal scores, shorter
    patterns come first, and then those earlier in the order of `db.items`.

    Parameters
    ----------
    db : SequenceDatabase
        The samples.
    y : array or Series
        One label per sample. A Series is joined by sample id. Unlabelled samples are dropped, with
        a warning.
    k : int
        The maximum number of patterns per class.
    min_support : float
        The fraction of its class that must support a pattern.
    search : {"exact", "beam"}
        The beam search handles thousands of genes, and can miss some of the best patterns. It
        applies to expression data without `max_gap`, `required_items`, `starts_with` or
        `ends_with`. Any other search is exact, as the result's `is_approximate` shows.
    n_permutations : int
        If above 0, repeat the search on this many permutations of the labels, and set each
        class's `p_values`. They control the family-wise error rate over the whole search.
    max_overlap : float, optional
        Skip a pattern if the Jaccard index between its supporting samples, in all classes, and
        those of a better returned pattern of its class is above this.
    random_state : int, RandomState or Generator, optional
        The source of the permutations.
    max_length : int, optional
        The maximum number of items in a pattern.
    max_gap, min_time_gap, max_time_gap, max_time_span
        Bounds on the distance between itemsets, as in `mine`.
    required_items, excluded_items, starts_with, ends_with
        Constraints on the items of a pattern, as in `mine`.
    n_jobs : int, optional
        The number of threads; -1 is every core. The result does not depend on it.
    work_limit : int or None
        Raise `LimitError` after this much work in one gene group, as in `count`. It applies
        separately to each permutation, and to each step of the beam search.

    Returns
    -------
    Ranking
        A dict from each class to a `PatternSet` with `scores`. Counts and supports are within the
        class. Its `is_approximate` is True if the beam search selected the patterns.

    Examples
    --------
    >>> import spm
    >>> db = spm.SequenceDatabase.from_sequences([["a", "b"], ["a", "b"], ["b", "a"]])
    >>> spm.rank_patterns(db, ["x", "x", "y"])["x"].to_strings()
    ['(a)(b)']
    """
    data = get_encoded_data(db)
    labels = check_labels(y, db.sample_ids, len(db))
    class_indices = [np.flatnonzero(labels.codes == code) for code in range(len(labels.classes))]
    query = build_query(
        db,
        [count_for_support(min_support, len(indices)) for indices in class_indices],
        max_length=max_length,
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
    k = check_bound("k", check_integer("k", k))
    search = check_choice("search", search, SEARCHES)
    n_permutations = check_integer("n_permutations", n_permutations, minimum=0)
    max_overlap = 1 if max_overlap is None else check_real("max_overlap", max_overlap, 0, 1)
    rng = _create_generator(random_state) if n_permutations else None
    problem = TopKProblem(data, query, k, class_indices, get_thread_count(n_jobs))
    supports_beam = get_rank_matrix(problem) is not None
    uses_beam = search == "beam" and supports_beam

    try:
        if max_overlap < 1:
            result = search_distinct_patterns(problem, uses_beam, max_overlap)
        else:
            result = search_patterns(problem, uses_beam)
        patterns = [
            RankedPatterns.from_collector(result.collector, i) for i in range(len(class_indices))
        ]
        p_values: list[Any] = [None] * len(patterns)
        if rng:
            scores = [class_patterns.scores for class_patterns in patterns]
            p_values = compute_p_values(
                problem, uses_beam, scores, n_permutations, rng, result.n_visited
            )
    except LimitError as error:
        if uses_beam or not supports_beam:
            raise
        raise LimitError(
            t"{error} For an approximate selection with exact scores, use "
            t"{Parameter('search', 'beam')}."
        ) from None

    ranking = Ranking()
    ranking.is_approximate, ranking.nodes_visited = uses_beam, result.n_visited
    for index, label in enumerate(labels.classes.tolist()):
        ranking[label] = patterns[index].to_pattern_set(db.items, len(class_indices[index]), query)
        ranking[label].p_values = p_values[index]
    return ranking


def _create_generator(random_state: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(random_state)
    except TypeError, ValueError:
        raise InputError(
            t"{Parameter('random_state', random_state)} must be None, a non-negative integer, a "
            t"RandomState or a Generator."
        ) from None
