"""Scores whole patterns and their one-gene deletions, and selects the patterns of a beam.

embedding.pxd defines paths and candidates.
"""

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from spm._native.common.buffer cimport Buffer, reserve_bytes
from spm._native.ranking.embedding cimport (
    ClassRanks, Pattern, convert_to_tuple, delete_gene, load_class_ranks, load_pattern,
    match_forward, score_embedding,
)

cdef enum:
    PAIR_TABLE_SIZE = 1 << 18  # counters of adjacent pairs; a hash collision shares a counter


@cython.final
cdef class PathScorer:
    """One thread's scratch memory over the arrays of a `ClassView`."""

    cdef object view  # keeps the arrays alive
    cdef ClassRanks ranks  # gene-major ranks and windows
    cdef Pattern pattern  # the current pattern
    cdef Buffer pattern_buffer  # owns the arrays of `pattern`
    cdef set selected_paths  # by `select_beam` so far, and so known not to be redundant

    def __init__(self, view):
        self.view = view
        load_class_ranks(view, &self.ranks)
        self.pattern_buffer = Buffer()
        self.selected_paths = set()

    def score_path(self, tuple path):
        """The candidate for `path`, whose score can be negative."""
        cdef uint32_t count = 0
        load_pattern(&self.ranks, path, self.pattern_buffer, &self.pattern)
        cdef double score = self.compute_score(self.pattern.path, self.pattern.length, &count)
        return -score, self.pattern.length, path, count

    def list_deletions(self, tuple path):
        """The non-empty paths with one gene less than `path`."""
        cdef size_t position
        load_pattern(&self.ranks, path, self.pattern_buffer, &self.pattern)
        deletions = []
        for position in range(self.pattern.length if self.pattern.length > 1 else 0):
            delete_gene(&self.pattern, position, self.ranks.n_genes)
            deletions.append(convert_to_tuple(self.pattern.neighbor_path, self.pattern.length - 1))
        return deletions

    def select_beam(self, list candidates, size_t width, uint8_t max_pair_uses):
        """The first `width` of the sorted `candidates` that are diverse and not redundant.

        Each pair of adjacent genes occurs in at most `max_pair_uses` of them, and each scores
        higher than all its deletions.
        """
        cdef Buffer pair_buffer = Buffer()
        cdef uint8_t* pair_uses = <uint8_t*>reserve_bytes(pair_buffer, PAIR_TABLE_SIZE)
        cdef size_t position
        cdef const uint32_t* path
        cdef bint is_diverse
        memset(pair_uses, 0, PAIR_TABLE_SIZE)
        beam = []
        for candidate in candidates:
            if <size_t>len(beam) == width:
                break
            load_pattern(&self.ranks, candidate[2], self.pattern_buffer, &self.pattern)
            path, is_diverse = self.pattern.path, True
            for position in range(1, self.pattern.length):
                is_diverse &= pair_uses[hash_pair(path + position - 1)] < max_pair_uses
            if not is_diverse:
                continue
            if candidate[2] not in self.selected_paths and self.is_redundant(-candidate[0]):
                continue
            for position in range(1, self.pattern.length):
                pair_uses[hash_pair(path + position - 1)] += 1
            self.selected_paths.add(candidate[2])
            beam.append(candidate)
        return beam

    cdef double compute_score(
        self, const uint32_t* path, size_t length, uint32_t* count
    ) noexcept nogil:
        cdef size_t n_itemsets = match_forward(&self.ranks, path, length, self.pattern.embedding)
        return score_embedding(&self.ranks, self.pattern.embedding, n_itemsets, count)

    cdef bint is_redundant(self, double score) noexcept nogil:
        """Whether a deletion from the current pattern scores at least `score`."""
        cdef uint32_t count = 0
        cdef size_t length = self.pattern.length, position
        for position in range(length):
            delete_gene(&self.pattern, position, self.ranks.n_genes)
            if self.compute_score(self.pattern.neighbor_path, length - 1, &count) >= score:
                return True
        return False


cdef inline size_t hash_pair(const uint32_t* pair) noexcept nogil:
    return (pair[0] * <size_t>0x9E3779B1 + pair[1]) % PAIR_TABLE_SIZE
