"""The fast projection for expression data: patterns are paths in a graph of frequent itemsets.

itemset_graph.pxd defines the graph, and graph_expansion.pxd the inner loops. closure_projection.pxi
adds the closure tests; it is included so that it is compiled for the same instruction set.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from spm._native.common.buffer cimport (
    Buffer, get_data_pointer, reserve_bytes, reserve_int64, reserve_uint32, reserve_uint64,
)
from spm._native.expression.graph_construction cimport build_edge_table, build_edges, build_vertices
from spm._native.expression.graph_expansion cimport (
    MAX_BATCH_NODES, BlockTest, ExpansionContext, expand_batch,
)
from spm._native.expression.itemset_graph cimport ANY_WINDOW_MASK, FIRST_MASK, Graph, Shape
from spm._native.expression.kernels cimport EDGE_BLOCK_SIZE
from spm._native.expression.prefix_state cimport RankTable
from spm._native.search.interfaces cimport Projection
from spm._native.search.node_stack cimport NodeStack, reserve_nodes

cdef enum:
    MAX_BATCH_BYTES = 1 << 18  # of states


cdef class GraphProjection(Projection):
    """Serves searches on one-byte ranks. A group whose graph is too large goes to `fallback`.

    It implements neither the closure tests nor the containment methods.
    """

    cdef Projection fallback  # an ExpressionProjection of the same data
    cdef bint has_graph  # whether the current group has a graph
    cdef object planes  # keeps `plane_data` alive
    cdef object class_ends  # keeps the RankTable's `class_ends` alive
    cdef const uint8_t* plane_data  # the ranks of all groups
    cdef size_t group_size  # genes per group
    cdef RankTable ranks  # of the current group
    cdef Shape shape  # of the samples
    cdef ExpansionContext context  # of the current group

    cdef Buffer vertex_buffer  # owns the graph's per-vertex arrays
    cdef Buffer edge_table_buffer  # owns the graph's `edge_table`
    cdef Buffer edge_buffer  # owns the graph's per-edge arrays
    cdef Buffer state_buffer  # owns the context's `states`
    cdef Buffer state_ends  # per depth: the end of the last batch's states
    cdef Buffer node_edge_buffer  # owns the context's `node_edges`
    cdef Buffer node_source_buffer  # owns the context's `node_sources`
    cdef Buffer node_candidate_buffer  # owns the context's `node_candidates`
    cdef Buffer block_test_buffer  # owns the context's per-test arrays

    def __init__(self, Projection fallback not None, planes, class_ends, group_size):
        cdef ExpansionContext* context = &self.context
        n_planes, n_genes, n_lanes = planes.shape
        self.n_items, self.n_samples = fallback.n_items, fallback.n_samples
        self.n_classes, self.n_groups = fallback.n_classes, fallback.n_groups
        self.fallback = fallback
        self.planes, self.class_ends, self.group_size = planes, class_ends, group_size
        self.plane_data = <uint8_t*>get_data_pointer(planes, sizeof(uint8_t))
        self.ranks = RankTable(
            data=self.plane_data,
            plane_stride=n_genes * n_lanes if n_planes > 1 else 0,
            n_genes=n_genes,
            n_blocks=n_lanes // 64,
            n_classes=self.n_classes,
            class_ends=<uint32_t*>get_data_pointer(class_ends, sizeof(uint32_t)),
        )
        self.shape = Shape(
            n_blocks=self.ranks.n_blocks,
            n_halves=(self.n_samples + 31) // 32,
            n_masks=2 if n_planes > 1 else 1,
            n_classes=self.n_classes,
        )
        context.n_items, context.class_ends = self.n_items, self.ranks.class_ends
        context.state_words = FIRST_MASK + self.shape.n_blocks * self.shape.n_masks
        if n_planes > 1:  # the windows start at a cache line, and take one per block
            context.graph.windows_offset = (context.state_words + 7) // 8 * 8
            context.state_words = context.graph.windows_offset + 8 * self.shape.n_blocks
        self.batch_size = max(
            1, min(MAX_BATCH_NODES, MAX_BATCH_BYTES // (context.state_words * sizeof(uint64_t)))
        )
        self.vertex_buffer, self.edge_table_buffer, self.edge_buffer = Buffer(), Buffer(), Buffer()
        self.state_buffer, self.state_ends = Buffer(), Buffer()
        self.node_edge_buffer, self.node_source_buffer = Buffer(), Buffer()
        self.node_candidate_buffer, self.block_test_buffer = Buffer(), Buffer()

    cdef int initialize_group(self, Py_ssize_t group, const uint32_t* min_counts) except -1 nogil:
        cdef Graph* graph = &self.context.graph
        cdef size_t first_gene = group * self.group_size, block
        cdef int64_t previous_work = self.fallback.work
        self.ranks.n_genes = min(self.group_size, self.n_items - first_gene)
        self.ranks.data = self.plane_data + first_gene * 64 * self.ranks.n_blocks
        self.has_graph = build_vertices(graph, &self.ranks, min_counts, self.vertex_buffer)
        if self.has_graph:
            build_edge_table(graph, &self.ranks, min_counts, self.edge_table_buffer)
            self.has_graph = build_edges(graph, self.shape, first_gene, self.edge_buffer)
        if not self.has_graph:
            self.fallback.initialize_group(group, min_counts)
            self.work += self.fallback.work - previous_work
            return 0

        cdef uint64_t* root_state = reserve_uint64(self.state_buffer, self.context.state_words)
        memset(root_state, 0, self.context.state_words * sizeof(uint64_t))
        for block in range(self.shape.n_blocks):
            root_state[FIRST_MASK + block * self.shape.n_masks + ANY_WINDOW_MASK] = <uint64_t>-1
        self.work += graph.n_vertices * graph.n_vertices * self.shape.n_blocks
        return 0

    cdef Py_ssize_t expand_nodes(
        self, NodeStack nodes, Py_ssize_t depth, Py_ssize_t start, Py_ssize_t end,
        const uint32_t* min_counts, bint is_level_end,
    ) except -1 nogil:
        cdef ExpansionContext* context = &self.context
        cdef int64_t previous_work = self.fallback.work
        if not self.has_graph:
            end = self.fallback.expand_nodes(nodes, depth, start, end, min_counts, is_level_end)
            self.work += self.fallback.work - previous_work
            return end

        end = min(end, start + self.batch_size)
        cdef int64_t* state_ends = reserve_int64(self.state_ends, depth + 1)
        reserve_nodes(nodes, 2 * self.ranks.n_genes * (end - start) + EDGE_BLOCK_SIZE)
        context.extensions, context.parents = nodes.extensions, nodes.parents
        context.counts, context.capacity = nodes.counts, nodes.capacity
        context.n_nodes, context.min_counts, context.n_tests = nodes.size, min_counts, 0
        context.node_edges = reserve_uint32(self.node_edge_buffer, nodes.capacity)
        context.node_sources = reserve_uint32(self.node_source_buffer, nodes.capacity)
        context.node_candidates = reserve_uint32(self.node_candidate_buffer, nodes.capacity)
        context.states_end = state_ends[depth - 1] if depth else context.state_words
        context.states = reserve_uint64(
            self.state_buffer, context.states_end + (end - start) * context.state_words
        )
        self.reserve_block_tests(end - start)
        if self.shape.n_masks == 1:
            dispatch_batch(context, self.shape, 1, start, end)
        else:
            dispatch_batch(context, self.shape, 2, start, end)
        state_ends[depth] = context.states_end
        nodes.size = context.n_nodes
        self.work += (
            context.n_tests * (4 + self.shape.n_blocks * self.shape.n_masks)
            // (4 * EDGE_BLOCK_SIZE)
        )
        return end

    cdef int reserve_block_tests(self, size_t n_nodes) except -1 nogil:
        cdef ExpansionContext* context = &self.context
        cdef size_t capacity = (
            n_nodes * (self.ranks.n_genes // EDGE_BLOCK_SIZE + 1) + EDGE_BLOCK_SIZE
        )
        cdef size_t n_counts = self.n_classes * EDGE_BLOCK_SIZE
        context.block_counts = <uint32_t*>reserve_bytes(
            self.block_test_buffer,
            capacity * ((n_counts + 2) * sizeof(uint32_t) + sizeof(BlockTest)),
        )
        context.lane_masks = context.block_counts + capacity * n_counts
        context.test_indices = context.lane_masks + capacity
        context.block_tests = <BlockTest*>(context.test_indices + capacity)
        return 0


cdef inline void dispatch_batch(
    ExpansionContext* context, Shape shape, size_t n_masks, size_t start, size_t end
) noexcept nogil:
    """Constant shapes let the compiler unroll the loops for one class of up to 128 samples."""
    if shape.n_classes > 1:
        expand_batch(context, Shape(shape.n_blocks, 0, n_masks, shape.n_classes), start, end)
    elif shape.n_blocks == 1:
        expand_batch(context, Shape(1, 2, n_masks, 1), start, end)
    elif shape.n_halves == 3:
        expand_batch(context, Shape(2, 3, n_masks, 1), start, end)
    elif shape.n_halves == 4:
        expand_batch(context, Shape(2, 4, n_masks, 1), start, end)
    else:
        expand_batch(context, Shape(shape.n_blocks, shape.n_halves, n_masks, 1), start, end)


include "closure_projection.pxi"
