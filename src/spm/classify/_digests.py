"""Recognizes training samples by a digest of their gene order.

A digest has one bit for each of several gene triplets: the parity of the permutation that sorts
the three values. The bit shows no value and not which gene is highest, and no monotonic transform
changes it. Triplets are of genes at similar levels, so unrelated samples differ in about half of
the bits. Digests are compared on the triplets that a new sample has, which tolerates absent genes
and rounding.

With few genes, or a nearly fixed order, different samples have equal bits. Such a model also has
hashes of each sample's exact values and of its id.
"""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spm._validation.identifiers import format_identifier
from spm._validation.matrix import Matrix, to_dense
from spm.classify._genes import AlignedInput, select_evenly
from spm.classify._ranks import compute_sample_ranks

MAX_SAMPLE_COUNT = 10_000  # each new sample is compared with every training sample

_PANEL_SIZE = 400
_TRIPLETS_PER_PANEL = 192
_TRIPLET_OFFSETS = np.array([(0, 1, 2), (0, 1, 3), (0, 2, 3), (0, 2, 4), (0, 1, 4), (0, 3, 4)])
_MIN_MINORITY_FRACTION = 0.1
_PROBE_SAMPLE_COUNT = 256
_BLOCK_VALUE_COUNT = 1 << 22
# Distances are fractions of the compared bits.
_MAX_MATCH_DISTANCE = 0.03
_MIN_MATCH_BIT_COUNT = 48
_MIN_DISTINCT_DISTANCE = 0.08
_MIN_DISTINCT_BIT_COUNT = 2

_HASH_BYTE_COUNT = 5
_HASHED_GENE_COUNT = 16
_MIN_HASHED_GENE_COUNT = 4
_MIN_DISTINCT_VALUE_COUNT = 8


