# Materializes a pseudo-projection of a database with bitmaps, 64 positions at a time.

from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t
from libc.string cimport memset

from spm._native.common.bit_operations cimport popcount
from spm._native.common.buffer cimport reserve_bytes, reserve_uint32, reserve_uint64
from spm._native.sequences.bitmaps cimport compute_s_step_mask
from spm._native.sequences.kernels cimport (
    ITEM_BLOCK_SIZE, PREFIX_END_MASK, S_EXTENSION_MASK, SUFFIX_MASK, BitExtractor, MaskWord,
    create_bit_extractor, extract_bits,
)
from spm._native.sequences.projected_database cimport (
    ProjectedDatabase, compute_stride, get_item_bitmaps,
)
from spm._native.sequences.tokens cimport ITEMSET_END, SAMPLE_END

cdef enum:
    N_FLAG_FIELDS = 4  # in PositionFlags


cdef struct PositionFlags:
    # One word of the copy. Boundaries are copied as starts, not as ends, because an S-step finds
    # the first retained position of a segment, but not the last.
    uint64_t prefix_ends  # PREFIX_END_MASK
    uint64_t s_candidates  # S_EXTENSION_MASK
    uint64_t sample_starts  # the first position of each sample
    uint64_t sequence_starts  # the first position of each sequence


cdef inline void append_bits(
    uint64_t* word, size_t stride, uint64_t bits, const BitExtractor* extractor, size_t offset
) noexcept nogil:
    """Append the selected bits at bit `offset` of word[0]; the overflow replaces word[stride]."""
    bits = extract_bits(bits, extractor)
    word[0] |= bits << offset
    word[stride] = bits >> 1 >> (63 - offset)


cdef inline int copy_bitmaps(
    ProjectedDatabase parent, ProjectedDatabase child, MaskWord* words, size_t n_words,
    const uint32_t* items, uint32_t retained_flags,
) except -1 nogil:
    """Copy the bitmaps of the `child.n_items` given items, and rewrite `words` for `child`.

    A suffix position is retained if it has one of the items, or one of `retained_flags`.
    """
    cdef size_t n_items = child.n_items, stride = compute_stride(n_items)
    cdef size_t parent_stride = parent.stride
    cdef const uint64_t* parent_bitmaps = get_item_bitmaps(parent)
    cdef const uint64_t* sample_carry_masks = <uint64_t*>parent.sample_carry_masks.data
    cdef const uint64_t* sequence_carry_masks = <uint64_t*>parent.sequence_carry_masks.data
    cdef const uint32_t* parent_class_ends = <uint32_t*>parent.class_ends.data
    cdef uint32_t* class_ends = reserve_uint32(child.class_ends, parent.n_classes)
    reserve_uint64(child.item_bitmaps, ITEM_BLOCK_SIZE + stride * (n_words + 2))
    reserve_uint64(child.sample_carry_masks, n_words)
    reserve_uint64(child.sequence_carry_masks, n_words)
    reserve_uint32(child.sample_ranks, n_words + 1)[0] = 0
    cdef uint64_t* bitmaps = get_item_bitmaps(child)
    # The child has no tokens, so their buffer is free.
    cdef PositionFlags* flags = <PositionFlags*>reserve_bytes(
        child.tokens, (n_words + 2) * sizeof(PositionFlags)
    )
    cdef uint64_t required_positions = UINT64_MAX if retained_flags == ITEMSET_END else 0
    cdef uint64_t required_sample_ends = UINT64_MAX if retained_flags == SAMPLE_END else 0
    cdef uint64_t sample_carry = 0, sequence_carry = 0, retained, sample_starts, sequence_starts
    cdef size_t i = 0, first_word = 0, position, class_index, index, item, offset
    cdef const uint64_t* parent_row
    cdef uint64_t* row
    cdef PositionFlags* target
    cdef BitExtractor extractor

    child.n_positions = 0
    for class_index in range(parent.n_classes):
        position = 64 * first_word
        memset(bitmaps + first_word * stride, 0, stride * sizeof(uint64_t))
        flags[first_word] = PositionFlags(0, 0, 0, 0)
        while i < n_words and words[i].index < parent_class_ends[class_index]:
            index = words[i].index
            parent_row = parent_bitmaps + index * parent_stride
            retained = required_positions | required_sample_ends & ~sample_carry_masks[index]
            for item in range(n_items):
                retained |= parent_row[items[item]]
            retained &= words[i].masks[SUFFIX_MASK]
            extractor = create_bit_extractor(retained)
            offset = position % 64

            row = bitmaps + position // 64 * stride
            # Zero the next row's padding items.
            memset(row + 2 * stride - ITEM_BLOCK_SIZE, 0, ITEM_BLOCK_SIZE * sizeof(uint64_t))
            for item in range(n_items):
                append_bits(row + item, stride, parent_row[items[item]], &extractor, offset)

            sample_starts = ~compute_s_step_mask(retained, sample_carry_masks[index], &sample_carry)
            sequence_starts = ~compute_s_step_mask(
                retained, sequence_carry_masks[index], &sequence_carry
            )
            target = flags + position // 64
            append_bits(
                &target.prefix_ends, N_FLAG_FIELDS, words[i].masks[PREFIX_END_MASK], &extractor,
                offset,
            )
            append_bits(
                &target.s_candidates, N_FLAG_FIELDS, words[i].masks[S_EXTENSION_MASK], &extractor,
                offset,
            )
            append_bits(&target.sample_starts, N_FLAG_FIELDS, sample_starts, &extractor, offset)
            append_bits(&target.sequence_starts, N_FLAG_FIELDS, sequence_starts, &extractor, offset)
            position += popcount(retained)
            i += 1
        write_class_masks(child, words, flags, first_word, position)
        child.n_positions += position - 64 * first_word
        first_word = (position + 63) // 64
        class_ends[class_index] = <uint32_t>first_word
    child.n_words, child.n_classes = first_word, parent.n_classes
    child.stride, child.has_bitmaps = stride, True
    return 0


