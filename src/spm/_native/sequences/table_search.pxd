# Expands nodes whose projected databases are cursors into an occurrence table.

from libc.stdint cimport int64_t, uint8_t, uint32_t

from spm._native.common.buffer cimport Buffer
from spm._native.search.node_stack cimport NodeStack
from spm._native.sequences.occurrence_table cimport (
    Chunk, ItemRows, TableStack, TableView, advance_cursors, compact_table, count_chunks,
    count_later, get_item_rows, reserve_chunks,
)
from spm._native.sequences.suffix_lists cimport TOKEN_BLOCK_SIZE

cdef enum:
    MAX_TABLE_ITEMS = 2048
    BLOCK_SIZE = 64  # chunks of each row that all siblings process in turn
    NO_CURSORS = 0  # in TableView.cursors: the node was counted without the table


cdef struct TableNode:
    TableView view  # its projected database; valid if it has children
    uint32_t first_child  # a node index
    uint32_t n_children  # until it is counted, the number of its candidates


cdef struct TableSearch:
    # The caller reserves the arrays for each sibling group.
    TableStack stack  # of the current subtree
    size_t root_cursors  # of the prefix that the first table was built for
    size_t first_item_node  # local item i is the extension of this node plus i
    TableNode* table_nodes  # per node
    uint32_t* node_items  # per node: its local item
    uint32_t* candidates  # the candidate items of each sibling in turn
    uint32_t* candidate_counts  # per entry of `candidates`: its count in the blocks so far
    size_t uncles_start  # the first node of the previous batch
    size_t uncles_end  # its end
    uint32_t min_count  # for the children
    int64_t work  # see Projection.work
    uint32_t uncles[MAX_TABLE_ITEMS]  # per local item: the parent's sibling that has it
    uint8_t is_sibling[MAX_TABLE_ITEMS]  # per local item; all 0 between groups


cdef inline size_t select_siblings(
    const TableSearch* search, const uint32_t* items, size_t n_items, uint32_t* output
) noexcept nogil:
    """Copy the items that have `is_sibling`, and return their number. May access a block more."""
    cdef uint32_t block[TOKEN_BLOCK_SIZE]
    cdef uint32_t is_selected[TOKEN_BLOCK_SIZE]
    cdef size_t n_selected = 0, start = 0, i
    while start < n_items:
        for i in range(TOKEN_BLOCK_SIZE):
            block[i] = items[start + i] % MAX_TABLE_ITEMS
            is_selected[i] = search.is_sibling[block[i]] & (start + i < n_items)
        for i in range(TOKEN_BLOCK_SIZE):
            output[n_selected] = block[i]
            n_selected += is_selected[i]
        start += TOKEN_BLOCK_SIZE
    return n_selected


cdef inline size_t find_candidates(
    TableSearch* search, NodeStack nodes, size_t start, size_t end
) noexcept nogil:
    """Bound the children of the siblings `start:end` by the Apriori property, as in SPADE.

    If (P)(w)(x)(y) is frequent, so are (P)(w)(y) and (P)(x)(y). Item y is therefore a child of the
    node's parent, and of its uncle (P)(x), which is known if it was in the previous batch.
    Returns the total number of candidates.
    """
    cdef TableNode* table_nodes = search.table_nodes
    cdef const TableNode* parent = table_nodes + nodes.parents[start]
    cdef const TableNode* source
    cdef const uint32_t* node_items = search.node_items
    cdef uint32_t* candidates = search.candidates
    cdef size_t n_candidates = 0, first_candidate, node, uncle
    cdef bint has_uncles = search.uncles_start < search.uncles_end
    if has_uncles:
        source = table_nodes + nodes.parents[nodes.parents[start]]
        for uncle in range(source.first_child, source.first_child + source.n_children):
            search.uncles[node_items[uncle]] = <uint32_t>uncle
    for node in range(parent.first_child, parent.first_child + parent.n_children):
        search.is_sibling[node_items[node]] = True
    for node in range(start, end):
        source, first_candidate = parent, n_candidates
        uncle = search.uncles[node_items[node]]
        if search.uncles_start <= uncle < search.uncles_end:
            source = table_nodes + uncle
        if nodes.counts[node] >= search.min_count:  # min_counts can increase after a push
            n_candidates += select_siblings(
                search, node_items + source.first_child, source.n_children,
                candidates + n_candidates,
            )
        table_nodes[node].n_children = <uint32_t>(n_candidates - first_candidate)
    for node in range(parent.first_child, parent.first_child + parent.n_children):
        search.is_sibling[node_items[node]] = False
    return n_candidates


