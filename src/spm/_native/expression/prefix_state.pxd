# The projected database of a prefix in expression data. A block of 64 samples has four rows:
#
#     S_RANK_FLOOR      a gene is an S-extension if its rank is above this
#     EARLIEST_WINDOW   the earliest window in which the last itemset can be matched
#     I_RANK_FLOOR      a gene is an I-extension if its rank is above this
#     I_MAX_RANK        and at most this
#
# In a sample that does not support the prefix, both floors are the maximum of `rank_t`.
# The state of the empty prefix is all zeros.

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from spm._native.expression.kernels cimport (
    EARLIEST_WINDOW, I_MAX_RANK, I_RANK_FLOOR, S_RANK_FLOOR, STATE_BLOCK_SIZE, compare_greater8,
    compare_greater16, compare_greater32, extend_state8, extend_state16, extend_state32,
)

ctypedef fused rank_t:
    uint8_t
    uint16_t
    uint32_t

cdef enum:  # for each gene, a co-occurrence table has a bitmap of the genes that are frequently:
    AFTER  # in a later itemset
    BEFORE  # in an earlier itemset
    BESIDE  # in the same itemset
    BESIDE_HIGHER  # in the same itemset, and have a higher index
    N_RELATIONS


cdef struct RankTable:
    const void* data  # one gene group, as [plane][gene][lane]; each class starts a new block
    size_t plane_stride  # elements between planes; 0 at gap 0, where all planes are equal
    size_t n_genes  # in the group
    size_t n_blocks  # of 64 lanes
    size_t n_classes  # of samples
    const uint32_t* class_ends  # per class: the end of its blocks


cdef inline uint64_t compare_greater(const rank_t* a, const rank_t* b) noexcept nogil:
    """Bit i is set where a[i] > b[i], for 64 lanes."""
    if rank_t is uint8_t:
        return compare_greater8(a, b)
    elif rank_t is uint16_t:
        return compare_greater16(a, b)
    else:
        return compare_greater32(a, b)


cdef inline void extend_state(
    const RankTable* ranks, rank_t* next_state, const rank_t* state, size_t gene, bint is_i_step
) noexcept nogil:
    """Compute the state of a prefix after one extension."""
    cdef const rank_t* gene_ranks = <const rank_t*>ranks.data + gene * 64 * ranks.n_blocks
    cdef size_t _block
    for _block in range(ranks.n_blocks):
        if rank_t is uint8_t:
            extend_state8(next_state, state, gene_ranks, ranks.plane_stride, is_i_step)
        elif rank_t is uint16_t:
            extend_state16(next_state, state, gene_ranks, ranks.plane_stride, is_i_step)
        else:
            extend_state32(next_state, state, gene_ranks, ranks.plane_stride, is_i_step)
        next_state += STATE_BLOCK_SIZE
        state += STATE_BLOCK_SIZE
        gene_ranks += 64


cdef inline uint64_t compute_extension_mask(
    const rank_t* state_block, const rank_t* gene_ranks, bint is_i_step
) noexcept nogil:
    """The samples of one block that support the prefix after an extension by the gene."""
    if is_i_step:
        return (
            compare_greater(gene_ranks, state_block + I_RANK_FLOOR)
            & ~compare_greater(gene_ranks, state_block + I_MAX_RANK)
        )
    return compare_greater(gene_ranks, state_block + S_RANK_FLOOR)


cdef inline void write_support_flags(
    const rank_t* state, size_t n_samples, uint8_t* is_supported
) noexcept nogil:
    cdef size_t first_sample, lane
    for first_sample in range(0, n_samples, 64):
        for lane in range(min(64, n_samples - first_sample)):
            is_supported[first_sample + lane] = state[S_RANK_FLOOR + lane] != <rank_t>-1
        state += STATE_BLOCK_SIZE


cdef inline void write_windows(
    const rank_t* state, size_t n_samples, int64_t* output, size_t output_stride
) noexcept nogil:
    """Write the last itemset's window, from 0, or -1 for a sample without support."""
    cdef const rank_t* lane
    cdef size_t sample
    for sample in range(n_samples):
        lane = state + sample // 64 * STATE_BLOCK_SIZE + sample % 64
        if lane[S_RANK_FLOOR] == <rank_t>-1:
            output[sample * output_stride] = -1
        else:
            output[sample * output_stride] = <int64_t>lane[EARLIEST_WINDOW] - 1
