"""A faster projection for frequent patterns of single-item sequences, one per sample, without gaps.

Only the earliest embedding matters there, so a projected database is one suffix per sample. Near
the root, where many items are frequent, suffixes are copied and scanned (suffix_lists.pxd). Once
few are left, the whole subtree is mined from an occurrence table (table_search.pxd).
"""

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from spm._native.common.buffer cimport Buffer, get_data_pointer, reserve_bytes, reserve_uint32
from spm._native.search.interfaces cimport Projection
from spm._native.search.node_stack cimport NodeStack, reserve_nodes
from spm._native.sequences.occurrence_table cimport MAX_WIDE_LENGTH, build_table, count_chunks
from spm._native.sequences.suffix_lists cimport (
    COPY_BLOCK_SIZE, TOKEN_BLOCK_SIZE, Suffix, concatenate_suffixes, convert_source_tokens,
    deliver_suffixes, filter_tokens, find_frequent_items, get_token_limit, project_suffixes,
)
from spm._native.sequences.table_search cimport (
    MAX_TABLE_ITEMS, NO_CURSORS, TableNode, TableSearch, expand_siblings,
)

MAX_SAMPLE_LENGTH = MAX_WIDE_LENGTH  # a longer sample fits no table, so each node would scan it

cdef enum:
    MAX_BATCH_WORK = 10_000  # a batch ends at the next node or sibling group after this much work
    MAX_BATCH_NODES = 64  # a table batch also ends with the group that reaches this size
    STACK_WORDS_PER_TOKEN = 16  # max_stack_size is this ratio to the source tokens,
    MIN_STACK_WORDS = 1 << 16  # plus this constant
    MIN_TABLE_STACK_CHUNKS = 1 << 18  # the constant term of max_table_stack_size
    MAX_STACK_NODES = 1 << 20  # beyond it, a table batch has one node
    MAX_SMALL_TABLE_LANES = 1 << 22  # in the first rows of all items
    SUFFIX_WORDS = 2  # the size of a Suffix in uint32


cdef enum Layout:
    # How a prefix's projected database is stored, and so how its children are projected.
    PENDING  # concatenated in `suffix_tokens`; the first child selects one of the other layouts
    DELIVERED  # its own tokens, and a suffix list for each child
    DELIVERED_WITH_TABLE  # also a table; the lists count the children, and it their descendants
    SHARED  # a suffix list into an ancestor's tokens, which each child scans
    TABLE  # cursors into an occurrence table; see TableNode


cdef struct PrefixState:
    # The prefix, or with TABLE the batch, at one depth of the current path.
    # Fields named *_offset index `stack`.
    Layout layout  # selects the fields below
    size_t first_child  # the node index of its first child
    size_t n_children  # at least 1
    size_t stack_top  # the end of this prefix's data, where its child's starts
    size_t table_stack_top  # the same in the table stack, if it has a table
    size_t list_offset  # its suffix list; DELIVERED: the lists of all its children
    size_t list_size  # entries of its own list
    size_t first_item_node  # local item i is the extension of this node plus i
    size_t n_items  # local items
    size_t tokens_offset  # not TABLE: the tokens that its suffixes refer to
    size_t index_offset  # DELIVERED: the start of each child's list
    size_t batch_start  # TABLE: the first node of the batch
    size_t batch_end  # TABLE: the end of the batch, which is empty for the table's own prefix


