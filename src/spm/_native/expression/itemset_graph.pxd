# The itemset graph of one gene group. Its vertices are the frequent itemsets, and a pattern is a
# path from vertex 0, the empty itemset. The graph is small unless many genes often share a window.
#
# An edge stores the samples in which its target can follow its source. With a gap it has two masks:
#
#     ANY_WINDOW_MASK     wherever the source is matched
#     EARLY_WINDOW_MASK   if the source is matched before its last window; a superset of the first
#
# The masks are stored twice: by edge, and interleaved in blocks of eight edges, so that one vector
# tests 32 samples of a whole block.
#
# The state of a prefix is an array of words: a header of two words, then [sample block][mask]. Its
# ANY_WINDOW_MASK has the supporting samples, and its EARLY_WINDOW_MASK those of them in which the
# last itemset is matched before its last window. With a gap, a byte per lane follows: that window.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from spm._native.expression.kernels cimport EDGE_BLOCK_SIZE, compare_greater8, compute_next_windows

cdef enum:
    ANY_WINDOW_MASK, EARLY_WINDOW_MASK

cdef enum:  # the rows of a vertex in one block of samples, as byte offsets
    MIN_RANK = 0  # 0 if the sample does not contain the itemset
    MAX_RANK = 64
    FIRST_WINDOW = 128
    LAST_WINDOW = 192
    VERTEX_BLOCK_BYTES = 256

cdef enum:  # the words of a state
    LAST_VERTEX  # the prefix's last itemset
    FREQUENT_EDGES  # bit i % 32 is set if edge i, from that vertex, gave a frequent S-extension
    FIRST_MASK

cdef enum:
    NO_EDGE = 0x7FFFFFFF
    MAX_GENE_WORDS = 4  # of a bitmap of genes; ranks are bytes, so a group has at most 254 genes


cdef struct Vertex:
    uint32_t last_gene  # the highest gene of the itemset, within the group
    uint32_t first_edge  # its first edge to a one-gene vertex
    uint32_t end_edge  # the end of those edges; edges to larger itemsets follow them
    uint32_t first_child  # the first vertex that is an I-extension of this one
    uint32_t end_child  # the end of those vertices


cdef struct Graph:
    size_t n_vertices  # including the empty itemset; the one-gene vertices follow it
    bint has_itemsets  # whether a vertex has more than one gene
    size_t n_edges  # including the padding of edge blocks
    size_t windows_offset  # of the window bytes in a state, in words
    Vertex* vertices  # per vertex
    uint8_t* vertex_rows  # [vertex][sample block][row]
    uint64_t* gene_bitmaps  # [vertex][word]: the genes of the itemset
    uint32_t* edge_table  # [source][target]: the edge, or NO_EDGE if the pair is infrequent
    uint64_t* edge_masks  # [edge][sample block][mask]
    uint32_t* interleaved_masks  # [edge block][sample block][mask][half][edge]
    uint32_t* edge_targets  # per edge: a vertex
    uint32_t* edge_extensions  # per edge: the S-extension by the target's last gene
    # Per edge: bit i % 32 is set if the target has an edge to the target of edge i from the source.
    # A node is a leaf unless one of these bits is in the FREQUENT_EDGES of its source state.
    uint32_t* successor_masks


cdef struct Shape:
    # Passed by value, so that constant fields specialize the inlined loops.
    size_t n_blocks  # of 64 samples
    size_t n_halves  # of those blocks, without an empty last one; used only with one class
    size_t n_masks  # 1 at gap 0, otherwise 2
    size_t n_classes  # of samples


cdef inline uint32_t get_edge(const Graph* graph, size_t source, size_t target) noexcept nogil:
    return graph.edge_table[source * graph.n_vertices + target]


cdef inline bint has_children(const Vertex* vertex) noexcept nogil:
    return vertex.first_child < vertex.end_child


cdef inline uint64_t* get_edge_masks(const Graph* graph, Shape shape, size_t edge) noexcept nogil:
    return graph.edge_masks + edge * shape.n_blocks * shape.n_masks


cdef inline uint32_t* get_interleaved_column(
    uint32_t* blocks, size_t n_rows, size_t index
) noexcept nogil:
    """An entry's value in row 0 of [block][row][lane]. Its next rows are EDGE_BLOCK_SIZE apart."""
    cdef size_t lane = index % EDGE_BLOCK_SIZE
    return blocks + (index - lane) * n_rows + lane


cdef inline void write_interleaved_word(
    uint32_t* column, size_t word_index, uint64_t word
) noexcept nogil:
    column[2 * word_index * EDGE_BLOCK_SIZE] = <uint32_t>word
    column[(2 * word_index + 1) * EDGE_BLOCK_SIZE] = <uint32_t>(word >> 32)


cdef inline uint64_t apply_edge_mask(
    Shape shape, const uint64_t* state, const uint64_t* edge_masks, size_t block
) noexcept nogil:
    """The samples of one block that support the prefix of `state` followed by an edge."""
    cdef size_t word = block * shape.n_masks + ANY_WINDOW_MASK
    cdef uint64_t samples = state[FIRST_MASK + word] & edge_masks[word]
    if shape.n_masks > 1:
        word = block * shape.n_masks + EARLY_WINDOW_MASK
        samples |= state[FIRST_MASK + word] & edge_masks[word]
    return samples


cdef inline void traverse_edge(
    const Graph* graph, Shape shape, const uint64_t* state, size_t edge, uint64_t* next_state
) noexcept nogil:
    """Compute the state of a prefix followed by an edge, except for FREQUENT_EDGES."""
    cdef const uint64_t* edge_masks = get_edge_masks(graph, shape, edge)
    cdef size_t target = graph.edge_targets[edge], block
    cdef const uint8_t* rows = graph.vertex_rows + target * shape.n_blocks * VERTEX_BLOCK_BYTES
    cdef const uint8_t* windows = <const uint8_t*>(state + graph.windows_offset)
    cdef uint8_t* next_windows = <uint8_t*>(next_state + graph.windows_offset)
    cdef uint64_t* next_masks = next_state + FIRST_MASK
    cdef uint64_t samples
    next_state[LAST_VERTEX] = target
    for block in range(shape.n_blocks):
        samples = apply_edge_mask(shape, state, edge_masks, block)
        next_masks[block * shape.n_masks + ANY_WINDOW_MASK] = samples
        if shape.n_masks > 1:
            compute_next_windows(next_windows, windows, rows + FIRST_WINDOW)
            next_masks[block * shape.n_masks + EARLY_WINDOW_MASK] = (
                samples & compare_greater8(rows + LAST_WINDOW, next_windows)
            )
            rows += VERTEX_BLOCK_BYTES
            windows += 64
            next_windows += 64
