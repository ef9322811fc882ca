"""Copies and indexes a physical projection. projected_database.pxd describes the layout."""

cimport cython
from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t
from libc.string cimport memset

from spm._native.common.bit_operations cimport find_lowest_bit, popcount
from spm._native.common.buffer cimport Buffer, reserve_uint32, reserve_uint64
from spm._native.sequences.kernels cimport (
    ITEM_BLOCK_SIZE, PREFIX_END_MASK, S_EXTENSION_MASK, SUFFIX_MASK, MaskWord,
)
from spm._native.sequences.token_ranges cimport (
    RangeIterator, TokenRange, TokenSource, create_range_iterator, read_next_range,
)
from spm._native.sequences.tokens cimport (
    END_FLAGS, IS_PREFIX_END, IS_S_CANDIDATE, ITEM_SHIFT, ITEMSET_END, SAMPLE_END, SEQUENCE_END,
)

cdef enum:
    MAX_BITMAP_BITS_PER_TOKEN = 128
    SMALL_BITMAP_BITS = 1 << 22  # bitmaps of this total size are used at any density


cdef bint should_use_bitmaps(size_t n_items, size_t n_positions, size_t n_tokens) noexcept nogil:
    return n_items * n_positions <= MAX_BITMAP_BITS_PER_TOKEN * n_tokens + SMALL_BITMAP_BITS


cdef inline uint64_t rotate_right(uint64_t bits, uint32_t distance) noexcept nogil:
    return bits >> distance | bits << (-distance & 63)


cdef inline uint64_t select_bit(uint64_t bit, uint32_t condition) noexcept nogil:
    """`bit` if `condition` is nonzero, otherwise 0, without a branch."""
    return bit & -<uint64_t>(condition != 0)