cdef inline void write_class_masks(
    ProjectedDatabase database, MaskWord* words, PositionFlags* flags, size_t first_word,
    size_t end_position,
) noexcept nogil:
    """Convert the flags of one class to the database's carry masks and the prefix's words."""
    cdef uint64_t* sample_carry_masks = <uint64_t*>database.sample_carry_masks.data
    cdef uint64_t* sequence_carry_masks = <uint64_t*>database.sequence_carry_masks.data
    cdef uint32_t* sample_ranks = <uint32_t*>database.sample_ranks.data
    cdef uint64_t sample_ends, sequence_ends
    cdef size_t i
    # A segment ends before each start, so a start after the last position ends the last one.
    flags[end_position // 64].sample_starts |= <uint64_t>1 << end_position % 64
    flags[end_position // 64].sequence_starts |= <uint64_t>1 << end_position % 64
    flags[end_position // 64 + 1] = PositionFlags(0, 0, 0, 0)
    for i in range(first_word, (end_position + 63) // 64):
        sample_ends = flags[i].sample_starts >> 1 | flags[i + 1].sample_starts << 63
        sequence_ends = flags[i].sequence_starts >> 1 | flags[i + 1].sequence_starts << 63
        sample_carry_masks[i] = ~sample_ends
        sequence_carry_masks[i] = ~sequence_ends
        sample_ranks[i + 1] = sample_ranks[i] + popcount(sample_ends)
        words[i].index = i
        words[i].masks[PREFIX_END_MASK] = flags[i].prefix_ends
        words[i].masks[S_EXTENSION_MASK] = flags[i].s_candidates
        words[i].masks[SUFFIX_MASK] = UINT64_MAX >> (64 - min(64, end_position - 64 * i))
