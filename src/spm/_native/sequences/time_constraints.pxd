# Applies the time constraints to the masks of a child. docs/architecture-sequences.md has the
# proof that one deadline per prefix end represents all embeddings.
#
# A deadline is the source position before which the embedding must end. A prefix stores one for
# each set bit of its PREFIX_END_MASK, in order.
#
# With time constraints a projection retains every suffix position. Within a sample, distances
# therefore equal those in the source database, and consecutive words are adjacent in a word list.

from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t

from spm._native.common.bit_operations cimport find_lowest_bit, popcount
from spm._native.sequences.kernels cimport PREFIX_END_MASK, S_EXTENSION_MASK, MaskWord
from spm._native.sequences.time_windows cimport TimeWindow


cdef inline size_t initialize_deadlines(
    const MaskWord* words, size_t n_words, const uint32_t* source_positions,
    const TimeWindow* windows, uint32_t* deadlines,
) noexcept nogil:
    """Write the deadlines of a one-item prefix, and return their number."""
    cdef size_t n_ends = 0, i
    cdef uint64_t prefix_ends
    cdef uint32_t position
    for i in range(n_words):
        prefix_ends = words[i].masks[PREFIX_END_MASK]
        while prefix_ends:
            position = source_positions[64 * words[i].index + find_lowest_bit(prefix_ends)]
            deadlines[n_ends] = position + windows[position].span_end
            n_ends += 1
            prefix_ends &= prefix_ends - 1
    return n_ends


cdef inline size_t inherit_deadlines(
    const MaskWord* words, size_t n_words, const MaskWord* parent_words, bint is_i_step,
    const uint32_t* source_positions, const TimeWindow* windows, const uint32_t* parent_deadlines,
    uint32_t* parent_ranks, uint32_t* deadlines,
) noexcept nogil:
    """Give each prefix end the deadline of the latest parent end that can precede it.

    `parent_ranks` is scratch space with an entry per parent word. Returns the number of ends.
    """
    cdef size_t n_ends = 0, parent = 0, i, bit, target, target_word
    cdef uint64_t prefix_ends, earlier_ends
    parent_ranks[0] = 0  # the number of parent ends before each parent word
    for i in range(n_words):
        while parent_words[parent].index < words[i].index:
            parent_ranks[parent + 1] = (
                parent_ranks[parent] + popcount(parent_words[parent].masks[PREFIX_END_MASK])
            )
            parent += 1
        prefix_ends = words[i].masks[PREFIX_END_MASK]
        while prefix_ends:
            bit = find_lowest_bit(prefix_ends)
            target = 64 * parent + bit  # the latest admissible position, in `parent_words`
            if not is_i_step:
                target -= windows[source_positions[64 * words[i].index + bit]].previous_distance
            target_word = target // 64
            earlier_ends = parent_words[target_word].masks[PREFIX_END_MASK] << (63 - target % 64)
            deadlines[n_ends] = parent_deadlines[
                parent_ranks[target_word] + popcount(earlier_ends) - 1
            ]
            n_ends += 1
            prefix_ends &= prefix_ends - 1
    return n_ends


cdef inline size_t apply_time_windows(
    MaskWord* words, size_t n_words, const uint32_t* source_positions, const TimeWindow* windows,
    const uint32_t* deadlines,
) noexcept nogil:
    """Set S_EXTENSION_MASK to the union of the prefix ends' windows; return the number of ends.

    `deadlines` is NULL without max_time_span.
    """
    cdef size_t n_ends = 0, i, bit, start, end
    cdef size_t filled_end = 0  # of the ranges in later words, counted in positions of `words`
    cdef uint64_t prefix_ends, s_candidates
    cdef uint32_t position, gap_end
    for i in range(n_words):
        words[i].masks[S_EXTENSION_MASK] = 0
    for i in range(n_words):
        prefix_ends = words[i].masks[PREFIX_END_MASK]
        s_candidates = 0
        while prefix_ends:
            bit = find_lowest_bit(prefix_ends)
            prefix_ends &= prefix_ends - 1
            position = source_positions[64 * words[i].index + bit]
            gap_end = windows[position].gap_end
            if deadlines:
                gap_end = min(gap_end, deadlines[n_ends] - position)
            n_ends += 1
            end = bit + gap_end
            start = min(bit + windows[position].gap_start, end)
            if end < 64:
                s_candidates |= (<uint64_t>1 << end) - (<uint64_t>1 << start)
            elif start < end:
                set_s_candidates(words, max(64 * i + start, filled_end), 64 * i + end)
                filled_end = 64 * i + end
        words[i].masks[S_EXTENSION_MASK] |= s_candidates
    return n_ends


cdef inline void set_s_candidates(MaskWord* words, size_t start, size_t end) noexcept nogil:
    """Set the positions `start:end`, counted from the first position of words[0]."""
    cdef size_t word_end
    while start < end:
        word_end = min(end, start // 64 * 64 + 64)
        words[start // 64].masks[S_EXTENSION_MASK] |= (
            UINT64_MAX >> (64 - (word_end - start)) << start % 64
        )
        start = word_end
