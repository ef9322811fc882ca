"""Ordinary sequences as one array of tokens. Only `_native/sequences/` reads or writes a token."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spm._native.dispatch import load_vectorized
from spm._native.sequences import token_access
from spm._native.sequences.time_windows import compute_time_windows
from spm._native.sequences.tokens import SequenceEncoder, encode_events, normalize_tokens
from spm.mining._encoding.items import is_missing_item, to_python_item
from spm.mining._encoding.protocol import ProjectionFactory
from spm.mining._query import Query

_EXAMPLE = "[['a', ('b', 'c')], ['a', 'c']]"


class _Offsets(NamedTuple):
    """Each array ends with one more entry, the total."""

    first_tokens: NDArray[np.int64]  # per sample
    first_sequences: NDArray[np.int64]  # per sample
    first_itemsets: NDArray[np.int64]  # per sequence


class TokenStream:
    """The `EncodedDatabase` of ordinary sequences.

    `tokens` must be normalized. `times` has the tick of each itemset, or is None.
    """

    is_expression = False

    def __init__(
        self, tokens: NDArray[Any], n_items: int, times: NDArray[Any] | None = None
    ) -> None:
        self.tokens = np.ascontiguousarray(tokens, np.uint32)
        self.times = None if times is None else np.ascontiguousarray(times, np.int64)
        self.n_items, self.n_events = n_items, len(tokens)
        self.group_size = max(1, n_items)
        self.n_samples, n_sequences, n_itemsets = token_access.count_boundaries(self.tokens)
        self.has_itemsets = n_itemsets < len(tokens)
        self.has_multiple_sequences = n_sequences > self.n_samples
        if self.times is not None and len(self.times) != n_itemsets:
            raise ValueError(f"times has {len(self.times)} entries for {n_itemsets} itemsets.")

    @classmethod
    def from_raw_tokens(
        cls, tokens: NDArray[np.uint32], item_order: Any, times: NDArray[np.int64] | None = None
    ) -> TokenStream:
        """Normalize the output of an encoder in place. Its item `item_order[i]` becomes item i."""
        n_items = len(item_order)
        new_codes = np.zeros(n_items + 1, np.uint32)
        new_codes[1:][np.asarray(item_order, np.intp)] = np.arange(1, n_items + 1)
        return cls(tokens[: normalize_tokens(tokens, new_codes)], n_items, times)

    @classmethod
    def from_events(
        cls,
        sample_indices: NDArray[Any],
        item_indices: NDArray[Any],
        n_items: int,
        ticks: NDArray[np.int64] | None = None,
        *,
        sequence_indices: NDArray[Any] | None = None,
        itemset_keys: NDArray[Any] | None = None,
    ) -> TokenStream:
        """Encode events that are sorted by sample, sequence and time, with one entry per event.

        A change between neighbours in `sample_indices`, `sequence_indices` or `itemset_keys`
        starts a new sample, sequence or itemset. `itemset_keys` defaults to `ticks`; without
        either, each event is an itemset. Item -1 is an event without an item.
        """
        changes_sample = _find_changes(sample_indices)
        changes_sequence = changes_sample
        if sequence_indices is not None:
            changes_sequence = changes_sample | _find_changes(sequence_indices)
        itemset_keys = ticks if itemset_keys is None else itemset_keys
        if itemset_keys is None:
            changes_itemset = np.ones_like(changes_sample)
        else:
            changes_itemset = changes_sequence | _find_changes(itemset_keys)
        items = np.ascontiguousarray(item_indices, np.int32)
        tokens = encode_events(items, n_items, changes_sample, changes_sequence, changes_itemset)
        if not changes_itemset.all():
            tokens = tokens[: normalize_tokens(tokens, np.arange(n_items + 1, dtype=np.uint32))]
            ticks = None if ticks is None else ticks[np.append(True, changes_itemset)]
        return cls(tokens, n_items, ticks)

    def __reduce__(self) -> tuple[Any, ...]:
        times = None if self.times is None else _narrow_integers(self.times)
        return TokenStream, (_narrow_integers(self.tokens), self.n_items, times)

    @cached_property
    def _offsets(self) -> _Offsets:
        return _Offsets(*token_access.compute_offsets(self.tokens))

    def take_samples(
        self, sample_indices: NDArray[np.intp], new_indices: NDArray[Any] | None = None
    ) -> TokenStream:
        """Return these samples in this order. Neighbours with equal `new_indices` are merged."""
        offsets = self._offsets
        tokens, token_ends = _take_ranges(self.tokens, offsets.first_tokens, sample_indices)
        if new_indices is not None:
            token_access.merge_samples(tokens, token_ends[:-1][~_find_changes(new_indices)] - 1)
        times = None
        if self.times is not None:
            first_itemsets = offsets.first_itemsets[offsets.first_sequences]
            times, _ = _take_ranges(self.times, first_itemsets, sample_indices)
        return TokenStream(tokens, self.n_items, times)

    def exclude_items(self, item_indices: Sequence[int]) -> TokenStream:
        """Remove items from their itemsets. Every itemset keeps its position, even if empty."""
        new_codes = np.arange(self.n_items + 1, dtype=np.uint32)
        new_codes[1:][list(item_indices)] = 0
        tokens = self.tokens.copy()
        return TokenStream(tokens[: normalize_tokens(tokens, new_codes)], self.n_items, self.times)

    def iterate_sequences(self, sample_index: int) -> Iterator[list[list[int]]]:
        start, end = self._offsets.first_tokens[sample_index : sample_index + 2]
        return iter(token_access.decode_sequences(self.tokens[start:end]))

    def get_times(
        self,
        sample_indices: NDArray[np.intp],
        sequence_indices: NDArray[np.int64],
        positions: NDArray[np.int64],
    ) -> NDArray[np.int64]:
        if self.times is None:
            raise ValueError("The database has no times.")
        sequences = self._offsets.first_sequences[sample_indices] + sequence_indices
        return self.times[self._offsets.first_itemsets[sequences] + positions]

    def create_search_factory(
        self, query: Query, class_indices: Sequence[NDArray[np.intp]] | None = None
    ) -> ProjectionFactory:
        stream = self.exclude_items(query.excluded_items) if query.excluded_items else self
        class_ends = np.array([stream.n_events])
        if class_indices is not None:
            stream = stream.take_samples(np.concatenate(class_indices))
            class_sizes = [len(indices) for indices in class_indices]
            class_ends = stream._offsets.first_tokens[np.cumsum(class_sizes)]
        if len(class_ends) == 1 and stream._can_use_single_item_projection(query):
            module = load_vectorized("sequences.single_item_projection")
            if not token_access.has_longer_sample(stream.tokens, module.MAX_SAMPLE_LENGTH):
                return partial(module.SingleItemProjection, stream)
        return partial(
            load_vectorized("sequences.projection").SequenceProjection,
            stream,
            query,
            class_ends.astype(np.uint32),
            stream._compute_time_windows(query),
        )

    def create_containment_factory(
        self, query: Query, item_indices: ArrayLike | None = None
    ) -> ProjectionFactory:
        items = np.arange(self.n_items) if item_indices is None else np.unique(item_indices)
        return partial(
            load_vectorized("sequences.projection").ContainmentProjection,
            self,
            query,
            items.astype(np.uint32),
            self._compute_time_windows(query),
        )

    def _can_use_single_item_projection(self, query: Query) -> bool:
        return not (
            self.has_itemsets
            or self.has_multiple_sequences
            or query.max_gap
            or query.has_time_constraints
            or query.checks_closure
        )

    def _compute_time_windows(self, query: Query) -> NDArray[np.uint32] | None:
        if not query.has_time_constraints:
            return None
        if self.times is None:
            raise ValueError("Time constraints require a database with times.")
        return compute_time_windows(self.tokens, self.times, query)


def encode_sequences(sequences: Any, noun: str) -> tuple[NDArray[np.uint32], list[Hashable]]:
    """Return raw tokens for nested lists, and their items in order of first appearance.

    `noun` names one sequence in error messages.
    """
    if isinstance(sequences, str | bytes | dict) or not isinstance(sequences, Iterable):
        raise ValueError(
            f"Expected a list of {noun}s, such as {_EXAMPLE}, not a {type(sequences).__name__}."
        )
    encoder = SequenceEncoder()
    try:
        encoder.add_sequences(sequences)
    except TypeError as error:
        raise ValueError(
            f"The {noun} at position {encoder.n_sequences} is not a list of hashable items or "
            f"itemsets: {error}. Pass a list of {noun}s, such as {_EXAMPLE}."
        ) from None
    items = [to_python_item(item) for item in encoder.item_codes]
    tokens = np.frombuffer(encoder.copy_tokens(), np.uint32)
    for item_index, item in enumerate(items):
        if is_missing_item(item):
            raise ValueError(
                f"The {noun} at position {token_access.find_first_sample(tokens, item_index)} "
                f"contains the missing value {item!r}. Remove it, or replace it with a name."
            )
    return tokens, items


def encode_patterns(
    patterns: Any,
) -> tuple[NDArray[np.uint32], NDArray[np.bool_], NDArray[np.int64], list[Hashable]]:
    """Return item indices, whether each starts an itemset, each pattern's offset, and the items."""
    tokens, items = encode_sequences(patterns, "pattern")
    return *token_access.decode_patterns(tokens), items


def _find_changes(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.not_equal(values[:-1], values[1:])


def _narrow_integers(values: NDArray[Any]) -> NDArray[Any]:
    """Convert non-negative integers to the smallest type that represents them."""
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def _take_ranges(
    values: NDArray[Any], offsets: NDArray[np.int64], indices: NDArray[np.intp]
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Concatenate `values[offsets[i]:offsets[i + 1]]` for each index. Also return the new ends."""
    sizes = offsets[indices + 1] - offsets[indices]
    ends = np.cumsum(sizes)
    shifts = np.repeat(offsets[indices + 1] - ends, sizes)
    return values[shifts + np.arange(len(shifts))], ends
