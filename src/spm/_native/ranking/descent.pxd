# The simultaneous descent of a prefix tree and a suffix tree.
#
# A pair of boxes that can reach the cutoff becomes a test: the box with the greater slack is split,
# and its eight sub-boxes are tested against the other box. Tests are run in batches, in passes that
# are free of branches, so that their cache misses and latencies overlap.

from libc.stdint cimport int32_t, uint8_t, uint32_t

from spm._native.common.bit_operations cimport find_lowest_bit, popcount, prefetch
from spm._native.expression.kernels cimport compress_lanes
from spm._native.ranking.box_node cimport (
    CACHE_LINE_BYTES, NODE_WIDTH, BoxNode, BoxOperands, count_class_in_boxes, create_tests,
    get_box_masks, get_node_size, select_survivors,
)
from spm._native.ranking.chain_graph cimport ChainGraph

cdef enum:
    PREFIX, SUFFIX

cdef enum:
    BATCH_SIZE = 64  # tests
    MAX_BATCH_BOXES = BATCH_SIZE * 8
    N_PREFETCHED_LINES = 6  # of a node; the hardware prefetches the rest of a longer one


cdef struct Cutoff:
    int32_t max_length  # of a pattern
    int32_t max_tie_length  # a longer pattern must exceed the threshold score
    uint32_t[2] min_counts  # in class 0: to reach, and to exceed, the threshold score
    # [class][to reach, to exceed]. A margin is own count x other size - other count x own size.
    uint32_t* min_margins


cdef struct Descent:
    const ChainGraph* graph  # of the chains
    const uint8_t* trees[2]  # per side
    # The stack of tests, as two arrays.
    uint32_t* split_nodes  # the node with the sub-boxes, as its index x 2 + the side of its tree
    uint32_t* other_boxes  # the box of the other tree, as node x 8 + index in the node
    size_t n_tests  # on the stack
    size_t n_classes  # the tests use only this many classes
    uint32_t* edge_mask  # of the edge between the two trees' vertices, in the words of a box


cdef struct TestBatch:
    size_t size
    uint32_t[BATCH_SIZE] split_nodes  # as in Descent
    uint32_t[BATCH_SIZE] other_boxes  # likewise
    BoxOperands[BATCH_SIZE] operands  # per test: the masks of the sub-boxes and of the other box
    # Per sub-box: at least 0 if it can exceed the threshold score, and -1 if it may reach it.
    int32_t[MAX_BATCH_BOXES] surpluses
    uint32_t[BATCH_SIZE] survivors  # of a test that has any: a bit for each, and its index x 256


cdef inline const BoxNode* get_split_node(const BoxOperands* operands) noexcept nogil:
    return <const BoxNode*>operands.masks - 1


cdef inline const BoxNode* get_other_node(const BoxOperands* operands) noexcept nogil:
    """The node of the other box, offset such that this box has index 0 in its arrays."""
    return <const BoxNode*>operands.query - 1


cdef inline void pop_batch(Descent* descent, TestBatch* batch) noexcept nogil:
    cdef size_t node_size = get_node_size(descent.graph), index, side, line
    cdef size_t size = min(descent.n_tests, BATCH_SIZE)
    cdef uint32_t split_node, other_box
    cdef const uint8_t* node
    descent.n_tests -= size
    batch.size = size
    cdef const uint32_t* split_nodes = descent.split_nodes + descent.n_tests
    cdef const uint32_t* other_boxes = descent.other_boxes + descent.n_tests
    for index in range(size):
        batch.split_nodes[index] = split_node = split_nodes[index]
        batch.other_boxes[index] = other_box = other_boxes[index]
        side = split_node & 1
        node = descent.trees[side] + (split_node >> 1) * node_size
        for line in range(N_PREFETCHED_LINES):
            prefetch(node + line * CACHE_LINE_BYTES)
        batch.operands[index].masks = get_box_masks(<const BoxNode*>node)
        node = descent.trees[side ^ 1] + (other_box >> 3) * node_size
        batch.operands[index].query = get_box_masks(<const BoxNode*>node) + (other_box & 7)


