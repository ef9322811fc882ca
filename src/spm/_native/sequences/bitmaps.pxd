# Computes the masks of a child from those of its parent. kernels.pxd defines the masks.

from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t

from spm._native.common.bit_operations cimport find_highest_bit, prefetch
from spm._native.sequences.kernels cimport PREFIX_END_MASK, S_EXTENSION_MASK, SUFFIX_MASK, MaskWord

cdef enum:
    WORD_BLOCK_SIZE = 4  # words that are loaded before any is stored; see suffix_lists.pxd
    PREFETCH_DISTANCE = 24  # words


cdef inline uint64_t compute_s_step_mask(
    uint64_t matches, uint64_t carry_mask, uint64_t* carry
) noexcept nogil:
    """SPAM's S-step: in each segment, set the positions after the first match.

    `carry_mask` has every position but the last of each segment (a sample or a sequence). In the
    addition, a match starts a carry that propagates to that last position and stops. The result
    is the set of positions that receive a carry; `carry` passes it on to the next word.
    """
    cdef uint64_t inner_matches = matches & carry_mask
    cdef uint64_t total = inner_matches + carry_mask + carry[0]
    carry[0] = (inner_matches | carry_mask & ~total) >> 63
    return total ^ carry_mask ^ inner_matches


cdef inline size_t write_child_word(
    MaskWord* child, size_t index, uint64_t matches, uint64_t carry_mask, uint64_t* carry,
    uint64_t retained_ends,
) noexcept nogil:
    """Return 1 if the word has suffix positions, or 0 if the next word should overwrite it.

    `retained_ends` is all ones if the prefix ends belong to the suffix, and otherwise 0.
    """
    cdef uint64_t s_candidates = compute_s_step_mask(matches, carry_mask, carry)
    cdef uint64_t suffix = s_candidates | matches & retained_ends
    child.index = index
    child.masks[PREFIX_END_MASK] = matches
    child.masks[S_EXTENSION_MASK] = s_candidates
    child.masks[SUFFIX_MASK] = suffix
    return suffix != 0


cdef inline size_t project_with_bitmap(
    const MaskWord* words, size_t n_words, int mask_type, const uint64_t* item_bitmap,
    size_t stride, const uint64_t* sample_carry_masks, uint64_t retained_ends, MaskWord* output,
) noexcept nogil:
    """Intersect the parent's mask with an item's bitmap. Returns the number of child words."""
    cdef size_t n_output = 0, start = 0, i
    cdef size_t indices[WORD_BLOCK_SIZE]
    cdef uint64_t matches[WORD_BLOCK_SIZE]
    cdef uint64_t carry_masks[WORD_BLOCK_SIZE]
    cdef uint64_t carry = 0
    while start + WORD_BLOCK_SIZE <= n_words:
        if start + WORD_BLOCK_SIZE + PREFETCH_DISTANCE <= n_words:
            for i in range(WORD_BLOCK_SIZE):
                prefetch(item_bitmap + words[start + i + PREFETCH_DISTANCE].index * stride)
        for i in range(WORD_BLOCK_SIZE):
            indices[i] = words[start + i].index
            matches[i] = words[start + i].masks[mask_type] & item_bitmap[indices[i] * stride]
            carry_masks[i] = sample_carry_masks[indices[i]]
        for i in range(WORD_BLOCK_SIZE):
            n_output += write_child_word(
                output + n_output, indices[i], matches[i], carry_masks[i], &carry, retained_ends
            )
        start += WORD_BLOCK_SIZE
    for i in range(start, n_words):
        n_output += write_child_word(
            output + n_output, words[i].index,
            words[i].masks[mask_type] & item_bitmap[words[i].index * stride],
            sample_carry_masks[words[i].index], &carry, retained_ends,
        )
    return n_output


cdef inline size_t project_with_occurrences(
    const MaskWord* words, size_t n_words, int mask_type, const uint32_t* occurrence,
    const uint32_t* occurrences_end, const uint64_t* sample_carry_masks, uint64_t retained_ends,
    MaskWord* output,
) noexcept nogil:
    """Like `project_with_bitmap`, but visit only the words that have an occurrence or a carry."""
    cdef size_t n_output = 0, i = 0, index = 0
    cdef uint64_t carry = 0, item_bits
    while (occurrence < occurrences_end or carry) and n_words:
        index = index + 1 if carry else occurrence[0] // 64
        if occurrence + 16 < occurrences_end:
            # The guess words[index] is exact for a database's own prefix, which has the most words.
            prefetch(words + min(occurrence[16] // 64, n_words - 1))
            prefetch(sample_carry_masks + occurrence[16] // 64)
        item_bits = 0
        while occurrence < occurrences_end and occurrence[0] // 64 == index:
            item_bits |= <uint64_t>1 << occurrence[0] % 64
            occurrence += 1
        if words[i].index > index:
            continue
        i = find_word(words, i, n_words, index)
        if words[i].index == index:
            n_output += write_child_word(
                output + n_output, index, item_bits & words[i].masks[mask_type],
                sample_carry_masks[index], &carry, retained_ends,
            )
    return n_output


cdef inline size_t find_word(
    const MaskWord* words, size_t low, size_t n_words, size_t index
) noexcept nogil:
    """Binary search for the last word whose index is at most `index`, as that of words[low] is."""
    # Indices increase by at least 1, so this bound is the result if no word is missing.
    cdef size_t high = min(n_words - 1, low + index - words[low].index), middle
    if words[high].index <= index:
        return high
    while low < high:
        middle = (low + high + 1) // 2
        if words[middle].index <= index:
            low = middle
        else:
            high = middle - 1
    return low


cdef inline void apply_gap_constraint(
    MaskWord* words, size_t n_words, const uint64_t* sequence_carry_masks, size_t max_gap
) noexcept nogil:
    """Restrict S-extensions to the same sequence and, unless it is 0, to `max_gap` positions."""
    cdef uint64_t carry = 0, prefix_ends, in_range
    cdef size_t range_end = 0  # of the last prefix end in an earlier word
    cdef size_t i, word_start, covered_gap, shift
    for i in range(n_words):
        prefix_ends = words[i].masks[PREFIX_END_MASK]
        words[i].masks[S_EXTENSION_MASK] = compute_s_step_mask(
            prefix_ends, sequence_carry_masks[words[i].index], &carry
        )
        if not max_gap:
            continue
        # The union of the shifts by 1 to max_gap, by doubling.
        in_range = prefix_ends << 1
        covered_gap = 1
        while covered_gap < min(max_gap, 64):
            shift = min(covered_gap, max_gap - covered_gap)
            in_range |= in_range << shift
            covered_gap += shift
        word_start = 64 * words[i].index
        if range_end > word_start:
            in_range |= UINT64_MAX >> (64 - min(range_end - word_start, 64))
        words[i].masks[S_EXTENSION_MASK] &= in_range
        if prefix_ends:
            range_end = word_start + find_highest_bit(prefix_ends) + max_gap + 1
