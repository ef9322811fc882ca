"""Finds the earliest embedding of a pattern in each sample, under gap and time constraints.

Each itemset of the pattern has a cursor, which is a lower bound on its position in every valid
embedding. A violated constraint advances a cursor, and no cursor ever moves back (as in GSP's
containment test). The first valid state is therefore the earliest embedding.
"""

from libc.stdint cimport int64_t, uint32_t

from spm._native.common.buffer cimport Buffer, reserve_bytes
from spm._native.common.sorting cimport sort_unique_values
from spm._native.sequences.time_windows cimport TimeWindow
from spm._native.sequences.token_pattern cimport (
    Itemset, TokenPattern, decode_path, find_first_superset, get_itemset,
)
from spm._native.sequences.tokens cimport ITEMSET_END, SAMPLE_END, SEQUENCE_END


cdef struct Cursor:
    int64_t position  # of the last match in the sequence; -1 before the first
    size_t next_token  # the first token after that position


cdef struct Sequence:
    const uint32_t* tokens  # from the sequence's first token
    size_t n_tokens  # of the sequence
    const TimeWindow* windows  # from its first position; NULL without time constraints
    int64_t max_gap  # applies if `windows` is NULL; 0 for no limit


cdef int find_earliest_embeddings(
    const uint32_t* tokens, size_t n_tokens, size_t n_items, const TimeWindow* windows,
    size_t max_gap, const uint32_t* path, size_t length, int64_t* output,
) except -1 with gil:
    """Implement `Projection.find_embeddings` for a token array."""
    cdef Buffer pattern_buffer = Buffer(), cursor_buffer = Buffer()
    cdef TokenPattern pattern
    decode_path(path, length, n_items, NULL, pattern_buffer, &pattern)
    sort_itemsets(&pattern)
    cdef Cursor* cursors = <Cursor*>reserve_bytes(cursor_buffer, length * sizeof(Cursor))
    cdef Sequence sequence = Sequence(tokens, 0, windows, max_gap)
    cdef size_t n_positions = 0, sequence_index = 0, index, itemset
    with nogil:
        for index in range(n_tokens):
            n_positions += tokens[index] & ITEMSET_END
            if not tokens[index] & SEQUENCE_END:
                continue
            sequence.n_tokens = tokens + index + 1 - sequence.tokens
            if output[0] < 0 and match_sequence(&sequence, &pattern, cursors):
                output[0] = sequence_index
                for itemset in range(pattern.n_itemsets):
                    output[1 + itemset] = cursors[itemset].position
            sequence.tokens = tokens + index + 1
            if windows:
                sequence.windows = windows + n_positions
            sequence_index += 1
            if tokens[index] & SAMPLE_END:
                sequence_index = 0
                output += 1 + pattern.n_itemsets
    return 0


cdef void sort_itemsets(TokenPattern* pattern) noexcept nogil:
    """Sort and deduplicate each itemset. A user's pattern lists its items in any order."""
    cdef uint32_t start = 0, end, n_codes = 0, size, i
    cdef size_t itemset
    for itemset in range(pattern.n_itemsets):
        end = pattern.offsets[itemset + 1]
        size = <uint32_t>sort_unique_values(pattern.codes + start, end - start)
        for i in range(size):
            pattern.codes[n_codes + i] = pattern.codes[start + i]
        n_codes += size
        pattern.offsets[itemset + 1] = n_codes
        start = end


cdef bint match_sequence(
    const Sequence* sequence, const TokenPattern* pattern, Cursor* cursors
) noexcept nogil:
    """Whether the sequence has a valid embedding. If so, `cursors` contains the earliest."""
    cdef size_t itemset = 0, n_started = 0
    cdef int64_t min_position = 0, position, previous
    while True:
        if itemset == n_started:  # its search starts after the previous itemset
            cursors[itemset] = cursors[itemset - 1] if itemset else Cursor(-1, 0)
            n_started += 1
        if not advance_cursor(
            sequence, get_itemset(pattern, itemset), min_position, cursors + itemset
        ):
            return False
        position = cursors[itemset].position
        if itemset:
            previous = cursors[itemset - 1].position
            if exceeds_max_gap(sequence, previous, position):
                itemset -= 1
                min_position = previous + 1
                continue
            if exceeds_max_span(sequence, cursors[0].position, position):
                itemset = 0
                min_position = cursors[0].position + 1
                continue
        itemset += 1
        if itemset == pattern.n_itemsets:
            return True
        min_position = position + (sequence.windows[position].gap_start if sequence.windows else 1)


cdef inline bint advance_cursor(
    const Sequence* sequence, Itemset itemset, int64_t min_position, Cursor* cursor
) noexcept nogil:
    """Move to the first match at or after `min_position`, and return whether there is one."""
    cdef size_t match_end, index
    while cursor.position < min_position:
        match_end = find_first_superset(
            sequence.tokens, cursor.next_token, sequence.n_tokens, itemset
        )
        if not match_end:
            return False
        for index in range(cursor.next_token, match_end):
            cursor.position += sequence.tokens[index] & ITEMSET_END
        cursor.next_token = match_end
    return True


cdef inline bint exceeds_max_gap(
    const Sequence* sequence, int64_t previous, int64_t position
) noexcept nogil:
    if sequence.windows:
        return position - previous >= sequence.windows[previous].gap_end
    return 0 < sequence.max_gap < position - previous


cdef inline bint exceeds_max_span(
    const Sequence* sequence, int64_t first, int64_t position
) noexcept nogil:
    return sequence.windows != NULL and position - first >= sequence.windows[first].span_end
