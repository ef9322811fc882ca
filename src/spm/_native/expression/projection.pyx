"""The general projection for expression data. It never enumerates a sample's sequences.

Each expanded node has a slot: a bitmap of its S-candidates, a bitmap of its I-candidates, and its
prefix state. After the expansion, the bitmaps contain the node's frequent extensions.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from spm._native.common.bit_operations cimport find_lowest_bit, popcount
from spm._native.common.buffer cimport (
    Buffer, get_data_pointer, reserve_bytes, reserve_int64, reserve_uint64,
)
from spm._native.expression.backward_extension cimport InsertionQuery, has_insertion
from spm._native.expression.kernels cimport STATE_BLOCK_SIZE
from spm._native.expression.prefix_state cimport (
    AFTER, BEFORE, BESIDE, BESIDE_HIGHER, N_RELATIONS, RankTable, compute_extension_mask,
    extend_state, rank_t, write_support_flags, write_windows,
)
from spm._native.search.extensions cimport encode_extension, get_extension_item, is_i_extension
from spm._native.search.interfaces cimport Projection
from spm._native.search.node_stack cimport NodeStack, reserve_nodes

cdef enum:
    MAX_BATCH_NODES = 256
    MAX_BATCH_BYTES = 1 << 16  # of slots
    MAX_BATCH_WORK = 1 << 20
    MAX_COOCCURRENCE_WORK = 1 << 23  # a larger group has no co-occurrence table


cdef struct Batch:
    # The nodes that were last expanded at one depth.
    size_t slot_offset  # of the first node's slot, in bytes
    size_t start  # the first node
    size_t size  # the number of nodes


cdef struct ExpansionContext:
    RankTable ranks  # the current group
    size_t first_gene  # of the group
    size_t n_items  # in all groups
    size_t n_words  # per bitmap of genes
    size_t slot_size  # in bytes
    size_t state_offset  # in a slot, in bytes
    bint checks_closure  # if so, a node without candidates also needs its state
    const uint64_t* cooccurrences  # [gene][relation][word], or NULL
    const uint32_t* min_counts  # per class
    uint32_t* extensions  # of the NodeStack
    uint32_t* parents  # of the NodeStack
    uint32_t* counts  # of the NodeStack
    size_t capacity  # of the NodeStack
    size_t n_nodes  # the size of the NodeStack
    size_t n_tests  # the extensions that were counted


cdef inline void push_frequent_extensions(
    ExpansionContext* context, const rank_t* state, uint64_t* candidates, bint is_i_step,
    size_t node,
) noexcept nogil:
    """Push the frequent candidates and clear the others, without branching on which they are."""
    cdef const RankTable* ranks = &context.ranks
    cdef size_t n_nodes = context.n_nodes, word, gene, class_index, block
    cdef const rank_t* gene_ranks
    cdef uint64_t remaining, frequent_genes, is_frequent
    cdef uint32_t count
    for word in range(context.n_words):
        remaining, frequent_genes = candidates[word], 0
        context.n_tests += popcount(remaining)
        while remaining:
            gene = 64 * word + find_lowest_bit(remaining)
            gene_ranks = <const rank_t*>ranks.data + gene * ranks.n_blocks * 64
            is_frequent = block = 0
            for class_index in range(ranks.n_classes):
                count = 0
                while block < ranks.class_ends[class_index]:
                    count += popcount(compute_extension_mask(
                        state + block * STATE_BLOCK_SIZE, gene_ranks + block * 64, is_i_step
                    ))
                    block += 1
                context.counts[class_index * context.capacity + n_nodes] = count
                is_frequent |= count >= context.min_counts[class_index]
            context.extensions[n_nodes] = encode_extension(
                context.first_gene + gene, is_i_step, context.n_items
            )
            context.parents[n_nodes] = <uint32_t>node
            n_nodes += is_frequent
            frequent_genes |= is_frequent << (gene % 64)
            remaining &= remaining - 1
        candidates[word] = frequent_genes
    context.n_nodes = n_nodes


cdef inline bint prune_candidates(
    const ExpansionContext* context, const uint64_t* parent_bitmaps, size_t gene, bint is_i_step,
    uint64_t* bitmaps,
) noexcept nogil:
    """Keep the parent's frequent extensions that co-occur with `gene`; return whether any do."""
    cdef size_t n_words = context.n_words, table_row = N_RELATIONS * gene, word
    cdef uint64_t any_candidates = 0, s_candidates, i_candidates
    for word in range(n_words):
        s_candidates = parent_bitmaps[word]
        i_candidates = parent_bitmaps[is_i_step * n_words + word]
        if context.cooccurrences:
            s_candidates &= context.cooccurrences[(table_row + AFTER) * n_words + word]
            i_candidates &= context.cooccurrences[(table_row + BESIDE_HIGHER) * n_words + word]
        elif word < gene // 64:  # the genes of an itemset are in ascending order
            i_candidates = 0
        elif word == gene // 64:
            i_candidates &= <uint64_t>-2 << gene % 64
        bitmaps[word] = s_candidates
        bitmaps[n_words + word] = i_candidates
        any_candidates |= s_candidates | i_candidates
    return any_candidates != 0


