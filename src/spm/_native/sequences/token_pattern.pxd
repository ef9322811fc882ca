# A pattern in item codes, and the scans that locate its itemsets in a token array.

from libc.stdint cimport uint32_t

from spm._native.common.buffer cimport Buffer, reserve_uint32
from spm._native.search.extensions cimport get_extension_item, is_i_extension
from spm._native.sequences.tokens cimport ITEM_SHIFT, ITEMSET_END


cdef struct TokenPattern:
    uint32_t* codes  # the item codes of each itemset in turn
    uint32_t* offsets  # itemset i is codes[offsets[i]:offsets[i + 1]]
    size_t n_itemsets  # `offsets` has one more entry


cdef struct Itemset:
    const uint32_t* codes  # distinct and ascending
    size_t size  # at least 1


cdef inline int decode_path(
    const uint32_t* path, size_t length, size_t n_items, const uint32_t* token_map, Buffer storage,
    TokenPattern* pattern,
) except -1 nogil:
    """Convert a path of extensions. `token_map` is as in `copy_tokens`, or NULL for none."""
    cdef size_t i, code
    pattern.codes = reserve_uint32(storage, 2 * length + 1)
    pattern.offsets = pattern.codes + length
    pattern.n_itemsets = 0
    for i in range(length):
        code = get_extension_item(path[i], n_items) + 1
        pattern.codes[i] = token_map[code] >> ITEM_SHIFT if token_map else <uint32_t>code
        pattern.offsets[pattern.n_itemsets] = <uint32_t>i
        pattern.n_itemsets += not is_i_extension(path[i], n_items)
    pattern.offsets[pattern.n_itemsets] = <uint32_t>length
    return 0


cdef inline Itemset get_itemset(const TokenPattern* pattern, size_t index) noexcept nogil:
    cdef const uint32_t* offsets = pattern.offsets + index
    return Itemset(pattern.codes + offsets[0], offsets[1] - offsets[0])


cdef inline size_t find_first_superset(
    const uint32_t* tokens, size_t index, size_t end, Itemset itemset
) noexcept nogil:
    """The end of the first itemset in tokens[index:end] that contains `itemset`, or 0."""
    cdef size_t n_matched
    while index < end:
        if tokens[index] >> ITEM_SHIFT == itemset.codes[0]:
            n_matched = 1
            while not tokens[index] & ITEMSET_END:
                index += 1
                n_matched += (
                    n_matched < itemset.size
                    and tokens[index] >> ITEM_SHIFT == itemset.codes[n_matched]
                )
            if n_matched == itemset.size:
                return index + 1
        index += 1
    return 0


cdef inline size_t find_last_superset(
    const uint32_t* tokens, size_t index, Itemset itemset
) noexcept nogil:
    """The start of the last itemset in tokens[1:index] that contains `itemset`. It must exist."""
    cdef size_t n_unmatched
    while True:
        index -= 1
        if tokens[index] >> ITEM_SHIFT == itemset.codes[itemset.size - 1]:
            n_unmatched = itemset.size - 1
            while not tokens[index - 1] & ITEMSET_END:
                index -= 1
                n_unmatched -= (
                    n_unmatched > 0
                    and tokens[index] >> ITEM_SHIFT == itemset.codes[n_unmatched - 1]
                )
            if n_unmatched == 0:
                return index
