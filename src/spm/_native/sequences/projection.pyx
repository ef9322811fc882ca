"""The general projection for ordinary sequences, on position bitmaps.

A prefix is a pseudo-projection: a list of mask words (kernels.pxd) into a ProjectedDatabase.
Expanding a node takes three steps:

1. `project_node` derives its masks from those of its parent (prefix_projection.pxi).
2. `push_children` counts the items under the masks, and pushes the frequent extensions.
3. If the masks have become sparse, `materialize_projection` copies them into a smaller database.

docs/architecture-sequences.md has a worked example.
"""

include "prefix_projection.pxi"

cimport cython
from libc.stdint cimport UINT32_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from spm._native.common.buffer cimport Buffer, release_buffer, reserve_bytes, reserve_uint32
from spm._native.common.sorting cimport sort_unique_values
from spm._native.search.extensions cimport encode_extension, get_extension_item, is_i_extension
from spm._native.search.node_stack cimport NodeStack, reserve_nodes
from spm._native.sequences.backward_extension cimport BackwardExtensionChecker
from spm._native.sequences.bitmap_compaction cimport copy_bitmaps
from spm._native.sequences.cost_model cimport should_materialize_projection
from spm._native.sequences.forced_items cimport NO_ITEM, find_forced_item, retain_i_extensions
from spm._native.sequences.kernels cimport (
    ITEM_BLOCK_SIZE, PREFIX_END_MASK, S_EXTENSION_MASK, SUFFIX_MASK, CountRequest, ItemSelection,
    MaskWord, count_bitmap_support,
)
from spm._native.sequences.projected_database cimport ProjectedDatabase, get_item_bitmaps
from spm._native.sequences.sibling_counts cimport (
    CandidateFilter, CountedChild, IndexRange, find_uncle, list_candidates,
)
from spm._native.sequences.support_counter cimport SupportCounter, is_frequent
from spm._native.sequences.token_ranges cimport TokenSource
from spm._native.sequences.tokens cimport ITEM_SHIFT

cdef enum:
    # `count_siblings` ends early at either limit.
    MAX_COUNTED_CHILDREN = 1 << 20  # of all depths
    MAX_SIBLING_WORK = 1 << 28


cdef struct SiblingGroup:
    # The nodes at one depth of the current path.
    IndexRange nodes  # all children of one parent
    IndexRange counted_nodes  # those whose children are in `counted_children`
    size_t counted_children_end  # where the entries of the next depth start


