"""Mined patterns, stored as arrays and converted to Python objects on access."""

from __future__ import annotations  # inspect.signature would evaluate `pd`, a lazy import

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from spm._native.search import prefix_tree
from spm._validation.errors import InputError, Parameter
from spm._validation.messages import format_count
from spm._validation.parameters import check_choice, check_integer
from spm.mining._encoding.tokens import encode_patterns
from spm.mining._query import EmbeddingConstraints
from spm.mining._text import PatternFormatter, format_item
from spm.mining._times import TimeBound
from spm.mining._tree import Paths, PrefixTree
from spm.mining.database import Itemsets

if TYPE_CHECKING:
    import pandas as pd

_MAX_CHUNK_EXTENSIONS = 1 << 17
_ITERATION_CHUNK_SIZE = 512
_REPR_MAX_PATTERNS = 10
_REPR_MAX_WIDTH = 100
_NO_CONSTRAINTS = EmbeddingConstraints()


@dataclass(slots=True, unsafe_hash=True, repr=False)
class Pattern:
    """An ordered list of itemsets, and its support.

    Attributes
    ----------
    itemsets : tuple of tuples of items
        The pattern itself.
    count : int
        The number of supporting samples; after ranking, those in the pattern's class.
    support : float
        `count` as a fraction of the samples.
    score : float or None
        After ranking, the support minus the highest support in another class.
    max_gap, min_time_gap, max_time_gap, max_time_span
        The constraints under which it was mined, or None. `contains` and `matches` apply them.
    p_value : float or None
        After ranking with `n_permutations`, the family-wise p-value of the score.
    """

    itemsets: Itemsets
    count: int
    support: float
    score: float | None = None
    max_gap: int | None = None
    min_time_gap: TimeBound | None = None
    max_time_gap: TimeBound | None = None
    max_time_span: TimeBound | None = None
    p_value: float | None = None

    @property
    def items(self) -> tuple[Hashable, ...]:
        """The items of all itemsets, in order."""
        return tuple(itertools.chain.from_iterable(self.itemsets))

    def __len__(self) -> int:
        return sum(map(len, self.itemsets))

    def __str__(self) -> str:
        return "".join(f"({' '.join(map(format_item, itemset))})" for itemset in self.itemsets)

    def __repr__(self) -> str:
        score = "" if self.score is None else f", score {self.score:.3g}"
        return f"<Pattern {self}: count {self.count}, support {self.support:.3g}{score}>"


