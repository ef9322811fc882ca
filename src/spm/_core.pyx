"""The PrefixSpan search and the containment tests, over any projection.

docs/architecture.md explains the algorithm, and `_native/search/interfaces.pyx` the interfaces.
"""

cimport cython
from libc.stdint cimport UINT32_MAX, int64_t, uint8_t, uint32_t

from spm._native.common.buffer cimport Buffer, reserve_bytes, reserve_uint32
from spm._native.search.constraints cimport IS_PRUNED, IS_REJECTED, NodeFilter, NodeState
from spm._native.search.interfaces cimport Collector, Projection
from spm._native.search.node_stack cimport NodeStack

cdef enum:
    BATCH_OVERHEAD = 20  # work units per call of process_batch
    MIN_FILTERED_BATCH_SIZE = 64  # nodes that are scanned for IS_PRUNED per batch
    MAX_CACHED_DEPTH = 64  # containment tests reuse shared prefixes of up to this length


cdef struct Level:
    # The nodes of one depth: the children of the last batch of the previous depth.
    Py_ssize_t next_node  # the first node that is not yet processed
    Py_ssize_t end  # the end of the nodes that belong to the task
    Py_ssize_t stack_top  # the end of all the level's nodes, where the next level starts


@cython.final
cdef class Search:
    """One thread's depth-first search. It runs in time slices, between which Python checks limits.

    Nodes are expanded in batches, and the patterns of each length are visited in lexicographic
    order. A task (group, prefix, first_extension, last_extension) consists of the subtrees of the
    children of `prefix` in that inclusive range.
    """

    cdef readonly Projection projection  # counts the support of extensions
    cdef readonly Collector collector  # receives the results of the current task
    cdef readonly int64_t n_generated  # nodes pushed, in all tasks
    cdef readonly int64_t n_visited  # nodes processed, in all tasks
    cdef readonly int64_t n_collected  # nodes passed to a collector, in all tasks
    cdef readonly Py_ssize_t max_visited_depth  # tracked only for closed and maximal patterns
    cdef public Py_ssize_t min_length  # the shortest result; may increase between tasks
    cdef public Py_ssize_t max_length  # the depth limit; may change between tasks

    cdef NodeStack nodes  # the current path and the siblings of its nodes
    cdef NodeFilter node_filter  # per-node flags; maintained only if `filters_nodes`
    cdef Buffer selection_buffer  # the nodes of a batch that `node_filter` accepts
    cdef Level* levels  # indexed by depth
    cdef Buffer level_buffer  # owns `levels`
    cdef Py_ssize_t depth  # the current level; 0 when the task is complete
    cdef volatile bint is_paused  # set by another thread to end the time slice

    cdef const uint32_t[::1] query_min_counts  # per class
    cdef Buffer raised_min_counts  # the result of get_result_min_counts
    cdef Py_ssize_t query_max_length  # patterns of this length are closed and maximal
    cdef bint checks_closure  # whether the kind is "closed" or "maximal"
    cdef bint is_maximal  # whether the kind is "maximal"
    cdef bint uses_backscan  # whether BackScan pruning is valid for the query
    cdef bint filters_nodes  # whether a frequent node can be rejected or pruned

    cdef Py_ssize_t group  # the task's item group
    cdef Buffer prefix  # the task's prefix, as extensions
    cdef Py_ssize_t prefix_length  # its number of extensions
    cdef uint32_t first_extension  # the task's first child of the prefix
    cdef uint32_t last_extension  # the task's last child of the prefix

    def __init__(self, Projection projection not None, query):
        if len(query.min_counts) != projection.n_classes:
            raise ValueError("query.min_counts must have one entry per class of the projection.")
        self.projection = projection
        self.collector = Collector()
        self.min_length = query.min_length
        self.max_length = self.query_max_length = query.max_length
        self.query_min_counts = query.get_min_count_array()
        self.checks_closure = query.checks_closure
        self.is_maximal = query.kind == "maximal"
        self.uses_backscan = query.uses_backscan
        self.filters_nodes = query.checks_closure or query.has_item_constraints
        self.nodes = NodeStack(projection.n_classes)
        self.node_filter = NodeFilter(query, projection.n_items)
        self.selection_buffer = Buffer()
        self.level_buffer, self.raised_min_counts, self.prefix = Buffer(), Buffer(), Buffer()
        reserve_uint32(self.raised_min_counts, projection.n_classes)
        self.group = -1

    def start_task(
        self, Collector collector not None, Py_ssize_t group, tuple prefix,
        uint32_t first_extension, uint32_t last_extension,
    ):
        """Position the search at the root. `run_slice` then descends along `prefix`."""
        cdef uint32_t* prefix_extensions = reserve_uint32(self.prefix, len(prefix))
        cdef Py_ssize_t index
        for index in range(len(prefix)):
            prefix_extensions[index] = prefix[index]
        self.prefix_length = len(prefix)
        self.first_extension, self.last_extension = first_extension, last_extension
        self.collector = collector
        self.levels = <Level*>reserve_bytes(self.level_buffer, 2 * sizeof(Level))
        if group != self.group:  # otherwise the root's children are still on the stack
            self.group = group
            with nogil:
                self.expand_root()
        self.depth = 1
        self.restrict_level_to_task()

    def run_slice(self, int64_t work_budget):
        """Search for about `work_budget` units, or until paused. Return whether the task ended."""
        cdef int64_t max_work = self.projection.work + work_budget
        self.is_paused = False
        with nogil:
            while self.depth and self.projection.work < max_work and not self.is_paused:
                self.process_batch()
        return self.depth == 0

    def pause_slice(self):
        """End the current time slice early. Another thread may call this."""
        self.is_paused = True

    @property
    def n_pending_nodes(self):
        """The size of the node stack."""
        return self.nodes.size

    def split_pending_tasks(self):
        """Remove the second half of the shallowest pending nodes, and return them as tasks."""
        cdef Py_ssize_t depth = 1, start, end
        while depth <= self.depth and self.levels[depth].next_node == self.levels[depth].end:
            depth += 1
        if depth > self.depth:
            return []
        start, end = self.levels[depth].next_node, self.levels[depth].end
        if depth == self.depth and end - start == 1:  # the only node that is left
            return []
        self.levels[depth].end = (start + end) // 2
        return self.convert_nodes_to_tasks(depth, self.levels[depth].end, end)

    def suspend_task(self):
        """End the task, and return its pending nodes as tasks in lexicographic order.

        The search must have visited a node of the task, and so be past the task's prefix.
        """
        cdef Level* level
        tasks = []
        while self.depth:
            level = &self.levels[self.depth]
            tasks += self.convert_nodes_to_tasks(self.depth, level.next_node, level.end)
            self.depth -= 1
        return tasks

    cdef list convert_nodes_to_tasks(self, Py_ssize_t depth, Py_ssize_t start, Py_ssize_t end):
        """One task for each run of siblings in `start:end`."""
        cdef const uint32_t* extensions = self.nodes.extensions
        cdef const uint32_t* path
        cdef Py_ssize_t node
        tasks = []
        for node in range(start, end):
            if node + 1 == end or self.nodes.parents[node + 1] != self.nodes.parents[node]:
                path = self.nodes.trace_path(node, depth)
                prefix = tuple([extension for extension in path[:depth - 1]])
                tasks.append((self.group, prefix, extensions[start], extensions[node]))
                start = node + 1
        return tasks

    cdef int expand_root(self) except -1 nogil:
        self.nodes.size = self.levels[0].stack_top = 1
        self.projection.initialize_group(self.group, self.get_child_min_counts(0, 0))
        self.projection.expand_nodes(self.nodes, 0, 0, 1, self.get_child_min_counts(0, 0), True)
        self.levels[1].stack_top = self.nodes.size
        self.nodes.counts[0] = <uint32_t>self.projection.n_samples
        if self.filters_nodes:
            self.node_filter.classify_children(self.nodes, 0, 1)
        return 0

    cdef int process_batch(self) except -1 nogil:
        """Expand and collect the next nodes of the current level, then enter their children."""
        cdef Py_ssize_t depth = self.depth
        self.levels = <Level*>reserve_bytes(self.level_buffer, (depth + 2) * sizeof(Level))
        cdef Level* level = &self.levels[depth]
        cdef Py_ssize_t start = level.next_node, end = level.end
        if self.filters_nodes:
            start = self.find_run_end(start, end, is_pruned=True)
            end = min(end, start + max(self.projection.batch_size, MIN_FILTERED_BATCH_SIZE))
            end = self.find_run_end(start, end, is_pruned=False)
            self.projection.work += start - level.next_node
        if start == end:
            self.depth -= 1
            return 0

        self.nodes.size = level.stack_top
        if depth < (self.query_max_length if self.checks_closure else self.max_length):
            end = self.expand_batch(start, end)
        level.next_node = end
        self.collect_batch(start, end)
        self.projection.work += BATCH_OVERHEAD + (end - start) * self.nodes.n_classes

        if self.nodes.size > level.stack_top and depth < self.max_length:
            self.depth += 1
            self.levels[depth + 1].stack_top = self.nodes.size
            self.restrict_level_to_task()
            if self.checks_closure and self.depth > self.max_visited_depth:
                self.max_visited_depth = self.depth
                self.is_paused = True  # the caller may be waiting for this depth
        return 0

    cdef Py_ssize_t expand_batch(self, Py_ssize_t start, Py_ssize_t end) except -1 nogil:
        """Push the children of one or more nodes from `start` on, and return the batch's end."""
        cdef Py_ssize_t depth = self.depth, first_child = self.nodes.size
        cdef NodeState* states = self.node_filter.states
        if self.checks_closure and (
            self.nodes.counts[start] < self.get_result_min_counts(start, depth, depth)[0]
        ):
            # min_counts increased after this node was pushed; it is now infrequent.
            states[start].flags |= IS_REJECTED
            return start + 1
        end = self.projection.expand_nodes(
            self.nodes, depth, start, end, self.get_child_min_counts(start, depth),
            end == self.levels[depth].end,
        )
        if self.filters_nodes:
            self.projection.work += self.node_filter.classify_children(
                self.nodes, depth, first_child
            )
        if self.checks_closure:
            self.check_batch_closure(start, end, first_child)
        return end

    cdef int check_batch_closure(
        self, Py_ssize_t start, Py_ssize_t end, Py_ssize_t first_child
    ) except -1 nogil:
        """Reject the nodes that are not closed, or not maximal, and apply BackScan pruning."""
        cdef NodeState* states = self.node_filter.states
        cdef const uint32_t* parents = self.nodes.parents
        cdef const uint32_t* counts = self.nodes.counts
        cdef const uint32_t* bounds = self.projection.insertion_bounds
        cdef Py_ssize_t depth = self.depth, node, child
        cdef bint may_prune = self.uses_backscan and depth < self.max_length
        cdef bint is_result_level = self.is_result_level()
        cdef uint32_t bound, min_count
        for child in range(first_child, self.nodes.size):
            node = parents[child]
            states[node].flags |= IS_REJECTED * (counts[child] >= self.get_subsuming_count(node))
        for node in range(start, end):
            bound = bounds[node] if bounds else UINT32_MAX
            if may_prune and bound >= counts[node]:
                first_child = self.apply_backscan(node, first_child)
            min_count = self.get_subsuming_count(node)
            if is_result_level & (bound >= min_count) & (states[node].flags & IS_REJECTED == 0):
                if self.projection.has_backward_extension(self.nodes, node, depth, min_count):
                    states[node].flags |= IS_REJECTED
        return 0

    cdef inline uint32_t get_subsuming_count(self, Py_ssize_t node) noexcept nogil:
        """A superpattern with at least this count disqualifies the node."""
        return self.query_min_counts[0] if self.is_maximal else self.nodes.counts[node]

    cdef Py_ssize_t apply_backscan(self, Py_ssize_t node, Py_ssize_t start) except -1 nogil:
        """Try to prune the node's children, which are at or after `start`. Return their end."""
        cdef const uint32_t* parents = self.nodes.parents
        cdef NodeState* states = self.node_filter.states
        cdef Py_ssize_t end, child
        while start < self.nodes.size and parents[start] < node:
            start += 1
        end = start
        while end < self.nodes.size and parents[end] == node:
            end += 1
        # BackScan also succeeds at an only child, so it is deferred until the path branches.
        if end - start > 1 and self.projection.backscan(self.nodes, node, self.depth):
            states[node].flags |= IS_REJECTED
            for child in range(start, end):
                states[child].flags |= IS_PRUNED
        return end

    cdef int collect_batch(self, Py_ssize_t start, Py_ssize_t end) except -1 nogil:
        """Pass each node to the collector, either as a result or as a skipped node."""
        if self.depth > self.prefix_length:
            self.n_visited += end - start
        if not self.is_result_level():
            return self.collector.skip_nodes(start, end)
        if not self.filters_nodes:
            self.n_collected += end - start
            return self.collector.collect_nodes(self.nodes, self.depth, start, end)

        cdef const NodeState* states = self.node_filter.states
        cdef uint32_t* selection = reserve_uint32(self.selection_buffer, end - start)
        cdef Py_ssize_t n_selected = 0, node
        for node in range(start, end):
            selection[n_selected] = <uint32_t>node
            n_selected += states[node].flags & IS_REJECTED == 0
        self.n_collected += n_selected
        self.collector.skip_nodes(start, end)
        return self.collector.collect_selection(self.nodes, self.depth, selection, n_selected)

    cdef inline bint is_result_level(self) noexcept nogil:
        """Whether the current nodes belong to the task, not its prefix, and are long enough."""
        return self.depth > self.prefix_length and self.depth >= self.min_length

    cdef inline Py_ssize_t find_run_end(
        self, Py_ssize_t start, Py_ssize_t end, bint is_pruned
    ) noexcept nogil:
        """The first node in `start:end` whose IS_PRUNED flag differs from `is_pruned`, or `end`."""
        while start < end and (self.node_filter.states[start].flags & IS_PRUNED != 0) == is_pruned:
            start += 1
        return start

    cdef void restrict_level_to_task(self) noexcept nogil:
        """Initialize the current level with the nodes that belong to the task or to its prefix."""
        cdef Level* level = &self.levels[self.depth]
        cdef const uint32_t* extensions = self.nodes.extensions
        cdef uint32_t first = self.first_extension, last = self.last_extension
        level.next_node, level.end = self.levels[self.depth - 1].stack_top, level.stack_top
        if self.depth <= self.prefix_length + 1:
            if self.depth <= self.prefix_length:
                first = last = (<uint32_t*>self.prefix.data)[self.depth - 1]
            while level.next_node < level.end and extensions[level.next_node] < first:
                level.next_node += 1
            while level.next_node < level.end and extensions[level.end - 1] > last:
                level.end -= 1
        # The first nodes of a split task were counted by the search that it was split from.
        if self.depth > self.prefix_length + 1 or self.first_extension == self.prefix_length == 0:
            self.n_generated += level.end - level.next_node

    cdef const uint32_t* get_child_min_counts(
        self, Py_ssize_t node, Py_ssize_t depth
    ) noexcept nogil:
        """The thresholds for the children of `node` and of the later nodes of its level."""
        if self.checks_closure:  # any frequent child can disqualify its parent
            return &self.query_min_counts[0]
        return self.get_result_min_counts(node, depth, depth + 1)

    cdef const uint32_t* get_result_min_counts(
        self, Py_ssize_t node, Py_ssize_t depth, Py_ssize_t length
    ) noexcept nogil:
        """The query's thresholds, raised by the collector for results of at least `length`."""
        cdef uint32_t* min_counts = <uint32_t*>self.raised_min_counts.data
        cdef Py_ssize_t class_index
        for class_index in range(self.nodes.n_classes):
            min_counts[class_index] = self.query_min_counts[class_index]
        self.collector.raise_min_counts(
            self.nodes, node, depth, max(length, self.min_length), min_counts
        )
        return min_counts