cdef inline bint should_compact_table(
    const TableSearch* search, NodeStack nodes, size_t start, size_t end, size_t n_candidates
) noexcept nogil:
    """Whether the subtrees of the siblings `start:end` save more cycles than a copy costs."""
    cdef size_t parent = nodes.parents[start], node
    cdef const TableNode* table_node = search.table_nodes + parent
    cdef size_t n_chunks = table_node.view.n_chunks
    cdef size_t n_new_chunks = count_chunks(<size_t>nodes.counts[parent] * search.stack.lane_size)
    # Nested copies shrink geometrically, which keeps the total memory linear in the first table.
    if 10 * n_new_chunks > 7 * n_chunks or parent == 0:
        return False
    cdef const ItemRows* items = get_item_rows(&search.stack, &table_node.view)
    cdef size_t n_item_chunks = 0, n_rows = 0, count_sum = 0, depth
    for node in range(start, end):
        n_item_chunks += items[search.node_items[node]].n_chunks
        n_rows += items[search.node_items[node]].n_rows
        count_sum += nodes.counts[node]
    cdef double n_siblings = end - start
    cdef double net_cost = 100 + 20 * n_chunks + 4 * n_item_chunks + 20 * n_rows
    net_cost *= table_node.n_children / n_siblings
    cdef double saving = 2.0 * (n_item_chunks + n_candidates * n_chunks)  # in one level
    saving *= 1 - <double>n_new_chunks / n_chunks
    # Each further level is assumed to have fewer candidates per node, and lower counts.
    cdef double count_ratio = count_sum / (n_siblings * search.min_count)
    cdef double decay = 0.8 * count_sum / (n_siblings * nodes.counts[parent])
    for depth in range(2, 10):
        net_cost -= saving
        if net_cost <= 0 or 16 * saving < net_cost and count_ratio < 1:
            break
        count_ratio *= decay
        saving *= n_candidates / (n_siblings * depth) * min(1.0, count_ratio * count_ratio)
    return net_cost <= 0


cdef inline int expand_siblings(
    TableSearch* search, Buffer storage, Buffer scratch, NodeStack nodes, size_t start, size_t end,
    int lane_size,
) except -1 nogil:
    """Push the children of the siblings `start:end`."""
    cdef const TableNode* parent = search.table_nodes + nodes.parents[start]
    cdef TableView view = parent.view
    cdef size_t n_candidates = find_candidates(search, nodes, start, end), node
    search.work += 10 * (end - start) + 2 * n_candidates
    if not n_candidates:
        return 0
    if view.cursors == NO_CURSORS:
        reserve_chunks(&search.stack, storage, view.n_chunks)
        view.cursors = search.stack.size
        search.stack.size += view.n_chunks
        advance_cursors(
            &search.stack,
            get_item_rows(&search.stack, &view) + search.node_items[nodes.parents[start]],
            search.root_cursors, view.cursors, 0, view.n_chunks, lane_size,
        )
    if should_compact_table(search, nodes, start, end, n_candidates):
        search.work += compact_table(
            &search.stack, storage, scratch, &view, search.node_items + parent.first_child,
            parent.n_children, lane_size,
        )
    reserve_chunks(&search.stack, storage, (end - start) * view.n_chunks)
    for node in range(start, end):
        search.table_nodes[node].view = TableView(view.items, search.stack.size, view.n_chunks)
        search.stack.size += view.n_chunks * (search.table_nodes[node].n_children != 0)
        search.work += get_item_rows(&search.stack, &view)[search.node_items[node]].n_chunks // 3

    # All siblings process one block before any proceeds to the next, so a table that exceeds the
    # cache is read from memory once per group, and not once per node.
    cdef size_t first_chunk = 0, n_chunks
    if view.n_chunks == 1:  # constant arguments specialize the inlined loops
        expand_block(search, start, end, &view, 0, 1, lane_size)
    else:
        while first_chunk < view.n_chunks:
            n_chunks = min(<size_t>BLOCK_SIZE, view.n_chunks - first_chunk)
            expand_block(search, start, end, &view, first_chunk, n_chunks, lane_size)
            first_chunk += n_chunks
    push_children(search, nodes, start, end)
    search.work += n_candidates * view.n_chunks // 3
    return 0


cdef inline void expand_block(
    TableSearch* search, size_t start, size_t end, const TableView* view, size_t first_chunk,
    size_t n_chunks, int lane_size,
) noexcept nogil:
    """Project the siblings and count their candidates."""
    cdef const ItemRows* items = get_item_rows(&search.stack, view)
    cdef const Chunk* chunks = search.stack.chunks + first_chunk
    cdef const Chunk* cursors
    cdef uint32_t* counts = search.candidate_counts
    cdef size_t first_candidate = 0, candidate, node
    cdef uint32_t item, count
    cdef TableNode* table_node
    for node in range(start, end):
        table_node = search.table_nodes + node
        if not table_node.n_children:
            continue
        advance_cursors(
            &search.stack, items + search.node_items[node], view.cursors,
            table_node.view.cursors, first_chunk, first_chunk + n_chunks, lane_size,
        )
        cursors = chunks + table_node.view.cursors
        for candidate in range(first_candidate, first_candidate + table_node.n_children):
            item = search.candidates[candidate]
            count = count_later(chunks + items[item].last_occurrences, cursors, n_chunks, lane_size)
            counts[candidate] = count + (counts[candidate] if first_chunk else 0)
        first_candidate += table_node.n_children


cdef inline void push_children(
    TableSearch* search, NodeStack nodes, size_t start, size_t end
) noexcept nogil:
    """Push the frequent candidates of the siblings `start:end`."""
    cdef const uint32_t* item_extensions = nodes.extensions + search.first_item_node
    cdef const uint32_t* counts = search.candidate_counts
    cdef size_t child = nodes.size, first_candidate = 0, candidate, node
    cdef uint32_t item, count, next_count = counts[0], min_count = search.min_count
    cdef TableNode* table_node
    for node in range(start, end):
        table_node = search.table_nodes + node
        table_node.first_child = <uint32_t>child
        for candidate in range(first_candidate, first_candidate + table_node.n_children):
            item = search.candidates[candidate]
            count, next_count = next_count, counts[candidate + 1]
            search.node_items[child], nodes.extensions[child] = item, item_extensions[item]
            nodes.counts[child], nodes.parents[child] = count, <uint32_t>node
            child += count >= min_count
        first_candidate += table_node.n_children
        table_node.n_children = <uint32_t>(child - table_node.first_child)
    nodes.size = child
