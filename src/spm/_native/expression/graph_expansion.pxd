# The inner loops of the graph projection: they expand a batch of nodes of one depth.
#
# A node is an edge from its source state, the state before its last itemset. An I-extension
# replaces that edge with another edge from the same state.
#
# Each step is a separate pass over the batch: select the nodes that can have children, compute
# their states, count their edges, and push the frequent ones. One loop would have a dependency
# chain of about 100 cycles per node, too long for the processor to overlap its iterations.

from libc.stdint cimport UINT32_MAX, uint32_t, uint64_t

from spm._native.common.bit_operations cimport popcount
from spm._native.expression.itemset_graph cimport (
    FIRST_MASK, FREQUENT_EDGES, LAST_VERTEX, NO_EDGE, Graph, Shape, Vertex, apply_edge_mask,
    get_edge, get_edge_masks, has_children, traverse_edge,
)
from spm._native.expression.kernels cimport (
    EDGE_BLOCK_SIZE, compare_at_least, compress_lanes, count_edge_block, fill_lanes,
    list_lanes, mask_lanes,
)
from spm._native.search.extensions cimport encode_extension

cdef enum:
    MAX_BATCH_NODES = 512


cdef struct BlockTest:
    # The count of one block of edges among the samples of one node.
    uint32_t node  # the parent of the frequent edges
    uint32_t state_offset  # of its state in `states`
    uint32_t first_edge  # of the block


cdef struct ExpansionContext:
    Graph graph  # of the current group
    size_t n_items  # in all groups
    const uint32_t* class_ends  # per class: the end of its sample blocks
    const uint32_t* min_counts  # per class
    uint64_t* states  # a stack of the states of the expanded nodes, the root first
    size_t state_words  # the size of one state
    size_t states_end  # the words of `states` in use
    uint32_t* extensions  # of the NodeStack
    uint32_t* parents  # of the NodeStack
    uint32_t* counts  # of the NodeStack
    size_t capacity  # of the NodeStack
    size_t n_nodes  # the size of the NodeStack
    uint32_t* node_edges  # per node: its last edge
    uint32_t* node_sources  # per node: the offset of its source state in `states`
    uint32_t* node_candidates  # per node: 0 if it cannot have children
    BlockTest* block_tests  # of the batch
    uint32_t* block_counts  # their counts, as [test][class][edge]
    uint32_t* lane_masks  # per test: bit i is set if the block's edge i is frequent
    uint32_t* test_indices  # of the tests that have a frequent edge
    size_t n_tests  # the edges that were counted


cdef inline size_t list_nonzero_indices(
    const uint32_t* values, size_t start, size_t end, uint32_t* indices
) noexcept nogil:
    """Return the number of `indices` written. Both arrays are padded by a vector."""
    cdef size_t n_indices = 0
    cdef unsigned lane_mask
    while start < end:
        lane_mask = compare_at_least(values + start, 1)
        if start + EDGE_BLOCK_SIZE > end:
            lane_mask &= (1u << end - start) - 1
        list_lanes(indices + n_indices, <uint32_t>start, lane_mask)
        n_indices += popcount(lane_mask)
        start += EDGE_BLOCK_SIZE
    return n_indices


cdef inline unsigned count_block(
    const ExpansionContext* context, Shape shape, const uint64_t* state, size_t first_edge,
    uint32_t* counts,
) noexcept nogil:
    """Write the counts of a block of edges as [class][edge], and return the frequent lanes."""
    cdef const uint32_t* masks = (
        context.graph.interleaved_masks + 2 * first_edge * shape.n_masks * shape.n_blocks
    )
    cdef size_t class_index, first_block, end_block = 0
    cdef unsigned lane_mask = 0
    for class_index in range(shape.n_classes):
        first_block, end_block = end_block, context.class_ends[class_index]
        count_edge_block(
            masks + 2 * first_block * shape.n_masks * EDGE_BLOCK_SIZE,
            state + FIRST_MASK + first_block * shape.n_masks,
            shape.n_halves if shape.n_classes == 1 else 2 * (end_block - first_block),
            shape.n_masks,
            counts,
        )
        lane_mask |= compare_at_least(counts, context.min_counts[class_index])
        counts += EDGE_BLOCK_SIZE
    return lane_mask


cdef inline uint32_t run_block_test(
    const ExpansionContext* context, Shape shape, BlockTest test, size_t index
) noexcept nogil:
    """Store a test and its results at `index`. Return its bits of FREQUENT_EDGES."""
    cdef unsigned lane_mask = count_block(
        context, shape, context.states + test.state_offset, test.first_edge,
        context.block_counts + index * shape.n_classes * EDGE_BLOCK_SIZE,
    )
    context.block_tests[index], context.lane_masks[index] = test, lane_mask
    return lane_mask << test.first_edge % 32


cdef inline size_t count_s_extensions(
    const ExpansionContext* context, Shape shape, size_t node, size_t state_offset, size_t n_tests
) noexcept nogil:
    """Append a test for each block of edges from a state, and return the new number of tests."""
    cdef uint64_t* state = context.states + state_offset
    cdef const Vertex* vertex = context.graph.vertices + state[LAST_VERTEX]
    cdef BlockTest test = BlockTest(node, state_offset, vertex.first_edge)
    cdef uint32_t end_edge = vertex.end_edge, frequent_edges = 0
    if test.first_edge < end_edge:  # most vertices have one block, which needs no loop setup
        frequent_edges = run_block_test(context, shape, test, n_tests)
        n_tests += 1
        while test.first_edge + EDGE_BLOCK_SIZE < end_edge:
            test.first_edge += EDGE_BLOCK_SIZE
            frequent_edges |= run_block_test(context, shape, test, n_tests)
            n_tests += 1
    state[FREQUENT_EDGES] = frequent_edges
    return n_tests


