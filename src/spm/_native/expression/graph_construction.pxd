# Builds the itemset graph of one gene group. itemset_graph.pxd describes it.

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from spm._native.common.bit_operations cimport popcount
from spm._native.common.buffer cimport Buffer, reserve_bytes, reserve_uint32
from spm._native.expression.itemset_graph cimport (
    ANY_WINDOW_MASK, EARLY_WINDOW_MASK, FIRST_WINDOW, LAST_WINDOW, MAX_GENE_WORDS, MAX_RANK,
    MIN_RANK, NO_EDGE, VERTEX_BLOCK_BYTES, Graph, Shape, Vertex, get_edge, get_edge_masks,
    get_interleaved_column, has_children, write_interleaved_word,
)
from spm._native.expression.kernels cimport (
    EDGE_BLOCK_SIZE, FIRST_WINDOW_PLANE, LAST_WINDOW_PLANE, compare_greater8,
)
from spm._native.expression.prefix_state cimport RankTable

cdef enum:  # beyond these limits, the general projection is faster
    MAX_VERTICES = 384
    MAX_EDGE_MASK_BYTES = 1 << 25


cdef inline uint64_t compute_edge_mask(
    const uint8_t* source_rows, const uint8_t* target_rows, int mask_kind
) noexcept nogil:
    """One block of an edge's ANY_WINDOW_MASK or EARLY_WINDOW_MASK."""
    cdef uint64_t samples = compare_greater8(target_rows + MIN_RANK, source_rows + MAX_RANK)
    if mask_kind == ANY_WINDOW_MASK:
        samples &= compare_greater8(target_rows + LAST_WINDOW, source_rows + LAST_WINDOW)
    return samples


cdef inline bint is_frequent_pair(
    const RankTable* ranks, const uint8_t* source_rows, const uint8_t* target_rows,
    const uint32_t* min_counts,
) noexcept nogil:
    cdef size_t block = 0, class_index, offset, count
    for class_index in range(ranks.n_classes):
        count = 0
        while block < ranks.class_ends[class_index]:
            offset = block * VERTEX_BLOCK_BYTES
            count += popcount(
                compute_edge_mask(source_rows + offset, target_rows + offset, EARLY_WINDOW_MASK)
            )
            block += 1
        if count >= min_counts[class_index]:
            return True
    return False


cdef inline void compute_child_rows(
    const RankTable* ranks, const uint8_t* rows, bint is_empty, size_t gene, uint8_t* child_rows
) noexcept nogil:
    """Compute the rows of an itemset with one more gene. The empty itemset's rows are zeros."""
    cdef const uint8_t* gene_ranks = <const uint8_t*>ranks.data + gene * 64 * ranks.n_blocks
    cdef size_t first_offset = FIRST_WINDOW_PLANE * ranks.plane_stride
    cdef size_t last_offset = LAST_WINDOW_PLANE * ranks.plane_stride
    cdef uint8_t empty_mask = -<uint8_t>is_empty, min_rank, first_window, last_window
    cdef uint8_t[VERTEX_BLOCK_BYTES] result  # cannot alias the inputs, so the loop is vectorized
    cdef size_t block, lane
    for block in range(ranks.n_blocks):
        for lane in range(64):
            min_rank = min(<uint8_t>(rows[MIN_RANK + lane] | empty_mask), gene_ranks[lane])
            first_window = max(rows[FIRST_WINDOW + lane], gene_ranks[first_offset + lane])
            last_window = min(
                <uint8_t>(rows[LAST_WINDOW + lane] | empty_mask), gene_ranks[last_offset + lane]
            )
            result[MIN_RANK + lane] = min_rank if first_window <= last_window else 0
            result[MAX_RANK + lane] = max(rows[MAX_RANK + lane], gene_ranks[lane])
            result[FIRST_WINDOW + lane] = first_window
            result[LAST_WINDOW + lane] = last_window
        memcpy(child_rows + block * VERTEX_BLOCK_BYTES, result, VERTEX_BLOCK_BYTES)
        rows += VERTEX_BLOCK_BYTES
        gene_ranks += 64


