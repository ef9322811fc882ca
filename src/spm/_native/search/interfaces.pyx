"""The two interfaces of the search: a projection counts support, and a collector stores results."""

from libc.stdint cimport int64_t, uint8_t, uint32_t

from spm._native.search.node_stack cimport NodeStack


cdef class Projection:
    """Per-thread projected database: the suffix of each sample after the current prefix.

    An instance serves either a search (`initialize_group` to `backscan`) or containment tests (the
    other methods). A method that a subclass does not override raises NotImplementedError.

    `min_counts` has one entry per class. A pattern is frequent if it reaches any of them.
    """

    cdef int initialize_group(self, Py_ssize_t group, const uint32_t* min_counts) except -1 nogil:
        """Project on the empty prefix of an item group. Later `min_counts` are never lower."""
        return raise_not_implemented(self, "initialize_group")

    cdef Py_ssize_t expand_nodes(
        self, NodeStack nodes, Py_ssize_t depth, Py_ssize_t start, Py_ssize_t end,
        const uint32_t* min_counts, bint is_level_end,
    ) except -1 nogil:
        """Push the frequent children of a batch of nodes, in order, and return the batch's end.

        The batch is `start:batch_end`, where start < batch_end <= end. Its parents belong to the
        last batch of `depth - 1`. The search may skip nodes between batches. With `is_level_end`,
        it expands no node of this level from `end` on, so the last node may overwrite the state
        of its parent.

        If `Query.uses_backscan`, children that are the prefix of no closed pattern may be omitted,
        provided that an I-extension with the node's count is pushed, or none at all.
        """
        return raise_not_implemented(self, "expand_nodes")

    cdef int has_backward_extension(
        self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth, uint32_t min_count
    ) except -1 nogil:
        """Whether inserting one item into the pattern can give a count of at least `min_count`.

        `node` is in the batch just expanded. Its children may be ignored: the search tests them.
        """
        return raise_not_implemented(self, "has_backward_extension")

    cdef int backscan(self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth) except -1 nogil:
        """BIDE's pruning test: whether one insertion preserves every count in the node's subtree.

        `node` is in the batch just expanded. False is always a safe result.
        """
        return raise_not_implemented(self, "backscan")

    cdef int project_prefix(
        self, Py_ssize_t source_depth, Py_ssize_t target_depth, uint32_t extension
    ) except -1 nogil:
        """Extend the prefix stored at `source_depth`, and store it at that depth or the next.

        Depth 0 is the empty prefix, and is never the target.
        """
        return raise_not_implemented(self, "project_prefix")

    cdef int mark_supporting_samples(self, Py_ssize_t depth, uint8_t* is_supported) except -1 nogil:
        """In a zeroed array, set the entry of each sample that supports the prefix at `depth`."""
        return raise_not_implemented(self, "mark_supporting_samples")

    cdef int find_embeddings(
        self, const uint32_t* path, Py_ssize_t length, Py_ssize_t n_itemsets, int64_t* output
    ) except -1 nogil:
        """Write the earliest valid embedding of a pattern in each sample that supports it.

        `output` has the shape [n_samples][1 + n_itemsets], and is filled with -1. A row receives
        the index of the sample's first sequence with a valid embedding, then the lexicographically
        smallest positions in it, from 0. For any other sample, column 0 must remain -1.
        """
        return raise_not_implemented(self, "find_embeddings")


cdef int raise_not_implemented(Projection projection, const char* method) except -1 with gil:
    raise NotImplementedError(
        f"{type(projection).__name__} does not implement {method.decode('ascii')}."
    )


cdef class Collector:
    """Receives the patterns that satisfy the query. This base class only counts them."""

    def __reduce__(self):
        if type(self) is not Collector:
            raise TypeError(f"{type(self).__name__} does not implement pickling.")
        return Collector, (), self.n_collected

    def __setstate__(self, int64_t n_collected):
        self.n_collected = n_collected

    cdef void raise_min_counts(
        self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth, Py_ssize_t min_length,
        uint32_t* min_counts,
    ) noexcept nogil:
        """Raise `min_counts` to what a pattern of `min_length` or more items needs to be collected.

        The result must hold for the subtrees of `node` and of the later nodes of its level.
        """

    cdef int collect_nodes(
        self, NodeStack nodes, Py_ssize_t depth, Py_ssize_t start, Py_ssize_t end
    ) except -1 nogil:
        """Receive the nodes `start:end`, which are results."""
        self.n_collected += end - start
        return 0

    cdef int collect_selection(
        self, NodeStack nodes, Py_ssize_t depth, const uint32_t* selection, Py_ssize_t n_selected
    ) except -1 nogil:
        """Receive the results among the nodes just passed to `skip_nodes`, in ascending order."""
        cdef Py_ssize_t index
        for index in range(n_selected):
            self.collect_nodes(nodes, depth, selection[index], selection[index] + 1)
        return 0

    cdef int skip_nodes(self, Py_ssize_t start, Py_ssize_t end) except -1 nogil:
        """Receive the nodes `start:end`, which are not results but may be prefixes of results."""
        return 0
