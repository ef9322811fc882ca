from libc.stdint cimport uint32_t, uint64_t

from spm._native.common.buffer cimport Buffer
from spm._native.sequences.token_pattern cimport TokenPattern


cdef struct ItemCounter:
    uint64_t last_unit  # the last unit that counted the item; an old value invalidates `count`
    uint32_t count  # the units of the current slot that contain the item


cdef class BackwardExtensionChecker:
    cdef const uint32_t* tokens  # of the root projected database, from index 1
    cdef bint has_itemsets  # whether an itemset of the database has several items
    cdef bint has_multiple_sequences  # whether a sample has several sequences
    cdef Buffer sample_offsets  # uint32 per sample: its first token
    cdef Buffer counters  # ItemCounter per item code
    cdef uint64_t unit  # numbers the counted samples, sequences or occurrences; never reset

    # The current check:
    cdef TokenPattern pattern  # in the item codes of `tokens`
    cdef Buffer pattern_buffer  # owns the arrays of `pattern`
    cdef const uint32_t* samples  # the samples that support the pattern
    cdef size_t n_samples  # entries of `samples`
    cdef bint is_backscan  # whether to use semi-maximum periods
    cdef Buffer records  # uint32: a record per sequence that contains the pattern
    cdef size_t n_records  # in `records`
    cdef size_t n_matched_samples  # the leading samples whose records exist
    cdef size_t work  # see Projection.work

    cdef int index_samples(
        self, const uint32_t* tokens, size_t n_tokens, size_t n_samples, size_t n_items
    ) except -1 nogil
    cdef int has_backward_extension(
        self, const uint32_t* path, size_t length, size_t n_items, const uint32_t* token_map,
        const uint32_t* samples, size_t n_samples, uint32_t min_count, bint is_backscan,
    ) except -1 nogil
    cdef int match_next_sample(self) except -1 nogil
    cdef int can_insert_item(self, size_t slot, bint is_i_step, uint32_t min_count) except -1 nogil
    cdef uint32_t count_i_candidates(
        self, size_t slot, size_t start, size_t end, uint64_t first_unit, uint32_t max_count
    ) noexcept nogil
