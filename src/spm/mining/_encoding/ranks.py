"""Expression data as ranks and windows. `_native/expression/rank_encoding.pyx` defines them."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spm._native.dispatch import load_vectorized
from spm._native.expression.rank_encoding import compute_sort_keys, encode_rows
from spm._runtime.threads import run_blocks
from spm._validation.errors import InputError, Parameter
from spm.mining._encoding.protocol import ProjectionFactory
from spm.mining._encoding.tokens import TokenStream
from spm.mining._query import Query

# The order of the planes in rank_kernels.h.
RANK_PLANE, FIRST_WINDOW_PLANE, LAST_WINDOW_PLANE = 0, 1, 2
MIN_NEIGHBOR_PLANE, MAX_NEIGHBOR_PLANE = 4, 5
_N_PLANES = 6
_BLOCK_LANES = 64  # samples per block of a plane
_VECTOR_BYTES = 64
_CHUNK_VALUES = 1 << 17  # processed at once, so that they stay in the cache


def allocate_aligned(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Return zeros, which are missing values, aligned for vector loads."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    block = np.zeros(n_bytes + _VECTOR_BYTES, np.uint8)
    start = -block.__array_interface__["data"][0] % _VECTOR_BYTES
    return block[start : start + n_bytes].view(dtype).reshape(shape)


def _count_lanes(n_samples: int) -> int:
    return -(-n_samples // _BLOCK_LANES) * _BLOCK_LANES


def _restore_matrix(planes: NDArray[Any], group_size: int) -> RankMatrix:
    n_planes, n_genes, n_samples = planes.shape
    padded_planes = allocate_aligned((n_planes, n_genes, _count_lanes(n_samples)), planes.dtype)
    padded_planes[..., :n_samples] = planes
    return RankMatrix(padded_planes, n_samples, group_size)


def _encode_chunk(values: NDArray[Any], gap: float, group_size: int, output: NDArray[Any]) -> None:
    """Fill output[plane, sample, gene], which is contiguous, from complete groups of genes."""
    groups = np.ascontiguousarray(values, np.float64).reshape(-1, group_size)
    keys = np.empty(groups.shape, np.uint64)
    compute_sort_keys(groups, keys)
    keys.sort(axis=1)
    encode_rows(groups, keys, gap, output.reshape(len(output), *groups.shape))


class RankMatrix:
    """An `EncodedDatabase`. `planes` is [plane][gene][lane], padded to blocks of 64 samples."""

    is_expression = True

    def __init__(self, planes: NDArray[Any], n_samples: int, group_size: int) -> None:
        self.planes, self.n_samples, self.group_size = planes, n_samples, group_size
        self.n_items = planes.shape[1]
        self.n_events = self.n_items * n_samples
        self.has_gap = len(planes) > 1

    @classmethod
    def encode(cls, values: NDArray[Any], gap: float, group_size: int) -> RankMatrix:
        """Encode a matrix of samples x genes."""
        n_samples, n_genes = values.shape
        group_size = min(group_size, n_genes)
        dtype = np.min_scalar_type(group_size + 1)  # its maximum marks a sample without support
        n_planes = _N_PLANES if gap else 1
        planes = allocate_aligned((n_planes, n_genes, _count_lanes(n_samples)), dtype)
        # A chunk has enough samples to fill a cache line of a plane.
        chunk_rows = max(_VECTOR_BYTES // dtype.itemsize, _CHUNK_VALUES // n_genes)
        chunk_columns = group_size * max(1, _CHUNK_VALUES // (group_size * chunk_rows))
        last_group_start = n_genes - n_genes % group_size  # of a smaller last group, if any
        bounds = sorted({*range(0, last_group_start, chunk_columns), last_group_start, n_genes})

        def encode_samples(start: int, end: int) -> None:
            for first_gene, end_gene in pairwise(bounds):
                chunk = values[start:end, first_gene:end_gene]
                output = np.empty((n_planes, *chunk.shape), dtype)
                _encode_chunk(chunk, gap, min(group_size, end_gene - first_gene), output)
                planes[:, first_gene:end_gene, start:end] = output.transpose(0, 2, 1)

        run_blocks(encode_samples, n_samples, chunk_rows, n_jobs=None)
        return cls(planes, n_samples, group_size)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_matrix, (self.planes[..., : self.n_samples], self.group_size)

    def take_samples(self, sample_indices: NDArray[np.intp]) -> RankMatrix:
        planes, _ = self.gather_classes([sample_indices], self.planes.dtype)
        return RankMatrix(planes, len(sample_indices), self.group_size)

    def gather_classes(
        self, class_indices: Sequence[NDArray[np.intp]], dtype: Any
    ) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """Return planes in which each class starts a block, and the lane bounds of the classes."""
        bounds = np.cumsum([0] + [_count_lanes(len(indices)) for indices in class_indices])
        n_lanes = int(bounds[-1])
        planes = allocate_aligned((len(self.planes), self.n_items, n_lanes), dtype)

        def gather_genes(first_gene: int, end_gene: int) -> None:
            source, target = self.planes[:, first_gene:end_gene], planes[:, first_gene:end_gene]
            for start, indices in zip(bounds[:-1], class_indices, strict=True):
                target[..., start : start + len(indices)] = source.take(indices, axis=2)

        run_blocks(gather_genes, self.n_items, 1 + _CHUNK_VALUES // n_lanes, n_jobs=None)
        return planes, bounds

    def create_search_factory(
        self, query: Query, class_indices: Sequence[NDArray[np.intp]] | None = None
    ) -> ProjectionFactory:
        if query.max_gap:
            return self._convert_to_tokens().create_search_factory(query, class_indices)
        planes, n_samples = self.planes, self.n_samples
        bounds = np.array([0, planes.shape[2]])
        if class_indices is not None or query.excluded_items:
            class_indices = class_indices or [np.arange(n_samples)]
            planes, bounds = self.gather_classes(class_indices, planes.dtype)
            planes[:, list(query.excluded_items)] = 0  # missing; the windows do not change
            n_samples = sum(map(len, class_indices))
        arguments = planes, (bounds[1:] // _BLOCK_LANES).astype(np.uint32), self.group_size
        general_type = load_vectorized("expression.projection").ExpressionProjection
        create_general = partial(general_type, *arguments, n_samples, query.checks_closure)
        if planes.itemsize > 1:
            return create_general
        module = load_vectorized("expression.graph_projection")
        graph_type = module.ClosureProjection if query.checks_closure else module.GraphProjection
        return lambda: graph_type(create_general(), *arguments)

    def create_containment_factory(
        self, query: Query, item_indices: ArrayLike | None = None
    ) -> ProjectionFactory:
        if query.max_gap:
            return self._convert_to_tokens().create_containment_factory(query, item_indices)
        class_ends = np.array([self.planes.shape[2] // _BLOCK_LANES], np.uint32)
        general_type = load_vectorized("expression.projection").ExpressionProjection
        return partial(
            general_type, self.planes, class_ends, self.group_size, self.n_samples, False
        )

    def get_times(
        self, sample_indices: NDArray[np.intp], sequence_indices: Any, positions: Any
    ) -> NDArray[np.int64]:
        raise TypeError("Expression data has no times.")

    def _convert_to_tokens(self) -> TokenStream:
        """Each sample's one sequence per group, in which itemsets have distances."""
        if self.has_gap:
            raise InputError(
                t"{Parameter('max_gap')} cannot be used on expression data with a gap above 0, "
                t"where a sample has many sequences. Build the database with "
                t"{Parameter('gap', 0)}, or remove {Parameter('max_gap')}."
            )
        chunks: list[NDArray[np.uint32]] = []

        def convert_samples(start: int, end: int) -> None:
            chunks.append(self._compute_tokens(self.planes[RANK_PLANE, :, start:end].T))

        run_blocks(convert_samples, self.n_samples, 1 + _CHUNK_VALUES // self.n_items, n_jobs=None)
        return TokenStream(np.concatenate(chunks), self.n_items)

    def _compute_tokens(self, ranks: NDArray[Any]) -> NDArray[np.uint32]:
        groups = np.arange(self.n_items) // self.group_size
        keys = groups * (self.group_size + 1) + ranks
        genes = keys.argsort(axis=1, kind="stable")
        keys = np.take_along_axis(keys, genes, axis=1)
        # Missing genes sort first in their group. A group without other genes keeps one of them
        # as an event without an item, so that it remains a sequence.
        is_missing = keys % (self.group_size + 1) == 0
        samples, columns = np.nonzero(~is_missing | (np.diff(groups, append=-1) != 0))
        return TokenStream.from_events(
            samples,
            np.where(is_missing, -1, genes)[samples, columns],
            self.n_items,
            sequence_indices=groups[columns],
            itemset_keys=keys[samples, columns],
        ).tokens

    def iterate_sequences(self, sample_index: int) -> Iterator[list[list[int]]]:
        plane_indices = np.array([RANK_PLANE, FIRST_WINDOW_PLANE, LAST_WINDOW_PLANE]) * self.has_gap
        for first_gene in range(0, self.n_items, self.group_size):
            genes = slice(first_gene, first_gene + self.group_size)
            entries = self.planes[plane_indices, genes, sample_index].T.tolist()
            ties: dict[int, _Tie] = {}
            for gene, (rank, first_window, last_window) in enumerate(entries, first_gene):
                if rank:
                    ties.setdefault(rank, _Tie(first_window, last_window, [])).genes.append(gene)
            yield from _iterate_partitions([ties[rank] for rank in sorted(ties)])


class _Tie(NamedTuple):
    """The genes of a sample that have the same value."""

    first_window: int
    last_window: int
    genes: list[int]


def _iterate_partitions(ties: list[_Tie]) -> Iterator[list[list[int]]]:
    """Yield each partition of ascending ties into itemsets that fit into distinct windows.

    An itemset takes its earliest window, so no partition is repeated and no branch is a dead end.
    """
    starts_itemset: list[bool] = []
    # The ties assigned, whether the last one starts an itemset, and that itemset's window range.
    stack = [(0, True, 0, 0)]
    while stack:
        n_assigned, is_start, earliest_window, latest_window = stack.pop()
        starts_itemset[n_assigned:] = [is_start]
        if n_assigned == len(ties):
            itemsets: list[list[int]] = []
            for is_first, tie in zip(starts_itemset[1:], ties, strict=True):
                if is_first:
                    itemsets.append([])
                itemsets[-1] += tie.genes
            yield [sorted(itemset) for itemset in itemsets]
            continue
        tie = ties[n_assigned]
        if earliest_window < tie.last_window:
            window = max(earliest_window + 1, tie.first_window)
            stack.append((n_assigned + 1, True, window, tie.last_window))
        if tie.first_window <= latest_window:
            window = max(earliest_window, tie.first_window)
            stack.append((n_assigned + 1, False, window, latest_window))