@dataclass(frozen=True, eq=False)
class SampleHashes:
    """Truncated SHA-256 hashes of the training samples' values and ids."""

    columns: NDArray[np.intp]
    value_hashes: frozenset[bytes]
    id_hashes: frozenset[bytes]  # empty if the samples had no ids, or only numbers

    @classmethod
    def learn(cls, matrix: Matrix, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Self:
        subset = matrix.take_columns(columns).take_rows(rows)
        id_hashes = _hash_ids(subset.samples or [None])
        return cls(
            columns,
            frozenset(_hash_values(to_dense(subset.values))),
            frozenset() if None in id_hashes else frozenset(filter(None, id_hashes)),
        )

    def compare_samples(self, aligned: AlignedInput) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Return two masks: samples with training values, and those with new values and ids."""
        values = aligned.get_values(self.columns)
        has_known_values = np.array(
            [each in self.value_hashes for each in _hash_values(values)], bool
        )
        distinct_counts = 1 + (np.diff(np.sort(values, axis=1), axis=1) > 0).sum(axis=1)
        min_count = np.clip(len(self.columns), _MIN_HASHED_GENE_COUNT, _MIN_DISTINCT_VALUE_COUNT)
        id_hashes = _hash_ids(aligned.sample_ids or [None] * len(values))
        has_new_id = np.array(
            [each is not None and each not in self.id_hashes for each in id_hashes], bool
        )
        is_comparable = bool(self.id_hashes) & ~np.isnan(values).any(axis=1)
        is_match = has_known_values & (distinct_counts >= min_count)
        return is_match, is_comparable & has_new_id & ~has_known_values


@dataclass(frozen=True, eq=False)
class SampleDigests:
    """The digests of the samples that influenced a model."""

    triplets: NDArray[np.intp]  # triplets x 3 training columns
    packed_bits: NDArray[np.uint8]  # distinct digests, sorted so that their order reveals nothing
    is_specific: bool  # whether equal digests imply the same sample
    is_complete: bool = True  # False if other samples influenced the model too
    hashes: SampleHashes | None = None  # only if the bits do not identify samples

    @classmethod
    def learn(
        cls,
        matrix: Matrix,
        rows: NDArray[np.intp],
        candidate_columns: NDArray[np.intp],
        rule_columns: NDArray[np.intp],
    ) -> Self | None:
        """Digest `rows` of `matrix`. Return None if there are too many."""
        if len(rows) > MAX_SAMPLE_COUNT:
            return None
        # New data has most of the genes in rules, but may have few of the others.
        panels = [select_evenly(each, _PANEL_SIZE) for each in (rule_columns, candidate_columns)]
        triplets, bits = [], []
        for columns in panels:
            panel_values = to_dense(matrix.values[:, columns][rows])
            local_triplets = _select_triplets(panel_values)
            triplets.append(columns[local_triplets])
            bits.append(_compute_parities(panel_values, local_triplets)[0])
        unique_triplets, indices = np.unique(np.vstack(triplets), axis=0, return_index=True)
        all_bits = np.hstack(bits)[:, indices]
        # One row for each distinct sample, by the values of the last panel.
        distinct_rows = list(
            {row.tobytes(): index for index, row in enumerate(panel_values)}.values()
        )
        packed_bits = np.packbits(all_bits, axis=1)
        packed_bits = np.unique(packed_bits, axis=0) if packed_bits.size else packed_bits[:1]
        digests = cls(unique_triplets, packed_bits, _are_digests_specific(all_bits[distinct_rows]))
        if len(unique_triplets) >= 2 * _MIN_MATCH_BIT_COUNT and digests.is_specific:
            return digests
        columns = rule_columns if len(rule_columns) >= _HASHED_GENE_COUNT else candidate_columns
        hashes = SampleHashes.learn(matrix, rows, select_evenly(columns, _HASHED_GENE_COUNT))
        return replace(digests, hashes=hashes)

    def recognize_samples(self, aligned: AlignedInput) -> pd.arrays.BooleanArray:
        """Return True for a training sample, False for another sample, and NA if it is unknown."""
        bits, is_usable = self._digest_samples(aligned)
        bit_counts = is_usable.sum(axis=1)
        distances = self._compute_nearest_distances(bits, is_usable)
        is_match = (distances <= _MAX_MATCH_DISTANCE * bit_counts) & (
            bit_counts >= _MIN_MATCH_BIT_COUNT
        )
        is_match &= self.is_specific
        min_distances = np.maximum(_MIN_DISTINCT_DISTANCE * bit_counts, _MIN_DISTINCT_BIT_COUNT)
        is_distinct = distances >= min_distances
        if self.hashes is not None:
            has_training_values, is_new = self.hashes.compare_samples(aligned)
            is_match |= has_training_values
            is_distinct |= is_new
        return pd.arrays.BooleanArray(is_match, ~(is_match | (is_distinct & self.is_complete)))

    def is_contained_in(self, aligned: AlignedInput) -> bool:
        """Whether every training sample's digest occurs among the samples of `aligned`."""
        packed_bits = np.packbits(self._digest_samples(aligned)[0], axis=1)
        new_digests = {row.tobytes() for row in packed_bits}
        return all(row.tobytes() in new_digests for row in self.packed_bits)

    def _digest_samples(self, aligned: AlignedInput) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        columns, positions = np.unique(self.triplets, return_inverse=True)
        return _compute_parities(aligned.get_values(columns), positions.reshape(-1, 3))

    def _compute_nearest_distances(
        self, bits: NDArray[np.bool_], is_usable: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        """Return each row's Hamming distance to the nearest training sample, on its usable bits."""
        training_bits = np.unpackbits(self.packed_bits, axis=1, count=len(self.triplets))
        training_signs = _convert_to_signs(training_bits).T
        agreements = np.empty(len(bits))
        block_size = max(1, _BLOCK_VALUE_COUNT // len(training_bits))
        for start in range(0, len(bits), block_size):
            rows = slice(start, start + block_size)
            signs = _convert_to_signs(bits[rows]) * is_usable[rows]
            agreements[rows] = (signs @ training_signs).max(axis=1)
        return (is_usable.sum(axis=1) - agreements) / 2


def _are_digests_specific(bits: NDArray[np.bool_]) -> bool:
    """Whether distinct samples have different digests, which needs a variable gene order."""
    if bits.shape[1] < _MIN_MATCH_BIT_COUNT:
        return False
    signs = _convert_to_signs(bits)
    probe_rows = select_evenly(np.arange(len(signs)), _PROBE_SAMPLE_COUNT)
    distances = np.sort(1 - signs[probe_rows] @ signs.T / signs.shape[1], axis=1) / 2
    # Column 0 is the sample itself, and column 1 may be a replicate of it.
    return bool(np.median(distances[:, min(2, len(signs) - 1)]) >= _MIN_DISTINCT_DISTANCE)


def _select_triplets(values: NDArray[Any]) -> NDArray[np.intp]:
    """Return triplets of genes at adjacent levels whose parity varies most between samples."""
    values = values[select_evenly(np.arange(len(values)), 4 * _PROBE_SAMPLE_COUNT)]
    gene_count = values.shape[1]
    genes_by_level = (
        np.nan_to_num(compute_sample_ranks(values), nan=0.5).mean(axis=0).argsort(kind="stable")
    )
    # Many genes give enough triplets that share few pairs, and so are nearly independent.
    offsets = _TRIPLET_OFFSETS[: -(-2 * _TRIPLETS_PER_PANEL // max(gene_count, 1))]
    positions = (np.arange(gene_count)[:, None, None] + offsets).reshape(-1, 3)
    triplets = genes_by_level[positions[positions[:, 2] < gene_count]]
    bits, is_usable = _compute_parities(values, triplets)
    minority_fractions = np.minimum(
        (bits & is_usable).mean(axis=0), (~bits & is_usable).mean(axis=0)
    )
    best = np.argsort(-minority_fractions, kind="stable")[:_TRIPLETS_PER_PANEL]
    return triplets[best[minority_fractions[best] >= _MIN_MINORITY_FRACTION]]


def _compute_parities(
    values: NDArray[Any], triplets: NDArray[np.intp]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return samples x triplets: the parity, and whether the values are measured and distinct."""
    parities = np.zeros((len(values), len(triplets)), bool)
    is_usable = np.ones_like(parities)
    for first, second in (0, 1), (0, 2), (1, 2):
        first_values, second_values = values[:, triplets[:, first]], values[:, triplets[:, second]]
        is_inverted = first_values > second_values
        parities ^= is_inverted
        is_usable &= is_inverted | (first_values < second_values)
    return parities, is_usable


def _hash_values(values: NDArray[Any]) -> list[bytes]:
    with np.errstate(over="ignore"):
        canonical_values = np.nan_to_num(values.astype("<f4") + 0, nan=np.inf)  # -0.0 + 0 is 0.0
    return [_hash_bytes(row.tobytes()) for row in canonical_values]


def _hash_ids(ids: Sequence[Hashable]) -> list[bytes | None]:
    """An id that is None or may be a row number has no hash."""
    texts = ["0" if each is None else format_identifier(each).casefold() for each in ids]
    return [
        None if text.isdigit() else _hash_bytes(text.encode(errors="replace")) for text in texts
    ]


def _hash_bytes(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:_HASH_BYTE_COUNT]


def _convert_to_signs(bits: NDArray[Any]) -> NDArray[np.float32]:
    return 2 * bits.astype(np.float32) - 1
