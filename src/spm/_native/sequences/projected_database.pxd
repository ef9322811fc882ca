# A ProjectedDatabase is a physical projection: a compact copy of the suffixes that follow one
# prefix, restricted to the items that are frequent in them. Its itemsets are numbered positions,
# 64 to a word, and each class starts a new word. The descendants of that prefix are
# pseudo-projections into it: lists of MaskWord (kernels.pxd).
#
# Its items have local indices, in the order of the source database. They are indexed either by
# bitmaps, as in SPAM, or by occurrence lists if bitmaps would be too sparse.

from libc.stdint cimport uint32_t, uint64_t

from spm._native.common.buffer cimport Buffer
from spm._native.sequences.kernels cimport ITEM_BLOCK_SIZE, MaskWord
from spm._native.sequences.token_ranges cimport TokenSource


cdef class ProjectedDatabase:
    cdef size_t n_items  # local items
    cdef size_t n_tokens  # valid only if `tokens` is
    cdef size_t n_positions  # itemsets, without the padding between classes
    cdef size_t n_words  # 64-position words
    cdef size_t n_classes  # as in the source database
    cdef size_t stride  # n_items, rounded up to a multiple of ITEM_BLOCK_SIZE
    cdef bint has_bitmaps  # otherwise it has occurrence lists

    cdef Buffer tokens  # uint32, from index 1; absent in a copy that was made from bitmaps
    cdef Buffer class_ends  # uint32 per class: the end of its words
    cdef Buffer sample_carry_masks  # uint64 per word: all positions but the last of each sample
    cdef Buffer sequence_carry_masks  # the same for sequences
    cdef Buffer sample_ranks  # uint32 per word: the number of samples that end before it

    cdef Buffer item_bitmaps  # uint64 [word][item], after one block of padding
    cdef Buffer occurrences  # uint32: the positions of each item in turn, ascending
    cdef Buffer occurrence_offsets  # uint32 per item: the start of its occurrences
    cdef Buffer word_offsets  # uint32 per word: its first token
    cdef Buffer position_offsets  # uint32 per position: its first token; for lists with itemsets

    cdef Buffer source_items  # uint32 per local item: its index in the source database
    cdef Buffer source_samples  # the same per sample; only if the projection tracks samples
    cdef Buffer source_positions  # the same per position; only with time constraints

    cdef ProjectedDatabase child_database  # the next smaller copy; reused for each subtree

    cdef TokenSource select_tokens(self, const MaskWord* words, size_t n_words) noexcept nogil
    cdef int copy_tokens(
        self, const TokenSource* source, size_t max_tokens, const uint32_t* token_map,
        uint32_t retained_flags,
    ) except -1 nogil
    cdef int build_index(self, MaskWord* words) except -1 nogil
    cdef int build_occurrence_lists(self) except -1 nogil
    cdef size_t list_source_samples(
        self, const MaskWord* words, size_t n_words, uint32_t* samples
    ) noexcept nogil
    cdef int copy_source_positions(
        self, ProjectedDatabase parent, const MaskWord* words, size_t n_words
    ) except -1 nogil


cdef inline uint64_t* get_item_bitmaps(ProjectedDatabase database) noexcept nogil:
    return <uint64_t*>database.item_bitmaps.data + ITEM_BLOCK_SIZE


cdef inline size_t compute_stride(size_t n_items) noexcept nogil:
    return (n_items + ITEM_BLOCK_SIZE - 1) // ITEM_BLOCK_SIZE * ITEM_BLOCK_SIZE


cdef bint should_use_bitmaps(size_t n_items, size_t n_positions, size_t n_tokens) noexcept nogil
