# Stores the frequent extensions of all siblings before the search descends into the first one, so
# that they bound the candidates of the next level. The bound requires that there is no gap
# constraint: deleting an item from a pattern must not reduce its count.

from libc.stdint cimport uint8_t, uint32_t

from spm._native.search.extensions cimport encode_extension, get_extension_item, is_i_extension
from spm._native.search.node_stack cimport NodeStack


cdef struct CountedChild:
    uint32_t extension  # as in NodeStack
    uint32_t item  # local to the database of its grandparent
    uint32_t count  # its support


cdef struct IndexRange:
    size_t start
    size_t end


cdef struct CandidateFilter:
    const CountedChild* children  # those of the uncle; NULL if they are unknown
    size_t n_children  # entries of `children`
    uint8_t* is_allowed  # per extension; all 0 between uses


cdef inline size_t find_uncle(
    NodeStack nodes, size_t node, IndexRange uncles, size_t n_items
) noexcept nogil:
    """Return the node whose pattern is that of `node` without its parent's last item.

    Returns `uncles.end` if it is not in that range of the parent's siblings.
    """
    cdef uint32_t extension = nodes.extensions[node]
    if not is_i_extension(nodes.extensions[nodes.parents[node]], n_items):
        extension = <uint32_t>get_extension_item(extension, n_items)
    cdef size_t low = uncles.start, high = uncles.end, middle
    while low < high:
        middle = (low + high) // 2
        if nodes.extensions[middle] < extension:
            low = middle + 1
        else:
            high = middle
    return low if low < uncles.end and nodes.extensions[low] == extension else uncles.end


cdef inline size_t list_candidates(
    NodeStack nodes, const uint32_t* node_items, size_t node, IndexRange siblings, bint is_i_step,
    const CandidateFilter* uncle, size_t n_items, uint32_t* candidates,
) noexcept nogil:
    """Write the local items that can be frequent S- or I-extensions of `node`, ascending.

    As in SPADE, such an item is the last one of a sibling, and extends the uncle in the same way.
    Returns their number.
    """
    cdef bint uses_i_siblings = is_i_step and is_i_extension(nodes.extensions[node], n_items)
    cdef size_t first_extension = encode_extension(0, uses_i_siblings, n_items)
    cdef const uint8_t* is_allowed = uncle.is_allowed + encode_extension(0, is_i_step, n_items)
    cdef const uint32_t* extensions = nodes.extensions
    cdef size_t n_candidates = 0, sibling, item, i
    cdef bint allows_all = uncle.children == NULL
    for i in range(uncle.n_children):
        uncle.is_allowed[uncle.children[i].extension] = True
    for sibling in range(node + 1 if is_i_step else siblings.start, siblings.end):
        item = extensions[sibling] - first_extension
        if item >= n_items:
            break
        if allows_all or is_allowed[item]:
            candidates[n_candidates] = node_items[sibling]
            n_candidates += 1
    for i in range(uncle.n_children):
        uncle.is_allowed[uncle.children[i].extension] = False
    return n_candidates
