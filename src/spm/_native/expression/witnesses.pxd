# The closure tests of the graph projection, which has one class.
#
# A witness of an edge (a, b) is an insertion of one gene h: the two edges (a, h) and (h, b), or the
# edge (a, b + h). A node with children has a list of the witnesses on its path that are frequent
# among its samples. Each node is tested against the list before its last itemset and that of its
# last edge, and its own list is filtered from these two.
#
# A list is stored in blocks of eight witnesses, so that the kernel that counts edges counts them
# too. A block is [row][witness]. Two rows have the packed witnesses, and each other row 32 samples
# of their masks: the samples that have both edges. The unused lanes of a block have no samples.
#
# At gap 0 the count of a witness is the count of the superpattern. With a gap it is an upper bound,
# which `replay_insertion` verifies.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from spm._native.common.bit_operations cimport popcount
from spm._native.expression.graph_expansion cimport ExpansionContext
from spm._native.expression.itemset_graph cimport (
    FIRST_MASK, LAST_VERTEX, MAX_GENE_WORDS, NO_EDGE, Graph, Shape, apply_edge_mask, get_edge,
    get_edge_masks, get_interleaved_column, has_children, traverse_edge, write_interleaved_word,
)
from spm._native.expression.kernels cimport (
    EDGE_BLOCK_SIZE, compare_at_least, compare_greater8, count_edge_block, list_lanes, raise_lanes,
)
from spm._native.search.extensions cimport is_i_extension

cdef enum:
    EDGE_BITS = 21  # in a packed witness
    WITNESS_ROWS = 2  # of a packed witness


cdef struct Witness:
    uint32_t edge  # the edge (a, b) that the insertion replaces
    uint32_t first_edge  # (a, h) or (a, b + h)
    uint32_t second_edge  # (h, b), or the same as `first_edge`


cdef struct WitnessList:
    uint32_t start  # the offset of its first block in a buffer, in words
    uint32_t end  # the offset after its last block


cdef inline uint64_t pack_witness(Witness witness) noexcept nogil:
    return (
        (<uint64_t>witness.second_edge << EDGE_BITS | witness.first_edge) << EDGE_BITS
        | witness.edge
    )


cdef inline Witness read_witness(const uint32_t* column) noexcept nogil:
    cdef uint64_t word = <uint64_t>column[EDGE_BLOCK_SIZE] << 32 | column[0]
    cdef uint64_t mask = (1 << EDGE_BITS) - 1
    return Witness(word & mask, word >> EDGE_BITS & mask, word >> 2 * EDGE_BITS)


cdef inline size_t count_rows(Shape shape) noexcept nogil:
    return WITNESS_ROWS + 2 * shape.n_blocks


cdef inline size_t count_list_words(Shape shape, size_t n_witnesses) noexcept nogil:
    """The size of a list in 32-bit words."""
    return (n_witnesses + -n_witnesses % EDGE_BLOCK_SIZE) * count_rows(shape)


cdef inline void count_witness_block(
    Shape shape, const uint32_t* block, const uint64_t* samples, uint32_t* counts
) noexcept nogil:
    count_edge_block(block + WITNESS_ROWS * EDGE_BLOCK_SIZE, samples, shape.n_halves, 1, counts)


cdef inline uint64_t get_order_mask(
    const Graph* graph, Shape shape, size_t edge, size_t block
) noexcept nogil:
    """The samples of one block in which the edge's target has the higher ranks."""
    return get_edge_masks(graph, shape, edge)[(block + 1) * shape.n_masks - 1]


