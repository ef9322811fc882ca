# The embedding of a whole pattern in every sample of expression data: for each itemset, its ranks
# and the earliest and latest window in which it can be matched. Class 0 is the pattern's own class.
#
# A path is a tuple of extensions. A candidate is the tuple (-score, length, path, count), so that
# candidates sort in ranking order. Scores and counts are those of class 0.

from libc.stdint cimport UINT16_MAX, int32_t, uint16_t, uint32_t
from libc.string cimport memcpy

from spm._native.common.buffer cimport Buffer, get_data_pointer, reserve_bytes
from spm._native.expression.kernels cimport FIRST_WINDOW_PLANE, LAST_WINDOW_PLANE
from spm._native.ranking.scores cimport compute_support_difference
from spm._native.search.extensions cimport (
    encode_extension, get_extension_item, is_i_extension,
)

# An itemset has these rows, with one uint16 per lane. Itemset 0 is a sentinel before the pattern,
# and another sentinel follows the pattern. At gap 0 the windows of a supporting sample equal its
# ranks, and share their rows.
cdef enum:
    MIN_RANK  # 0 if the sample does not support the pattern up to this itemset
    MAX_RANK
    EARLIEST_WINDOW
    LATEST_WINDOW
    N_EMBEDDING_ROWS


cdef struct ClassRanks:
    const uint16_t* planes  # [plane][gene][lane]
    size_t plane_stride  # elements between planes; 0 at gap 0
    size_t n_genes  # in all groups
    size_t n_lanes  # samples, with each class padded to a multiple of 64
    size_t n_classes  # at least 2
    const uint32_t* class_starts  # the first lane of each class
    const uint32_t* class_sizes  # the number of samples in each class


cdef struct Pattern:
    size_t length  # of `path`
    uint32_t* path  # its extensions
    uint32_t* neighbor_path  # the path after an insertion or a deletion
    uint16_t* embedding  # [itemset][row][lane]


cdef inline int load_class_ranks(view, ClassRanks* ranks) except -1:
    """Point `ranks` at the arrays of a `ClassView`, which the caller keeps alive."""
    n_planes, ranks.n_genes, ranks.n_lanes = view.planes.shape
    ranks.planes = <uint16_t*>get_data_pointer(view.planes, sizeof(uint16_t))
    ranks.plane_stride = ranks.n_genes * ranks.n_lanes if n_planes > 1 else 0
    ranks.n_classes = len(view.class_sizes)
    ranks.class_starts = <uint32_t*>get_data_pointer(view.class_starts, sizeof(uint32_t))
    ranks.class_sizes = <uint32_t*>get_data_pointer(view.class_sizes, sizeof(uint32_t))
    return 0


cdef inline int load_pattern(
    const ClassRanks* ranks, tuple path, Buffer buffer, Pattern* pattern
) except -1:
    """Copy `path` to `pattern`, whose arrays are allocated in `buffer`."""
    cdef size_t length = len(path), position
    cdef size_t n_values = (length + 2) * N_EMBEDDING_ROWS * ranks.n_lanes
    pattern.length = length
    pattern.embedding = <uint16_t*>reserve_bytes(
        buffer, n_values * sizeof(uint16_t) + (2 * length + 1) * sizeof(uint32_t)
    )
    pattern.path = <uint32_t*>(pattern.embedding + n_values)
    pattern.neighbor_path = pattern.path + length
    for position in range(length):
        pattern.path[position] = path[position]
    return 0


cdef inline tuple convert_to_tuple(const uint32_t* path, size_t length):
    return tuple([extension for extension in path[:length]])


cdef inline uint16_t* get_row(
    const ClassRanks* ranks, uint16_t* embedding, size_t itemset, size_t row
) noexcept nogil:
    if not ranks.plane_stride and row >= EARLIEST_WINDOW:
        row = MAX_RANK if row == EARLIEST_WINDOW else MIN_RANK
    return embedding + (itemset * N_EMBEDDING_ROWS + row) * ranks.n_lanes


cdef inline void fill_row(uint16_t* row, size_t n_lanes, uint16_t value) noexcept nogil:
    cdef size_t lane
    for lane in range(n_lanes):
        row[lane] = value


cdef inline void add_gene_to_itemset(
    const ClassRanks* ranks, uint16_t* embedding, size_t itemset, size_t gene, bint is_first_gene
) noexcept nogil:
    cdef size_t n_lanes = ranks.n_lanes, lane, row
    cdef const uint16_t* gene_ranks = ranks.planes + gene * n_lanes
    cdef const uint16_t* source
    cdef uint16_t* target
    for row in range(N_EMBEDDING_ROWS if ranks.plane_stride else EARLIEST_WINDOW):
        target = get_row(ranks, embedding, itemset, row)
        source = gene_ranks
        if row == EARLIEST_WINDOW:
            source += FIRST_WINDOW_PLANE * ranks.plane_stride
        elif row == LATEST_WINDOW:
            source += LAST_WINDOW_PLANE * ranks.plane_stride
        if is_first_gene:
            memcpy(target, source, n_lanes * sizeof(uint16_t))
        elif row == MIN_RANK or row == LATEST_WINDOW:
            for lane in range(n_lanes):
                target[lane] = min(target[lane], source[lane])
        else:
            for lane in range(n_lanes):
                target[lane] = max(target[lane], source[lane])


