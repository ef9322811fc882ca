"""Sort keys that have a value's order in their high bits, and its index in their low bits.

NumPy's vectorized integer sort of such keys is faster than an indirect sort of the values.
"""

from libc.math cimport isnan
from libc.stdint cimport UINT64_MAX, uint64_t
from libc.string cimport memcpy


cdef inline uint64_t get_index_mask(Py_ssize_t value_count) noexcept nogil:
    cdef uint64_t mask = 0
    while mask < <uint64_t>value_count:
        mask = 2 * mask + 1
    return mask


cdef inline uint64_t make_sort_key(
    double value, Py_ssize_t index, uint64_t index_mask
) noexcept nogil:
    """NaN sorts last, and -0.0 equals 0.0."""
    cdef uint64_t bits
    value += 0.0
    memcpy(&bits, &value, sizeof(bits))
    # Invert all bits of a negative number, and the sign bit of any other.
    bits ^= -(bits >> 63) | (<uint64_t>1 << 63)
    bits = UINT64_MAX if isnan(value) else bits
    return (bits & ~index_mask) | <uint64_t>index
