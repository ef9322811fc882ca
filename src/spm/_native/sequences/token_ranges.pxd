# Iterates over the tokens of a pseudo-projection, or of a whole database, in contiguous ranges.

from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t

from spm._native.common.bit_operations cimport (
    find_highest_bit, find_lowest_bit, popcount, prefetch,
)
from spm._native.sequences.kernels cimport PREFIX_END_MASK, S_EXTENSION_MASK, SUFFIX_MASK, MaskWord

cdef enum:
    PREFETCH_DISTANCE = 24  # words


cdef struct TokenSource:
    const uint32_t* tokens  # of the source database or of a ProjectedDatabase
    const uint32_t* class_ends  # in tokens if `words` is NULL, otherwise in words
    size_t n_classes  # entries of `class_ends`
    const MaskWord* words  # the pseudo-projection; NULL for the whole source database
    size_t n_words  # entries of `words`
    const uint32_t* word_offsets  # see ProjectedDatabase
    const uint32_t* position_offsets  # see ProjectedDatabase; NULL if each position has one token
    const uint64_t* sample_carry_masks  # see ProjectedDatabase


cdef struct TokenRange:
    size_t start  # the first token
    size_t end  # one past the last token
    uint64_t prefix_ends  # PREFIX_END_MASK, shifted so that bit 0 is the position of `start`
    uint64_t s_candidates  # the same for S_EXTENSION_MASK
    uint32_t sample_id  # identifies the sample of `start`; increases, but is not an index


cdef struct RangeIterator:
    const TokenSource* source  # what to iterate over
    int mask_type  # selects the positions
    size_t next_index  # the next word, or the next token of a whole database
    uint64_t remaining_bits  # the unread positions of the current word
    uint32_t sample_id  # of the first position of the current word


cdef inline RangeIterator create_range_iterator(
    const TokenSource* source, int mask_type
) noexcept nogil:
    return RangeIterator(source, mask_type, 0, 0, 0)


cdef inline size_t get_token_index(
    const TokenSource* source, size_t word_index, size_t bit
) noexcept nogil:
    """The first token of a position. `bit` may be 64, for the end of the word."""
    if source.position_offsets:
        return source.position_offsets[64 * word_index + bit]
    return min(source.word_offsets[word_index] + bit, source.word_offsets[word_index + 1])


cdef inline void prefetch_ranges(const TokenSource* source, const MaskWord* word) noexcept nogil:
    """Prefetch the tokens of a later word, and the position offsets of a still later one."""
    cdef const uint32_t* offsets
    word += PREFETCH_DISTANCE
    cdef uint64_t suffix = word.masks[SUFFIX_MASK]
    prefetch(source.tokens + get_token_index(source, word.index, find_lowest_bit(suffix)))
    prefetch(source.tokens + get_token_index(source, word.index, find_highest_bit(suffix)))
    if source.position_offsets:
        word += PREFETCH_DISTANCE
        offsets = source.position_offsets + 64 * word.index
        prefetch(offsets + find_lowest_bit(word.masks[SUFFIX_MASK]))
        prefetch(offsets + find_highest_bit(word.masks[SUFFIX_MASK]) + 1)


cdef inline bint read_next_range(
    RangeIterator* iterator, size_t class_index, TokenRange* token_range
) noexcept nogil:
    """Read the next run of set bits as a range. Returns False at the end of the class."""
    cdef const TokenSource* source = iterator.source
    cdef const MaskWord* word
    if source.words == NULL:
        token_range.start = iterator.next_index
        token_range.end = iterator.next_index = source.class_ends[class_index]
        token_range.prefix_ends, token_range.s_candidates = 0, UINT64_MAX
        token_range.sample_id = <uint32_t>token_range.start
        return token_range.start < token_range.end

    while not iterator.remaining_bits:
        word = source.words + iterator.next_index
        if iterator.next_index == source.n_words or word.index >= source.class_ends[class_index]:
            return False
        if iterator.next_index:
            iterator.sample_id += popcount(~source.sample_carry_masks[(word - 1).index])
        if iterator.next_index + 2 * PREFETCH_DISTANCE < source.n_words:
            prefetch_ranges(source, word)
        iterator.remaining_bits = word.masks[iterator.mask_type]
        iterator.next_index += 1

    word = source.words + iterator.next_index - 1
    cdef uint64_t bits = iterator.remaining_bits, first_bit = bits & -bits
    cdef uint64_t carried_bits = bits + first_bit  # clears the run, and sets the bit after it
    cdef uint64_t sample_ends = ~source.sample_carry_masks[word.index]
    cdef int start = find_lowest_bit(bits)
    cdef int end = find_lowest_bit(carried_bits) if carried_bits else 64
    token_range.start = get_token_index(source, word.index, start)
    token_range.end = get_token_index(source, word.index, end)
    token_range.prefix_ends = word.masks[PREFIX_END_MASK] >> start
    token_range.s_candidates = word.masks[S_EXTENSION_MASK] >> start
    token_range.sample_id = iterator.sample_id + popcount(sample_ends & (first_bit - 1))
    iterator.remaining_bits = bits & carried_bits
    return True
