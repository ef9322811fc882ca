from libc.stdint cimport int64_t, uint32_t

from spm._native.sequences.time_windows cimport TimeWindow


cdef int find_earliest_embeddings(
    const uint32_t* tokens, size_t n_tokens, size_t n_items, const TimeWindow* windows,
    size_t max_gap, const uint32_t* path, size_t length, int64_t* output,
) except -1 with gil
