from libc.stdint cimport uint32_t

from spm._native.common.buffer cimport Buffer
from spm._native.sequences.token_ranges cimport TokenSource


cdef class SupportCounter:
    cdef uint32_t* counts  # at [class_index * stride + item]; index -1 of each row is for blanks
    cdef uint32_t* last_sample_ids  # per item code: 1 + the id of its last sample, or 0
    cdef uint32_t* seen_codes  # the item codes of the last scan, whose entries must be reset
    cdef size_t n_seen_codes  # entries of `seen_codes`
    cdef size_t stride  # n_items + 1
    cdef size_t n_classes  # rows of `counts`
    cdef size_t n_scanned_tokens  # in the last scan
    cdef Buffer buffer  # owns the three arrays

    cdef size_t find_frequent_items(
        self, const TokenSource* source, int mask_type, size_t first_item,
        const uint32_t* min_counts, uint32_t* frequent_items,
    ) noexcept nogil
    cdef void scan_tokens(self, const TokenSource* source, int mask_type) noexcept nogil


cdef inline bint is_frequent(
    const uint32_t* counts, size_t stride, size_t n_classes, const uint32_t* min_counts
) noexcept nogil:
    """Whether `counts[class_index * stride]` reaches the threshold of any class."""
    cdef size_t class_index
    cdef bint result = counts[0] >= min_counts[0]
    for class_index in range(1, n_classes):
        result |= counts[class_index * stride] >= min_counts[class_index]
    return result