cdef inline size_t count_witnesses(
    Shape shape, const uint32_t* blocks, WitnessList witnesses, const uint64_t* samples,
    uint32_t* max_counts, uint32_t min_count, uint32_t* frequent_offsets, uint32_t offset_flag,
) noexcept nogil:
    """Raise each lane of `max_counts` to the counts of a list's witnesses among `samples`.

    Unless `frequent_offsets` is NULL, write to it the offset of each witness that reaches
    `min_count`, plus `offset_flag`, and return their number.
    """
    cdef uint32_t[EDGE_BLOCK_SIZE] counts
    cdef size_t offset = witnesses.start, n_frequent = 0
    cdef unsigned lane_mask
    while offset < witnesses.end:
        count_witness_block(shape, blocks + offset, samples, counts)
        raise_lanes(max_counts, counts)
        if frequent_offsets:
            lane_mask = compare_at_least(counts, min_count)
            list_lanes(frequent_offsets + n_frequent, <uint32_t>offset + offset_flag, lane_mask)
            n_frequent += popcount(lane_mask)
        offset += count_list_words(shape, 1)
    return n_frequent


cdef inline bint has_one_more_gene(const Graph* graph, size_t vertex, size_t other) noexcept nogil:
    """Whether the itemset `other` is `vertex` with one more gene."""
    cdef const uint64_t* genes = graph.gene_bitmaps + vertex * MAX_GENE_WORDS
    cdef const uint64_t* other_genes = graph.gene_bitmaps + other * MAX_GENE_WORDS
    cdef size_t n_extra_genes = 0, word
    for word in range(MAX_GENE_WORDS):
        if genes[word] & ~other_genes[word]:
            return False
        n_extra_genes += popcount(other_genes[word] & ~genes[word])
    return n_extra_genes == 1


cdef inline size_t list_edge_witnesses(
    const Graph* graph, Shape shape, size_t source, uint32_t edge, uint32_t min_count,
    uint32_t* blocks,
) noexcept nogil:
    """Write an edge's frequent witnesses, fewer than the vertices, and return their number."""
    cdef size_t target = graph.edge_targets[edge], n_witnesses = 0, vertex, block, count, index
    cdef uint32_t first_edge, second_edge
    cdef uint32_t* column
    cdef uint64_t samples
    for vertex in range(1, graph.n_vertices):
        first_edge = get_edge(graph, source, vertex)
        if first_edge == NO_EDGE:
            continue
        if vertex < graph.vertices[0].end_child:
            second_edge = get_edge(graph, vertex, target)
        else:
            second_edge = first_edge if has_one_more_gene(graph, target, vertex) else NO_EDGE
        if second_edge == NO_EDGE:
            continue
        column, count = get_interleaved_column(blocks, count_rows(shape), n_witnesses), 0
        write_interleaved_word(column, 0, pack_witness(Witness(edge, first_edge, second_edge)))
        for block in range(shape.n_blocks):
            samples = (
                get_order_mask(graph, shape, first_edge, block)
                & get_order_mask(graph, shape, second_edge, block)
            )
            write_interleaved_word(column, 1 + block, samples)
            count += popcount(samples)
        n_witnesses += count >= min_count
    for index in range(n_witnesses, n_witnesses + -n_witnesses % EDGE_BLOCK_SIZE):
        column = get_interleaved_column(blocks, count_rows(shape), index)
        for block in range(shape.n_blocks):
            write_interleaved_word(column, 1 + block, 0)
    return n_witnesses


cdef inline size_t get_source_node(const ExpansionContext* context, size_t node) noexcept nogil:
    """The ancestor whose pattern is that of `node` without its last itemset."""
    while is_i_extension(context.extensions[node], context.n_items):
        node = context.parents[node]
    return context.parents[node]


cdef inline bint is_child_witness(
    const ExpansionContext* context, const Witness* witness, size_t node
) noexcept nogil:
    """Whether the insertion is an I-extension of `node`, and so part of its subtree."""
    cdef const Graph* graph = &context.graph
    return (
        witness.edge == context.node_edges[node]
        and witness.first_edge == witness.second_edge
        and graph.edge_extensions[witness.first_edge] > graph.edge_extensions[witness.edge]
    )


