"""The collector that keeps the k best patterns of each class, and prunes by the k-th."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from spm._native.common.buffer cimport Buffer, get_data_pointer, reserve_bytes
from spm._native.ranking.overlap_filter cimport OverlapFilter
from spm._native.ranking.scores cimport compute_support_difference
from spm._native.search.interfaces cimport Collector
from spm._native.search.node_stack cimport NodeStack
from spm._native.search.pattern_heap cimport (
    Entry, PatternHeap, free_heap, is_accepted, push_entry, raise_cutoff, reaches_cutoff, sift_down,
)

from spm._native.search.top_k import create_top_k_collector

cdef float SCORE_TOLERANCE = 1e-6  # covers the rounding of single-precision scores

cdef enum:
    CHUNK_SIZE = 256  # nodes that are screened together


@cython.final
@cython.no_gc
cdef class TopKCollector(Collector):
    """A pattern's score is its highest support in any class, less the second highest.

    With one class, the score is the support. A cutoff is the pair (score, length) of a k-th best
    pattern. A candidate is the tuple (-score, length, path, count), which sorts in ranking order.
    """

    cdef public OverlapFilter overlap_filter  # rejects near duplicates, unless it is None
    cdef PatternHeap* heaps  # per class
    cdef Buffer heap_buffer  # owns `heaps`
    cdef Py_ssize_t n_classes  # of samples
    cdef tuple arguments  # of the constructor, for pickling

    def __init__(self, Py_ssize_t k, class_sizes, min_counts):
        cdef Py_ssize_t n_classes = len(class_sizes), class_index
        self.arguments = k, class_sizes, min_counts
        self.heap_buffer = Buffer()
        self.heaps = <PatternHeap*>reserve_bytes(self.heap_buffer, n_classes * sizeof(PatternHeap))
        memset(self.heaps, 0, n_classes * sizeof(PatternHeap))
        self.n_classes = n_classes
        for class_index in range(n_classes):
            self.heaps[class_index].max_size = k
            self.heaps[class_index].max_tie_length = INT32_MAX
            self.heaps[class_index].class_size = class_sizes[class_index]
            self.heaps[class_index].min_count = min_counts[class_index]

    def __dealloc__(self):
        cdef Py_ssize_t class_index
        for class_index in range(self.n_classes):
            free_heap(self.heaps + class_index)

    def __reduce__(self):
        candidates = [self.list_candidates(class_index) for class_index in range(self.n_classes)]
        return create_top_k_collector, (*self.arguments, self.get_cutoffs()), candidates

    def __setstate__(self, candidates):
        for class_index, class_candidates in enumerate(candidates):
            self.push_candidates(class_index, class_candidates)

    cdef void raise_min_counts(
        self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth, Py_ssize_t min_length,
        uint32_t* min_counts,
    ) noexcept nogil:
        cdef Py_ssize_t class_index
        cdef const PatternHeap* heap
        cdef bint must_exceed
        for class_index in range(self.n_classes):
            heap = self.heaps + class_index
            must_exceed = heap.is_threshold_tight and loses_tie(
                heap, nodes, node, depth, min_length
            )
            min_counts[class_index] = max(
                min_counts[class_index], heap.threshold_count + must_exceed
            )

    cdef int collect_nodes(
        self, NodeStack nodes, Py_ssize_t depth, Py_ssize_t start, Py_ssize_t end
    ) except -1 nogil:
        # Few nodes come close to a threshold. Single-precision vector loops find them.
        cdef float[CHUNK_SIZE] max_supports, second_supports, max_surpluses
        cdef Py_ssize_t size, index, class_index
        cdef const PatternHeap* heap
        cdef const int32_t* counts
        cdef float support, inverse_size, threshold, lower_support, surplus
        cdef int32_t min_count
        cdef int n_promising
        while start < end:
            size = min(end - start, CHUNK_SIZE)
            for index in range(size):
                max_supports[index] = second_supports[index] = 0
                max_surpluses[index] = -1
            for class_index in range(self.n_classes):
                heap = self.heaps + class_index
                counts = <int32_t*>nodes.counts + class_index * nodes.capacity + start
                inverse_size = 1 / heap.class_size
                threshold = heap.score_threshold - SCORE_TOLERANCE
                min_count = heap.min_count
                for index in range(size):
                    support = counts[index] * inverse_size
                    lower_support = min(support, max_supports[index])
                    second_supports[index] = max(second_supports[index], lower_support)
                    max_supports[index] = max(max_supports[index], support)
                    # An infrequent pattern gets a negative surplus.
                    surplus = support - threshold - 2 * (counts[index] < min_count)
                    max_surpluses[index] = max(max_surpluses[index], surplus)
            n_promising = 0
            for index in range(size):
                n_promising += max_surpluses[index] >= second_supports[index]
            for index in range(size if n_promising else 0):
                if max_surpluses[index] >= second_supports[index]:
                    self.collect_node(nodes, start + index, depth)
            start += size
        return 0

    cdef int collect_node(self, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth) except -1 nogil:
        """Score one node exactly, and push it to the heap of its class."""
        cdef PatternHeap* heap = self.heaps
        cdef Entry entry = Entry(0, nodes.counts[node], <uint32_t>depth, NULL)
        cdef Py_ssize_t class_index
        cdef uint32_t count
        for class_index in range(1, self.n_classes):
            count = nodes.counts[class_index * nodes.capacity + node]
            if count * heap.class_size > entry.count * self.heaps[class_index].class_size:
                heap, entry.count = self.heaps + class_index, count
        entry.score = entry.count / heap.class_size
        for class_index in range(self.n_classes):
            if self.heaps + class_index != heap:
                entry.score = min(entry.score, compute_support_difference(
                    entry.count, heap.class_size,
                    nodes.counts[class_index * nodes.capacity + node],
                    self.heaps[class_index].class_size,
                ))
        if entry.score <= 0 or entry.count < heap.min_count:
            return 0
        if not reaches_cutoff(heap, entry.score, entry.length):
            return 0
        entry.path = nodes.trace_path(node, depth)
        if self.overlap_filter is not None and is_accepted(heap, &entry):
            if self.overlap_filter.is_duplicate(heap - self.heaps, entry.path, entry.length):
                return 0
        return self.store_entry(heap, entry)

    cdef int store_entry(self, PatternHeap* heap, Entry entry) except -1 nogil:
        cdef Py_ssize_t previous_size = heap.size
        push_entry(heap, entry)
        self.n_collected += heap.size - previous_size
        return 0

    def get_cutoffs(self):
        return [(heap.score_threshold, heap.max_tie_length) for heap in self.heaps[:self.n_classes]]

    def raise_cutoffs(self, cutoffs):
        """Reject the patterns that are worse than each class's cutoff."""
        cdef Py_ssize_t class_index
        for class_index in range(self.n_classes):
            score, length = cutoffs[class_index]
            raise_cutoff(self.heaps + class_index, score, length)

    def merge_collector(self, TopKCollector other not None):
        cdef Py_ssize_t class_index, index
        for class_index in range(self.n_classes):
            for index in range(other.heaps[class_index].size):
                self.store_entry(self.heaps + class_index, other.heaps[class_index].entries[index])

    def list_candidates(self, Py_ssize_t class_index):
        """The patterns of a class, in no particular order."""
        cdef const PatternHeap* heap = self.heaps + class_index
        cdef Entry entry
        candidates = []
        for entry in heap.entries[:heap.size]:
            path = tuple([extension for extension in entry.path[:entry.length]])
            candidates.append((-entry.score, entry.length, path, entry.count))
        return candidates

    def push_candidates(self, Py_ssize_t class_index, candidates):
        """Add patterns of a class that are not in the collector yet."""
        cdef Buffer path_buffer = Buffer()
        cdef Entry entry
        cdef uint32_t position
        for negative_score, length, path, count in candidates:
            entry = Entry(-negative_score, count, length, NULL)
            entry.path = <uint32_t*>reserve_bytes(path_buffer, entry.length * sizeof(uint32_t))
            for position in range(entry.length):
                entry.path[position] = path[position]
            self.store_entry(self.heaps + class_index, entry)

    def get_sizes(self, Py_ssize_t class_index):
        """The number of patterns of a class, and the total of their lengths."""
        cdef const PatternHeap* heap = self.heaps + class_index
        cdef Py_ssize_t total_length = 0, index
        for index in range(heap.size):
            total_length += heap.entries[index].length
        return heap.size, total_length

    def move_patterns(self, Py_ssize_t class_index, extensions, offsets, counts, scores):
        """Move the patterns of a class, best first, into arrays with the sizes of `get_sizes`."""
        cdef PatternHeap* heap = self.heaps + class_index
        cdef uint32_t* extension_data = <uint32_t*>get_data_pointer(extensions, sizeof(uint32_t))
        cdef int64_t* offset_data = <int64_t*>get_data_pointer(offsets, sizeof(int64_t))
        cdef uint32_t* count_data = <uint32_t*>get_data_pointer(counts, sizeof(uint32_t))
        cdef double* score_data = <double*>get_data_pointer(scores, sizeof(double))
        cdef Py_ssize_t index
        cdef Entry worst
        offset_data[heap.size] = len(extensions)
        for index in range(heap.size - 1, -1, -1):
            if index % 4096 == 0:
                PyErr_CheckSignals()
            worst = heap.entries[0]
            offset_data[index] = offset_data[index + 1] - worst.length
            count_data[index], score_data[index] = worst.count, worst.score
            memcpy(extension_data + offset_data[index], worst.path, worst.length * sizeof(uint32_t))
            heap.size = index
            sift_down(heap.entries, index, heap.entries[index])
            free(worst.path)


cdef bint loses_tie(
    const PatternHeap* heap, NodeStack nodes, Py_ssize_t node, Py_ssize_t depth,
    Py_ssize_t min_length,
) noexcept nogil:
    """Whether patterns of `min_length` or more, from `node` on, lose a tie with the cutoff."""
    cdef const Entry* worst = heap.entries
    cdef bint is_later = False
    if min_length != heap.max_tie_length:
        return min_length > heap.max_tie_length
    if heap.size < heap.max_size or worst.score != heap.score_threshold:
        return False  # the cutoff's pattern is not in this heap
    if worst.length != min_length:
        return False
    while depth:  # the difference nearest to the root is found last, and decides
        depth -= 1
        if nodes.extensions[node] != worst.path[depth]:
            is_later = nodes.extensions[node] > worst.path[depth]
        node = nodes.parents[node]
    return is_later
