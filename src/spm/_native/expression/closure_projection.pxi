# The graph projection with closure tests. witnesses.pxd describes the method.

cimport cython
from libc.stdint cimport UINT32_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from spm._native.common.bit_operations cimport find_lowest_bit
from spm._native.common.buffer cimport (
    Buffer, reserve_bytes, reserve_int64, reserve_uint32, reserve_uint64,
)
from spm._native.expression.graph_expansion cimport ExpansionContext
from spm._native.expression.itemset_graph cimport LAST_VERTEX, Graph, Shape
from spm._native.expression.kernels cimport (
    EDGE_BLOCK_SIZE, compare_at_least, fill_lanes, find_max_lane,
)
from spm._native.expression.witnesses cimport (
    WITNESS_ROWS, Witness, WitnessList, compute_node_samples, count_list_words, count_state_samples,
    count_witness_block, count_witnesses, get_source_node, is_child_witness, list_edge_witnesses,
    preserves_subtree, read_witness, replay_insertion,
)
from spm._native.search.node_stack cimport NodeStack

cdef enum:
    MAX_EDGE_WITNESS_WORDS = 1 << 23  # above this, the edges' lists are discarded
    IS_EDGE_OFFSET = 1 << 30  # flags an offset into `edge_witnesses`
    NULL_WITNESS = 0  # the offset in `node_witnesses` of a witness without samples