cdef inline int build_vertices(
    Graph* graph, const RankTable* ranks, const uint32_t* min_counts, Buffer memory
) except -1 nogil:
    """List the frequent itemsets in breadth-first order. Return False if there are too many."""
    cdef size_t rows_size = VERTEX_BLOCK_BYTES * ranks.n_blocks
    cdef size_t bitmap_size = MAX_GENE_WORDS * sizeof(uint64_t)
    cdef size_t max_vertices = min(MAX_VERTICES, 4 * ranks.n_genes + 8)
    cdef size_t capacity = max_vertices + 1  # one more for the candidate being tested
    cdef uint8_t* rows = <uint8_t*>reserve_bytes(
        memory, capacity * (rows_size + bitmap_size + sizeof(Vertex))
    )
    cdef uint64_t* bitmaps = <uint64_t*>(rows + capacity * rows_size)
    cdef Vertex* vertices = <Vertex*>(bitmaps + capacity * MAX_GENE_WORDS)
    cdef size_t n_vertices = 1, parent = 0, gene
    cdef uint8_t* child_rows
    cdef uint64_t* child_bitmap
    memset(rows, 0, rows_size)
    memset(bitmaps, 0, bitmap_size)
    while parent < n_vertices:
        vertices[parent].first_child = <uint32_t>n_vertices
        for gene in range(vertices[parent].last_gene + 1 if parent else 0, ranks.n_genes):
            child_rows = rows + n_vertices * rows_size
            compute_child_rows(ranks, rows + parent * rows_size, parent == 0, gene, child_rows)
            if not is_frequent_pair(ranks, rows, child_rows, min_counts):
                continue
            if n_vertices == max_vertices:
                return False
            child_bitmap = bitmaps + n_vertices * MAX_GENE_WORDS
            memcpy(child_bitmap, bitmaps + parent * MAX_GENE_WORDS, bitmap_size)
            child_bitmap[gene // 64] |= <uint64_t>1 << gene % 64
            vertices[n_vertices].last_gene = <uint32_t>gene
            n_vertices += 1
        vertices[parent].end_child = <uint32_t>n_vertices
        parent += 1
    graph.n_vertices, graph.vertices = n_vertices, vertices
    graph.has_itemsets = n_vertices > vertices[0].end_child
    graph.vertex_rows, graph.gene_bitmaps = rows, bitmaps
    return True


cdef inline void append_edges(
    Graph* graph, const RankTable* ranks, const uint32_t* min_counts, size_t source,
    size_t first_target, size_t end_target,
) noexcept nogil:
    """Number the frequent edges from `source` to a range of vertices, from a new edge block."""
    cdef size_t rows_size = VERTEX_BLOCK_BYTES * ranks.n_blocks, target
    cdef uint32_t* edges = graph.edge_table + source * graph.n_vertices
    graph.n_edges += -graph.n_edges % EDGE_BLOCK_SIZE
    for target in range(first_target, end_target):
        edges[target] = NO_EDGE
        if is_frequent_pair(
            ranks, graph.vertex_rows + source * rows_size, graph.vertex_rows + target * rows_size,
            min_counts,
        ):
            edges[target] = <uint32_t>graph.n_edges
            graph.n_edges += 1


cdef inline int build_edge_table(
    Graph* graph, const RankTable* ranks, const uint32_t* min_counts, Buffer memory
) except -1 nogil:
    cdef size_t end_single_genes = graph.vertices[0].end_child, source
    graph.edge_table = reserve_uint32(memory, graph.n_vertices * graph.n_vertices)
    graph.n_edges = 0
    for source in range(graph.n_vertices):
        graph.vertices[source].first_edge = <uint32_t>graph.n_edges
        append_edges(graph, ranks, min_counts, source, 0, end_single_genes)
        graph.vertices[source].end_edge = <uint32_t>graph.n_edges
        append_edges(graph, ranks, min_counts, source, end_single_genes, graph.n_vertices)
        graph.n_edges += -graph.n_edges % EDGE_BLOCK_SIZE
    return 0


cdef inline void write_edge_masks(
    Graph* graph, Shape shape, size_t source, size_t target, size_t edge
) noexcept nogil:
    cdef uint64_t* masks = get_edge_masks(graph, shape, edge)
    cdef uint32_t* column = get_interleaved_column(
        graph.interleaved_masks, 2 * shape.n_blocks * shape.n_masks, edge
    )
    cdef size_t block, mask_kind, word
    for block in range(shape.n_blocks):
        for mask_kind in range(shape.n_masks):
            word = block * shape.n_masks + mask_kind
            masks[word] = compute_edge_mask(
                graph.vertex_rows + (source * shape.n_blocks + block) * VERTEX_BLOCK_BYTES,
                graph.vertex_rows + (target * shape.n_blocks + block) * VERTEX_BLOCK_BYTES,
                <int>mask_kind,
            )
            write_interleaved_word(column, word, masks[word])


cdef inline uint32_t compute_successor_mask(
    const Graph* graph, size_t source, size_t target
) noexcept nogil:
    cdef const Vertex* vertex = graph.vertices + source
    cdef uint32_t mask = 0, has_edge
    cdef size_t edge
    if has_children(graph.vertices + target):  # the node can have I-extensions
        return <uint32_t>-1
    for edge in range(vertex.first_edge, vertex.end_edge):
        has_edge = get_edge(graph, target, graph.edge_targets[edge]) != NO_EDGE
        mask |= has_edge << edge % 32
    return mask


cdef inline int build_edges(
    Graph* graph, Shape shape, size_t first_gene, Buffer memory
) except -1 nogil:
    """Fill the per-edge arrays. Return False if the masks would exceed MAX_EDGE_MASK_BYTES."""
    cdef size_t n_edges = graph.n_edges, source, target, edge
    cdef size_t n_mask_words = n_edges * shape.n_masks * shape.n_blocks
    cdef size_t size = 2 * n_mask_words * sizeof(uint64_t) + 3 * n_edges * sizeof(uint32_t)
    if n_mask_words * sizeof(uint64_t) > MAX_EDGE_MASK_BYTES:
        return False
    graph.edge_masks = <uint64_t*>memset(reserve_bytes(memory, size), 0, size)
    graph.interleaved_masks = <uint32_t*>(graph.edge_masks + n_mask_words)
    graph.successor_masks = graph.interleaved_masks + 2 * n_mask_words
    graph.edge_targets = graph.successor_masks + n_edges
    graph.edge_extensions = graph.edge_targets + n_edges
    for source in range(graph.n_vertices):
        for target in range(graph.n_vertices):
            edge = get_edge(graph, source, target)
            if edge != NO_EDGE:
                graph.edge_targets[edge] = <uint32_t>target
                graph.edge_extensions[edge] = (
                    <uint32_t>first_gene + graph.vertices[target].last_gene
                )
                write_edge_masks(graph, shape, source, target, edge)
        for target in range(graph.n_vertices):
            edge = get_edge(graph, source, target)
            if edge != NO_EDGE:
                graph.successor_masks[edge] = compute_successor_mask(graph, source, target)
    return True
