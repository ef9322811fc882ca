# interfaces.pyx documents each method.

from libc.stdint cimport int64_t, uint8_t, uint32_t

from spm._native.search.node_stack cimport NodeStack


cdef class Projection:
    cdef readonly Py_ssize_t n_items  # the size of the database's alphabet
    cdef readonly Py_ssize_t n_samples  # in all classes
    cdef readonly Py_ssize_t n_classes  # support is counted per class
    cdef readonly Py_ssize_t n_groups  # item groups; no pattern spans two of them
    cdef readonly int64_t work  # a deterministic cost counter; one unit is about 1 to 2 ns
    cdef Py_ssize_t batch_size  # for subclasses: the maximum number of nodes per expand_nodes
    # NULL, or per node of the batch just expanded: a count that `has_backward_extension` and
    # `backscan` cannot exceed, so that the search can omit most calls.
    cdef const uint32_t* insertion_bounds

    cdef int initialize_group(self, Py_ssize_t group, const uint32_t* min_counts) except -1 nogil
    cdef Py_ssize_t expand_nodes(
        self, NodeStack nodes, Py_ssize_t depth, Py_ssize_t start, Py_ssize_t end,
        const uint32_t* min_counts, bint is_level_end,
    ) except -1 nogil
    cdef int has_backward_extension(
        self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth, uint32_t min_count
    ) except -1 nogil
    cdef int backscan(self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth) except -1 nogil
    cdef int project_prefix(
        self, Py_ssize_t source_depth, Py_ssize_t target_depth, uint32_t extension
    ) except -1 nogil
    cdef int mark_supporting_samples(self, Py_ssize_t depth, uint8_t* is_supported) except -1 nogil
    cdef int find_embeddings(
        self, const uint32_t* path, Py_ssize_t length, Py_ssize_t n_itemsets, int64_t* output
    ) except -1 nogil


cdef class Collector:
    cdef readonly int64_t n_collected  # patterns stored or counted

    cdef void raise_min_counts(
        self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth, Py_ssize_t min_length,
        uint32_t* min_counts,
    ) noexcept nogil
    cdef int collect_nodes(
        self, NodeStack nodes, Py_ssize_t depth, Py_ssize_t start, Py_ssize_t end
    ) except -1 nogil
    cdef int collect_selection(
        self, NodeStack nodes, Py_ssize_t depth, const uint32_t* selection, Py_ssize_t n_selected
    ) except -1 nogil
    cdef int skip_nodes(self, Py_ssize_t start, Py_ssize_t end) except -1 nogil