cdef inline void match_after_previous(
    const ClassRanks* ranks, uint16_t* embedding, size_t itemset
) noexcept nogil:
    cdef const uint16_t* previous_min_ranks = get_row(ranks, embedding, itemset - 1, MIN_RANK)
    cdef const uint16_t* previous_max_ranks = get_row(ranks, embedding, itemset - 1, MAX_RANK)
    cdef const uint16_t* previous_windows = get_row(ranks, embedding, itemset - 1, EARLIEST_WINDOW)
    cdef uint16_t* min_ranks = get_row(ranks, embedding, itemset, MIN_RANK)
    cdef uint16_t* earliest_windows = get_row(ranks, embedding, itemset, EARLIEST_WINDOW)
    cdef const uint16_t* latest_windows = get_row(ranks, embedding, itemset, LATEST_WINDOW)
    cdef size_t n_lanes = ranks.n_lanes, lane
    cdef uint16_t is_supported
    if not ranks.plane_stride:
        for lane in range(n_lanes):
            is_supported = (
                (previous_min_ranks[lane] != 0)
                & (min_ranks[lane] > previous_max_ranks[lane])
                & (earliest_windows[lane] <= min_ranks[lane])
            )
            min_ranks[lane] &= <uint16_t>-is_supported
        return
    for lane in range(n_lanes):
        earliest_windows[lane] = max(earliest_windows[lane], <uint16_t>(previous_windows[lane] + 1))
    for lane in range(n_lanes):
        is_supported = (
            (previous_min_ranks[lane] != 0)
            & (min_ranks[lane] > previous_max_ranks[lane])
            & (earliest_windows[lane] <= latest_windows[lane])
        )
        min_ranks[lane] &= <uint16_t>-is_supported


cdef inline size_t match_forward(
    const ClassRanks* ranks, const uint32_t* path, size_t length, uint16_t* embedding
) noexcept nogil:
    """Compute the ranks and the earliest windows. Return the number of itemsets."""
    cdef size_t n_itemsets = 0, position
    cdef bint is_first_gene
    fill_row(get_row(ranks, embedding, 0, MIN_RANK), ranks.n_lanes, 1)
    fill_row(get_row(ranks, embedding, 0, MAX_RANK), ranks.n_lanes, 0)
    fill_row(get_row(ranks, embedding, 0, EARLIEST_WINDOW), ranks.n_lanes, 0)
    for position in range(length):
        is_first_gene = not is_i_extension(path[position], ranks.n_genes)
        n_itemsets += is_first_gene
        add_gene_to_itemset(
            ranks, embedding, n_itemsets, get_extension_item(path[position], ranks.n_genes),
            is_first_gene,
        )
        if position + 1 == length or not is_i_extension(path[position + 1], ranks.n_genes):
            match_after_previous(ranks, embedding, n_itemsets)
    return n_itemsets


cdef inline void match_backward(
    const ClassRanks* ranks, uint16_t* embedding, size_t n_itemsets
) noexcept nogil:
    """After `match_forward`, compute the latest windows in the supporting samples."""
    cdef size_t n_lanes = ranks.n_lanes, itemset, lane
    cdef const uint16_t* next_windows
    cdef uint16_t* windows
    fill_row(get_row(ranks, embedding, n_itemsets + 1, MIN_RANK), n_lanes, UINT16_MAX)
    fill_row(get_row(ranks, embedding, n_itemsets + 1, LATEST_WINDOW), n_lanes, UINT16_MAX)
    for itemset in range(n_itemsets if ranks.plane_stride else 0, 0, -1):
        windows = get_row(ranks, embedding, itemset, LATEST_WINDOW)
        next_windows = get_row(ranks, embedding, itemset + 1, LATEST_WINDOW)
        for lane in range(n_lanes):
            windows[lane] = min(windows[lane], <uint16_t>(next_windows[lane] - 1))


cdef inline double score_embedding(
    const ClassRanks* ranks, uint16_t* embedding, size_t n_itemsets, uint32_t* own_count
) noexcept nogil:
    """The score of the matched pattern for class 0, which can be negative, and its count there."""
    cdef const uint16_t* min_ranks
    cdef size_t class_index, lane
    cdef int32_t count
    cdef double score = 1
    for class_index in range(ranks.n_classes):
        min_ranks = (
            get_row(ranks, embedding, n_itemsets, MIN_RANK) + ranks.class_starts[class_index]
        )
        count = 0
        for lane in range(ranks.class_sizes[class_index]):
            count += min_ranks[lane] != 0
        if class_index == 0:
            own_count[0] = count
        else:
            score = min(score, compute_support_difference(
                own_count[0], ranks.class_sizes[0], count, ranks.class_sizes[class_index]
            ))
    return score


cdef inline void delete_gene(
    const Pattern* pattern, size_t position, size_t n_genes
) noexcept nogil:
    """Set `neighbor_path` to the path without the gene at `position`."""
    cdef const uint32_t* path = pattern.path
    cdef uint32_t* output = pattern.neighbor_path
    cdef size_t length = pattern.length
    memcpy(output, path, position * sizeof(uint32_t))
    memcpy(output + position, path + position + 1, (length - position - 1) * sizeof(uint32_t))
    if position + 1 < length and not is_i_extension(path[position], n_genes):
        output[position] = encode_extension(
            get_extension_item(output[position], n_genes), False, n_genes
        )


cdef inline void insert_gene(
    const Pattern* pattern, size_t start, size_t end, size_t gene, size_t n_genes
) noexcept nogil:
    """Set `neighbor_path`, with `gene` in the itemset path[start:end], which is new if empty."""
    cdef const uint32_t* path = pattern.path
    cdef uint32_t* output = pattern.neighbor_path
    cdef size_t length = pattern.length, position = start
    while position < end and get_extension_item(path[position], n_genes) < gene:
        position += 1
    memcpy(output, path, position * sizeof(uint32_t))
    memcpy(output + position + 1, path + position, (length - position) * sizeof(uint32_t))
    output[position] = encode_extension(gene, position > start, n_genes)
    if position == start and start < end:
        output[position + 1] = encode_extension(path[start], True, n_genes)