@cython.final
cdef class ClosureProjection(GraphProjection):
    """Serves searches for closed or maximal patterns, which have one class.

    A WitnessList whose end is UINT32_MAX is not computed yet.
    """

    cdef Buffer edge_witnesses  # the lists of the edges that were used so far
    cdef size_t n_edge_witness_words  # in use
    cdef Buffer edge_lists  # per edge: its WitnessList in `edge_witnesses`
    cdef Buffer node_witnesses  # a stack of the lists of the nodes that have children
    cdef Buffer node_lists  # per node: its WitnessList in `node_witnesses`
    cdef Buffer witness_ends  # per depth: the end of the last batch's lists
    cdef Buffer witness_offsets  # per witness of those lists: the offset to copy it from
    cdef Buffer insertion_bound_buffer  # owns `insertion_bounds`
    cdef Buffer node_samples  # the mask of the node being tested
    cdef Buffer scratch_states  # three states
    cdef Buffer vertex_stack  # scratch memory of replay_insertion

    def __cinit__(self):
        self.edge_witnesses, self.edge_lists = Buffer(), Buffer()
        self.node_witnesses, self.node_lists, self.witness_ends = Buffer(), Buffer(), Buffer()
        self.witness_offsets, self.insertion_bound_buffer = Buffer(), Buffer()
        self.node_samples, self.scratch_states, self.vertex_stack = Buffer(), Buffer(), Buffer()

    cdef int initialize_group(self, Py_ssize_t group, const uint32_t* min_counts) except -1 nogil:
        cdef size_t block_words = count_list_words(self.shape, 1)
        GraphProjection.initialize_group(self, group, min_counts)
        self.insertion_bounds = NULL
        if not self.has_graph:
            return 0
        self.discard_edge_witnesses()
        memset(reserve_uint32(self.node_witnesses, block_words), 0, block_words * sizeof(uint32_t))
        reserve_int64(self.witness_ends, 1)[0] = block_words
        (<WitnessList*>reserve_bytes(self.node_lists, sizeof(WitnessList)))[0] = WitnessList(0, 0)
        reserve_uint64(self.node_samples, self.shape.n_blocks)
        reserve_uint64(self.scratch_states, 3 * self.context.state_words)
        reserve_uint32(self.vertex_stack, self.context.graph.n_vertices)
        return 0

    cdef int discard_edge_witnesses(self) except -1 nogil:
        cdef size_t n_bytes = self.context.graph.n_edges * sizeof(WitnessList)
        memset(reserve_bytes(self.edge_lists, n_bytes), 0xFF, n_bytes)
        self.n_edge_witness_words = 0
        return 0

    cdef Py_ssize_t expand_nodes(
        self, NodeStack nodes, Py_ssize_t depth, Py_ssize_t start, Py_ssize_t end,
        const uint32_t* min_counts, bint is_level_end,
    ) except -1 nogil:
        cdef Py_ssize_t first_child = nodes.size
        cdef Shape shape = self.shape
        end = GraphProjection.expand_nodes(self, nodes, depth, start, end, min_counts, is_level_end)
        if self.has_graph and depth:
            self.prepare_witness_lists(start, end, first_child)
            if shape.n_blocks == 1:  # a constant lets the compiler unroll the loops
                self.compute_insertion_bounds(Shape(1, 2, shape.n_masks, 1), depth, start, end)
            elif shape.n_halves == 3:
                self.compute_insertion_bounds(Shape(2, 3, shape.n_masks, 1), depth, start, end)
            elif shape.n_halves == 4:
                self.compute_insertion_bounds(Shape(2, 4, shape.n_masks, 1), depth, start, end)
            else:
                self.compute_insertion_bounds(shape, depth, start, end)
        return end

    cdef int prepare_witness_lists(
        self, size_t start, size_t end, size_t first_child
    ) except -1 nogil:
        """List the witnesses of a batch's last edges, and mark the nodes that need own lists."""
        cdef const ExpansionContext* context = &self.context
        cdef const WitnessList* edge_lists = <WitnessList*>self.edge_lists.data
        cdef WitnessList* node_lists = <WitnessList*>reserve_bytes(
            self.node_lists, end * sizeof(WitnessList)
        )
        cdef size_t node
        if self.n_edge_witness_words > MAX_EDGE_WITNESS_WORDS:
            self.discard_edge_witnesses()
        for node in range(start, end):
            node_lists[node].end = 0
            if edge_lists[context.node_edges[node]].end == UINT32_MAX:
                self.compute_edge_list(
                    context.states[context.node_sources[node] + LAST_VERTEX],
                    context.node_edges[node],
                )
        for node in range(first_child, context.n_nodes):
            node_lists[context.parents[node]].end = UINT32_MAX
        return 0

    cdef int compute_edge_list(self, size_t source, uint32_t edge) except -1 nogil:
        cdef const Graph* graph = &self.context.graph
        cdef size_t start = self.n_edge_witness_words
        cdef uint32_t* blocks = start + reserve_uint32(
            self.edge_witnesses, start + count_list_words(self.shape, graph.n_vertices)
        )
        self.n_edge_witness_words += count_list_words(
            self.shape,
            list_edge_witnesses(
                graph, self.shape, source, edge, self.context.min_counts[0], blocks
            ),
        )
        (<WitnessList*>self.edge_lists.data)[edge] = WitnessList(start, self.n_edge_witness_words)
        self.work += graph.n_vertices * self.shape.n_blocks
        return 0

    cdef inline int compute_insertion_bounds(
        self, Shape shape, size_t depth, size_t start, size_t end
    ) except -1 nogil:
        """Find the highest witness count of each node, and compute the lists of marked nodes."""
        cdef ExpansionContext context = self.context  # a copy, which no store can alias
        cdef int64_t* witness_ends = reserve_int64(self.witness_ends, depth + 1)
        cdef uint32_t* bounds = reserve_uint32(self.insertion_bound_buffer, end)
        cdef WitnessList* node_lists = <WitnessList*>self.node_lists.data
        cdef const WitnessList* edge_lists = <WitnessList*>self.edge_lists.data
        cdef const uint32_t* edge_blocks = <uint32_t*>self.edge_witnesses.data
        cdef const uint32_t* node_blocks = <uint32_t*>self.node_witnesses.data
        cdef uint64_t* samples = <uint64_t*>self.node_samples.data
        cdef uint32_t min_count = context.min_counts[0]
        cdef uint32_t[EDGE_BLOCK_SIZE] max_counts
        cdef uint32_t* offsets
        cdef size_t first_word = witness_ends[depth - 1], n_offsets = 0, n_tested_words = 0
        cdef size_t n_words, node
        cdef WitnessList source_list, edge_list
        for node in range(start, end):
            source_list = node_lists[get_source_node(&context, node)]
            edge_list = edge_lists[context.node_edges[node]]
            n_words = source_list.end - source_list.start + edge_list.end - edge_list.start
            compute_node_samples(&context, shape, node, samples)
            fill_lanes(max_counts, 0)
            if node_lists[node].end == UINT32_MAX:
                offsets = reserve_uint32(
                    self.witness_offsets, n_offsets + n_words + EDGE_BLOCK_SIZE
                )
                node_lists[node].start = first_word + count_list_words(shape, n_offsets)
                # The last edge's witnesses come first, because they are the fastest to verify.
                n_offsets += count_witnesses(
                    shape, edge_blocks, edge_list, samples, max_counts, min_count,
                    offsets + n_offsets, IS_EDGE_OFFSET,
                )
                n_offsets += count_witnesses(
                    shape, node_blocks, source_list, samples, max_counts, min_count,
                    offsets + n_offsets, 0,
                )
                fill_lanes(offsets + n_offsets, NULL_WITNESS)
                n_offsets += -n_offsets % EDGE_BLOCK_SIZE
                node_lists[node].end = first_word + count_list_words(shape, n_offsets)
            else:
                count_witnesses(shape, node_blocks, source_list, samples, max_counts, 0, NULL, 0)
                count_witnesses(shape, edge_blocks, edge_list, samples, max_counts, 0, NULL, 0)
            bounds[node] = find_max_lane(max_counts)
            n_tested_words += n_words
        witness_ends[depth] = first_word + count_list_words(shape, n_offsets)
        self.insertion_bounds = bounds
        self.work += 4 * (end - start) + n_tested_words // 8
        return self.copy_witnesses(shape, first_word, n_offsets)

    cdef inline int copy_witnesses(
        self, Shape shape, size_t first_word, size_t n_witnesses
    ) except -1 nogil:
        """Fill the lists of a batch in one loop, which has no branch to mispredict."""
        cdef size_t end_word = first_word + count_list_words(shape, n_witnesses), lane, row
        if end_word >= IS_EDGE_OFFSET:
            with gil:
                raise MemoryError("The witness lists of the closure tests exceed 4 GiB.")
        cdef uint32_t* node_blocks = reserve_uint32(self.node_witnesses, end_word)
        cdef const uint32_t* buffers[2]
        buffers[0], buffers[1] = node_blocks, <uint32_t*>self.edge_witnesses.data
        cdef const uint32_t* offsets = <uint32_t*>self.witness_offsets.data
        cdef uint32_t* block = node_blocks + first_word
        cdef const uint32_t* column
        cdef size_t offset
        while block < node_blocks + end_word:
            for lane in range(EDGE_BLOCK_SIZE):
                offset = offsets[lane]
                column = buffers[offset // IS_EDGE_OFFSET] + offset % IS_EDGE_OFFSET
                for row in range(WITNESS_ROWS + shape.n_halves):
                    block[row * EDGE_BLOCK_SIZE + lane] = column[row * EDGE_BLOCK_SIZE]
            block += count_list_words(shape, 1)
            offsets += EDGE_BLOCK_SIZE
        return 0

    cdef int has_backward_extension(
        self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth, uint32_t min_count
    ) except -1 nogil:
        if not self.has_graph:
            return self.test_fallback(nodes, node, depth, min_count, False)
        if self.shape.n_masks == 1:
            return self.insertion_bounds[node] >= min_count
        return self.scan_witnesses(node, min_count, False)

    cdef int backscan(self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth) except -1 nogil:
        if not self.has_graph:
            return self.test_fallback(nodes, node, depth, nodes.counts[node], True)
        return self.scan_witnesses(node, nodes.counts[node], True)

    cdef bint scan_witnesses(
        self, size_t node, uint32_t min_count, bint is_backscan
    ) noexcept nogil:
        """Whether a witness of `node` is a valid insertion that reaches `min_count`."""
        cdef Shape shape = self.shape
        if shape.n_masks == 2 and shape.n_blocks == 1:
            return self.scan_lists(Shape(1, 2, 2, 1), node, min_count, is_backscan)
        if shape.n_masks == 2 and shape.n_blocks == 2:
            return self.scan_lists(Shape(2, shape.n_halves, 2, 1), node, min_count, is_backscan)
        return self.scan_lists(shape, node, min_count, is_backscan)

    cdef inline bint scan_lists(
        self, Shape shape, size_t node, uint32_t min_count, bint is_backscan
    ) noexcept nogil:
        cdef const ExpansionContext* context = &self.context
        cdef const WitnessList* node_lists = <WitnessList*>self.node_lists.data
        cdef const WitnessList* edge_lists = <WitnessList*>self.edge_lists.data
        compute_node_samples(context, shape, node, <uint64_t*>self.node_samples.data)
        return self.scan_list(
            shape, <uint32_t*>self.edge_witnesses.data, edge_lists[context.node_edges[node]],
            node, min_count, is_backscan,
        ) or self.scan_list(
            shape, <uint32_t*>self.node_witnesses.data, node_lists[get_source_node(context, node)],
            node, min_count, is_backscan,
        )

    cdef inline bint scan_list(
        self, Shape shape, const uint32_t* blocks, WitnessList witnesses, size_t node,
        uint32_t min_count, bint is_backscan,
    ) noexcept nogil:
        cdef size_t offset = witnesses.start
        cdef Witness witness
        cdef uint32_t[EDGE_BLOCK_SIZE] counts
        cdef unsigned lane_mask
        self.work += 4 + (witnesses.end - witnesses.start) // 8
        while offset < witnesses.end:
            count_witness_block(shape, blocks + offset, <uint64_t*>self.node_samples.data, counts)
            lane_mask = compare_at_least(counts, min_count)
            while lane_mask:
                witness = read_witness(blocks + offset + find_lowest_bit(lane_mask))
                lane_mask &= lane_mask - 1
                if is_backscan and is_child_witness(&self.context, &witness, node):
                    continue
                if shape.n_masks == 1 or self.verify_witness(
                    shape, &witness, node, min_count, is_backscan
                ):
                    return True
            offset += count_list_words(shape, 1)
        return False

    cdef inline bint verify_witness(
        self, Shape shape, const Witness* witness, size_t node, uint32_t min_count, bint is_backscan
    ) noexcept nogil:
        """With a gap: whether the windows also allow the insertion."""
        cdef uint32_t* vertex_stack = <uint32_t*>self.vertex_stack.data
        cdef uint64_t* scratch_states = <uint64_t*>self.scratch_states.data
        self.work += 8 * shape.n_blocks
        if is_backscan:
            return preserves_subtree(
                &self.context, shape, witness, node, vertex_stack, scratch_states
            )
        cdef const uint64_t* state = replay_insertion(
            &self.context, shape, witness, node, vertex_stack, scratch_states
        )
        return state != NULL and count_state_samples(shape, state) >= min_count

    cdef int test_fallback(
        self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth, uint32_t min_count,
        bint is_backscan,
    ) except -1 nogil:
        cdef int64_t previous_work = self.fallback.work
        cdef bint result
        if is_backscan:
            result = self.fallback.backscan(nodes, node, depth)
        else:
            result = self.fallback.has_backward_extension(nodes, node, depth, min_count)
        self.work += self.fallback.work - previous_work
        return result