class PatternSet:
    """A sequence of `Pattern`s. Index it with an integer, a slice, an integer array or a mask.

    Attributes
    ----------
    n_samples : int
        The denominator of the supports.
    scores : ndarray or None
        After ranking, the score of each pattern.
    p_values : ndarray or None
        After ranking with `n_permutations`, the p-value of each pattern.
    max_gap, min_time_gap, max_time_gap, max_time_span
        The constraints under which the patterns were mined, or None. `contains` and `matches`
        apply them.
    """

    def __init__(
        self,
        tree: PrefixTree,
        nodes: NDArray[np.uint32] | range,
        counts: NDArray[Any],
        items: tuple[Hashable, ...],
        n_samples: int,
        scores: NDArray[np.float64] | None = None,
        constraints: EmbeddingConstraints = _NO_CONSTRAINTS,
        p_values: NDArray[np.float64] | None = None,
    ) -> None:
        self._tree, self._nodes, self._counts, self._items = tree, nodes, counts, items
        self.n_samples, self.scores, self.p_values = n_samples, scores, p_values
        self.max_gap, self.min_time_gap, self.max_time_gap, self.max_time_span = constraints
        self._cached_columns: dict[str, NDArray[Any]] = {}

    @classmethod
    def from_itemsets(
        cls,
        patterns: Iterable[Iterable[Any]],
        counts: Any,
        n_samples: int,
        scores: Any = None,
        max_gap: int | None = None,
        *,
        min_time_gap: TimeBound | None = None,
        max_time_gap: TimeBound | None = None,
        max_time_span: TimeBound | None = None,
    ) -> PatternSet:
        """Build a set from explicit patterns.

        Parameters
        ----------
        patterns : list of patterns
            Each is a list of itemsets, written like a sequence in
            `SequenceDatabase.from_sequences`.
        counts : array of int
            The number of samples that support each pattern.
        n_samples : int
            The denominator of the supports.
        scores : array of float, optional
            The score of each pattern.
        max_gap, min_time_gap, max_time_gap, max_time_span : optional
            The constraints that `contains` and `matches` apply by default. See `mine`.
        """
        tree, nodes, items = build_pattern_tree(patterns)
        counts = np.array(counts, np.int64)
        scores = None if scores is None else np.array(scores, np.float64)
        for name, column in (("counts", counts), ("scores", scores)):
            if column is not None and column.shape != nodes.shape:
                raise InputError(
                    t"{Parameter(name)} must have one value for each of the {len(nodes)} patterns."
                )
        n_samples = check_integer("n_samples", n_samples)
        if len(counts) and not 0 <= counts.min() <= counts.max() <= n_samples:
            raise InputError(
                t"{Parameter('counts')} must be from 0 to {Parameter('n_samples', n_samples)}."
            )
        constraints = EmbeddingConstraints(max_gap, min_time_gap, max_time_gap, max_time_span)
        return cls(tree, nodes, counts, items, n_samples, scores, constraints)

    @property
    def counts(self) -> NDArray[np.int64]:
        """The number of samples that support each pattern."""
        return self._get_cached_column("counts", lambda: self._counts.astype(np.int64))

    @property
    def supports(self) -> NDArray[np.float64]:
        """The fraction of samples that support each pattern."""
        return self._get_cached_column("supports", lambda: self._counts / self.n_samples)

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of items in each pattern."""
        return self._get_cached_column(
            "lengths", lambda: self._tree.compute_lengths(self._get_node_array())
        )

    def to_strings(self) -> list[str]:
        """Each pattern as text, such as ``(a b)(c)``. Items with spaces or brackets are quoted."""
        return list(itertools.chain.from_iterable(texts for _, texts in self._iterate_texts()))

    def to_frame(self, itemsets: str = "text") -> pd.DataFrame:
        """A table with the columns pattern, length, count, support and, if set, score and p_value.

        Parameters
        ----------
        itemsets : {"text", "list"}
            The type of the pattern column: text such as ``(a b)(c)``, or a list of lists of items
            such as ``[["a", "b"], ["c"]]``.
        """
        import pandas as pd

        if check_choice("itemsets", itemsets, ("text", "list")) == "text":
            patterns = pd.Series(self.to_strings(), dtype=str)
        else:
            chunks = (chunk._convert_to_tuples() for chunk in self._iterate_chunks())
            lists = (list(map(list, pattern)) for pattern in itertools.chain.from_iterable(chunks))
            patterns = pd.Series(np.fromiter(lists, object, len(self)))
        return pd.DataFrame({"pattern": patterns, **self._get_numeric_columns()})

    def __len__(self) -> int:
        return len(self._nodes)

    @overload
    def __getitem__(self, index: int) -> Pattern: ...
    @overload
    def __getitem__(self, index: slice | list[int] | NDArray[Any]) -> PatternSet: ...
    def __getitem__(self, index: Any) -> Pattern | PatternSet:
        if isinstance(index, int | np.integer):
            if not -len(self) <= index < len(self):
                raise IndexError(f"Index {index} is out of range for {len(self):,} patterns.")
            start = int(index) % len(self)
            return next(iter(self[start : start + 1]))
        counts = self._counts[index]
        if counts.ndim != 1:
            raise IndexError("A PatternSet index is an integer, a slice, a 1d array or a mask.")
        return PatternSet(
            self._tree,
            _select_nodes(self._nodes, index),
            counts,
            self._items,
            self.n_samples,
            None if self.scores is None else self.scores[index],
            get_embedding_constraints(self),
            None if self.p_values is None else self.p_values[index],
        )

    def __iter__(self) -> Iterator[Pattern]:
        for chunk in self._iterate_chunks(_ITERATION_CHUNK_SIZE):
            yield from map(
                Pattern,
                chunk._convert_to_tuples(),
                chunk._counts.tolist(),
                chunk.supports.tolist(),
                itertools.repeat(None) if chunk.scores is None else chunk.scores.tolist(),
                *map(itertools.repeat, get_embedding_constraints(self)),
                itertools.repeat(None) if chunk.p_values is None else chunk.p_values.tolist(),
                strict=False,
            )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PatternSet):
            return NotImplemented
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        n_nodes = len(self._tree.extensions)
        is_small_subset = 2 * len(self) <= n_nodes and self.lengths.sum() <= n_nodes
        patterns = self._compact_storage() if is_small_subset else self
        storage = patterns._tree, patterns._nodes, patterns._counts, patterns._items
        constraints = get_embedding_constraints(self)
        return PatternSet, (*storage, self.n_samples, self.scores, constraints, self.p_values)

    def __repr__(self) -> str:
        head = self[:_REPR_MAX_PATTERNS]
        lines = [f"{format_count(len(self), 'pattern')} in {self.n_samples:,} samples"]
        if len(self):
            lines.append(f"{'count':>7}  support  {'score  ' * (self.scores is not None)}pattern")
        for pattern, text in zip(head, head.to_strings(), strict=True):
            score = "" if pattern.score is None else f"{pattern.score:.3f}  "
            if len(text) > _REPR_MAX_WIDTH:
                text = text[: _REPR_MAX_WIDTH - 3] + "..."
            lines.append(f"{pattern.count:7}  {pattern.support:7.3f}  {score}{text}")
        if len(self) > len(head):
            lines.append(f"    ... and {len(self) - len(head):,} more")
        return "\n".join(lines)

    def _get_cached_column(self, name: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        if name not in self._cached_columns:
            self._cached_columns[name] = compute()
            self._cached_columns[name].flags.writeable = False
        return self._cached_columns[name]

    def _get_numeric_columns(self) -> dict[str, NDArray[Any]]:
        columns = {
            "length": self.lengths,
            "count": self.counts,
            "support": self.supports,
            "score": self.scores,
            "p_value": self.p_values,
        }
        return {name: column for name, column in columns.items() if column is not None}

    def _get_node_array(self) -> NDArray[np.uint32]:
        nodes = self._nodes
        if isinstance(nodes, range):
            return np.arange(nodes.start, nodes.stop, nodes.step).astype(np.uint32)
        return nodes

    def _trace_paths(self) -> Paths:
        return self._tree.trace_paths(self._get_node_array())

    def _convert_to_tuples(self) -> list[Itemsets]:
        return prefix_tree.convert_to_tuples(*self._trace_paths(), self._items)

    def _iterate_chunks(self, max_size: int = _MAX_CHUNK_EXTENSIONS // 4) -> Iterator[PatternSet]:
        """Yield slices of at most `max_size` patterns, whose paths take bounded memory."""
        start = 0
        while start < len(self):
            path_ends = self[start : start + max_size].lengths.cumsum()
            size = max(1, int(path_ends.searchsorted(_MAX_CHUNK_EXTENSIONS)))
            yield self[start : start + size]
            start += size

    def _iterate_texts(self, notation: str = "brackets") -> Iterator[tuple[PatternSet, list[str]]]:
        """Yield each chunk with its patterns as text."""
        has_large_alphabet = 8 * len(self) < len(self._items)
        patterns = self._compact_storage() if has_large_alphabet else self
        formatter = PatternFormatter(patterns._items, notation)
        for chunk in patterns._iterate_chunks():
            yield chunk, formatter.format_paths(chunk._trace_paths())

    def _compact_storage(self) -> PatternSet:
        """Return the same patterns without the unused nodes and items."""
        extensions, offsets = self._trace_paths()
        item_indices, starts_itemset = prefix_tree.decode_extensions(extensions, len(self._items))
        used_indices, new_indices = np.unique(item_indices, return_inverse=True)
        items = tuple(self._items[index] for index in used_indices.tolist())
        extensions = prefix_tree.encode_extensions(
            new_indices.astype(np.uint32), starts_itemset, len(items)
        ).astype(np.min_scalar_type(2 * len(items)))
        return PatternSet(
            *PrefixTree.from_paths(Paths(extensions, offsets)),
            self._counts,
            items,
            self.n_samples,
            self.scores,
            get_embedding_constraints(self),
            self.p_values,
        )


def get_embedding_constraints(source: Pattern | PatternSet) -> EmbeddingConstraints:
    return EmbeddingConstraints(
        source.max_gap, source.min_time_gap, source.max_time_gap, source.max_time_span
    )


def build_pattern_tree(
    patterns: Any,
) -> tuple[PrefixTree, NDArray[np.uint32], tuple[Hashable, ...]]:
    """Encode lists of itemsets. Return the tree, the node of each pattern, and the items."""
    item_indices, starts_itemset, offsets, items = encode_patterns(patterns)
    extensions = prefix_tree.encode_extensions(item_indices, starts_itemset, len(items))
    return *PrefixTree.from_paths(Paths(extensions, offsets)), tuple(items)


def _select_nodes(nodes: NDArray[np.uint32] | range, index: Any) -> NDArray[np.uint32] | range:
    if isinstance(index, slice) or not isinstance(nodes, range):
        return nodes[index]
    index = np.asarray(index)
    indices = np.flatnonzero(index) if index.dtype == bool else index.astype(np.int64)
    return (nodes.start + indices % max(1, len(nodes)) * nodes.step).astype(np.uint32)
