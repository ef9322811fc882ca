# The itemset graph of the exact join. A vertex is an itemset that is frequent in class 0, and a
# chain is a path of vertices. Vertex 0 is the empty itemset, at which every chain starts.
#
# A chain's state is the mask of its supporting samples and, with a gap, the earliest window of its
# last itemset in each sample. Each class starts a new word of a mask.

from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t

from spm._native.common.bit_operations cimport popcount
from spm._native.common.buffer cimport get_data_pointer
from spm._native.expression.kernels cimport compare_greater16

cdef enum:  # a vertex has these rows, with one uint16 per lane
    MIN_RANK  # 0 if the sample does not contain the itemset
    MAX_RANK
    FIRST_WINDOW
    LAST_WINDOW
    N_VERTEX_ROWS


cdef struct ChainGraph:
    size_t n_vertices  # including the empty itemset
    size_t n_words  # per mask
    size_t n_classes  # at least 2
    size_t n_close_classes  # class 0 and the classes that resemble it most, which come next
    bint has_gap  # whether states include windows
    const uint32_t* class_ends  # per class: the end of its words in a mask
    const uint32_t* class_sizes  # per class: its number of samples
    const uint32_t* box_class_ends  # per class: the end of its 32-bit words in a box
    const uint32_t* box_half_words  # per word of a box: its source, in half words of a mask
    const uint16_t* rows  # [vertex][row][lane]
    const uint64_t* order_masks  # [source][target][word]: where the target has the higher ranks
    size_t n_genes  # in all groups
    const uint32_t* gene_offsets  # per vertex, and one more: its start in `genes`
    const uint32_t* genes  # the itemsets of the vertices


cdef inline int load_chain_graph(arrays, ChainGraph* graph) except -1:
    """Point `graph` at the `arrays` of a Python `ChainGraph`, which the caller keeps alive."""
    graph.n_vertices, _, graph.n_words = arrays.order_masks.shape
    graph.n_classes, graph.n_close_classes = len(arrays.class_sizes), arrays.n_close_classes
    graph.has_gap, graph.n_genes = arrays.has_gap, arrays.n_genes
    graph.class_ends = <uint32_t*>get_data_pointer(arrays.class_ends, sizeof(uint32_t))
    graph.class_sizes = <uint32_t*>get_data_pointer(arrays.class_sizes, sizeof(uint32_t))
    graph.box_class_ends = <uint32_t*>get_data_pointer(arrays.box_class_ends, sizeof(uint32_t))
    graph.box_half_words = <uint32_t*>get_data_pointer(arrays.box_half_words, sizeof(uint32_t))
    graph.rows = <uint16_t*>get_data_pointer(arrays.rows, sizeof(uint16_t))
    graph.order_masks = <uint64_t*>get_data_pointer(arrays.order_masks, sizeof(uint64_t))
    graph.gene_offsets = <uint32_t*>get_data_pointer(arrays.gene_offsets, sizeof(uint32_t))
    graph.genes = <uint32_t*>get_data_pointer(arrays.genes, sizeof(uint32_t))
    return 0


cdef inline const uint16_t* get_vertex_row(
    const ChainGraph* graph, size_t vertex, size_t row
) noexcept nogil:
    return graph.rows + (vertex * N_VERTEX_ROWS + row) * graph.n_words * 64


cdef inline const uint64_t* get_order_mask(
    const ChainGraph* graph, size_t source, size_t target
) noexcept nogil:
    return graph.order_masks + (source * graph.n_vertices + target) * graph.n_words


cdef inline int32_t get_vertex_length(const ChainGraph* graph, size_t vertex) noexcept nogil:
    return graph.gene_offsets[vertex + 1] - graph.gene_offsets[vertex]


cdef inline size_t get_state_words(const ChainGraph* graph) noexcept nogil:
    return graph.n_words * (1 + graph.has_gap * 64 * sizeof(uint16_t) // sizeof(uint64_t))


cdef inline uint32_t count_samples(
    const ChainGraph* graph, const uint64_t* mask, size_t class_index
) noexcept nogil:
    cdef size_t first_word = graph.class_ends[class_index - 1] if class_index else 0, word
    cdef uint32_t count = 0
    for word in range(first_word, graph.class_ends[class_index]):
        count += popcount(mask[word])
    return count


cdef inline size_t select_successors(
    const ChainGraph* graph, const uint64_t* state, size_t source, const uint32_t* candidates,
    size_t n_candidates, uint32_t min_count, uint32_t* successors,
) noexcept nogil:
    """List the candidates that can be appended with `min_count` in class 0; exactly, at gap 0."""
    cdef const uint64_t* order_masks = get_order_mask(graph, source, 0)
    cdef size_t n_own_words = graph.class_ends[0], stride = graph.n_words, n_successors = 0, index
    cdef const uint64_t* order_mask
    cdef size_t word
    cdef uint32_t count
    for index in range(n_candidates):
        order_mask = order_masks + candidates[index] * stride
        count = popcount(state[0] & order_mask[0])
        if n_own_words > 1:  # the compiler moves these tests out of the loop, and unrolls it
            count += popcount(state[1] & order_mask[1])
        if n_own_words > 2:
            count += popcount(state[2] & order_mask[2])
        for word in range(3, n_own_words):
            count += popcount(state[word] & order_mask[word])
        successors[n_successors] = candidates[index]
        n_successors += count >= min_count
    return n_successors


cdef inline void append_vertex(
    const ChainGraph* graph, const uint64_t* state, size_t source, size_t target,
    size_t n_words, uint64_t* next_state,
) noexcept nogil:
    """Compute the state after appending `target` to a chain that ends at `source`.

    Only the samples of the first `n_words` words are computed.
    """
    cdef size_t word, lane
    cdef const uint64_t* order_mask = get_order_mask(graph, source, target)
    for word in range(n_words):
        next_state[word] = state[word] & order_mask[word]
    if not graph.has_gap:
        return
    cdef const uint16_t* first_windows = get_vertex_row(graph, target, FIRST_WINDOW)
    cdef const uint16_t* last_windows = get_vertex_row(graph, target, LAST_WINDOW)
    cdef const uint16_t* windows = <const uint16_t*>(state + graph.n_words)
    cdef uint16_t* next_windows = <uint16_t*>(next_state + graph.n_words)
    for word in range(n_words):
        next_state[word] &= compare_greater16(last_windows + 64 * word, windows + 64 * word)
    for lane in range(64 * n_words):
        next_windows[lane] = max(<uint16_t>(windows[lane] + 1), first_windows[lane])


cdef inline void compute_edge_bounds(
    const ChainGraph* graph, size_t source, size_t target, uint64_t* mask
) noexcept nogil:
    """Where any prefix that ends at `source` and any suffix that starts at `target` combine.

    The mask is a superset of those samples in class 0 and a subset in the other classes. Both are
    exact at gap 0.
    """
    cdef const uint16_t* first_windows = get_vertex_row(graph, target, FIRST_WINDOW)
    cdef const uint16_t* last_windows = get_vertex_row(graph, source, LAST_WINDOW)
    cdef size_t word
    for word in range(graph.n_words):
        mask[word] = get_order_mask(graph, source, target)[word]
        if word >= graph.class_ends[0]:
            mask[word] &= compare_greater16(first_windows + 64 * word, last_windows + 64 * word)
