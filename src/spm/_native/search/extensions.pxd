# An extension appends one item to a pattern, and a pattern is a path of extensions.
#
#     S-extension   starts a new itemset       (a) -> (a)(b)    encoded as item
#     I-extension   enlarges the last itemset  (a) -> (a b)     encoded as item + n_items
#
# Paths therefore sort in the lexicographic order of their patterns. No other file depends on this
# encoding, except that an S-extension equals its item.

from libc.stdint cimport uint32_t


cdef inline uint32_t encode_extension(size_t item, bint is_i_step, size_t n_items) noexcept nogil:
    """`is_i_step` must be 0 or 1."""
    return <uint32_t>(item + is_i_step * n_items)


cdef inline bint is_i_extension(uint32_t extension, size_t n_items) noexcept nogil:
    return extension >= n_items


cdef inline size_t get_extension_item(uint32_t extension, size_t n_items) noexcept nogil:
    return extension - is_i_extension(extension, n_items) * n_items
