# BIDE's backward-extension and BackScan tests on the prefix states of expression data.
#
# The state after each prefix matches its itemsets in the earliest windows. These functions walk
# back from the last itemset and match each in the latest window. A gene can be inserted in a
# sample if it fits between the prefix state and this suffix state.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from spm._native.common.bit_operations cimport find_lowest_bit, popcount
from spm._native.expression.kernels cimport (
    EARLIEST_WINDOW, FIRST_WINDOW_PLANE, I_MAX_RANK, I_RANK_FLOOR, LAST_WINDOW_PLANE,
    MAX_NEIGHBOR_PLANE, S_RANK_FLOOR, STATE_BLOCK_SIZE,
)
from spm._native.expression.prefix_state cimport (
    BEFORE, BESIDE, N_RELATIONS, RankTable, compare_greater, compute_extension_mask, rank_t,
)
from spm._native.search.extensions cimport get_extension_item, is_i_extension

cdef enum:  # the rows of a block of the suffix state
    SUFFIX_MIN_RANK = 0  # the lowest rank in the suffix; 0 if the sample has no support
    SUFFIX_WINDOW = 64  # the latest window for the suffix's first itemset
    WINDOW_BEFORE_SUFFIX = 128  # SUFFIX_WINDOW - 1


cdef struct InsertionQuery:
    const RankTable* ranks  # the current group
    const uint32_t* path  # the pattern, as extensions
    size_t length  # of `path`
    size_t first_gene  # of the group
    size_t n_items  # in all groups
    size_t n_words  # per bitmap of genes
    const uint64_t* cooccurrences  # [gene][relation][word], or NULL
    const uint8_t* slots  # one per prefix of `path`, from the empty one; see projection.pyx
    size_t slot_size  # in bytes
    size_t state_offset  # in a slot, in bytes
    uint32_t min_count  # that the pattern must have after an insertion
    int64_t* min_partial_counts  # scratch memory, per block: the count required up to that block
    bint is_backscan  # whether the insertion must also be possible in all of the node's subtree
    size_t n_tests  # output: the genes that were tested


cdef inline const void* get_prefix_state(const InsertionQuery* query, size_t length) noexcept nogil:
    return query.slots + length * query.slot_size + query.state_offset


cdef inline size_t get_rank_offset(
    const InsertionQuery* query, size_t gene, size_t block
) noexcept nogil:
    return (gene * query.ranks.n_blocks + block) * 64


cdef inline size_t get_path_gene(const InsertionQuery* query, size_t position) noexcept nogil:
    """The index within the group of the gene at `position`."""
    return get_extension_item(query.path[position], query.n_items) - query.first_gene


cdef inline uint64_t compute_insertion_mask(
    const InsertionQuery* query, const rank_t* prefix, const rank_t* suffix,
    const rank_t* gene_ranks, bint is_i_step, bint is_last_itemset,
) noexcept nogil:
    """The samples of one block in which a gene fits in, or after, the prefix's last itemset."""
    cdef size_t plane_stride = query.ranks.plane_stride
    cdef uint64_t mask
    if is_i_step and is_last_itemset and query.is_backscan:
        # Later extensions can move the itemset, so the gene must not restrict any of them.
        return (
            compare_greater(gene_ranks, prefix + I_RANK_FLOOR)
            & ~compare_greater(gene_ranks, prefix + S_RANK_FLOOR)
            & ~compare_greater(prefix + I_MAX_RANK, gene_ranks + MAX_NEIGHBOR_PLANE * plane_stride)
        )
    mask = compute_extension_mask(prefix, gene_ranks, is_i_step)
    if not is_i_step:  # a new itemset needs a window of its own
        mask &= compare_greater(suffix + WINDOW_BEFORE_SUFFIX, prefix + EARLIEST_WINDOW)
    return (
        mask
        & compare_greater(suffix + SUFFIX_MIN_RANK, gene_ranks)
        & compare_greater(suffix + SUFFIX_WINDOW, gene_ranks + FIRST_WINDOW_PLANE * plane_stride)
    )


