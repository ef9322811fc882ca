"""Item constraints: decides which nodes are results, and which subtrees cannot contain one."""

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from spm._native.common.buffer cimport Buffer, reserve_bytes
from spm._native.search.extensions cimport get_extension_item, is_i_extension
from spm._native.search.node_stack cimport NodeStack

cdef enum:  # the bits of item_roles
    IS_REQUIRED_ITEM = 1
    IS_START_ITEM = 2
    IS_END_ITEM = 4
    IS_IN_PARENT = 8  # set while the children of one node are classified

cdef enum:
    WORK_PER_NODE = 3  # the cost of one state, or of one step along a path


@cython.final
cdef class NodeFilter:
    """Holds a `NodeState` for each node of the stack, derived from the state of its parent.

    Pruned nodes are flagged instead of removed, because projections index their own arrays by node.
    """

    def __init__(self, query, size_t n_items):
        self.n_items = n_items
        self.max_length = query.max_length
        self.has_item_constraints = query.has_item_constraints
        self.is_anti_monotone = query.is_anti_monotone
        self.may_omit_children = query.uses_backscan
        self.state_buffer, self.role_buffer = Buffer(), Buffer()
        self.root_state = NodeState(0, len(query.required_items))
        if query.starts_with is None:
            self.root_state.flags |= MATCHES_START
        if query.ends_with is None:
            self.root_state.flags |= MATCHES_END
        if not self.has_item_constraints:
            return
        self.item_roles = <uint8_t*>memset(reserve_bytes(self.role_buffer, n_items), 0, n_items)
        self.last_start_item = max(query.starts_with or [0])
        for item in query.required_items:
            self.item_roles[item] |= IS_REQUIRED_ITEM
        for item in query.starts_with or ():
            self.item_roles[item] |= IS_START_ITEM
        for item in query.ends_with or ():
            self.item_roles[item] |= IS_END_ITEM

    cdef Py_ssize_t classify_children(
        self, NodeStack nodes, Py_ssize_t parent_depth, Py_ssize_t start
    ) except -1 nogil:
        """Compute the states of one batch's children, from `start` on. Return the work done."""
        cdef Py_ssize_t n_steps = nodes.size - start, parent, end, child
        cdef bint has_missing_items
        self.states = <NodeState*>reserve_bytes(self.state_buffer, nodes.size * sizeof(NodeState))
        self.states[0] = self.root_state
        if not self.has_item_constraints:
            memset(self.states + start, 0, (nodes.size - start) * sizeof(NodeState))
            return 0
        while start < nodes.size:
            parent, end = nodes.parents[start], start
            has_missing_items = self.states[parent].n_missing_items > 0
            if has_missing_items:
                self.mark_pattern_items(nodes, parent, IS_IN_PARENT)
            while end < nodes.size and nodes.parents[end] == parent:
                self.states[end] = self.compute_child_state(nodes, end, parent_depth + 1)
                end += 1
            if has_missing_items:
                self.mark_pattern_items(nodes, parent, 0)
                n_steps += parent_depth
            if not self.can_satisfy_constraints(nodes, start, end):
                for child in range(start, end):
                    self.states[child].flags |= IS_PRUNED
            start = end
        return WORK_PER_NODE * n_steps

    cdef void mark_pattern_items(
        self, NodeStack nodes, Py_ssize_t node, uint8_t value
    ) noexcept nogil:
        """Set the IS_IN_PARENT bit of each item of a node's pattern to `value`."""
        cdef size_t item
        while node:
            item = get_extension_item(nodes.extensions[node], self.n_items)
            self.item_roles[item] = self.item_roles[item] & ~IS_IN_PARENT | value
            node = nodes.parents[node]

    cdef NodeState compute_child_state(
        self, NodeStack nodes, Py_ssize_t child, Py_ssize_t depth
    ) noexcept nogil:
        cdef NodeState state = self.states[nodes.parents[child]]
        cdef size_t item = get_extension_item(nodes.extensions[child], self.n_items)
        cdef bint starts_itemset = not is_i_extension(nodes.extensions[child], self.n_items)
        cdef uint8_t roles = self.item_roles[item]
        state.flags &= MATCHES_START | MATCHES_END

        if not state.flags & MATCHES_START:
            if starts_itemset and depth > 1:  # the first itemset is complete
                state.flags |= IS_PRUNED
            elif roles & IS_START_ITEM:
                state.flags |= MATCHES_START
            elif item >= self.last_start_item:  # I-extensions add only higher items
                state.flags |= IS_PRUNED

        if roles & IS_END_ITEM:
            state.flags |= MATCHES_END
        elif starts_itemset and not self.root_state.flags & MATCHES_END:
            state.flags &= ~MATCHES_END

        if state.n_missing_items and roles & IS_REQUIRED_ITEM and not roles & IS_IN_PARENT:
            state.n_missing_items -= 1

        if state.n_missing_items or ~state.flags & (MATCHES_START | MATCHES_END):
            state.flags |= IS_REJECTED
            if depth + <Py_ssize_t>max(state.n_missing_items, 1) > self.max_length:
                state.flags |= IS_PRUNED
        return state

    cdef bint can_satisfy_constraints(
        self, NodeStack nodes, Py_ssize_t start, Py_ssize_t end
    ) noexcept nogil:
        """Whether the siblings `start:end` can be the prefix of a result.

        By anti-monotonicity, each item that a descendant adds is the item of one of the siblings.
        """
        cdef Py_ssize_t parent = nodes.parents[start], child
        cdef uint32_t n_missing_items = self.states[parent].n_missing_items, n_available_items = 0
        cdef bint has_end_item = False
        if not self.is_anti_monotone:
            return True
        for child in range(start, end):
            if (
                self.may_omit_children
                and is_i_extension(nodes.extensions[child], self.n_items)
                and nodes.counts[child] == nodes.counts[parent]
            ):
                return True  # the list of siblings may be incomplete
            # An item that is both an S- and an I-extension counts twice, which only prunes less.
            n_available_items += self.states[child].n_missing_items < n_missing_items
            has_end_item |= self.states[child].flags & MATCHES_END != 0
        return has_end_item and n_available_items >= n_missing_items
