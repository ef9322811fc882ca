# Decides when to materialize a pseudo-projection. Results never depend on the decision. Costs are
# approximate CPU cycles, and doubling any one of them changes the run time little.

from libc.stdint cimport uint32_t

from spm._native.common.bit_operations cimport popcount
from spm._native.search.node_stack cimport NodeStack
from spm._native.sequences.kernels cimport ITEM_BLOCK_SIZE, SUFFIX_MASK, MaskWord
from spm._native.sequences.projected_database cimport ProjectedDatabase, should_use_bitmaps


cdef inline double estimate_descendant_count(
    NodeStack nodes, size_t node, size_t first_child, const uint32_t* min_counts
) noexcept nogil:
    """Assumes independent items, each slightly less frequent than the node's average child."""
    cdef double n_children = nodes.size - first_child
    cdef double node_count = 0, child_count_sum = 0, min_count = 0
    cdef Py_ssize_t class_index, child
    for class_index in range(nodes.n_classes):
        node_count += nodes.counts[class_index * nodes.capacity + node]
        min_count += min_counts[class_index]
        for child in range(<Py_ssize_t>first_child, nodes.size):
            child_count_sum += nodes.counts[class_index * nodes.capacity + child]
    cdef double mean_child_count = child_count_sum / n_children
    cdef double decay = 0.8 * mean_child_count / node_count  # of the count, per level
    cdef double count = decay * mean_child_count
    cdef double level_size = n_children, n_descendants = n_children, depth = 1
    while count >= min_count:
        level_size *= max(1.0, n_children - depth) / (depth + 1)
        n_descendants += max(1.0, level_size)
        count *= decay
        depth += 1
    return n_descendants


cdef inline double estimate_node_cost(
    bint has_bitmaps, double n_words, double n_items, double n_tokens
) noexcept nogil:
    if has_bitmaps:
        return n_words * (5 + 3 * n_items / ITEM_BLOCK_SIZE) + n_items
    return 4 * n_tokens + 20 * n_words


cdef inline bint should_materialize_projection(
    ProjectedDatabase database, const MaskWord* words, size_t n_words, NodeStack nodes,
    size_t node, size_t first_child, const uint32_t* min_counts, bint has_gap_constraint,
    bint prunes_candidates,
) noexcept nogil:
    """Whether the savings in the subtree of `node` exceed the cost of a copy."""
    cdef size_t n_children = nodes.size - first_child
    cdef size_t n_items = database.n_items, n_positions = 0, n_tokens = 0, i
    cdef double copy_cost
    for i in range(n_words):
        n_positions += popcount(words[i].masks[SUFFIX_MASK])
    if not has_gap_constraint:
        n_items = min(n_children, n_items)
    cdef double retained_fraction = (1 + <double>n_items / database.n_items) / 2
    if database.has_bitmaps:
        copy_cost = 200 + n_words * (30 + 2 * n_items)
    else:
        n_tokens = n_positions * database.n_tokens // database.n_positions
        copy_cost = 200 + 10 * n_tokens + 20 * n_words
    cdef double n_counted_items = database.stride, n_new_items = n_items + ITEM_BLOCK_SIZE // 2
    if prunes_candidates:  # a typical descendant counts a fraction of the children, in any database
        n_counted_items = n_new_items = ITEM_BLOCK_SIZE + 0.4 * n_items
        copy_cost /= 2  # it saves more, because a node with children is projected twice
    cdef double current_cost = estimate_node_cost(
        database.has_bitmaps, n_words, n_counted_items, n_tokens
    )
    cdef double new_cost = estimate_node_cost(
        database.has_bitmaps or should_use_bitmaps(n_items, n_positions, n_tokens),
        1 + n_positions * retained_fraction / 64,
        n_new_items,
        n_tokens * retained_fraction,
    )
    # Nested copies shrink geometrically, which keeps the total memory linear in the input.
    if new_cost > 0.8 * current_cost:
        return False
    cdef double saving = current_cost - new_cost
    return (
        saving * n_children > copy_cost
        or saving * estimate_descendant_count(nodes, node, first_child, min_counts) > copy_cost
    )
