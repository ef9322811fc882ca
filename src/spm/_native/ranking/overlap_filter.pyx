"""Rejects patterns whose supporting samples are nearly those of a selected pattern."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from spm._native.common.bit_operations cimport popcount
from spm._native.common.buffer cimport Buffer, reserve_bytes, reserve_uint32, reserve_uint64
from spm._native.search.interfaces cimport Projection

cdef enum:
    MAX_CACHED_DEPTH = 64  # consecutive patterns share projections of up to this length


cdef class OverlapFilter:
    """The selected patterns of each class. An instance serves one thread."""

    def __init__(self, create_projection, size_t n_classes, double max_overlap):
        self.create_projection = create_projection
        self.projection = create_projection()
        self.work_counter = Projection()
        self.max_overlap = max_overlap
        self.n_words = (self.projection.n_samples + 63) // 64
        self.previous_path, self.support_flags, self.mask = Buffer(), Buffer(), Buffer()
        reserve_uint32(self.previous_path, MAX_CACHED_DEPTH)
        reserve_bytes(self.support_flags, 64 * self.n_words)
        reserve_uint64(self.mask, self.n_words)
        self.mask_buffers = [Buffer() for _ in range(n_classes)]
        self.selections = Buffer()
        reserve_bytes(self.selections, n_classes * sizeof(Selection))
        memset(self.selections.data, 0, n_classes * sizeof(Selection))

    def copy_for_search(self, Projection search_projection not None):
        """A filter for another thread. It is valid until `select_distinct` is called again."""
        cdef size_t n_classes = len(self.mask_buffers)
        cdef OverlapFilter copy = OverlapFilter(self.create_projection, n_classes, self.max_overlap)
        copy.work_counter, copy.mask_buffers = search_projection, self.mask_buffers
        memcpy(copy.selections.data, self.selections.data, n_classes * sizeof(Selection))
        return copy

    def select_distinct(
        self, size_t class_index, const uint32_t[::1] extensions, const int64_t[::1] offsets,
        size_t max_selected,
    ):
        """Select each pattern that is not a duplicate, in order, and return the indices."""
        cdef Selection* selection = <Selection*>self.selections.data + class_index
        cdef Py_ssize_t index
        indices = []
        for index in range(offsets.shape[0] - 1):
            if selection.size == max_selected:
                break
            PyErr_CheckSignals()
            if self.is_duplicate(
                class_index, &extensions[offsets[index]], offsets[index + 1] - offsets[index]
            ):
                continue
            selection.masks = reserve_uint64(
                self.mask_buffers[class_index], (selection.size + 1) * self.n_words
            )
            memcpy(
                selection.masks + selection.size * self.n_words, self.mask.data,
                self.n_words * sizeof(uint64_t),
            )
            selection.size += 1
            indices.append(index)
        return indices

    cdef int compute_mask(self, const uint32_t* path, size_t length) except -1 nogil:
        cdef uint32_t* previous_path = <uint32_t*>self.previous_path.data
        cdef size_t shared_length = 0, depth, index
        cdef int64_t previous_work = self.projection.work
        cdef uint64_t eight_flags = 0
        while (
            shared_length < min(self.cached_length, length)
            and path[shared_length] == previous_path[shared_length]
        ):
            shared_length += 1
        for depth in range(shared_length, length):
            self.projection.project_prefix(
                min(depth, MAX_CACHED_DEPTH), min(depth + 1, MAX_CACHED_DEPTH), path[depth]
            )
        self.cached_length = min(length, MAX_CACHED_DEPTH - 1)
        memcpy(previous_path, path, self.cached_length * sizeof(uint32_t))

        memset(self.support_flags.data, 0, 64 * self.n_words)
        self.projection.mark_supporting_samples(
            min(length, MAX_CACHED_DEPTH), self.support_flags.data
        )
        for index in range(8 * self.n_words):
            # The multiplication gathers the lowest bit of each byte in the top byte.
            memcpy(&eight_flags, self.support_flags.data + 8 * index, 8)
            self.mask.data[index] = <uint8_t>(eight_flags * <uint64_t>0x0102040810204080 >> 56)
        self.work_counter.work += (
            self.projection.work - previous_work + 8 * self.n_words * (2 + length - shared_length)
        )
        return 0

    cdef int is_duplicate(
        self, size_t class_index, const uint32_t* path, size_t length
    ) except -1 nogil:
        """Whether a pattern's Jaccard index with a selected one is above `max_overlap`."""
        cdef Selection* selection = <Selection*>self.selections.data + class_index
        cdef const uint64_t* mask = <uint64_t*>self.mask.data
        cdef const uint64_t* selected_mask
        cdef size_t index = selection.last_match, intersection_size, union_size, word, _attempt
        self.compute_mask(path, length)
        for _attempt in range(selection.size):
            selected_mask = selection.masks + index * self.n_words
            intersection_size = union_size = 0
            for word in range(self.n_words):
                intersection_size += popcount(mask[word] & selected_mask[word])
                union_size += popcount(mask[word] | selected_mask[word])
            self.work_counter.work += 2 * self.n_words
            if <double>intersection_size / union_size > self.max_overlap:
                selection.last_match = index
                return True
            index = index + 1 if index + 1 < selection.size else 0
        return False
