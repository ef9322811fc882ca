from libc.stdint cimport uint32_t
from libc.stdlib cimport qsort

cdef enum:
    MAX_INSERTION_SORT_SIZE = 24


cdef inline int compare_uint32(const void* left, const void* right) noexcept nogil:
    cdef uint32_t left_value = (<uint32_t*>left)[0], right_value = (<uint32_t*>right)[0]
    return (left_value > right_value) - (left_value < right_value)


cdef inline size_t sort_unique_values(uint32_t* values, size_t n_values) noexcept nogil:
    """Sort `n_values` >= 1 values in place, remove duplicates, and return the new size."""
    cdef size_t i, j, n_unique = 1
    cdef uint32_t value
    for i in range(1, n_values):
        if i > MAX_INSERTION_SORT_SIZE and values[i] < values[i - 1]:
            qsort(values, n_values, sizeof(uint32_t), compare_uint32)
            break
        value, j = values[i], i
        while j and values[j - 1] > value:
            values[j] = values[j - 1]
            j -= 1
        values[j] = value
    for i in range(1, n_values):
        values[n_unique] = values[i]
        n_unique += values[i] != values[n_unique - 1]
    return n_unique
