from libc.stdint cimport uint32_t

from spm._native.common.buffer cimport Buffer


cdef class NodeStack:
    cdef uint32_t* extensions  # per node: the last extension of its pattern
    cdef uint32_t* parents  # per node: the index of its parent
    cdef uint32_t* counts  # support counts, at [class_index * capacity + node]
    cdef Py_ssize_t size  # nodes in use
    cdef Py_ssize_t capacity  # nodes allocated
    cdef Py_ssize_t n_classes  # rows of `counts`
    cdef Buffer path_buffer  # the result of trace_path

    cdef int grow_arrays(self, Py_ssize_t min_capacity) except -1 nogil
    cdef uint32_t* trace_path(self, Py_ssize_t node, Py_ssize_t depth) except NULL nogil


cdef inline int reserve_nodes(NodeStack nodes, Py_ssize_t n_new_nodes) except -1 nogil:
    """Ensure capacity for `n_new_nodes` more nodes. The arrays and `capacity` may change."""
    if nodes.size + n_new_nodes > nodes.capacity:
        nodes.grow_arrays(nodes.size + n_new_nodes)
    return 0
