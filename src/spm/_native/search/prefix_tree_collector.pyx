"""The collector that stores every pattern, as a prefix tree of narrow integers."""

import numpy as np

cimport cython
from libc.stdint cimport UINT32_MAX, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

from spm._native.common.buffer cimport (
    Arena, Buffer, get_data_pointer, reserve_bytes, reserve_uint32,
)
from spm._native.search.interfaces cimport Collector
from spm._native.search.node_stack cimport NodeStack

cdef uint32_t NOT_STORED = UINT32_MAX

cdef enum:
    MAX_CHUNK_GROWTH = 1 << 14  # nodes

ctypedef fused count_t:
    uint8_t
    uint16_t
    uint32_t


cdef struct Chunk:
    # Consecutive nodes of one depth. The three arrays follow this header in the same allocation.
    Chunk* previous  # the chunk with the preceding nodes, or NULL
    uint32_t* parents  # indices into the previous level
    uint8_t* extensions  # extension_width bytes each
    uint8_t* counts  # count_width bytes each; 0 for a prefix that is not a result
    size_t size  # nodes in use
    size_t capacity  # nodes allocated


cdef struct TreeLevel:
    # All nodes of one depth, as a linked list: reallocating one block would double the peak memory.
    Chunk* last_chunk  # NULL if the level is empty
    size_t size  # nodes in all chunks


cdef inline void store_narrowed(
    uint8_t* output, int width, const uint32_t* values, size_t n_values
) noexcept nogil:
    """Copy `values` as unsigned integers of `width` bytes."""
    cdef size_t i
    if width == 1:
        for i in range(n_values):
            output[i] = <uint8_t>values[i]
    elif width == 2:
        for i in range(n_values):
            (<uint16_t*>output)[i] = <uint16_t>values[i]
    else:
        memcpy(output, values, n_values * sizeof(uint32_t))


def select_results(count_t[::1] counts, uint32_t[::1] nodes):
    """Move the nonzero `counts` to the front, and write their indices to `nodes`."""
    cdef Py_ssize_t n_results = 0, node = 0
    cdef count_t count
    with nogil:
        while n_results < nodes.shape[0]:
            count = counts[node]
            counts[n_results], nodes[n_results] = count, <uint32_t>node
            n_results += count > 0
            node += 1