def mark_containment(
    Projection projection not None,
    const uint32_t[::1] extensions,
    const int64_t[::1] offsets,
    uint8_t[:, ::1] containment_matrix,
):
    """Set the zeroed `containment_matrix[pattern, sample]` where the sample supports the pattern.

    Pattern i is `extensions[offsets[i]:offsets[i + 1]]`. Consecutive patterns share the projections
    of their common prefix.
    """
    cdef const uint32_t* previous_path = NULL
    cdef const uint32_t* path
    cdef Py_ssize_t cached_length = 0, shared_length, length, pattern, depth
    with nogil:
        for pattern in range(offsets.shape[0] - 1):
            path = &extensions[offsets[pattern]]
            length = offsets[pattern + 1] - offsets[pattern]
            shared_length = 0
            while (
                shared_length < min(cached_length, length)
                and path[shared_length] == previous_path[shared_length]
            ):
                shared_length += 1
            for depth in range(shared_length, length):
                projection.project_prefix(
                    min(depth, MAX_CACHED_DEPTH), min(depth + 1, MAX_CACHED_DEPTH), path[depth]
                )
            projection.mark_supporting_samples(
                min(length, MAX_CACHED_DEPTH), &containment_matrix[pattern, 0]
            )
            previous_path = path
            cached_length = min(length, MAX_CACHED_DEPTH - 1)


def find_embeddings(
    Projection projection not None, const uint32_t[::1] path, int64_t[:, ::1] embeddings
):
    """Write the earliest embedding of one pattern in each sample.

    `embeddings` has a row per sample: the sequence index, or -1 if the sample does not support
    the pattern, and then the position of each itemset.
    """
    embeddings[:, :] = -1
    with nogil:
        projection.find_embeddings(
            &path[0], path.shape[0], embeddings.shape[1] - 1, &embeddings[0, 0]
        )
