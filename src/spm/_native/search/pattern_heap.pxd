# A bounded heap of the best patterns of one class, with the worst at the root.
#
# Patterns are ordered by descending score, then by length, then lexicographically.

from libc.stdint cimport uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from spm._native.common.buffer cimport reallocate_block


cdef struct Entry:
    double score  # positive
    uint32_t count  # in the pattern's class
    uint32_t length  # of `path`
    uint32_t* path  # the pattern's extensions; an entry in a heap owns them


cdef struct PatternHeap:
    Entry* entries  # a binary heap
    Py_ssize_t size  # entries in use
    Py_ssize_t capacity  # entries allocated
    Py_ssize_t max_size  # k
    double class_size  # the number of samples
    uint32_t min_count  # of a frequent pattern
    # The cutoff: the k-th best pattern so far, which can be in another thread's heap.
    double score_threshold  # its score
    uint32_t max_tie_length  # its length; a longer pattern must have a higher score
    uint32_t threshold_count  # the lowest count that can reach `score_threshold`
    bint is_threshold_tight  # whether that count cannot exceed `score_threshold`


cdef inline bint is_worse(const Entry* first, const Entry* second) noexcept nogil:
    cdef uint32_t position
    if first.score != second.score:
        return first.score < second.score
    if first.length != second.length:
        return first.length > second.length
    for position in range(first.length):
        if first.path[position] != second.path[position]:
            return first.path[position] > second.path[position]
    return False


cdef inline bint reaches_cutoff(
    const PatternHeap* heap, double score, uint32_t length
) noexcept nogil:
    return score > heap.score_threshold or (
        score == heap.score_threshold and length <= heap.max_tie_length
    )


cdef inline void raise_cutoff(PatternHeap* heap, double score, uint32_t length) noexcept nogil:
    if not reaches_cutoff(heap, score, length):
        return
    heap.score_threshold, heap.max_tie_length = score, length
    heap.threshold_count = <uint32_t>(score * heap.class_size)
    while heap.threshold_count / heap.class_size < score:
        heap.threshold_count += 1
    heap.is_threshold_tight = heap.threshold_count / heap.class_size == score


cdef inline bint is_accepted(const PatternHeap* heap, const Entry* entry) noexcept nogil:
    return heap.size < heap.max_size or is_worse(heap.entries, entry)


cdef inline void sift_down(Entry* entries, Py_ssize_t size, Entry entry) noexcept nogil:
    """Replace the root with `entry`, and restore the heap order."""
    cdef Py_ssize_t index = 0, child = 1
    while child < size:
        child += child + 1 < size and is_worse(entries + child + 1, entries + child)
        if not is_worse(entries + child, &entry):
            break
        entries[index] = entries[child]
        index, child = child, 2 * child + 1
    entries[index] = entry


cdef inline void sift_up(Entry* entries, Py_ssize_t index, Entry entry) noexcept nogil:
    """Store `entry` at `index`, and restore the heap order."""
    while index and is_worse(&entry, entries + (index - 1) // 2):
        entries[index] = entries[(index - 1) // 2]
        index = (index - 1) // 2
    entries[index] = entry


cdef inline int push_entry(PatternHeap* heap, Entry entry) except -1 nogil:
    """Add a copy of `entry` if it is among the best k."""
    cdef size_t path_size = entry.length * sizeof(uint32_t)
    cdef Py_ssize_t new_capacity = 2 * heap.size + 16
    if not is_accepted(heap, &entry):
        return 0
    if heap.size == heap.capacity < heap.max_size:
        heap.entries = <Entry*>reallocate_block(heap.entries, new_capacity * sizeof(Entry))
        heap.capacity = new_capacity
    entry.path = <uint32_t*>memcpy(reallocate_block(NULL, path_size), entry.path, path_size)
    if heap.size == heap.max_size:
        free(heap.entries[0].path)
        sift_down(heap.entries, heap.size, entry)
    else:
        sift_up(heap.entries, heap.size, entry)
        heap.size += 1
    if heap.size == heap.max_size:
        raise_cutoff(heap, heap.entries[0].score, heap.entries[0].length)
    return 0


cdef inline void free_heap(PatternHeap* heap) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(heap.size):
        free(heap.entries[index].path)
    free(heap.entries)