@cython.final
cdef class SingleItemProjection(Projection):
    cdef object source_tokens  # uint32, in the format of tokens.pxd
    cdef const uint32_t* source  # their data
    cdef size_t n_source_tokens  # their number
    cdef Buffer states  # PrefixState per depth
    cdef Buffer stack  # uint32: the data of each depth in turn
    cdef size_t max_stack_size  # beyond it, the projection saves memory instead of time
    cdef Buffer node_items  # uint32 per node: its last item, as its parent numbers items
    cdef Buffer suffix_tokens  # uint32: the concatenated suffixes of the last scanned prefix
    cdef size_t n_suffix_tokens  # their number
    cdef Buffer token_scratch  # uint32 per token value: a histogram or a map; all 0 between uses
    cdef Buffer table_nodes  # TableNode per node
    cdef TableSearch table_search  # for the one subtree that uses a table
    cdef Buffer table_storage  # owns its table stack
    cdef size_t max_table_stack_size  # beyond it, a batch has one node
    cdef Buffer table_scratch  # used while a table is built or compacted
    cdef Buffer candidates  # owns `candidates` and `candidate_counts` of `table_search`

    def __init__(self, stream):
        self.n_items, self.n_samples = stream.n_items, stream.n_samples
        self.n_classes = self.n_groups = 1
        self.source_tokens, self.n_source_tokens = stream.tokens, len(stream.tokens)
        self.source = <uint32_t*>get_data_pointer(stream.tokens, sizeof(uint32_t))
        self.max_stack_size = MIN_STACK_WORDS + STACK_WORDS_PER_TOKEN * self.n_source_tokens
        self.states, self.node_items, self.table_nodes = Buffer(), Buffer(), Buffer()
        self.token_scratch, self.candidates = Buffer(), Buffer()
        self.stack, self.suffix_tokens = Buffer(is_dense=True), Buffer(is_dense=True)
        self.table_storage, self.table_scratch = Buffer(is_dense=True), Buffer(is_dense=True)

    cdef int initialize_group(self, Py_ssize_t group, const uint32_t* min_counts) except -1 nogil:
        cdef size_t n_values = get_token_limit(self.n_items)
        cdef uint32_t* scratch = reserve_uint32(self.token_scratch, n_values)
        self.n_suffix_tokens = convert_source_tokens(
            self.source, self.n_source_tokens, self.n_samples, self.n_items, scratch,
            reserve_uint32(
                self.suffix_tokens, self.n_source_tokens + self.n_samples + 2 * COPY_BLOCK_SIZE
            ),
        )
        memset(scratch, 0, n_values * sizeof(uint32_t))
        self.work += 2 * self.n_suffix_tokens
        return 0

    cdef Py_ssize_t expand_nodes(
        self, NodeStack nodes, Py_ssize_t depth, Py_ssize_t start, Py_ssize_t end,
        const uint32_t* min_counts, bint is_level_end,
    ) except -1 nogil:
        """With suffix lists each depth stores one prefix, so a node with children ends a batch."""
        cdef PrefixState* state = (
            <PrefixState*>reserve_bytes(self.states, (depth + 1) * sizeof(PrefixState)) + depth
        )
        cdef PrefixState* parent = state - 1
        cdef Py_ssize_t first_child = nodes.size, node = start
        cdef size_t max_work = self.work + MAX_BATCH_WORK
        if depth == 0:
            memset(state, 0, sizeof(PrefixState))
            state.n_items = self.n_items
            self.push_scanned_children(state, nodes, node, min_counts[0])
            return start + 1
        if parent.layout == PENDING:
            self.select_layout(parent, nodes)
        if parent.layout == TABLE:
            return self.expand_table_batch(parent, state, nodes, start, end, min_counts[0])
        if parent.layout == DELIVERED_WITH_TABLE:
            return self.scan_table_batch(parent, state, nodes, start, end, min_counts[0])
        while node < end and nodes.size == first_child and <size_t>self.work < max_work:
            if nodes.counts[node] >= min_counts[0]:  # min_counts can increase after a push
                self.project_suffix_list(parent, state, nodes, node)
                self.push_scanned_children(state, nodes, node, min_counts[0])
            node += 1
        return node

    # Suffix lists

    cdef int project_suffix_list(
        self, const PrefixState* parent, PrefixState* state, NodeStack nodes, size_t node
    ) except -1 nogil:
        """Compute the suffix list of `node`, and concatenate its suffixes in `suffix_tokens`."""
        cdef uint32_t* stack = <uint32_t*>self.stack.data
        cdef size_t child_index = node - parent.first_child
        state[0] = parent[0]
        state.list_size = nodes.counts[node]
        if parent.layout != SHARED:
            state.list_offset += SUFFIX_WORDS * <size_t>stack[parent.index_offset + child_index + 1]
        else:
            state.list_offset = parent.stack_top
            state.stack_top += SUFFIX_WORDS * state.list_size
            stack = reserve_uint32(self.stack, state.stack_top)
            self.work += project_suffixes(
                stack + parent.tokens_offset, <Suffix*>(stack + parent.list_offset),
                parent.list_size, (<uint32_t*>self.node_items.data)[node],
                <Suffix*>(stack + state.list_offset),
            )
        self.n_suffix_tokens = concatenate_suffixes(
            stack + state.tokens_offset, <Suffix*>(stack + state.list_offset), state.list_size,
            <uint32_t*>self.suffix_tokens.data,
        )
        self.work += 2 * state.list_size
        return 0

    cdef int push_scanned_children(
        self, PrefixState* state, NodeStack nodes, size_t node, uint32_t min_count
    ) except -1 nogil:
        """Count the items in `suffix_tokens`, and push the frequent ones."""
        cdef size_t first_child = nodes.size, child
        cdef uint32_t* node_items = reserve_uint32(self.node_items, first_child + state.n_items + 1)
        reserve_nodes(nodes, state.n_items + 1)
        state.layout, state.first_child = PENDING, first_child
        state.n_children = find_frequent_items(
            <uint32_t*>self.suffix_tokens.data, self.n_suffix_tokens, state.n_items, min_count,
            <uint32_t*>self.token_scratch.data, node_items + first_child,
            nodes.counts + first_child,
        )
        nodes.size += state.n_children
        for child in range(first_child, <size_t>nodes.size):
            nodes.parents[child] = <uint32_t>node
            # The root's items are those of the database, and an S-extension equals its item.
            nodes.extensions[child] = (
                nodes.extensions[state.first_item_node + node_items[child]] if node
                else node_items[child]
            )
        self.work += 20 + self.n_suffix_tokens
        return 0

    cdef int select_layout(self, PrefixState* state, NodeStack nodes) except -1 nogil:
        """Store the concatenated suffixes of a PENDING prefix, without its infrequent items."""
        cdef uint32_t* items = <uint32_t*>self.node_items.data + state.first_child
        cdef const uint32_t* counts = nodes.counts + state.first_child
        cdef uint32_t* tokens = <uint32_t*>self.suffix_tokens.data
        cdef size_t n_items = state.n_children, count_sum = 0, i
        cdef size_t n_tokens = filter_tokens(
            tokens, self.n_suffix_tokens, items, n_items, <uint32_t*>self.token_scratch.data, tokens
        )
        self.work += self.n_suffix_tokens + 2 * n_tokens
        for i in range(n_items):
            count_sum += counts[i]
        cdef size_t n_samples = state.list_size or self.n_samples
        cdef bint has_table = should_build_table(n_items, n_samples, n_tokens) and self.store_table(
            state, nodes.parents[state.first_child], n_tokens
        )
        if has_table and not should_scan_children(n_items, n_samples, n_tokens, count_sum):
            state.layout = TABLE
        elif has_table or state.stack_top <= self.max_stack_size:
            self.store_delivered_lists(state, counts, n_items, count_sum, n_tokens)
            state.layout = DELIVERED_WITH_TABLE if has_table else DELIVERED
        else:
            state.layout = SHARED
            return 0
        state.first_item_node, state.n_items = state.first_child, n_items
        for i in range(n_items):
            items[i] = <uint32_t>i
        return 0

    cdef int store_delivered_lists(
        self, PrefixState* state, const uint32_t* counts, size_t n_items, size_t count_sum,
        size_t n_tokens,
    ) except -1 nogil:
        state.tokens_offset = state.stack_top
        state.index_offset = state.tokens_offset + n_tokens + COPY_BLOCK_SIZE
        state.list_offset = state.index_offset + n_items + 1
        state.stack_top = state.list_offset + SUFFIX_WORDS * (count_sum + 1)
        cdef uint32_t* stack = reserve_uint32(self.stack, state.stack_top)
        memcpy(stack + state.tokens_offset, self.suffix_tokens.data, n_tokens * sizeof(uint32_t))
        deliver_suffixes(
            stack + state.tokens_offset, n_tokens, counts, n_items, stack + state.index_offset,
            <Suffix*>(stack + state.list_offset),
        )
        return 0

    # The occurrence table

    cdef int store_table(
        self, PrefixState* state, size_t node, size_t n_tokens
    ) except -1 nogil:
        """Return False if the suffixes do not fit a table."""
        cdef TableNode* root = self.reserve_table_nodes(node + 1) + node
        cdef TableSearch* search = &self.table_search
        self.work += 4 * n_tokens
        if not build_table(
            &search.stack, self.table_storage, self.table_scratch,
            <uint32_t*>self.suffix_tokens.data, n_tokens, state.n_children, &root.view,
        ):
            return False
        root.first_child, root.n_children = state.first_child, state.n_children
        search.first_item_node, search.root_cursors = state.first_child, root.view.cursors
        state.table_stack_top, state.batch_start, state.batch_end = search.stack.size, 0, 0
        self.max_table_stack_size = 4 * search.stack.size + MIN_TABLE_STACK_CHUNKS
        return True

    cdef Py_ssize_t scan_table_batch(
        self, const PrefixState* parent, PrefixState* state, NodeStack nodes, size_t start,
        size_t end, uint32_t min_count,
    ) except -1 nogil:
        """Expand children of the table's own prefix by their suffix lists."""
        cdef TableNode* table_nodes = self.reserve_table_nodes(end)
        cdef size_t node = start, first_child
        while node < end and (node == start or nodes.size <= MAX_STACK_NODES):
            first_child = nodes.size
            if nodes.counts[node] >= min_count:
                self.project_suffix_list(parent, state, nodes, node)
                self.push_scanned_children(state, nodes, node, min_count)
            table_nodes[node].first_child = <uint32_t>first_child
            table_nodes[node].n_children = <uint32_t>(nodes.size - first_child)
            table_nodes[node].view = table_nodes[nodes.parents[node]].view
            table_nodes[node].view.cursors = NO_CURSORS
            node += 1
        state.layout, state.table_stack_top = TABLE, parent.table_stack_top
        state.batch_start, state.batch_end = start, node
        return node

    cdef Py_ssize_t expand_table_batch(
        self, const PrefixState* parent_state, PrefixState* state, NodeStack nodes, size_t start,
        size_t end, uint32_t min_count,
    ) except -1 nogil:
        """Expand whole sibling groups if possible, so that the children know their uncles."""
        cdef TableSearch* search = &self.table_search
        cdef size_t group_start = start, group_end, max_candidates
        cdef uint32_t parent
        search.table_nodes = self.reserve_table_nodes(end)
        search.stack.size, search.min_count = parent_state.table_stack_top, min_count
        search.uncles_start, search.uncles_end = parent_state.batch_start, parent_state.batch_end
        search.work = 0
        if search.stack.size > self.max_table_stack_size or nodes.size > MAX_STACK_NODES:
            end = start + 1
        while group_start < min(end, start + MAX_BATCH_NODES) and search.work < MAX_BATCH_WORK:
            parent, group_end = nodes.parents[group_start], group_start + 1
            while group_end < end and nodes.parents[group_end] == parent:
                group_end += 1
            max_candidates = (group_end - group_start) * search.table_nodes[parent].n_children
            max_candidates += TOKEN_BLOCK_SIZE
            reserve_nodes(nodes, max_candidates)
            search.node_items = reserve_uint32(self.node_items, nodes.size + max_candidates)
            search.candidates = reserve_uint32(self.candidates, 2 * max_candidates)
            search.candidate_counts = search.candidates + max_candidates
            if search.stack.lane_size == 1:  # a constant argument specializes the inlined kernels
                expand_siblings(
                    search, self.table_storage, self.table_scratch, nodes, group_start, group_end, 1
                )
            else:
                expand_siblings(
                    search, self.table_storage, self.table_scratch, nodes, group_start, group_end, 2
                )
            group_start = group_end
        state.layout, state.table_stack_top = TABLE, search.stack.size
        state.batch_start, state.batch_end = start, group_start
        self.work += search.work
        return group_start

    cdef inline TableNode* reserve_table_nodes(self, size_t n_nodes) except NULL nogil:
        return <TableNode*>reserve_bytes(self.table_nodes, n_nodes * sizeof(TableNode))


cdef bint should_build_table(size_t n_items, size_t n_samples, size_t n_tokens) noexcept nogil:
    """Whether a table is dense enough. A small one stays in the cache, and may be sparser."""
    cdef size_t n_lanes = n_items * n_samples
    cdef size_t max_lanes_per_token = 96 if n_lanes <= MAX_SMALL_TABLE_LANES else 24
    return n_items <= MAX_TABLE_ITEMS and n_lanes <= max_lanes_per_token * n_tokens


cdef bint should_scan_children(
    size_t n_items, size_t n_samples, double n_tokens, double count_sum
) noexcept nogil:
    """Whether suffix lists expand the children in fewer cycles than the table, by estimate."""
    cdef double list_cost = count_sum * (20 + n_tokens / n_samples) + 100 * n_items
    return list_cost < n_items * n_items * (8 + 2 * count_chunks(n_samples))