cdef inline void compute_surpluses(
    const Descent* descent, const Cutoff* cutoff, TestBatch* batch
) noexcept nogil:
    """The margin to reach the threshold is at most 1 less than the margin to exceed it."""
    cdef const ChainGraph* graph = descent.graph
    cdef int32_t[MAX_BATCH_BOXES] own_counts, counts
    cdef size_t n_boxes = batch.size * NODE_WIDTH, class_index, box
    cdef int32_t own_size = graph.class_sizes[0], min_count = cutoff.min_counts[0]
    cdef int32_t other_size, min_margin, margin
    count_class_in_boxes(graph, 0, batch.operands, batch.size, descent.edge_mask, own_counts)
    for class_index in range(1, descent.n_classes):
        count_class_in_boxes(
            graph, class_index, batch.operands, batch.size, descent.edge_mask, counts
        )
        other_size = graph.class_sizes[class_index]
        min_margin = cutoff.min_margins[2 * class_index + 1]
        for box in range(n_boxes):
            if class_index == 1:  # the doubling excludes a tie for a count below the minimum
                batch.surpluses[box] = 2 * (own_counts[box] - min_count)
            margin = own_counts[box] * other_size - counts[box] * own_size
            batch.surpluses[box] = min(batch.surpluses[box], margin - min_margin)


cdef inline size_t list_survivors(const Cutoff* cutoff, TestBatch* batch) noexcept nogil:
    """Fill `batch.survivors`, and return their number."""
    cdef int32_t max_length = cutoff.max_length, max_tie_length = cutoff.max_tie_length
    cdef size_t n_listed = 0, index
    cdef unsigned survivors
    for index in range(batch.size):
        survivors = select_survivors(
            batch.surpluses + NODE_WIDTH * index, get_split_node(batch.operands + index),
            get_other_node(batch.operands + index), max_tie_length, max_length,
        )
        batch.survivors[n_listed] = <uint32_t>(index << 8 | survivors)
        n_listed += survivors != 0
    return n_listed


cdef inline size_t run_batch(
    Descent* descent, const Cutoff* cutoff, uint32_t* chain_pairs
) noexcept nogil:
    """Replace the top tests by those of their surviving pairs of boxes.

    Write the surviving pairs of leaves to `chain_pairs`, as [pair][side], and return their number.
    """
    cdef TestBatch batch
    pop_batch(descent, &batch)
    compute_surpluses(descent, cutoff, &batch)

    cdef size_t n_tests = descent.n_tests, n_chain_pairs = 0, position, index, side
    cdef uint32_t* stack_nodes = descent.split_nodes
    cdef uint32_t* stack_boxes = descent.other_boxes
    cdef uint32_t[8] split_nodes, other_boxes
    cdef const BoxNode* node
    cdef const BoxNode* other_node
    cdef unsigned survivors, leaves
    for position in range(list_survivors(cutoff, &batch)):
        index, survivors = batch.survivors[position] >> 8, batch.survivors[position] & 0xFF
        node = get_split_node(batch.operands + index)
        other_node = get_other_node(batch.operands + index)
        leaves = survivors & create_tests(
            node, other_node, batch.split_nodes[index], batch.other_boxes[index], split_nodes,
            other_boxes,
        )
        while leaves:
            side = batch.split_nodes[index] & 1
            chain_pairs[2 * n_chain_pairs + side] = node.children[find_lowest_bit(leaves)]
            chain_pairs[2 * n_chain_pairs + (side ^ 1)] = other_node.children[0]
            n_chain_pairs += 1
            survivors ^= leaves & -leaves
            leaves &= leaves - 1
        compress_lanes(stack_nodes + n_tests, split_nodes, survivors)
        compress_lanes(stack_boxes + n_tests, other_boxes, survivors)
        n_tests += popcount(survivors)
    descent.n_tests = n_tests
    return n_chain_pairs