@cython.final
cdef class ProjectedDatabase:
    def __init__(self):
        self.tokens, self.class_ends, self.sample_ranks = Buffer(), Buffer(), Buffer()
        self.sample_carry_masks, self.sequence_carry_masks = Buffer(), Buffer()
        self.item_bitmaps, self.occurrences, self.occurrence_offsets = Buffer(), Buffer(), Buffer()
        self.word_offsets, self.position_offsets = Buffer(), Buffer()
        self.source_items, self.source_samples, self.source_positions = Buffer(), Buffer(), Buffer()

    cdef TokenSource select_tokens(self, const MaskWord* words, size_t n_words) noexcept nogil:
        """The tokens of a pseudo-projection into this database, which has occurrence lists."""
        cdef const uint32_t* position_offsets = NULL
        if self.n_tokens > self.n_positions:
            position_offsets = <uint32_t*>self.position_offsets.data
        return TokenSource(
            tokens=<uint32_t*>self.tokens.data,
            class_ends=<uint32_t*>self.class_ends.data,
            n_classes=self.n_classes,
            words=words,
            n_words=n_words,
            word_offsets=<uint32_t*>self.word_offsets.data,
            position_offsets=position_offsets,
            sample_carry_masks=<uint64_t*>self.sample_carry_masks.data,
        )

    cdef int copy_tokens(
        self, const TokenSource* source, size_t max_tokens, const uint32_t* token_map,
        uint32_t retained_flags,
    ) except -1 nogil:
        """Copy the suffixes of `source`, and store its masks in the tokens' flags.

        `token_map` maps an item code to its new token without flags, or to 0 to drop the item. A
        dropped token that has one of `retained_flags` becomes a blank. Until `build_index`,
        `class_ends` is in tokens and `n_words` is an upper bound.
        """
        cdef uint32_t* output = reserve_uint32(self.tokens, max_tokens + 1)
        cdef uint32_t* class_ends = reserve_uint32(self.class_ends, source.n_classes)
        cdef const uint32_t* tokens = source.tokens
        cdef RangeIterator ranges = create_range_iterator(source, SUFFIX_MASK)
        cdef TokenRange token_range
        cdef size_t n_tokens = 0, n_positions = 0, class_index, index
        cdef uint32_t token, new_token, is_retained, last_token = END_FLAGS
        cdef uint64_t prefix_ends, s_candidates  # bit 0 is the current position
        output[0] = last_token
        for class_index in range(source.n_classes):
            while read_next_range(&ranges, class_index, &token_range):
                prefix_ends, s_candidates = token_range.prefix_ends, token_range.s_candidates
                for index in range(token_range.start, token_range.end):
                    token = tokens[index]
                    new_token = token_map[token >> ITEM_SHIFT]
                    is_retained = (new_token | token & retained_flags) != 0
                    new_token |= <uint32_t>(prefix_ends & 1) * IS_PREFIX_END
                    new_token |= <uint32_t>(s_candidates & 1) * IS_S_CANDIDATE
                    # Without a branch: append the new token, or else keep the last one. In both
                    # cases it receives the end flags.
                    last_token = last_token & (is_retained - 1) | new_token & -is_retained
                    last_token |= token & END_FLAGS
                    n_tokens += is_retained
                    output[n_tokens] = last_token
                    prefix_ends = rotate_right(prefix_ends, token & ITEMSET_END)
                    s_candidates = rotate_right(s_candidates, token & ITEMSET_END)
            class_ends[class_index] = <uint32_t>(n_tokens + 1)
        for index in range(1, n_tokens + 1):
            n_positions += output[index] & ITEMSET_END
        self.n_tokens, self.n_positions, self.n_classes = n_tokens, n_positions, source.n_classes
        self.n_words = n_positions // 64 + source.n_classes
        return 0

    cdef int build_index(self, MaskWord* words) except -1 nogil:
        """Index the copied tokens, and write the masks of this database's own prefix to `words`."""
        cdef size_t stride = compute_stride(self.n_items), max_words = self.n_words
        cdef bint has_bitmaps = should_use_bitmaps(stride, self.n_positions, self.n_tokens)
        cdef const uint32_t* tokens = <uint32_t*>self.tokens.data
        cdef uint32_t* class_ends = <uint32_t*>self.class_ends.data
        cdef uint64_t* sample_carry_masks = reserve_uint64(self.sample_carry_masks, max_words)
        cdef uint64_t* sequence_carry_masks = reserve_uint64(self.sequence_carry_masks, max_words)
        cdef uint32_t* word_offsets = reserve_uint32(self.word_offsets, max_words + 1)
        cdef uint32_t* sample_ranks = reserve_uint32(self.sample_ranks, max_words + 1)
        # Without bitmaps, all words write to one unused row, which avoids a branch per token.
        cdef size_t n_rows = max_words if has_bitmaps else 1
        reserve_uint64(self.item_bitmaps, ITEM_BLOCK_SIZE + stride * n_rows)
        # Indexed by item code, so blanks write to the entry before the row, which is restored.
        cdef uint64_t* row = get_item_bitmaps(self) - 1
        cdef uint64_t bit, prefix_ends, s_candidates, sample_ends, sequence_ends, saved_entry
        cdef size_t word = 0, index = 1, class_index, class_end, position
        cdef uint32_t token
        self.stride, self.has_bitmaps = stride, has_bitmaps
        sample_ranks[0], word_offsets[0] = 0, 1
        for class_index in range(self.n_classes):
            class_end = class_ends[class_index]
            while index < class_end:
                position = prefix_ends = s_candidates = sample_ends = sequence_ends = 0
                if has_bitmaps:
                    memset(row + 1, 0, stride * sizeof(uint64_t))
                saved_entry = row[0]
                while position < 64 and index < class_end:
                    token = tokens[index]
                    index += 1
                    bit = <uint64_t>1 << position
                    row[token >> ITEM_SHIFT] |= bit
                    prefix_ends |= select_bit(bit, token & IS_PREFIX_END)
                    s_candidates |= select_bit(bit, token & IS_S_CANDIDATE)
                    sample_ends |= select_bit(bit, token & SAMPLE_END)
                    sequence_ends |= select_bit(bit, token & SEQUENCE_END)
                    position += token & ITEMSET_END
                row[0] = saved_entry
                row += stride * has_bitmaps
                words[word].index = word
                words[word].masks[PREFIX_END_MASK] = prefix_ends
                words[word].masks[S_EXTENSION_MASK] = s_candidates
                words[word].masks[SUFFIX_MASK] = UINT64_MAX >> (64 - position)
                sample_carry_masks[word] = ~sample_ends
                sequence_carry_masks[word] = ~sequence_ends
                sample_ranks[word + 1] = sample_ranks[word] + popcount(sample_ends)
                word_offsets[word + 1] = <uint32_t>index
                word += 1
            class_ends[class_index] = <uint32_t>word
        self.n_words = word
        return 0 if has_bitmaps else self.build_occurrence_lists()

    cdef int build_occurrence_lists(self) except -1 nogil:
        """Sort the positions by item with a counting sort, and fill `position_offsets`."""
        cdef const uint32_t* tokens = <uint32_t*>self.tokens.data
        cdef const uint32_t* word_offsets = <uint32_t*>self.word_offsets.data
        cdef bint has_itemsets = self.n_tokens > self.n_positions
        cdef uint32_t* position_offsets = reserve_uint32(
            self.position_offsets, 64 * self.n_words * has_itemsets + 1
        )
        cdef uint32_t* occurrences = reserve_uint32(self.occurrences, self.n_tokens)
        cdef uint32_t* offsets = reserve_uint32(self.occurrence_offsets, self.n_items + 2)
        cdef size_t index, code, word
        cdef uint32_t position
        memset(offsets, 0, (self.n_items + 2) * sizeof(uint32_t))
        for index in range(1, self.n_tokens + 1):
            offsets[(tokens[index] >> ITEM_SHIFT) + 1] += 1
        for code in range(self.n_items):
            offsets[code + 1] += offsets[code]
        position_offsets[0] = 1
        # This advances offsets[code] to the end of its list. Item i has code i + 1, so afterwards
        # its list is offsets[i]:offsets[i + 1].
        for word in range(self.n_words):
            position = <uint32_t>(64 * word)
            for index in range(word_offsets[word], word_offsets[word + 1]):
                code = tokens[index] >> ITEM_SHIFT
                occurrences[offsets[code]] = position
                offsets[code] += 1
                if has_itemsets:
                    position_offsets[position + 1] = <uint32_t>(index + 1)
                position += tokens[index] & ITEMSET_END
            if has_itemsets:  # the padding at the end of a class has no tokens
                for position in range(position, 64 * word + 64):
                    position_offsets[position + 1] = word_offsets[word + 1]
        return 0

    cdef size_t list_source_samples(
        self, const MaskWord* words, size_t n_words, uint32_t* samples
    ) noexcept nogil:
        """Write the source indices of a pseudo-projection's samples, and return their number."""
        cdef const uint64_t* carry_masks = <uint64_t*>self.sample_carry_masks.data
        cdef const uint32_t* sample_ranks = <uint32_t*>self.sample_ranks.data
        cdef const uint32_t* word_samples
        cdef size_t n_samples = 0, i
        cdef uint64_t sample_ends, remaining_ends, lower_bits
        for i in range(n_words):
            word_samples = <uint32_t*>self.source_samples.data + sample_ranks[words[i].index]
            sample_ends = ~carry_masks[words[i].index]
            remaining_ends = sample_ends & words[i].masks[SUFFIX_MASK]
            while remaining_ends:
                lower_bits = ~remaining_ends & (remaining_ends - 1)
                samples[n_samples] = word_samples[popcount(sample_ends & lower_bits)]
                n_samples += 1
                remaining_ends &= remaining_ends - 1
        return n_samples

    cdef int copy_source_positions(
        self, ProjectedDatabase parent, const MaskWord* words, size_t n_words
    ) except -1 nogil:
        """Fill `source_positions` for a copy of every suffix position of `words` in `parent`.

        For the root, `parent` is the root itself, whose positions are numbered consecutively.
        """
        cdef uint32_t* output = reserve_uint32(self.source_positions, 64 * n_words)
        cdef const uint32_t* parent_positions = <uint32_t*>parent.source_positions.data
        cdef const uint32_t* class_ends = <uint32_t*>parent.class_ends.data
        cdef size_t position = 0, i = 0, class_index, parent_position
        cdef uint32_t n_copied = 0
        cdef uint64_t suffix
        for class_index in range(parent.n_classes):
            while i < n_words and words[i].index < class_ends[class_index]:
                suffix = words[i].masks[SUFFIX_MASK]
                while suffix:
                    parent_position = 64 * words[i].index + find_lowest_bit(suffix)
                    output[position] = (
                        n_copied if parent is self else parent_positions[parent_position]
                    )
                    position += 1
                    n_copied += 1
                    suffix &= suffix - 1
                i += 1
            position = (position + 63) // 64 * 64
        return 0