@cython.final
@cython.no_gc
cdef class PrefixTreeCollector(Collector):
    """Stores the results of one task, and those of their prefixes that are not results.

    The collectors of one thread share an arena, which each takes from the `previous` one.
    """

    cdef Arena arena  # owns the chunks
    cdef TreeLevel* levels  # levels[depth - 1] has the nodes of that depth
    cdef Buffer level_buffer  # owns `levels`
    cdef Py_ssize_t n_levels  # initialized entries of `levels`
    cdef Buffer stored_indices  # per node of the search stack: its index in its level
    cdef Buffer selected_columns  # scratch memory of collect_selection
    cdef bint has_skipped_nodes  # whether `stored_indices` can contain NOT_STORED
    cdef int extension_width  # bytes per extension
    cdef int count_width  # bytes per count

    def __init__(self, int extension_width, int count_width, PrefixTreeCollector previous=None):
        self.arena = Arena() if previous is None else previous.arena
        self.level_buffer, self.stored_indices, self.selected_columns = Buffer(), Buffer(), Buffer()
        self.extension_width, self.count_width = extension_width, count_width
        reserve_uint32(self.stored_indices, 1)[0] = 0  # the root

    def __reduce__(self):
        levels = []
        for depth, size in enumerate(self.get_level_sizes(), 1):
            arrays = [
                np.empty(size, f"u{width}")
                for width in (sizeof(uint32_t), self.extension_width, self.count_width)
            ]
            self.copy_level(depth, 0, *arrays)
            levels.append(arrays)
        widths = self.extension_width, self.count_width
        return PrefixTreeCollector, widths, (self.n_collected, levels)

    def __setstate__(self, state):
        cdef Chunk* chunk
        self.n_collected, levels = state
        for depth, (parents, extensions, counts) in enumerate(levels, 1):
            chunk = self.reserve_chunk(depth, len(parents))
            chunk.size = self.levels[depth - 1].size = len(parents)
            memcpy(chunk.parents, get_data_pointer(parents, sizeof(uint32_t)), parents.nbytes)
            memcpy(
                chunk.extensions, get_data_pointer(extensions, self.extension_width),
                extensions.nbytes,
            )
            memcpy(chunk.counts, get_data_pointer(counts, self.count_width), counts.nbytes)

    def free_levels(self):
        """Empty the collector. The memory is freed with the last collector that shares it."""
        self.arena, self.n_levels = Arena(), 0

    cdef Chunk* reserve_chunk(self, Py_ssize_t depth, size_t n_nodes) except NULL nogil:
        """The last chunk of a level, with capacity for `n_nodes` more nodes."""
        cdef size_t capacity, node_size = sizeof(uint32_t) + self.extension_width + self.count_width
        if depth > self.n_levels:
            self.levels = <TreeLevel*>reserve_bytes(self.level_buffer, depth * sizeof(TreeLevel))
            memset(self.levels + self.n_levels, 0, (depth - self.n_levels) * sizeof(TreeLevel))
            self.n_levels = depth
        cdef TreeLevel* level = self.levels + depth - 1
        cdef Chunk* chunk = level.last_chunk
        if chunk == NULL or chunk.size + n_nodes > chunk.capacity:
            # A multiple of 4 keeps all three arrays aligned.
            capacity = (n_nodes + min(level.size // 8, <size_t>MAX_CHUNK_GROWTH) + 3) // 4 * 4
            chunk = <Chunk*>self.arena.allocate(sizeof(Chunk) + capacity * node_size)
            chunk.previous, chunk.size, chunk.capacity = level.last_chunk, 0, capacity
            chunk.parents = <uint32_t*>(chunk + 1)
            chunk.extensions = <uint8_t*>(chunk.parents + capacity)
            chunk.counts = chunk.extensions + capacity * self.extension_width
            level.last_chunk = chunk
        return chunk

    cdef uint32_t* append_nodes(
        self, Py_ssize_t depth, const uint32_t* extensions, const uint32_t* counts, size_t n_nodes
    ) except NULL nogil:
        """Store nodes at the end of a level. Return their `parents`, for the caller to fill."""
        cdef Chunk* chunk = self.reserve_chunk(depth, n_nodes)
        cdef size_t offset = chunk.size
        store_narrowed(
            chunk.extensions + offset * self.extension_width, self.extension_width, extensions,
            n_nodes,
        )
        store_narrowed(chunk.counts + offset * self.count_width, self.count_width, counts, n_nodes)
        chunk.size += n_nodes
        self.levels[depth - 1].size += n_nodes
        return chunk.parents + offset

    cdef int64_t store_results(
        self, NodeStack nodes, Py_ssize_t depth, const uint32_t* parents,
        const uint32_t* extensions, const uint32_t* counts, size_t n_nodes,
    ) except -1 nogil:
        """Store results and their skipped ancestors. Return the index of the first in its level."""
        cdef const uint32_t* stored_indices = <uint32_t*>self.stored_indices.data
        cdef uint32_t* stored_parents = self.append_nodes(depth, extensions, counts, n_nodes)
        cdef uint32_t parent_offset
        cdef size_t i
        if self.has_skipped_nodes:
            for i in range(n_nodes):
                if stored_indices[parents[i]] == NOT_STORED:
                    self.store_prefix(nodes, parents[i], depth - 1)
                stored_parents[i] = stored_indices[parents[i]]
        else:  # the parents belong to one batch, which was stored contiguously
            parent_offset = stored_indices[parents[0]] - parents[0]
            for i in range(n_nodes):
                stored_parents[i] = parents[i] + parent_offset
        self.n_collected += n_nodes
        return self.levels[depth - 1].size - n_nodes

    cdef int collect_nodes(
        self, NodeStack nodes, Py_ssize_t depth, Py_ssize_t start, Py_ssize_t end
    ) except -1 nogil:
        cdef uint32_t* stored_indices = reserve_uint32(self.stored_indices, end) + start
        cdef uint32_t first_index = <uint32_t>self.store_results(
            nodes, depth, nodes.parents + start, nodes.extensions + start, nodes.counts + start,
            end - start,
        )
        cdef Py_ssize_t i
        for i in range(end - start):
            stored_indices[i] = first_index + <uint32_t>i
        return 0

    cdef int collect_selection(
        self, NodeStack nodes, Py_ssize_t depth, const uint32_t* selection, Py_ssize_t n_selected
    ) except -1 nogil:
        if n_selected == 0:
            return 0
        cdef uint32_t* stored_indices = <uint32_t*>self.stored_indices.data
        cdef uint32_t* parents = reserve_uint32(self.selected_columns, 3 * n_selected)
        cdef uint32_t* extensions = parents + n_selected
        cdef uint32_t* counts = extensions + n_selected
        cdef Py_ssize_t i
        for i in range(n_selected):
            parents[i] = nodes.parents[selection[i]]
            extensions[i] = nodes.extensions[selection[i]]
            counts[i] = nodes.counts[selection[i]]
        cdef uint32_t first_index = <uint32_t>self.store_results(
            nodes, depth, parents, extensions, counts, n_selected
        )
        for i in range(n_selected):
            stored_indices[selection[i]] = first_index + <uint32_t>i
        return 0

    cdef int store_prefix(self, NodeStack nodes, uint32_t node, Py_ssize_t depth) except -1 nogil:
        """Store a skipped node and its skipped ancestors, with a count of 0."""
        cdef uint32_t* stored_indices = <uint32_t*>self.stored_indices.data
        cdef uint32_t zero_count = 0, unused_link
        cdef uint32_t* child_link = &unused_link  # the `parents` entry of the node stored last
        cdef uint32_t* link
        while stored_indices[node] == NOT_STORED:
            link = self.append_nodes(depth, nodes.extensions + node, &zero_count, 1)
            stored_indices[node] = <uint32_t>self.levels[depth - 1].size - 1
            child_link[0] = stored_indices[node]
            node, depth, child_link = nodes.parents[node], depth - 1, link
        child_link[0] = stored_indices[node]
        return 0

    cdef int skip_nodes(self, Py_ssize_t start, Py_ssize_t end) except -1 nogil:
        cdef uint32_t* stored_indices = reserve_uint32(self.stored_indices, end)
        cdef Py_ssize_t node
        self.has_skipped_nodes = True
        for node in range(start, end):
            stored_indices[node] = NOT_STORED
        return 0

    def get_level_sizes(self):
        """The number of nodes at each depth, from depth 1."""
        return [level.size for level in self.levels[:self.n_levels]]

    def copy_level(self, Py_ssize_t depth, uint32_t parent_offset, parents, extensions, counts):
        """Copy one level into arrays of its size, adding `parent_offset` to its parent indices."""
        cdef TreeLevel* level = self.levels + depth - 1
        cdef size_t extension_width = self.extension_width, count_width = self.count_width
        cdef uint32_t* output_parents = <uint32_t*>get_data_pointer(parents, sizeof(uint32_t))
        cdef uint8_t* output_extensions = <uint8_t*>get_data_pointer(extensions, extension_width)
        cdef uint8_t* output_counts = <uint8_t*>get_data_pointer(counts, count_width)
        cdef size_t start = level.size, i
        cdef Chunk chunk
        chunk.previous = level.last_chunk
        with nogil:
            while chunk.previous:
                chunk = chunk.previous[0]
                start -= chunk.size
                for i in range(chunk.size):
                    output_parents[start + i] = chunk.parents[i] + parent_offset
                memcpy(
                    output_extensions + start * extension_width, chunk.extensions,
                    chunk.size * extension_width,
                )
                memcpy(output_counts + start * count_width, chunk.counts, chunk.size * count_width)