cdef inline uint8_t* get_slot(
    const ExpansionContext* context, void* slots, Batch batch, size_t node
) noexcept nogil:
    return <uint8_t*>slots + batch.slot_offset + (node - batch.start) * context.slot_size


cdef inline size_t get_node_gene(const ExpansionContext* context, size_t node) noexcept nogil:
    """The index within the group of the node's last gene."""
    return get_extension_item(context.extensions[node], context.n_items) - context.first_gene


cdef void expand_batch(
    ExpansionContext* shared_context, rank_t* slots, size_t depth, Batch parents, Batch batch
) noexcept nogil:
    """The type of `slots` selects the rank width."""
    cdef ExpansionContext context = shared_context[0]  # a copy, which no store can alias
    cdef uint32_t[MAX_BATCH_NODES] inner_nodes
    cdef size_t n_inner_nodes = 0, index, node
    cdef const uint8_t* parent_slot
    cdef uint8_t* slot
    cdef rank_t* state
    if depth == 0:
        state = <rank_t*>(<uint8_t*>slots + context.state_offset)
        push_frequent_extensions(shared_context, state, <uint64_t*>slots, False, 0)
        return

    # Half of the nodes have no candidate. Filtering them first avoids a mispredicted branch each.
    for node in range(batch.start, batch.start + batch.size):
        inner_nodes[n_inner_nodes] = <uint32_t>node
        n_inner_nodes += context.checks_closure | prune_candidates(
            &context,
            <uint64_t*>get_slot(&context, slots, parents, context.parents[node]),
            get_node_gene(&context, node),
            is_i_extension(context.extensions[node], context.n_items),
            <uint64_t*>get_slot(&context, slots, batch, node),
        )
    for index in range(n_inner_nodes):
        node = inner_nodes[index]
        slot = get_slot(&context, slots, batch, node)
        parent_slot = get_slot(&context, slots, parents, context.parents[node])
        state = <rank_t*>(slot + context.state_offset)
        extend_state(
            &context.ranks, state, <const rank_t*>(parent_slot + context.state_offset),
            get_node_gene(&context, node),
            is_i_extension(context.extensions[node], context.n_items),
        )
        push_frequent_extensions(&context, state, <uint64_t*>slot, False, node)
        push_frequent_extensions(&context, state, <uint64_t*>slot + context.n_words, True, node)
    shared_context.n_nodes = context.n_nodes
    shared_context.n_tests = context.n_tests + 2 * n_inner_nodes


