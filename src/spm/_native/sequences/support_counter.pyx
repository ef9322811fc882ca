"""Counts support by scanning tokens, in time independent of the size of the alphabet."""

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memset

from spm._native.common.buffer cimport Buffer, reserve_uint32
from spm._native.common.sorting cimport sort_unique_values
from spm._native.sequences.token_ranges cimport (
    RangeIterator, TokenRange, TokenSource, create_range_iterator, read_next_range,
)
from spm._native.sequences.tokens cimport ITEM_SHIFT, SAMPLE_END


@cython.final
cdef class SupportCounter:
    def __init__(self, size_t n_items, size_t n_classes):
        self.stride, self.n_classes = n_items + 1, n_classes
        self.buffer = Buffer()
        cdef size_t n_values = self.stride * (n_classes + 2) + 1
        cdef uint32_t* values = reserve_uint32(self.buffer, n_values)
        memset(values, 0, n_values * sizeof(uint32_t))
        self.counts = values + 1
        self.last_sample_ids = values + n_classes * self.stride
        self.seen_codes = self.last_sample_ids + self.stride

    cdef size_t find_frequent_items(
        self, const TokenSource* source, int mask_type, size_t first_item,
        const uint32_t* min_counts, uint32_t* frequent_items,
    ) noexcept nogil:
        """Write the frequent items from `first_item` on, ascending, and return their number.

        `counts` is valid until the next call.
        """
        cdef size_t n_frequent = 0, i
        cdef uint32_t code
        self.scan_tokens(source, mask_type)
        for i in range(self.n_seen_codes):
            code = self.seen_codes[i]
            if code > first_item and is_frequent(
                self.counts + code - 1, self.stride, self.n_classes, min_counts
            ):
                frequent_items[n_frequent] = code - 1
                n_frequent += 1
        return sort_unique_values(frequent_items, n_frequent) if n_frequent else 0

    cdef void scan_tokens(self, const TokenSource* source, int mask_type) noexcept nogil:
        cdef const uint32_t* tokens = source.tokens
        cdef uint32_t* last_sample_ids = self.last_sample_ids
        cdef uint32_t* seen_codes = self.seen_codes
        cdef uint32_t* code_counts
        cdef size_t n_seen_codes = 0, class_index, index
        cdef uint32_t sample_id, token, code
        cdef RangeIterator ranges = create_range_iterator(source, mask_type)
        cdef TokenRange token_range
        # The row after the last class is `last_sample_ids`.
        for class_index in range(self.n_classes + 1):
            code_counts = self.counts - 1 + class_index * self.stride
            for index in range(self.n_seen_codes):
                code_counts[seen_codes[index]] = 0
        self.n_scanned_tokens = 0
        for class_index in range(self.n_classes):
            code_counts = self.counts - 1 + class_index * self.stride
            while read_next_range(&ranges, class_index, &token_range):
                sample_id = token_range.sample_id + 1
                self.n_scanned_tokens += token_range.end - token_range.start
                for index in range(token_range.start, token_range.end):
                    token = tokens[index]
                    code = token >> ITEM_SHIFT
                    seen_codes[n_seen_codes] = code
                    n_seen_codes += last_sample_ids[code] == 0
                    code_counts[code] += last_sample_ids[code] != sample_id
                    last_sample_ids[code] = sample_id
                    sample_id += (token & SAMPLE_END) != 0
        self.n_seen_codes = n_seen_codes
