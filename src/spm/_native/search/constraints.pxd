from libc.stdint cimport uint8_t, uint32_t

from spm._native.common.buffer cimport Buffer
from spm._native.search.node_stack cimport NodeStack

cdef enum:  # the bits of NodeState.flags
    IS_PRUNED = 1  # neither the node nor any descendant is a result
    IS_REJECTED = 2  # the node is not a result
    MATCHES_START = 4  # its first itemset satisfies starts_with
    MATCHES_END = 8  # its last itemset satisfies ends_with


cdef struct NodeState:
    uint32_t flags  # see above
    uint32_t n_missing_items  # required items that are not in the pattern


cdef class NodeFilter:
    cdef NodeState* states  # parallel to the node stack
    cdef Buffer state_buffer  # owns `states`
    cdef uint8_t* item_roles  # per item: the constraints that name it
    cdef Buffer role_buffer  # owns `item_roles`
    cdef size_t n_items  # the size of the alphabet
    cdef size_t last_start_item  # the highest item in starts_with
    cdef Py_ssize_t max_length  # the query's bound on the number of items
    cdef NodeState root_state  # has the MATCHES flags of the constraints that are not set
    cdef bint has_item_constraints  # whether required_items, starts_with or ends_with is set
    cdef bint is_anti_monotone  # whether every subpattern of a frequent pattern is frequent
    cdef bint may_omit_children  # see Projection.expand_nodes

    cdef Py_ssize_t classify_children(
        self, NodeStack nodes, Py_ssize_t parent_depth, Py_ssize_t start
    ) except -1 nogil
    cdef void mark_pattern_items(
        self, NodeStack nodes, Py_ssize_t node, uint8_t value
    ) noexcept nogil
    cdef NodeState compute_child_state(
        self, NodeStack nodes, Py_ssize_t child, Py_ssize_t depth
    ) noexcept nogil
    cdef bint can_satisfy_constraints(
        self, NodeStack nodes, Py_ssize_t start, Py_ssize_t end
    ) noexcept nogil