cdef inline void set_cooccurrence(
    uint64_t* table, size_t n_words, size_t gene, int relation, size_t other_gene
) noexcept nogil:
    cdef uint64_t* bitmap = table + (N_RELATIONS * gene + relation) * n_words
    bitmap[other_gene // 64] |= <uint64_t>1 << other_gene % 64


@cython.final
cdef class ExpressionProjection(Projection):
    """Implements the whole Projection interface, for any group size and rank width."""

    cdef object planes  # keeps `plane_data` alive
    cdef object class_ends  # keeps the RankTable's `class_ends` alive
    cdef const uint8_t* plane_data  # the ranks of all groups
    cdef size_t group_size  # genes per group
    cdef size_t rank_width  # bytes per rank: 1, 2 or 4
    cdef size_t state_size  # of a prefix state, in bytes
    cdef size_t work_per_test  # for counting one extension in all samples
    cdef ExpansionContext context  # of the current group

    cdef Buffer batches  # one Batch per depth
    cdef Buffer slots  # of those batches; in containment tests, one state per depth
    cdef Buffer cooccurrence_buffer  # owns the context's `cooccurrences`
    cdef Buffer suffix_state  # scratch memory of has_insertion
    cdef Buffer partial_counts  # scratch memory of has_insertion
    cdef NodeStack scratch_nodes  # scratch memory of compute_cooccurrences

    def __init__(self, planes, class_ends, group_size, n_samples, bint checks_closure):
        cdef RankTable* ranks = &self.context.ranks
        n_planes, n_genes, n_lanes = planes.shape
        self.n_items, self.n_samples, self.n_classes = n_genes, n_samples, len(class_ends)
        self.n_groups = (n_genes + group_size - 1) // group_size
        self.planes, self.class_ends = planes, class_ends
        self.group_size, self.rank_width = group_size, planes.itemsize
        self.plane_data = <uint8_t*>get_data_pointer(planes, self.rank_width)
        ranks[0] = RankTable(
            data=self.plane_data,
            plane_stride=n_genes * n_lanes if n_planes > 1 else 0,
            n_genes=n_genes,
            n_blocks=n_lanes // 64,
            n_classes=self.n_classes,
            class_ends=<uint32_t*>get_data_pointer(class_ends, sizeof(uint32_t)),
        )
        self.context.n_items, self.context.checks_closure = n_genes, checks_closure
        self.state_size = ranks.n_blocks * STATE_BLOCK_SIZE * self.rank_width
        self.work_per_test = 4 + ranks.n_blocks * self.rank_width * self.rank_width
        self.batches, self.slots, self.partial_counts = Buffer(), Buffer(), Buffer()
        self.cooccurrence_buffer, self.suffix_state = Buffer(), Buffer()
        self.scratch_nodes = NodeStack(self.n_classes)
        memset(reserve_bytes(self.slots, self.state_size), 0, self.state_size)

    cdef int initialize_group(self, Py_ssize_t group, const uint32_t* min_counts) except -1 nogil:
        cdef ExpansionContext* context = &self.context
        cdef size_t first_gene = group * self.group_size, gene
        cdef size_t n_genes = min(self.group_size, self.n_items - first_gene)
        cdef size_t work_per_node = n_genes * context.ranks.n_blocks * self.rank_width
        context.first_gene, context.ranks.n_genes = first_gene, n_genes
        context.ranks.data = (
            self.plane_data + first_gene * 64 * context.ranks.n_blocks * self.rank_width
        )
        context.n_words = (n_genes + 63) // 64
        context.state_offset = (2 * context.n_words * sizeof(uint64_t) + 63) // 64 * 64
        context.slot_size = context.state_offset + self.state_size
        context.cooccurrences = NULL
        # has_insertion expects the slots of a node's prefixes to be consecutive.
        self.batch_size = 1 if context.checks_closure else max(1, min(
            MAX_BATCH_NODES, MAX_BATCH_BYTES // context.slot_size, MAX_BATCH_WORK // work_per_node
        ))

        (<Batch*>reserve_bytes(self.batches, sizeof(Batch)))[0] = Batch(0, 0, 1)
        cdef uint64_t* root_candidates = <uint64_t*>reserve_bytes(self.slots, context.slot_size)
        memset(root_candidates, 0, context.slot_size)
        for gene in range(n_genes):
            root_candidates[gene // 64] |= <uint64_t>1 << gene % 64
        if n_genes * work_per_node <= MAX_COOCCURRENCE_WORK:
            self.compute_cooccurrences(self.scratch_nodes, min_counts)
        return 0

    cdef int compute_cooccurrences(
        self, NodeStack nodes, const uint32_t* min_counts
    ) except -1 nogil:
        """Expand each one-gene pattern, and record its children (the CMAP of CM-SPAM)."""
        cdef ExpansionContext* context = &self.context
        cdef size_t n_words = context.n_words, gene, other_gene
        cdef size_t table_words = context.ranks.n_genes * N_RELATIONS * n_words
        cdef uint64_t* table = reserve_uint64(self.cooccurrence_buffer, table_words)
        cdef Py_ssize_t child
        memset(table, 0, table_words * sizeof(uint64_t))
        for gene in range(context.ranks.n_genes):
            nodes.size, nodes.parents[0] = 1, 0
            nodes.extensions[0] = encode_extension(context.first_gene + gene, False, self.n_items)
            self.expand_nodes(nodes, 1, 0, 1, min_counts, True)
            for child in range(1, nodes.size):
                other_gene = get_node_gene(context, child)
                if is_i_extension(nodes.extensions[child], self.n_items):
                    set_cooccurrence(table, n_words, gene, BESIDE_HIGHER, other_gene)
                    set_cooccurrence(table, n_words, gene, BESIDE, other_gene)
                    set_cooccurrence(table, n_words, other_gene, BESIDE, gene)
                else:
                    set_cooccurrence(table, n_words, gene, AFTER, other_gene)
                    set_cooccurrence(table, n_words, other_gene, BEFORE, gene)
        context.cooccurrences = table
        return 0

    cdef Py_ssize_t expand_nodes(
        self, NodeStack nodes, Py_ssize_t depth, Py_ssize_t start, Py_ssize_t end,
        const uint32_t* min_counts, bint is_level_end,
    ) except -1 nogil:
        cdef ExpansionContext* context = &self.context
        cdef Batch* batches = <Batch*>reserve_bytes(self.batches, (depth + 1) * sizeof(Batch))
        cdef Batch parents = batches[max(depth - 1, 0)]
        cdef Batch batch = Batch(
            slot_offset=parents.slot_offset + parents.size * context.slot_size,
            start=start,
            size=min(end - start, self.batch_size),
        )
        cdef void* slots = reserve_bytes(
            self.slots, batch.slot_offset + batch.size * context.slot_size
        )
        if depth:
            batches[depth] = batch
        reserve_nodes(nodes, 2 * context.ranks.n_genes * batch.size + 1)
        context.extensions, context.parents = nodes.extensions, nodes.parents
        context.counts, context.capacity = nodes.counts, nodes.capacity
        context.n_nodes, context.min_counts, context.n_tests = nodes.size, min_counts, 0
        if self.rank_width == 1:
            expand_batch(context, <uint8_t*>slots, depth, parents, batch)
        elif self.rank_width == 2:
            expand_batch(context, <uint16_t*>slots, depth, parents, batch)
        else:
            expand_batch(context, <uint32_t*>slots, depth, parents, batch)
        nodes.size = context.n_nodes
        self.work += batch.size * context.n_words + context.n_tests * self.work_per_test // 2
        return start + batch.size

    cdef int has_backward_extension(
        self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth, uint32_t min_count
    ) except -1 nogil:
        return self.test_insertions(nodes.trace_path(node, depth), depth, min_count, False)

    cdef int backscan(self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth) except -1 nogil:
        return self.test_insertions(nodes.trace_path(node, depth), depth, nodes.counts[node], True)

    cdef int test_insertions(
        self, const uint32_t* path, Py_ssize_t length, uint32_t min_count, bint is_backscan
    ) except -1 nogil:
        cdef ExpansionContext* context = &self.context
        if not context.checks_closure:
            with gil:
                raise RuntimeError("The closure tests require checks_closure=True.")
        cdef InsertionQuery query = InsertionQuery(
            ranks=&context.ranks,
            path=path,
            length=length,
            first_gene=context.first_gene,
            n_items=context.n_items,
            n_words=context.n_words,
            cooccurrences=context.cooccurrences,
            slots=self.slots.data,
            slot_size=context.slot_size,
            state_offset=context.state_offset,
            min_count=min_count,
            min_partial_counts=reserve_int64(self.partial_counts, context.ranks.n_blocks),
            is_backscan=is_backscan,
            n_tests=0,
        )
        cdef void* suffix = reserve_bytes(self.suffix_state, self.state_size)
        cdef bint result
        if self.rank_width == 1:
            result = has_insertion(&query, <uint8_t*>suffix)
        elif self.rank_width == 2:
            result = has_insertion(&query, <uint16_t*>suffix)
        else:
            result = has_insertion(&query, <uint32_t*>suffix)
        self.work += query.n_tests * self.work_per_test
        return result

    cdef int project_prefix(
        self, Py_ssize_t source_depth, Py_ssize_t target_depth, uint32_t extension
    ) except -1 nogil:
        cdef const RankTable* ranks = &self.context.ranks
        cdef uint8_t* states = <uint8_t*>reserve_bytes(
            self.slots, (source_depth + 2) * self.state_size
        )
        cdef uint8_t* state = states + source_depth * self.state_size
        cdef uint8_t* next_state = state + self.state_size
        cdef size_t gene = get_extension_item(extension, self.n_items)
        cdef bint is_i_step = is_i_extension(extension, self.n_items)
        if self.rank_width == 1:
            extend_state(ranks, next_state, state, gene, is_i_step)
        elif self.rank_width == 2:
            extend_state(ranks, <uint16_t*>next_state, <uint16_t*>state, gene, is_i_step)
        else:
            extend_state(ranks, <uint32_t*>next_state, <uint32_t*>state, gene, is_i_step)
        if target_depth == source_depth:
            memcpy(state, next_state, self.state_size)
        return 0

    cdef int mark_supporting_samples(self, Py_ssize_t depth, uint8_t* is_supported) except -1 nogil:
        cdef const uint8_t* state = self.slots.data + depth * self.state_size
        if self.rank_width == 1:
            write_support_flags(state, self.n_samples, is_supported)
        elif self.rank_width == 2:
            write_support_flags(<const uint16_t*>state, self.n_samples, is_supported)
        else:
            write_support_flags(<const uint32_t*>state, self.n_samples, is_supported)
        return 0

    cdef int find_embeddings(
        self, const uint32_t* path, Py_ssize_t length, Py_ssize_t n_itemsets, int64_t* output
    ) except -1 nogil:
        """The sequence of a match is the gene group, and its positions are windows."""
        cdef Py_ssize_t stride = 1 + n_itemsets, column = 0, position, sample
        cdef const uint8_t* state
        for position in range(length):
            column += not is_i_extension(path[position], self.n_items)
            self.project_prefix(min(position, 1), 1, path[position])
            state = self.slots.data + self.state_size
            if self.rank_width == 1:
                write_windows(state, self.n_samples, output + column, stride)
            elif self.rank_width == 2:
                write_windows(<const uint16_t*>state, self.n_samples, output + column, stride)
            else:
                write_windows(<const uint32_t*>state, self.n_samples, output + column, stride)
        for sample in range(self.n_samples):
            if output[sample * stride + n_itemsets] >= 0:
                output[sample * stride] = path[0] // self.group_size
        return 0