cdef inline void push_s_extensions(
    ExpansionContext* context, Shape shape, size_t test_index
) noexcept nogil:
    """Push the frequent edges of a test."""
    cdef BlockTest test = context.block_tests[test_index]
    cdef unsigned lane_mask = context.lane_masks[test_index]
    cdef size_t n_nodes = context.n_nodes, class_index
    cdef uint32_t[EDGE_BLOCK_SIZE] candidates
    for class_index in range(shape.n_classes):
        compress_lanes(
            context.counts + class_index * context.capacity + n_nodes,
            context.block_counts + (test_index * shape.n_classes + class_index) * EDGE_BLOCK_SIZE,
            lane_mask,
        )
    compress_lanes(
        context.extensions + n_nodes, context.graph.edge_extensions + test.first_edge, lane_mask
    )
    list_lanes(context.node_edges + n_nodes, test.first_edge, lane_mask)
    mask_lanes(
        candidates, context.graph.successor_masks + test.first_edge,
        <uint32_t>context.states[<size_t>test.state_offset + FREQUENT_EDGES],
    )
    compress_lanes(context.node_candidates + n_nodes, candidates, lane_mask)
    fill_lanes(context.parents + n_nodes, test.node)
    fill_lanes(context.node_sources + n_nodes, test.state_offset)
    context.n_nodes += popcount(lane_mask)


cdef inline void push_i_extensions(
    ExpansionContext* context, Shape shape, size_t node
) noexcept nogil:
    """Push the frequent I-extensions of `node`."""
    cdef const Vertex* vertex = (
        context.graph.vertices + context.graph.edge_targets[context.node_edges[node]]
    )
    cdef const uint64_t* source_state = context.states + context.node_sources[node]
    cdef const uint64_t* edge_masks
    cdef size_t target, edge, class_index, block, child
    cdef uint32_t count
    cdef bint is_frequent
    for target in range(vertex.first_child, vertex.end_child):
        edge = get_edge(&context.graph, source_state[LAST_VERTEX], target)
        if edge == NO_EDGE:
            continue
        edge_masks = get_edge_masks(&context.graph, shape, edge)
        child, is_frequent, block = context.n_nodes, False, 0
        for class_index in range(shape.n_classes):
            count = 0
            while block < context.class_ends[class_index]:
                count += popcount(apply_edge_mask(shape, source_state, edge_masks, block))
                block += 1
            context.counts[class_index * context.capacity + child] = count
            is_frequent |= count >= context.min_counts[class_index]
        context.extensions[child] = encode_extension(
            context.graph.edge_extensions[edge], True, context.n_items
        )
        context.parents[child] = <uint32_t>node
        context.node_edges[child] = <uint32_t>edge
        context.node_sources[child] = context.node_sources[node]
        context.node_candidates[child] = (
            <uint32_t>source_state[FREQUENT_EDGES] & context.graph.successor_masks[edge]
        )
        context.n_nodes += is_frequent
        context.n_tests += EDGE_BLOCK_SIZE


cdef inline void expand_batch(
    ExpansionContext* shared_context, Shape shape, size_t start, size_t end
) noexcept nogil:
    """Push the children of the nodes `start:end`. Node 0, the root, is a batch of its own."""
    cdef ExpansionContext context = shared_context[0]  # a copy, which no store can alias
    cdef uint32_t[MAX_BATCH_NODES + EDGE_BLOCK_SIZE] inner_nodes
    cdef uint32_t[MAX_BATCH_NODES + 1] itemset_nodes  # those whose last itemset can grow
    cdef uint32_t* itemset_node = &itemset_nodes[0]
    cdef size_t n_inner_nodes = 0, n_tests = 0, node, index, test_index
    cdef uint64_t* state = context.states + context.states_end
    if start == 0:
        n_tests = count_s_extensions(&context, shape, 0, 0, 0)
    else:
        n_inner_nodes = list_nonzero_indices(context.node_candidates, start, end, inner_nodes)

    for index in range(n_inner_nodes):
        node = inner_nodes[index]
        traverse_edge(
            &context.graph, shape, context.states + context.node_sources[node],
            context.node_edges[node], state,
        )
        if context.graph.has_itemsets and has_children(context.graph.vertices + state[LAST_VERTEX]):
            itemset_node[0] = <uint32_t>node
            itemset_node += 1
        state += context.state_words
    itemset_node[0] = UINT32_MAX

    for index in range(n_inner_nodes):
        n_tests = count_s_extensions(
            &context, shape, inner_nodes[index], context.states_end, n_tests
        )
        context.states_end += context.state_words

    # The I-extensions of a node follow its S-extensions.
    itemset_node = &itemset_nodes[0]
    for index in range(list_nonzero_indices(context.lane_masks, 0, n_tests, context.test_indices)):
        test_index = context.test_indices[index]
        while itemset_node[0] < context.block_tests[test_index].node:
            push_i_extensions(&context, shape, itemset_node[0])
            itemset_node += 1
        push_s_extensions(&context, shape, test_index)
    while itemset_node[0] != UINT32_MAX:
        push_i_extensions(&context, shape, itemset_node[0])
        itemset_node += 1
    shared_context.n_nodes = context.n_nodes
    shared_context.states_end = context.states_end
    shared_context.n_tests = context.n_tests + (n_tests + n_inner_nodes) * EDGE_BLOCK_SIZE