cdef inline const uint64_t* replay_insertion(
    const ExpansionContext* context, Shape shape, const Witness* witness, size_t node,
    uint32_t* vertex_stack, uint64_t* scratch_states,
) noexcept nogil:
    """The state of `node` with the insertion, or NULL if that needs an infrequent edge.

    The witness must be on the node's path. `scratch_states` has capacity for two states.
    """
    cdef const Graph* graph = &context.graph
    cdef uint64_t* state = scratch_states
    cdef uint64_t* next_state = scratch_states + context.state_words
    cdef size_t n_vertices = 0
    cdef uint32_t edge
    while context.node_edges[node] != witness.edge:
        vertex_stack[n_vertices] = graph.edge_targets[context.node_edges[node]]
        n_vertices += 1
        node = get_source_node(context, node)
    if witness.second_edge != witness.first_edge:
        vertex_stack[n_vertices] = graph.edge_targets[witness.edge]
        n_vertices += 1
    traverse_edge(
        graph, shape, context.states + context.node_sources[node], witness.first_edge, state
    )
    while n_vertices:
        n_vertices -= 1
        edge = get_edge(graph, state[LAST_VERTEX], vertex_stack[n_vertices])
        if edge == NO_EDGE:
            return NULL
        traverse_edge(graph, shape, state, edge, next_state)
        state, next_state = next_state, state
    return state


cdef inline uint32_t count_state_samples(Shape shape, const uint64_t* state) noexcept nogil:
    cdef uint32_t count = 0
    cdef size_t block
    for block in range(shape.n_blocks):
        count += popcount(state[FIRST_MASK + block * shape.n_masks])
    return count


cdef inline bint is_equivalent_state(
    const Graph* graph, Shape shape, const uint64_t* state, const uint64_t* replayed_state
) noexcept nogil:
    """With a gap: whether an insertion has changed neither the samples nor their windows."""
    cdef const uint8_t* windows = <const uint8_t*>(state + graph.windows_offset)
    cdef const uint8_t* replayed_windows = <const uint8_t*>(replayed_state + graph.windows_offset)
    cdef size_t block, word
    if replayed_state[LAST_VERTEX] != state[LAST_VERTEX]:
        return False
    for block in range(shape.n_blocks):
        word = FIRST_MASK + block * shape.n_masks
        if state[word] & (
            ~replayed_state[word]
            | compare_greater8(replayed_windows + 64 * block, windows + 64 * block)
        ):
            return False
    return True


cdef inline bint preserves_subtree(
    const ExpansionContext* context, Shape shape, const Witness* witness, size_t node,
    uint32_t* vertex_stack, uint64_t* scratch_states,
) noexcept nogil:
    """With a gap: whether the insertion preserves every count in the subtree of `node`.

    `scratch_states` has capacity for three states.
    """
    cdef const Graph* graph = &context.graph
    cdef uint32_t edge = context.node_edges[node]
    cdef const uint64_t* state = context.states + context.node_sources[node]
    cdef uint64_t* node_state = scratch_states + 2 * context.state_words
    if has_children(graph.vertices + graph.edge_targets[edge]):
        # I-extensions continue from the source state, so that state must be preserved.
        if witness.edge == edge:
            return False
        node = get_source_node(context, node)
    else:
        traverse_edge(graph, shape, state, edge, node_state)
        state = node_state
    cdef const uint64_t* replayed_state = replay_insertion(
        context, shape, witness, node, vertex_stack, scratch_states
    )
    return replayed_state != NULL and is_equivalent_state(graph, shape, state, replayed_state)


cdef inline void compute_node_samples(
    const ExpansionContext* context, Shape shape, size_t node, uint64_t* samples
) noexcept nogil:
    cdef const uint64_t* source_state = context.states + context.node_sources[node]
    cdef size_t edge = context.node_edges[node]
    cdef const uint64_t* edge_masks = get_edge_masks(&context.graph, shape, edge)
    cdef size_t block
    for block in range(shape.n_blocks):
        samples[block] = apply_edge_mask(shape, source_state, edge_masks, block)