@cython.final
cdef class SequenceProjection(PrefixProjection):
    cdef bint uses_backscan  # see Query
    cdef bint omits_forced_item  # of the last expanded node; see forced_items.pxd
    cdef BackwardExtensionChecker closure_checker  # scans the tokens of `root`
    cdef SupportCounter token_counter  # counts in databases with occurrence lists
    cdef Buffer bitmap_counts  # uint32 [class][item]: the counts in a database with bitmaps
    cdef Buffer node_items  # uint32 per node: its last item, local to its parent's database
    cdef Buffer token_map  # uint32 per item code, for a copy; all 0 between copies

    cdef bint counts_siblings_first  # see sibling_counts.pxd
    cdef Buffer groups  # SiblingGroup per depth
    cdef Buffer counted_children  # CountedChild: those of each depth in turn
    cdef Buffer child_ranges  # IndexRange per counted node: its entries of `counted_children`
    cdef Buffer extension_flags  # owns CandidateFilter.is_allowed

    def __init__(self, stream, query, class_ends, time_windows):
        super().__init__(stream, query, class_ends, time_windows, query.checks_closure)
        self.uses_backscan = query.uses_backscan
        # A closure test reads the state of the node that was counted last.
        self.counts_siblings_first = self.n_classes == 1 and not (
            self.has_gap_constraint or self.tracks_samples
        )
        self.token_counter = SupportCounter(self.n_items, self.n_classes)
        self.closure_checker = BackwardExtensionChecker(
            self.has_itemsets, self.has_multiple_sequences
        )
        self.bitmap_counts, self.node_items, self.token_map = Buffer(), Buffer(), Buffer()
        self.groups, self.counted_children, self.child_ranges = Buffer(), Buffer(), Buffer()
        self.extension_flags = Buffer()
        memset(reserve_bytes(self.extension_flags, 2 * self.n_items), 0, 2 * self.n_items)

    cdef int initialize_group(self, Py_ssize_t group, const uint32_t* min_counts) except -1 nogil:
        cdef uint32_t* items = reserve_uint32(self.scratch, self.n_items)
        cdef size_t n_items = self.token_counter.find_frequent_items(
            &self.source, SUFFIX_MASK, 0, min_counts, items
        )
        self.build_root(items, n_items)
        memset(reserve_uint32(self.token_map, n_items + 1), 0, (n_items + 1) * sizeof(uint32_t))
        if self.tracks_samples:
            self.closure_checker.index_samples(
                <uint32_t*>self.root.tokens.data, self.root.n_tokens, self.n_samples, n_items
            )
        elif self.root.has_bitmaps:
            release_buffer(self.root.tokens)
        return 0

    cdef Py_ssize_t expand_nodes(
        self, NodeStack nodes, Py_ssize_t depth, Py_ssize_t start, Py_ssize_t end,
        const uint32_t* min_counts, bint is_level_end,
    ) except -1 nogil:
        """Expand only `start`, because each depth stores one state."""
        cdef PrefixState* state = self.reserve_state(depth)
        cdef SiblingGroup* group = (
            <SiblingGroup*>reserve_bytes(self.groups, (depth + 2) * sizeof(SiblingGroup)) + depth
        )
        cdef size_t first_child = nodes.size
        # The last child overwrites its parent, so that a long path needs no quadratic memory.
        cdef bint overwrites_parent = is_level_end and start + 1 == end and depth > 1
        if depth == 0:
            memset(group, 0, sizeof(SiblingGroup))
            self.push_children(state, nodes, start, NULL, NULL, min_counts)
        elif self.counts_siblings_first:
            if not group.counted_nodes.start <= <size_t>start < group.counted_nodes.end:
                self.count_siblings(state, group, nodes, start, end, min_counts)
            self.push_counted_children(nodes, start, min_counts[0])
            if <size_t>nodes.size > first_child:
                self.project_node(state, nodes, start, overwrites_parent)
                self.materialize_if_sparse(state, nodes, start, first_child, min_counts)
        # min_counts can increase after a node is pushed.
        elif is_frequent(nodes.counts + start, nodes.capacity, self.n_classes, min_counts):
            self.project_node(state, nodes, start, overwrites_parent)
            self.expand_projected_node(state, nodes, start, min_counts)
        group[1] = SiblingGroup(IndexRange(first_child, nodes.size), IndexRange(0, 0), 0)
        return start + 1

    cdef inline int project_node(
        self, PrefixState* state, NodeStack nodes, size_t node, bint overwrites_parent
    ) except -1 nogil:
        self.project_child(
            <ProjectedDatabase>(state - 1).database, state, (<uint32_t*>self.node_items.data)[node],
            is_i_extension(nodes.extensions[node], self.n_items), overwrites_parent,
        )
        state.support = nodes.counts[node]
        return 0

    cdef int expand_projected_node(
        self, PrefixState* state, NodeStack nodes, size_t node, const uint32_t* min_counts
    ) except -1 nogil:
        cdef uint32_t forced_item = NO_ITEM
        cdef size_t first_child = nodes.size
        if self.uses_backscan and self.has_itemsets:
            forced_item = find_forced_item(
                <ProjectedDatabase>state.database, self.get_words(state), state.n_words, nodes,
                node, self.n_items, &self.work,
            )
            self.omits_forced_item = (
                forced_item < get_extension_item(nodes.extensions[node], self.n_items)
            )
        if not self.omits_forced_item:
            self.push_children(state, nodes, node, NULL, NULL, min_counts)
            self.materialize_if_sparse(state, nodes, node, first_child, min_counts)
        if forced_item != NO_ITEM:
            retain_i_extensions(
                nodes, <uint32_t*>self.node_items.data, first_child, forced_item, self.n_items
            )
        return 0

    # Counting

    cdef int count_siblings(
        self, PrefixState* state, SiblingGroup* group, NodeStack nodes, size_t start, size_t end,
        const uint32_t* min_counts,
    ) except -1 nogil:
        """Store the children of the nodes from `start` on in `counted_children`."""
        cdef IndexRange* child_ranges = <IndexRange*>reserve_bytes(
            self.child_ranges, end * sizeof(IndexRange)
        )
        cdef IndexRange uncles = (group - 1).counted_nodes
        cdef size_t size = (group - 1).counted_children_end, first_child = nodes.size
        cdef size_t node = start, uncle, child
        cdef int64_t max_work = self.work + MAX_SIBLING_WORK
        cdef CountedChild* children = <CountedChild*>self.counted_children.data
        cdef CandidateFilter candidate_filter
        if min_counts[0] == 1:  # the start of a top-k search, whose threshold is about to rise
            end = start + 1
        for node in range(start, end):
            candidate_filter = CandidateFilter(NULL, 0, self.extension_flags.data)
            uncle = find_uncle(nodes, node, uncles, self.n_items)
            if uncle != uncles.end:
                candidate_filter.children = children + child_ranges[uncle].start
                candidate_filter.n_children = child_ranges[uncle].end - child_ranges[uncle].start
            if nodes.counts[node] >= min_counts[0] and (
                uncle == uncles.end or candidate_filter.n_children
            ):
                self.project_node(state, nodes, node, False)
                self.push_children(state, nodes, node, &group.nodes, &candidate_filter, min_counts)
            child_ranges[node] = IndexRange(size, size + nodes.size - first_child)
            children = <CountedChild*>reserve_bytes(
                self.counted_children, child_ranges[node].end * sizeof(CountedChild)
            )
            for child in range(first_child, <size_t>nodes.size):
                children[size] = CountedChild(
                    nodes.extensions[child], (<uint32_t*>self.node_items.data)[child],
                    nodes.counts[child],
                )
                size += 1
            nodes.size = first_child
            if size > MAX_COUNTED_CHILDREN or self.work > max_work:
                break
        group.counted_nodes, group.counted_children_end = IndexRange(start, node + 1), size
        return 0

    cdef int push_counted_children(
        self, NodeStack nodes, size_t node, uint32_t min_count
    ) except -1 nogil:
        cdef IndexRange entries = (<IndexRange*>self.child_ranges.data)[node]
        cdef const CountedChild* children = <CountedChild*>self.counted_children.data
        cdef size_t n_children = entries.end - entries.start, i
        cdef uint32_t* node_items = reserve_uint32(self.node_items, nodes.size + n_children)
        reserve_nodes(nodes, n_children)
        for i in range(entries.start, entries.end):
            nodes.extensions[nodes.size] = children[i].extension
            nodes.counts[nodes.size] = children[i].count
            nodes.parents[nodes.size], node_items[nodes.size] = <uint32_t>node, children[i].item
            nodes.size += children[i].count >= min_count
        self.work += 20 + n_children
        return 0

    cdef int push_children(
        self, const PrefixState* state, NodeStack nodes, size_t node, const IndexRange* siblings,
        const CandidateFilter* candidate_filter, const uint32_t* min_counts,
    ) except -1 nogil:
        """Push the frequent S-extensions, then I-extensions. Without `siblings`, count any item."""
        cdef size_t n_items = (<ProjectedDatabase>state.database).n_items
        cdef uint32_t* node_items = reserve_uint32(self.node_items, nodes.size + 2 * n_items + 1)
        cdef uint32_t* candidates = reserve_uint32(self.scratch, n_items + 1)
        cdef ItemSelection selection
        cdef size_t n_candidates
        cdef int is_i_step
        reserve_nodes(nodes, 2 * n_items)
        for is_i_step in range(2 if self.has_itemsets and node else 1):
            selection = ItemSelection(NULL, node_items[node] + 1 if is_i_step else 0, n_items)
            if siblings and (<ProjectedDatabase>state.database).has_bitmaps:
                n_candidates = list_candidates(
                    nodes, node_items, node, siblings[0], is_i_step, candidate_filter,
                    self.n_items, candidates,
                )
                if 4 * n_candidates < 3 * (selection.end - selection.start):  # gathers are slower
                    selection = ItemSelection(candidates, 0, n_candidates)
            self.push_extensions(
                <ProjectedDatabase>state.database, state, nodes, node, is_i_step, selection,
                min_counts,
            )
        return 0

    cdef inline int push_extensions(
        self, ProjectedDatabase database, const PrefixState* state, NodeStack nodes, size_t node,
        bint is_i_step, ItemSelection selection, const uint32_t* min_counts,
    ) except -1 nogil:
        cdef uint32_t* node_items = <uint32_t*>self.node_items.data
        cdef const uint32_t* source_items = <uint32_t*>database.source_items.data
        cdef size_t first_child = nodes.size, stride = self.token_counter.stride
        cdef size_t child, item, class_index
        cdef const uint32_t* counts = self.token_counter.counts
        nodes.size += self.find_frequent_items(
            database, state, PREFIX_END_MASK if is_i_step else S_EXTENSION_MASK, selection,
            min_counts, node_items + first_child,
        )
        if database.has_bitmaps:
            counts, stride = <uint32_t*>self.bitmap_counts.data, database.stride
        for child in range(first_child, <size_t>nodes.size):
            item = node_items[child]
            nodes.extensions[child] = encode_extension(source_items[item], is_i_step, self.n_items)
            nodes.parents[child] = <uint32_t>node
            for class_index in range(<size_t>self.n_classes):
                nodes.counts[class_index * nodes.capacity + child] = (
                    counts[class_index * stride + item]
                )
        return 0

    cdef Py_ssize_t find_frequent_items(
        self, ProjectedDatabase database, const PrefixState* state, int mask_type,
        ItemSelection selection, const uint32_t* min_counts, uint32_t* frequent_items,
    ) except -1 nogil:
        """Write the selected local items that are frequent under a mask.

        Returns their number. The counts remain in `bitmap_counts` or in `token_counter`.
        """
        cdef const MaskWord* words = self.get_words(state)
        cdef const uint32_t* class_ends = <uint32_t*>database.class_ends.data
        cdef size_t n_words = state.n_words, stride = database.stride, n_classes = self.n_classes
        cdef size_t n_frequent = 0, class_start = 0, class_end, class_index, item, i
        cdef TokenSource source
        if not database.has_bitmaps:
            source = database.select_tokens(words, n_words)
            n_frequent = self.token_counter.find_frequent_items(
                &source, mask_type, selection.start, min_counts, frequent_items
            )
            self.work += n_words + self.token_counter.n_scanned_tokens
            return n_frequent

        cdef uint32_t* counts = reserve_uint32(self.bitmap_counts, n_classes * stride)
        cdef CountRequest request = CountRequest(
            words=words,
            n_words=0,
            mask_type=mask_type,
            item_bitmaps=get_item_bitmaps(database),
            stride=stride,
            sample_carry_masks=<uint64_t*>database.sample_carry_masks.data,
            # With several classes, an item that is frequent in one needs exact counts in all.
            max_misses=<int64_t>state.support - min_counts[0] if n_classes == 1 else UINT32_MAX,
        )
        for class_index in range(n_classes):
            class_end = n_words if class_index + 1 == n_classes else class_start
            while class_end < n_words and words[class_end].index < class_ends[class_index]:
                class_end += 1
            request.words, request.n_words = words + class_start, class_end - class_start
            count_bitmap_support(request, selection, counts + class_index * stride)
            class_start = class_end
        for i in range(selection.start, selection.end):
            item = selection.items[i] if selection.items else i
            frequent_items[n_frequent] = <uint32_t>item
            n_frequent += is_frequent(counts + item, stride, n_classes, min_counts)
        self.work += (1 + n_words // ITEM_BLOCK_SIZE) * (selection.end - selection.start + 4)
        return n_frequent

    # Materialization

    cdef inline int materialize_if_sparse(
        self, PrefixState* state, NodeStack nodes, size_t node, size_t first_child,
        const uint32_t* min_counts,
    ) except -1 nogil:
        if <size_t>nodes.size == first_child or not should_materialize_projection(
            <ProjectedDatabase>state.database, self.get_words(state), state.n_words, nodes, node,
            first_child, min_counts, self.has_gap_constraint, self.counts_siblings_first,
        ):
            return 0
        if (<ProjectedDatabase>state.database).child_database is None:
            with gil:
                (<ProjectedDatabase>state.database).child_database = ProjectedDatabase()
        return self.materialize_projection(
            <ProjectedDatabase>state.database, (<ProjectedDatabase>state.database).child_database,
            state, first_child, nodes.size, min_counts,
        )

    cdef int materialize_projection(
        self, ProjectedDatabase parent, ProjectedDatabase child, PrefixState* state,
        size_t first_child, size_t children_end, const uint32_t* min_counts,
    ) except -1 nogil:
        """Copy a prefix into `child`, and renumber the items of its child nodes."""
        cdef MaskWord* words = self.get_words(state)
        cdef uint32_t* token_map = <uint32_t*>self.token_map.data
        cdef uint32_t* node_items = <uint32_t*>self.node_items.data
        cdef uint32_t* items = reserve_uint32(self.scratch, 2 * parent.n_items + 1)
        cdef size_t n_items = children_end - first_child, i
        cdef TokenSource source
        if self.has_gap_constraint:  # an item that is too distant now can extend a descendant
            n_items = self.find_frequent_items(
                parent, state, SUFFIX_MASK, ItemSelection(NULL, 0, parent.n_items), min_counts,
                items,
            )
        else:
            memcpy(items, node_items + first_child, n_items * sizeof(uint32_t))
            n_items = sort_unique_values(items, n_items)
        fill_token_map(token_map, items, n_items)
        for i in range(first_child, children_end):
            node_items[i] = (token_map[node_items[i] + 1] >> ITEM_SHIFT) - 1

        child.n_items = n_items
        cdef uint32_t* source_items = reserve_uint32(child.source_items, n_items)
        for i in range(n_items):
            source_items[i] = (<uint32_t*>parent.source_items.data)[items[i]]
        if self.tracks_samples:
            parent.list_source_samples(
                words, state.n_words, reserve_uint32(child.source_samples, self.n_samples)
            )
        if self.time_windows:
            child.copy_source_positions(parent, words, state.n_words)
            self.work += 32 * state.n_words
        if parent.has_bitmaps:
            copy_bitmaps(parent, child, words, state.n_words, items, self.retained_flags)
            self.work += state.n_words * (8 + n_items // 2)
        else:
            source = parent.select_tokens(words, state.n_words)
            child.copy_tokens(&source, parent.n_tokens, token_map, self.retained_flags)
            child.build_index(words)
            self.work += 4 * child.n_tokens
        for i in range(n_items):
            token_map[items[i] + 1] = 0
        state.database, state.n_words = <void*>child, child.n_words
        return 0

    # Closed and maximal patterns

    cdef int has_backward_extension(
        self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth, uint32_t min_count
    ) except -1 nogil:
        return self.check_insertions(nodes, node, depth, min_count, False)

    cdef int backscan(self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth) except -1 nogil:
        return self.check_insertions(nodes, node, depth, nodes.counts[node], True)

    cdef int check_insertions(
        self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth, uint32_t min_count,
        bint is_backscan,
    ) except -1 nogil:
        if self.omits_forced_item:
            return True
        cdef size_t n_samples = self.list_samples(depth)
        cdef int can_insert = self.closure_checker.has_backward_extension(
            nodes.trace_path(node, depth), depth, self.n_items, <uint32_t*>self.root_token_map.data,
            <uint32_t*>self.scratch.data, n_samples, min_count, is_backscan,
        )
        self.work += self.closure_checker.work
        return can_insert