cdef inline bint has_insertion_at(
    InsertionQuery* query, const rank_t* suffix, size_t start, size_t end, bint is_i_step
) noexcept nogil:
    """Test insertions into the itemset path[start:end], or of a new itemset before path[start]."""
    cdef const rank_t* prefix = <const rank_t*>get_prefix_state(query, end)
    # In both cases the gene is a frequent S-extension of path[:start], and co-occurs frequently
    # with the gene at `start`.
    cdef const uint64_t* s_candidates = <const uint64_t*>(query.slots + start * query.slot_size)
    cdef size_t relation = BESIDE if is_i_step else BEFORE
    cdef size_t table_row = N_RELATIONS * get_path_gene(query, start) + relation
    cdef bint is_last_itemset = end == query.length
    cdef size_t word, gene, block, position
    cdef uint64_t candidates
    cdef int64_t count
    for word in range(query.n_words):
        candidates = s_candidates[word]
        if query.cooccurrences:
            candidates &= query.cooccurrences[table_row * query.n_words + word]
        for position in range(start, end):
            gene = get_path_gene(query, position)
            if gene // 64 == word:
                candidates &= ~(<uint64_t>1 << gene % 64)
        while candidates:
            gene = 64 * word + find_lowest_bit(candidates)
            candidates &= candidates - 1
            if is_last_itemset and gene > get_path_gene(query, end - 1):
                return False  # the remaining candidates are children, which the search tests
            query.n_tests += 1
            count = 0
            for block in range(query.ranks.n_blocks):
                count += popcount(compute_insertion_mask(
                    query, prefix + block * STATE_BLOCK_SIZE, suffix + block * STATE_BLOCK_SIZE,
                    <const rank_t*>query.ranks.data + get_rank_offset(query, gene, block),
                    is_i_step, is_last_itemset,
                ))
                if count < query.min_partial_counts[block]:
                    break
            else:
                return True
    return False


cdef inline void prepend_itemset(
    const InsertionQuery* query, rank_t* suffix, size_t end
) noexcept nogil:
    """Update the suffix state by matching the last itemset of path[:end] in its latest window."""
    cdef const rank_t* prefix = <const rank_t*>get_prefix_state(query, end)
    cdef const rank_t* gene_ranks
    cdef size_t last_window_offset = LAST_WINDOW_PLANE * query.ranks.plane_stride
    cdef size_t block, position, lane
    cdef rank_t[64] min_ranks, windows  # local arrays cannot alias, so the loops are vectorized
    for block in range(query.ranks.n_blocks):
        for lane in range(64):
            min_ranks[lane] = suffix[SUFFIX_MIN_RANK + lane]
            windows[lane] = suffix[WINDOW_BEFORE_SUFFIX + lane]
        if end == query.length and query.is_backscan:
            # Later extensions can need the earliest window, or add a lower gene to the itemset.
            for lane in range(64):
                min_ranks[lane] = prefix[I_RANK_FLOOR + lane] + 1
                windows[lane] = prefix[EARLIEST_WINDOW + lane]
        # With a known trip count, gcc fuses iterations of this loop instead of vectorizing them.
        position = end
        while position == end or is_i_extension(query.path[position], query.n_items):
            position -= 1
            gene_ranks = <const rank_t*>query.ranks.data + get_rank_offset(
                query, get_path_gene(query, position), block
            )
            for lane in range(64):
                min_ranks[lane] = min(min_ranks[lane], gene_ranks[lane])
                windows[lane] = min(windows[lane], gene_ranks[last_window_offset + lane])
        for lane in range(64):
            suffix[SUFFIX_MIN_RANK + lane] = min_ranks[lane]
            suffix[SUFFIX_WINDOW + lane] = windows[lane]
            suffix[WINDOW_BEFORE_SUFFIX + lane] = windows[lane] - 1
        suffix += STATE_BLOCK_SIZE
        prefix += STATE_BLOCK_SIZE


cdef inline bint has_insertion(InsertionQuery* query, rank_t* suffix) noexcept nogil:
    """Whether one inserted gene gives `min_count`. `suffix` is scratch memory for one state."""
    cdef const rank_t* state = <const rank_t*>get_prefix_state(query, query.length)
    cdef size_t start, end = query.length, block, offset, lane
    cdef int64_t min_partial_count = query.min_count
    cdef bint is_supported
    for block in reversed(range(query.ranks.n_blocks)):
        offset = block * STATE_BLOCK_SIZE
        for lane in range(64):
            is_supported = state[offset + S_RANK_FLOOR + lane] != <rank_t>-1
            suffix[offset + SUFFIX_MIN_RANK + lane] = -1 if is_supported else 0
            suffix[offset + SUFFIX_WINDOW + lane] = <rank_t>-1
            suffix[offset + WINDOW_BEFORE_SUFFIX + lane] = <rank_t>-1
        # A test ends once the samples of the later blocks cannot complete `min_count`.
        query.min_partial_counts[block] = min_partial_count
        min_partial_count -= popcount(
            compare_greater(suffix + offset + SUFFIX_WINDOW, state + offset + S_RANK_FLOOR)
        )
    while end:
        start = end - 1
        while is_i_extension(query.path[start], query.n_items):
            start -= 1
        if has_insertion_at(query, suffix, start, end, True):
            return True
        prepend_itemset(query, suffix, end)
        if has_insertion_at(query, suffix, start, start, False):
            return True
        query.n_tests += 4  # the cost of prepend_itemset
        end = start
    return False
