"""The exact join for class 0: enumerates chains, and joins a prefix tree with a suffix tree.

chain_graph.pxd defines chains, box_node.pxd the trees, and descent.pxd their traversal.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from spm._native.common.buffer cimport (
    Buffer, get_data_pointer, reserve_uint32, reserve_uint64,
)
from spm._native.ranking.box_node cimport NODE_WIDTH, copy_to_box_words
from spm._native.ranking.chain_graph cimport (
    ChainGraph, append_vertex, compute_edge_bounds, count_samples, get_state_words,
    get_vertex_length, load_chain_graph, select_successors,
)
from spm._native.ranking.descent cimport (
    BATCH_SIZE, MAX_BATCH_BOXES, PREFIX, SUFFIX, Cutoff, Descent, run_batch,
)
from spm._native.search.extensions cimport encode_extension
from spm._native.search.interfaces cimport Collector
from spm._native.search.node_stack cimport NodeStack, reserve_nodes


cdef struct Enumeration:
    int32_t max_length  # of a chain
    int32_t max_parent_length  # a longer chain is not extended
    uint32_t[2] min_counts  # as in Cutoff
    size_t n_chains  # found so far
    size_t max_chains  # the enumeration stops after exceeding this
    bint collects  # whether chains are passed to the collector
    # The output arrays, which are all NULL when chains are only counted.
    uint64_t* masks  # [chain][word]
    uint32_t* parents  # per chain: the chain without its last vertex
    uint32_t* vertices  # per chain: its last vertex
    uint32_t* lengths  # per chain: its number of genes


cdef enum:
    MAX_PATTERN_LENGTH = 1 << 20  # longer than any pattern, and far from an overflow
    FULL_BATCHES_PER_LEAF_BATCH = 32

cdef uint32_t NO_PARENT = 0xFFFFFFFF


@cython.final
cdef class ChainJoiner:
    """One thread's state. Patterns that can reach the cutoff are passed to its collector."""

    cdef readonly Collector collector  # has the classes in the order of the graph
    cdef readonly int64_t work  # a deterministic cost counter, in the units of Projection.work
    cdef readonly int64_t n_visited  # chains and pairs of boxes that were scored
    cdef volatile bint is_cancelled  # set by another thread; all results are then incomplete

    cdef object graph_arrays  # keeps the arrays of `graph` alive
    cdef ChainGraph graph  # read-only, shared with other threads
    cdef size_t state_words  # the size of a chain's state
    cdef uint64_t* states  # [depth][state word]; depth 0 is the empty chain
    cdef uint32_t* path  # the vertices of the current chain; path[0] is the empty itemset
    cdef NodeStack nodes  # presents one pattern to the collector
    cdef Enumeration enumeration  # the current enumeration
    cdef Cutoff cutoff  # that a pattern must reach
    cdef Descent descent  # of the current pair of trees
    cdef uint64_t* edge_mask  # the descent's, in the words of a chain
    cdef size_t n_full_batches  # the next batches of the descent that test all classes
    cdef const uint32_t* chain_parents[2]  # per side of the descent: as in Enumeration
    cdef const uint32_t* chain_vertices[2]  # likewise

    cdef Buffer state_buffer  # owns `states`
    cdef Buffer path_buffer  # owns `path`
    cdef Buffer candidate_buffer  # [depth][candidate]: the vertices that may follow
    cdef Buffer margin_buffer  # owns the cutoff's `min_margins`
    cdef Buffer mask_buffer  # owns both forms of the edge mask
    cdef Buffer node_stack  # owns the descent's `split_nodes`
    cdef Buffer box_stack  # owns the descent's `other_boxes`

    def __init__(self, graph, Collector collector not None, int32_t max_length):
        self.graph_arrays = graph
        load_chain_graph(graph, &self.graph)
        cdef size_t n_vertices = self.graph.n_vertices, n_words = self.graph.n_words
        self.collector = collector
        self.cutoff.max_length = min(max_length, MAX_PATTERN_LENGTH)
        self.state_words = get_state_words(&self.graph)
        self.nodes = NodeStack(self.graph.n_classes)
        self.state_buffer, self.path_buffer, self.candidate_buffer = Buffer(), Buffer(), Buffer()
        self.margin_buffer, self.mask_buffer = Buffer(), Buffer()
        # A prefix and a suffix each contain a vertex at most once.
        self.states = reserve_uint64(self.state_buffer, 2 * n_vertices * self.state_words)
        self.path = reserve_uint32(self.path_buffer, 2 * n_vertices)
        reserve_uint32(self.candidate_buffer, (n_vertices + 1) * n_vertices)
        self.cutoff.min_margins = reserve_uint32(self.margin_buffer, 2 * self.graph.n_classes)
        self.node_stack, self.box_stack = Buffer(), Buffer()
        self.descent.graph = &self.graph
        self.edge_mask = reserve_uint64(self.mask_buffer, 2 * n_words)
        self.descent.edge_mask = <uint32_t*>(self.edge_mask + n_words)
        self.descent.split_nodes = reserve_uint32(self.node_stack, 1)
        self.descent.other_boxes = reserve_uint32(self.box_stack, 1)
        memset(self.states, 0, self.state_words * sizeof(uint64_t))
        memset(self.states, 0xFF, self.graph.n_words * sizeof(uint64_t))
        self.path[0] = 0

    def set_cutoff(self, min_counts, min_margins, int32_t max_tie_length):
        """`min_counts` and each other class's `min_margins` are pairs: to reach, to exceed."""
        cdef size_t class_index
        cdef bint can_tie = False
        self.cutoff.min_counts[0], self.cutoff.min_counts[1] = min_counts
        for class_index, (to_reach, to_exceed) in enumerate(min_margins, 1):
            self.cutoff.min_margins[2 * class_index] = to_reach
            self.cutoff.min_margins[2 * class_index + 1] = to_exceed
            can_tie |= to_reach < to_exceed
        self.cutoff.max_tie_length = min(max_tie_length, MAX_PATTERN_LENGTH) if can_tie else 0

    def cancel(self):
        """End the current join early, with an incomplete result. Another thread may call this."""
        self.is_cancelled = True

    def enumerate_chains(self, family, size_t max_chains, output=None, uint32_t min_count=0):
        """Count the frequent chains of a `ChainFamily` by first vertex, up to `max_chains + 1`.

        With `output`, a `Chains` with capacity for `max_chains`, store them too, and collect
        them if they are complete patterns. `min_count` can raise the cutoff's threshold.
        """
        cdef Enumeration* enumeration = &self.enumeration
        cdef uint32_t* candidates = <uint32_t*>self.candidate_buffer.data
        cdef size_t n_candidates = len(family.vertices), index
        cdef uint32_t first_vertex
        memset(enumeration, 0, sizeof(Enumeration))
        enumeration.max_length = family.max_length
        enumeration.max_parent_length = family.max_parent_length
        enumeration.max_chains = max_chains
        for index in range(2):
            enumeration.min_counts[index] = max(min_count, self.cutoff.min_counts[index])
        if output is not None:
            enumeration.collects = family.is_collected
            enumeration.masks = <uint64_t*>get_data_pointer(output.masks, sizeof(uint64_t))
            enumeration.parents = <uint32_t*>get_data_pointer(output.parents, sizeof(uint32_t))
            enumeration.vertices = <uint32_t*>get_data_pointer(output.vertices, sizeof(uint32_t))
            enumeration.lengths = <uint32_t*>get_data_pointer(output.lengths, sizeof(uint32_t))
        first_vertex = family.vertices.start
        for index in range(n_candidates):
            candidates[index] = first_vertex + index
        counts = []
        for first_vertex in family.first_vertices:
            n_previous_chains = enumeration.n_chains
            with nogil:
                self.visit_chain(1, first_vertex, NO_PARENT, 0, candidates, n_candidates)
            counts.append(enumeration.n_chains - n_previous_chains)
        return counts

    cdef int visit_chain(
        self, size_t depth, uint32_t vertex, uint32_t parent, int32_t parent_length,
        const uint32_t* candidates, size_t n_candidates,
    ) except -1 nogil:
        """Append `vertex` to the current chain of `depth - 1` vertices, and recurse if frequent."""
        cdef const ChainGraph* graph = &self.graph
        cdef const Cutoff* cutoff = &self.cutoff
        cdef Enumeration* enumeration = &self.enumeration
        cdef int32_t length = parent_length + get_vertex_length(graph, vertex)
        cdef uint64_t* state = self.states + depth * self.state_words
        cdef size_t chain = enumeration.n_chains, n_successors, index
        cdef uint32_t min_count
        if length > enumeration.max_length or chain > enumeration.max_chains:
            return 0
        append_vertex(
            graph, state - self.state_words, self.path[depth - 1], vertex,
            graph.n_words if enumeration.masks else graph.class_ends[0], state,
        )
        self.work += 8 + self.state_words // 4
        if count_samples(graph, state, 0) < enumeration.min_counts[length > cutoff.max_tie_length]:
            return 0
        self.path[depth] = vertex
        enumeration.n_chains += 1
        if enumeration.masks and chain < enumeration.max_chains:
            memcpy(
                enumeration.masks + chain * graph.n_words, state, graph.n_words * sizeof(uint64_t)
            )
            enumeration.parents[chain] = parent
            enumeration.vertices[chain] = vertex
            enumeration.lengths[chain] = length
        if enumeration.collects:
            self.collect_path(depth, length)
        if length > enumeration.max_parent_length or length == enumeration.max_length:
            return 0

        # Only a vertex that can follow this chain can follow one of its extensions.
        cdef uint32_t* successors = <uint32_t*>self.candidate_buffer.data + depth * graph.n_vertices
        min_count = enumeration.min_counts[length >= cutoff.max_tie_length]
        self.work += n_candidates * graph.class_ends[0] // 2
        n_successors = select_successors(
            graph, state, vertex, candidates, n_candidates, min_count, successors
        )
        for index in range(n_successors):
            self.visit_chain(
                depth + 1, successors[index], <uint32_t>chain, length, successors, n_successors
            )
        return 0

    cdef int collect_path(self, size_t depth, int32_t length) except -1 nogil:
        """Pass the current chain of `depth` vertices to the collector if it reaches the cutoff."""
        cdef const ChainGraph* graph = &self.graph
        cdef const uint64_t* mask = self.states + depth * self.state_words
        cdef int64_t own_count = count_samples(graph, mask, 0), margin
        cdef size_t class_index, position, offset, vertex, node = 0
        cdef bint must_exceed = length > self.cutoff.max_tie_length
        self.n_visited += 1
        for class_index in range(1, graph.n_classes):
            margin = (
                own_count * graph.class_sizes[class_index]
                - <int64_t>count_samples(graph, mask, class_index) * graph.class_sizes[0]
            )
            if margin < self.cutoff.min_margins[2 * class_index + must_exceed]:
                return 0
        reserve_nodes(self.nodes, length + 1)
        for position in range(1, depth + 1):
            vertex = self.path[position]
            for offset in range(graph.gene_offsets[vertex], graph.gene_offsets[vertex + 1]):
                node += 1
                self.nodes.extensions[node] = encode_extension(
                    graph.genes[offset], offset > graph.gene_offsets[vertex], graph.n_genes
                )
                self.nodes.parents[node] = <uint32_t>node - 1
        for class_index in range(graph.n_classes):
            self.nodes.counts[class_index * self.nodes.capacity + node] = count_samples(
                graph, mask, class_index
            )
        self.work += 50
        return self.collector.collect_nodes(self.nodes, length, node, node + 1)

    def load_chains(self, prefixes, suffixes):
        """Set the `Chains` of the trees for `join_trees`. The caller keeps them alive."""
        cdef size_t side
        for side, chains in ((PREFIX, prefixes), (SUFFIX, suffixes)):
            self.chain_parents[side] = <uint32_t*>get_data_pointer(chains.parents, sizeof(uint32_t))
            self.chain_vertices[side] = <uint32_t*>get_data_pointer(
                chains.vertices, sizeof(uint32_t)
            )

    def join_trees(
        self, prefix_trees, Buffer suffix_tree not None, size_t target, int64_t work_budget
    ):
        """Collect each concatenation of a prefix and a suffix that reaches the cutoff.

        `prefix_trees` has pairs of a last vertex and its tree, and the suffixes start at `target`.
        The result is incomplete if `work` increases by more than `work_budget`.
        """
        cdef int64_t max_work = self.work + work_budget
        cdef Buffer prefix_tree
        cdef size_t source
        self.descent.trees[SUFFIX] = suffix_tree.data
        for source, prefix_tree in prefix_trees:
            self.descent.trees[PREFIX] = prefix_tree.data
            self.start_descent(source, target)
            with nogil:
                while self.descent.n_tests and self.work <= max_work and not self.is_cancelled:
                    self.advance_descent()

    cdef void start_descent(self, size_t source, size_t target) noexcept nogil:
        compute_edge_bounds(&self.graph, source, target, self.edge_mask)
        copy_to_box_words(
            &self.graph, self.graph.n_classes, self.edge_mask, self.descent.edge_mask, 1
        )
        self.descent.split_nodes[0] = self.descent.other_boxes[0] = 0  # tests the two roots
        self.descent.n_tests = 1

    cdef int advance_descent(self) except -1 nogil:
        """Run one batch of tests, and collect the pairs of leaves that pass.

        The close classes prune nearly all that can be pruned. The others are tested only for a
        while after the descent has reached leaves, which shows that the close ones did not prune.
        """
        cdef Descent* descent = &self.descent
        cdef uint32_t[2 * MAX_BATCH_BOXES] chain_pairs
        cdef size_t capacity = descent.n_tests + MAX_BATCH_BOXES + NODE_WIDTH, index
        cdef size_t n_tests = min(descent.n_tests, BATCH_SIZE)
        descent.split_nodes = reserve_uint32(self.node_stack, capacity)
        descent.other_boxes = reserve_uint32(self.box_stack, capacity)
        descent.n_classes = self.graph.n_close_classes
        if self.n_full_batches:
            descent.n_classes = self.graph.n_classes
            self.n_full_batches -= 1
        for index in range(run_batch(descent, &self.cutoff, chain_pairs)):
            self.collect_pair(chain_pairs[2 * index + PREFIX], chain_pairs[2 * index + SUFFIX])
            self.n_full_batches = FULL_BATCHES_PER_LEAF_BATCH
        self.work += n_tests * (8 + self.graph.box_class_ends[descent.n_classes - 1]) // 3
        self.n_visited += n_tests * NODE_WIDTH
        return 0

    cdef int collect_pair(self, uint32_t prefix, uint32_t suffix) except -1 nogil:
        """Compute the exact support of the concatenation of two chains, and collect it."""
        cdef size_t depth = self.trace_chain(SUFFIX, suffix, self.trace_chain(PREFIX, prefix, 0))
        cdef size_t position
        cdef int32_t length = 0
        cdef uint64_t* state = self.states
        for position in range(1, depth + 1):
            append_vertex(
                &self.graph, state, self.path[position - 1], self.path[position],
                self.graph.n_words, state + self.state_words,
            )
            state += self.state_words
            length += get_vertex_length(&self.graph, self.path[position])
        self.work += depth * (8 + self.state_words // 4)
        if length <= self.cutoff.max_length:
            self.collect_path(depth, length)
        return 0

    cdef size_t trace_chain(self, size_t side, uint32_t chain, size_t depth) noexcept nogil:
        """Append a chain's vertices to the `depth` vertices in `path`; return the new depth."""
        cdef uint32_t ancestor = chain
        cdef size_t position
        while ancestor != NO_PARENT:
            depth += 1
            ancestor = self.chain_parents[side][ancestor]
        position = depth
        while chain != NO_PARENT:
            self.path[position] = self.chain_vertices[side][chain]
            chain = self.chain_parents[side][chain]
            position -= 1
        return depth
