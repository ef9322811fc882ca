"""The stack of the depth-first search."""

from libc.stdint cimport UINT32_MAX, uint32_t
from libc.stdlib cimport free
from libc.string cimport memmove

from spm._native.common.buffer cimport Buffer, reallocate_block, reserve_uint32


cdef class NodeStack:
    """The frequent patterns on the current search path and their siblings, as parallel arrays.

    Node 0 is the empty pattern. The nodes of one depth are contiguous and in lexicographic order.
    """

    def __init__(self, Py_ssize_t n_classes):
        self.n_classes = n_classes
        self.path_buffer = Buffer()
        self.grow_arrays(1)

    def __dealloc__(self):
        free(self.extensions)
        free(self.parents)
        free(self.counts)

    cdef int grow_arrays(self, Py_ssize_t min_capacity) except -1 nogil:
        cdef size_t capacity = 2 * min_capacity + 1024
        cdef size_t n_bytes = capacity * sizeof(uint32_t)
        cdef Py_ssize_t class_index
        if capacity > UINT32_MAX:
            with gil:
                raise MemoryError(f"The search stack cannot hold {min_capacity:,} nodes.")
        self.extensions = <uint32_t*>reallocate_block(self.extensions, n_bytes)
        self.parents = <uint32_t*>reallocate_block(self.parents, n_bytes)
        self.counts = <uint32_t*>reallocate_block(self.counts, n_bytes * self.n_classes)
        for class_index in range(self.n_classes - 1, 0, -1):
            memmove(
                self.counts + class_index * capacity,
                self.counts + class_index * self.capacity,
                self.size * sizeof(uint32_t),
            )
        self.capacity = capacity
        return 0

    cdef uint32_t* trace_path(self, Py_ssize_t node, Py_ssize_t depth) except NULL nogil:
        """The extensions from the root to `node`. The array is valid until the next call."""
        cdef uint32_t* path = reserve_uint32(self.path_buffer, depth)
        while depth:
            depth -= 1
            path[depth] = self.extensions[node]
            node = self.parents[node]
        return path
