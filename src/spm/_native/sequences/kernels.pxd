from libc.stdint cimport int64_t, uint32_t, uint64_t


cdef extern from "sequences/bitmap_kernels.h" nogil:
    enum:
        ITEM_BLOCK_SIZE "SPM_ITEM_BLOCK_SIZE"  # bitmap rows are padded to a multiple of this

    enum:  # the mask types
        PREFIX_END_MASK  # where an embedding of the prefix ends: the positions for I-extensions
        S_EXTENSION_MASK  # where the next itemset can be
        SUFFIX_MASK  # what descendants can use: from the first prefix end to the end of the sample

    # The state of a prefix at 64 consecutive positions of a projected database.
    ctypedef struct MaskWord "spm_mask_word":
        uint64_t masks[3]  # by mask type
        size_t index  # the word covers the positions from 64 * index on

    # extract_bits packs the bits that the mask selects into the low bits, like x86's PEXT.
    ctypedef struct BitExtractor "spm_bit_extractor":
        pass

    BitExtractor create_bit_extractor "spm_create_bit_extractor"(uint64_t mask)
    uint64_t extract_bits "spm_extract_bits"(uint64_t bits, const BitExtractor* extractor)

    ctypedef struct CountRequest "spm_count_request":  # bitmap_kernels.h describes the fields
        const MaskWord* words
        size_t n_words
        int mask_type
        const uint64_t* item_bitmaps
        size_t stride
        const uint64_t* sample_carry_masks
        int64_t max_misses

    ctypedef struct ItemSelection "spm_item_selection":
        const uint32_t* items  # the items are items[start:end], or start:end if this is NULL
        size_t start
        size_t end

    # For each selected item, count the samples that contain it at a masked position, and write
    # counts[item]. The count of an item that exceeds max_misses may be too low.
    void count_bitmap_support "spm_count_bitmap_support"(
        CountRequest request, ItemSelection selection, uint32_t* counts
    )
