"""The limits of a search, and the errors that name their remedies."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from spm._core import Search
from spm._validation.errors import InputError, InterfaceText, Parameter
from spm.mining._arguments import PATTERN_LIMIT
from spm.mining._encoding.protocol import EncodedDatabase
from spm.mining._query import Query

_MAX_PENDING_NODES = 20_000_000  # in addition to a few per item
_MAX_SUGGESTED_SIZE = 32  # 2**32 patterns exceed the default limit


class LimitError(InputError):
    """A search exceeded its pattern limit or its work limit. There is no partial result."""


def check_stack_size(search: Search) -> None:
    if search.n_pending_nodes > _MAX_PENDING_NODES + 8 * search.projection.n_items:
        raise LimitError(
            t"The search stack exceeded {_MAX_PENDING_NODES:,} pending nodes. Increase "
            t"{Parameter('min_support')}, or set {Parameter('max_length')}."
        )


def check_work(work: int, work_limit: float, n_visited: int) -> None:
    if work > work_limit:
        raise LimitError(
            t"The search exceeded its work limit, {Parameter('work_limit', work_limit)}, after "
            t"{n_visited:,} patterns. Increase {Parameter('min_support')}, set "
            t"{Parameter('max_length')}, use fewer items or a smaller {Parameter('group_size')}, "
            t"or increase {Parameter('work_limit')}{InterfaceText(' (None disables it)')}."
        )


def check_pattern_count(n_patterns: int, pattern_limit: float) -> None:
    if n_patterns > pattern_limit:
        counting = InterfaceText("spm.count", "--count")
        raise LimitError(
            t"There are more than {pattern_limit:,} patterns, which is the pattern limit. Increase "
            t"{Parameter('min_support')} or {Parameter('min_count')}; set "
            t"{Parameter('max_length')}, {Parameter('top_k')} or {Parameter('kind', 'closed')}; "
            t"use {counting} to count without storing; or increase {Parameter('pattern_limit')}."
        )


@contextmanager
def suggest_feasible_search(data: EncodedDatabase, query: Query) -> Iterator[None]:
    """Extend a `LimitError` on expression data with parameter values that bound the result.

    On thousands of genes a higher threshold rarely helps: even at a support of 1, the genes' mean
    levels order exponentially many subsets.
    """
    try:
        yield
    except LimitError as error:
        if not data.is_expression:
            raise
        max_patterns = min(query.pattern_limit, PATTERN_LIMIT)
        # At gap 0 a sample supports one order of a set of genes, so this many can be frequent.
        n_orders = data.n_samples // query.min_counts[0]

        def is_feasible(group_size: int, max_length: int) -> bool:
            lengths = range(2, min(group_size, max_length, _MAX_SUGGESTED_SIZE) + 1)
            n_patterns = group_size + n_orders * sum(math.comb(group_size, n) for n in lengths)
            return math.ceil(data.n_items / group_size) * n_patterns <= max_patterns

        if is_feasible(data.group_size, query.max_length):
            raise
        sizes = range(_MAX_SUGGESTED_SIZE, 1, -1)
        group_size = next((size for size in sizes if is_feasible(size, query.max_length)), None)
        max_length = next((size for size in sizes if is_feasible(data.group_size, size)), 0)
        if group_size is None:
            raise
        remedy = t"{Parameter('group_size', group_size)}{InterfaceText(' in from_expression')}"
        if max_length >= max(2, query.min_length):
            remedy = t"{Parameter('max_length', max_length)}, or {remedy},"
        raise LimitError(
            t"{error} On these {data.n_items:,} genes, {remedy} bounds the number of patterns."
        ) from None
