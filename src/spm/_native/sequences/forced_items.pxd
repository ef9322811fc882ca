# A pruning rule for closed patterns with itemsets, which bitmaps decide faster than BackScan.
#
# An item is forced if it occurs at every end of the prefix, but is not in its last itemset. Every
# closed descendant has the item in that itemset. If it is lower than the last item, no
# I-extension can add it and the subtree is pruned. Otherwise only I-extensions up to it remain.

from libc.stdint cimport int64_t, uint32_t, uint64_t

from spm._native.search.extensions cimport encode_extension, get_extension_item, is_i_extension
from spm._native.search.node_stack cimport NodeStack
from spm._native.sequences.kernels cimport PREFIX_END_MASK, MaskWord
from spm._native.sequences.projected_database cimport ProjectedDatabase, get_item_bitmaps

cdef enum:
    NO_ITEM = 0x7FFFFFFF


cdef inline uint32_t find_forced_item(
    ProjectedDatabase database, const MaskWord* words, size_t n_words, NodeStack nodes, size_t node,
    size_t n_source_items, int64_t* work,
) noexcept nogil:
    """The lowest forced item of `node`, as a source item, or NO_ITEM."""
    cdef const uint32_t* source_items = <uint32_t*>database.source_items.data
    cdef const uint64_t* bitmap
    cdef size_t item, ancestor, i
    cdef uint32_t i_extension
    if not database.has_bitmaps:
        return NO_ITEM
    for item in range(database.n_items):
        bitmap, i = get_item_bitmaps(database) + item, 0
        while i < n_words and not (
            words[i].masks[PREFIX_END_MASK] & ~bitmap[words[i].index * database.stride]
        ):
            i += 1
        work[0] += 1 + i
        if i < n_words:
            continue
        # Walk back through the last itemset, whose items descend, to test for membership.
        i_extension, ancestor = encode_extension(source_items[item], True, n_source_items), node
        while nodes.extensions[ancestor] > i_extension:
            ancestor = nodes.parents[ancestor]
            work[0] += 1
        if get_extension_item(nodes.extensions[ancestor], n_source_items) != source_items[item]:
            return source_items[item]
    return NO_ITEM


cdef inline void retain_i_extensions(
    NodeStack nodes, uint32_t* node_items, size_t first_child, uint32_t max_item,
    size_t n_source_items,
) noexcept nogil:
    """Remove the children other than the I-extensions with an item of at most `max_item`."""
    cdef size_t size = first_child, child
    cdef uint32_t extension
    for child in range(first_child, <size_t>nodes.size):
        extension = nodes.extensions[child]
        if (
            is_i_extension(extension, n_source_items)
            and get_extension_item(extension, n_source_items) <= max_item
        ):
            nodes.extensions[size] = extension
            nodes.counts[size] = nodes.counts[child]
            node_items[size] = node_items[child]
            size += 1
    nodes.size = size
