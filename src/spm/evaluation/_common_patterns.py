"""Counts the patterns that are frequent in every one of several draws.

Mining each draw and intersecting is slow, because a few samples share many orderings by chance.
A pattern that is frequent in every draw is also frequent in their concatenation, which has far
fewer frequent patterns. So the concatenation is mined once, and its patterns are counted per draw.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm import LimitError, SequenceDatabase, contains, mine
from spm._validation.matrix import to_dense
from spm.mining._arguments import count_for_support

_BATCH_SAMPLES = 256
_CHUNK_PATTERNS = 1 << 15


class Draw(NamedTuple):
    """The input that one draw mined: these rows of `values`, in groups of `{gene: column}`."""

    values: Any  # dense or sparse
    rows: NDArray[np.intp]
    groups: list[dict[Hashable, int]]


def find_shared_groups(draws: Sequence[Draw]) -> dict[tuple[int, ...], int]:
    """Return the gene sets that share a group in every draw, as {group index per draw: size}.

    A common pattern lies in exactly one. Unless genes are selected per draw, they are the groups.
    """
    group_indices: dict[Hashable, list[int]] = defaultdict(list)
    for draw in draws:
        for index, group in enumerate(draw.groups):
            for gene in group:
                group_indices[gene].append(index)
    sizes: dict[tuple[int, ...], int] = defaultdict(int)
    for indices in group_indices.values():
        if len(indices) == len(draws):
            sizes[tuple(indices)] += 1
    return sizes


def count_common_patterns(
    draws: Sequence[Draw],
    group_indices: Sequence[int],
    gap: float,
    min_support: float,
    max_length: int,
) -> int:
    """Count the patterns that are frequent in group `group_indices[d]` of each draw d."""
    values, draw_rows = _concatenate_draws(draws, group_indices)
    db = SequenceDatabase.from_expression(values, gap)
    min_count = count_for_support(min_support, draw_rows.shape[1])
    try:
        patterns = mine(
            db.take(draw_rows.ravel()), min_count=min_count * len(draws), max_length=max_length
        )
    except LimitError:
        raise LimitError(
            "The draws have too many frequent patterns to compare. Give the classifier a higher "
            "min_support, a smaller group_size or a max_length."
        ) from None
    n_batches = min(len(draws), -(-len(values) // _BATCH_SAMPLES))
    for batch in np.array_split(draw_rows, n_batches):
        rows = np.unique(batch)
        samples = db.take(rows)
        weights = (batch[:, :, None] == rows).sum(axis=1, dtype=np.float32)  # draws x samples
        is_common = np.empty(len(patterns), bool)
        for start in range(0, len(patterns), _CHUNK_PATTERNS):
            chunk = slice(start, start + _CHUNK_PATTERNS)
            counts = weights @ contains(samples, patterns[chunk]).astype(np.float32)
            is_common[chunk] = counts.min(axis=0) >= min_count
        patterns = patterns[is_common]
    return len(patterns)


def _concatenate_draws(
    draws: Sequence[Draw], group_indices: Sequence[int]
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the distinct samples of all draws, and each draw's rows among them.

    A gene outside a draw's group is missing there, so each sample keeps its windows.
    """
    groups = [draw.groups[index] for draw, index in zip(draws, group_indices, strict=True)]
    genes = dict.fromkeys(gene for group in groups for gene in group)
    column_of = {gene: column for column, gene in enumerate(genes)}
    stack = np.full((len(draws), len(draws[0].rows), len(genes)), np.nan, draws[0].values.dtype)
    for layer, draw, group in zip(stack, draws, groups, strict=True):
        values = draw.values[draw.rows[:, None], [*group.values()]]
        layer[:, [column_of[gene] for gene in group]] = to_dense(values)
    samples = stack.reshape(-1, len(genes))
    as_bytes = samples.view(f"V{samples[0].nbytes}").ravel()  # NaN then equals NaN
    _, first_rows, rows = np.unique(as_bytes, return_index=True, return_inverse=True)
    return samples[first_rows], rows.reshape(len(draws), -1)
