from libc.stdint cimport uint32_t, uint64_t

from spm._native.common.buffer cimport Buffer
from spm._native.search.interfaces cimport Projection


cdef struct Selection:
    size_t size  # the selected patterns of one class
    size_t last_match  # the one that rejected the previous duplicate, and is tested first
    uint64_t* masks  # [pattern][word]: their supporting samples


cdef class OverlapFilter:
    cdef object create_projection  # returns a projection for containment tests
    cdef Projection projection  # holds the prefixes of `previous_path`
    cdef Projection work_counter  # the search's projection, which is charged for the tests
    cdef double max_overlap  # the highest Jaccard index that is accepted
    cdef size_t n_words  # per mask of samples
    cdef size_t cached_length  # of `previous_path`
    cdef Buffer previous_path  # the pattern that was tested last
    cdef Buffer support_flags  # one byte per sample
    cdef Buffer mask  # the samples that support the pattern that was tested last
    cdef Buffer selections  # per class: a Selection
    cdef list mask_buffers  # per class: the Buffer that owns the Selection's `masks`

    cdef int compute_mask(self, const uint32_t* path, size_t length) except -1 nogil
    cdef int is_duplicate(
        self, size_t class_index, const uint32_t* path, size_t length
    ) except -1 nogil
