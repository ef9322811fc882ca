"""Builds a box tree bottom-up, by agglomerative clustering. box_node.pxd describes the result.

The cost of a box is its fraction of class 0 less a multiple of its fractions of the other classes.
A box with a low cost is likely to be pruned.
"""

cimport cython
from libc.math cimport pow, sqrt
from libc.stdint cimport (
    INT16_MAX, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.string cimport memcpy, memset

from spm._native.common.bit_operations cimport prefetch
from spm._native.common.buffer cimport (
    Buffer, get_data_pointer, reserve_bytes, reserve_uint32, reserve_uint64,
)
from spm._native.ranking.bisection cimport (
    MAX_BISECTION_WEIGHT, MAX_BISECTION_WORDS, MaskSet, bisect_masks,
)
from spm._native.ranking.box_node cimport (
    LEAF_SLACK, LENGTH_BITS, NODE_WIDTH, BoxNode, BoxOperands, copy_to_box_words,
    count_class_in_boxes, get_box_masks, get_node_size,
)
from spm._native.ranking.chain_graph cimport ChainGraph, count_samples, load_chain_graph

cdef enum:
    BUCKET_SIZE = 256  # clusters are merged only within a bucket of at most this size
    MIN_BUCKET_SIZE = 24
    N_FIT_ROUNDS = 2  # of the axis of a bisection; a coarse tree has none
    COST_SCALE = 1 << 20  # the cost of all of class 0
    RUN_TOLERANCE = COST_SCALE >> 5  # the cost that a chain may add to a run of leaves
    COARSE_RUN_TOLERANCE = 3 * RUN_TOLERANCE
    SLACK_SCALE = 1 << 12
    CHAIN_PREFETCH_DISTANCE = 12
    NO_MERGE = 0x7FFFFFFF  # the merge key of a pair that cannot be merged
    REMOVED = 0x7FFFFFFF  # the version of a member that was merged into another

cdef uint32_t NO_CLUSTER = 0xFFFFFFFF
cdef float MAX_OTHER_CLASS_WEIGHT = 0.35  # in the cost, where class 0 has weight 1
cdef float TOTAL_OTHER_CLASS_WEIGHT = 0.5  # is shared by two or more other classes
cdef float MEMBER_COST_WEIGHT = 0.3  # a merge's priority is its cost less this x the two costs


cdef struct Cluster:
    uint32_t left  # a sub-cluster; for a leaf, its chain
    uint32_t right  # the other sub-cluster
    uint32_t n_leaves  # the number of chains
    uint16_t min_length  # of its chains
    uint16_t slack  # as in BoxNode
    int32_t own_cost  # of its box in class 0
    int32_t cost  # of its box
    float total_leaf_cost  # the sum of its chains' costs


cdef struct Bucket:
    size_t size  # members, including the removed ones
    uint32_t[BUCKET_SIZE] clusters  # per member
    int32_t[BUCKET_SIZE] base_keys  # per member: its own term of a merge key with it
    int32_t[BUCKET_SIZE] versions  # per member: distinct, and increasing with each change
    int32_t[BUCKET_SIZE] best_keys  # per member: its best merge key; it can be out of date
    # [member][partner]: the priority x BUCKET_SIZE + the partner. The lowest key is the best. A
    # pair is in the row of the member with the higher version.
    int32_t[BUCKET_SIZE * BUCKET_SIZE] merge_keys


@cython.final
cdef class BoxTreeBuilder:
    """One thread's scratch memory for building trees."""

    cdef readonly int64_t work  # a deterministic cost counter, in the units of Projection.work

    cdef object graph_arrays  # keeps the arrays of `graph` alive
    cdef ChainGraph graph  # of the chains
    cdef int32_t* class_weights  # per close class: the cost of one sample, without its sign
    cdef MaskSet mask_set  # the close classes of `masks`

    cdef Cluster* clusters  # the leaves, and then the merged clusters
    cdef uint64_t* masks  # [cluster][word]
    cdef size_t n_clusters  # in use
    cdef uint32_t* roots  # the unmerged clusters
    cdef size_t n_roots  # the roots that the current round has output
    cdef Bucket* bucket  # the bucket being merged
    cdef uint32_t* bucket_masks  # [block of members][box word of a close class][member]
    cdef size_t n_bucket_words  # per member
    cdef size_t n_fit_rounds  # of each bisection in the current tree
    cdef size_t max_bucket_size  # in the current round

    cdef Buffer weight_buffer  # owns `class_weights`
    cdef Buffer cluster_buffer  # owns `clusters`
    cdef Buffer mask_buffer  # owns `masks`
    cdef Buffer root_buffer  # owns `roots`
    cdef Buffer bucket_buffer  # owns `bucket` and `bucket_masks`
    cdef Buffer layout_buffer  # [node][box]: the cluster of each box of the tree, or NO_CLUSTER

    def __init__(self, graph):
        self.graph_arrays = graph
        load_chain_graph(graph, &self.graph)
        self.weight_buffer, self.cluster_buffer, self.mask_buffer = Buffer(), Buffer(), Buffer()
        self.root_buffer, self.bucket_buffer, self.layout_buffer = Buffer(), Buffer(), Buffer()
        self.n_bucket_words = self.graph.box_class_ends[self.graph.n_close_classes - 1]
        cdef size_t mask_bytes = BUCKET_SIZE * self.n_bucket_words * sizeof(uint32_t)
        self.bucket_masks = <uint32_t*>reserve_bytes(
            self.bucket_buffer, mask_bytes + sizeof(Bucket)
        )
        self.bucket = <Bucket*>(self.bucket_buffer.data + mask_bytes)
        # Vectors read past the last member.
        memset(self.bucket_masks, 0, <uint8_t*>self.bucket.merge_keys - self.bucket_buffer.data)
        self.compute_weights()

    cdef int compute_weights(self) except -1:
        cdef const ChainGraph* graph = &self.graph
        cdef size_t n_classes = graph.n_close_classes, class_index, word = 0
        cdef int32_t* weights = <int32_t*>reserve_uint32(self.weight_buffer, n_classes)
        cdef int32_t max_weight = 0
        cdef float other_weight = min(
            MAX_OTHER_CLASS_WEIGHT, TOTAL_OTHER_CLASS_WEIGHT / (n_classes - 1)
        )
        for class_index in range(n_classes):
            weights[class_index] = <int32_t>(
                (other_weight if class_index else 1) * COST_SCALE / graph.class_sizes[class_index]
            )
            max_weight = max(max_weight, weights[class_index])
        for class_index in range(n_classes):
            while word < min(graph.class_ends[class_index], MAX_BISECTION_WORDS):
                self.mask_set.word_weights[word] = <int16_t>max(
                    1, MAX_BISECTION_WEIGHT * weights[class_index] // max_weight
                )
                word += 1
        self.class_weights = weights
        self.mask_set.n_words, self.mask_set.stride = word, graph.n_words
        return 0

    def build_tree(self, masks, lengths, chain_indices, bint is_coarse):
        """A Buffer with the tree of some chains, given the masks and lengths of all chains.

        With `is_coarse`, the tree is faster to build and slower to descend.
        """
        cdef const uint64_t* chain_masks = <uint64_t*>get_data_pointer(masks, sizeof(uint64_t))
        cdef const uint32_t* chain_lengths = <uint32_t*>get_data_pointer(lengths, sizeof(uint32_t))
        cdef const uint32_t* chains = <uint32_t*>get_data_pointer(chain_indices, sizeof(uint32_t))
        cdef size_t n_chains = len(chain_indices), n_input_roots, n_nodes
        cdef Buffer tree = Buffer()
        if n_chains == 0:
            raise ValueError("chain_indices must not be empty.")
        self.clusters = <Cluster*>reserve_bytes(self.cluster_buffer, 2 * n_chains * sizeof(Cluster))
        self.masks = reserve_uint64(self.mask_buffer, 2 * n_chains * self.graph.n_words)
        self.mask_set.masks = self.masks
        self.roots = reserve_uint32(self.root_buffer, n_chains)
        self.n_fit_rounds = 0 if is_coarse else N_FIT_ROUNDS
        with nogil:
            self.create_leaves(chain_masks, chain_lengths, chains, n_chains)
            self.merge_leaf_runs(COARSE_RUN_TOLERANCE if is_coarse else RUN_TOLERANCE)
            while self.n_roots > 1:  # each round halves the number of roots
                n_input_roots, self.n_roots = self.n_roots, 0
                # Larger buckets give tighter boxes. They pay off near the root of a large tree.
                self.max_bucket_size = min(
                    BUCKET_SIZE,
                    MIN_BUCKET_SIZE + <size_t>(pow(n_chains, 0.9) / (2 * sqrt(n_input_roots))),
                )
                self.merge_range(self.roots, n_input_roots)
            n_nodes = self.lay_out_nodes()
            self.write_nodes(
                <uint8_t*>reserve_bytes(tree, n_nodes * get_node_size(&self.graph)), n_nodes
            )
        return tree

    cdef inline uint64_t* get_mask(self, size_t cluster) noexcept nogil:
        return self.masks + cluster * self.graph.n_words

    cdef void create_leaves(
        self, const uint64_t* masks, const uint32_t* lengths, const uint32_t* chains,
        size_t n_chains,
    ) noexcept nogil:
        cdef size_t index, n_words = self.graph.n_words
        cdef uint32_t chain
        cdef Cluster* cluster
        for index in range(n_chains):
            prefetch(masks + chains[min(index + CHAIN_PREFETCH_DISTANCE, n_chains - 1)] * n_words)
            chain = chains[index]
            memcpy(self.get_mask(index), masks + chain * n_words, n_words * sizeof(uint64_t))
            cluster = self.clusters + index
            cluster.left, cluster.n_leaves = chain, 1
            cluster.min_length, cluster.slack = <uint16_t>lengths[chain], LEAF_SLACK
            self.compute_cost(index)
            cluster.total_leaf_cost = cluster.cost
        self.n_clusters = n_chains

    cdef inline void compute_cost(self, size_t cluster) noexcept nogil:
        cdef const uint64_t* mask = self.get_mask(cluster)
        cdef int32_t own_cost = self.class_weights[0] * count_samples(&self.graph, mask, 0)
        cdef int32_t cost = own_cost
        cdef size_t class_index
        for class_index in range(1, self.graph.n_close_classes):
            cost -= self.class_weights[class_index] * count_samples(&self.graph, mask, class_index)
        self.clusters[cluster].own_cost, self.clusters[cluster].cost = own_cost, cost

    cdef void merge_leaf_runs(self, int32_t tolerance) noexcept nogil:
        """Merge consecutive chains, which often share a prefix, while that adds little cost."""
        cdef const Cluster* clusters = self.clusters
        cdef uint32_t n_leaves = <uint32_t>self.n_clusters, leaf, run, merged
        self.roots[0], self.n_roots = 0, 1
        for leaf in range(1, n_leaves):
            run = self.roots[self.n_roots - 1]
            merged = self.merge_pair(run, leaf)
            if (
                clusters[merged].cost <= max(clusters[run].cost, clusters[leaf].cost) + tolerance
                and clusters[merged].n_leaves <= NODE_WIDTH
            ):
                self.roots[self.n_roots - 1] = merged
            else:
                self.n_clusters -= 1
                self.roots[self.n_roots] = leaf
                self.n_roots += 1
        self.work += n_leaves * (4 + self.graph.n_words)

    cdef void merge_range(self, uint32_t* roots, size_t size) noexcept nogil:
        """Bisect `roots` into buckets of similar clusters, and merge within each."""
        if size <= self.max_bucket_size:
            self.merge_bucket(roots, size)
            return
        cdef size_t n_low = bisect_masks(&self.mask_set, roots, size, self.n_fit_rounds)
        self.work += (50 * self.n_fit_rounds + size) * (2 + self.mask_set.n_words) // 3
        self.merge_range(roots, n_low)
        self.merge_range(roots + n_low, size - n_low)

    cdef void merge_bucket(self, const uint32_t* roots, size_t size) noexcept nogil:
        """Merge the best pair until the bucket has halved, and output the remaining clusters."""
        cdef Bucket* bucket = self.bucket
        cdef size_t member, partner
        cdef int32_t version = size
        bucket.size = size
        for member in range(size):
            prefetch(self.clusters + roots[member])
        # A member's version is its turn, so that an initial row has only the earlier members.
        for member in range(size):
            self.set_member(member, roots[member], member)
        for member in range(size, round_up_to_vectors(size)):
            bucket.versions[member], bucket.best_keys[member] = REMOVED, NO_MERGE
        for member in range(size):
            self.compute_row(member)
        while version < <int32_t>(size + size // 2):
            member = find_best_member(bucket)
            partner = bucket.best_keys[member] & (BUCKET_SIZE - 1)
            if bucket.versions[partner] > bucket.versions[member]:
                update_best_key(bucket, member)
                continue
            self.set_member(
                member, self.merge_pair(bucket.clusters[member], bucket.clusters[partner]), version
            )
            version += 1
            bucket.versions[partner], bucket.best_keys[partner] = REMOVED, NO_MERGE
            self.compute_row(member)
        for member in range(size):
            if bucket.versions[member] != REMOVED:
                self.roots[self.n_roots] = bucket.clusters[member]
                self.n_roots += 1
        self.work += size * size * (4 + self.n_bucket_words) // 32

    cdef inline uint32_t* get_member_mask(self, size_t member) noexcept nogil:
        cdef size_t column = member % NODE_WIDTH
        return self.bucket_masks + (member - column) * self.n_bucket_words + column

    cdef void set_member(self, size_t member, uint32_t cluster, int32_t version) noexcept nogil:
        copy_to_box_words(
            &self.graph, self.graph.n_close_classes, self.get_mask(cluster),
            self.get_member_mask(member), NODE_WIDTH,
        )
        self.bucket.clusters[member] = cluster
        self.bucket.versions[member] = version
        cdef int32_t priority = (
            self.clusters[cluster].own_cost
            - <int32_t>(MEMBER_COST_WEIGHT * self.clusters[cluster].cost)
        )
        self.bucket.base_keys[member] = priority * BUCKET_SIZE + member

    cdef void compute_row(self, size_t member) noexcept nogil:
        """Compute the merge keys of `member` with the members of a lower version.

        As |a OR b| = |a| + |b| - |a AND b|, the cost of a merged box needs only intersections.
        """
        cdef Bucket* bucket = self.bucket
        cdef int32_t* keys = bucket.merge_keys + member * BUCKET_SIZE
        cdef int32_t base_key = bucket.base_keys[member] - member, weight
        cdef size_t n_lanes = count_row_lanes(bucket, member), class_index, block, partner
        cdef BoxOperands[BUCKET_SIZE >> 3] operands
        cdef int32_t[BUCKET_SIZE] counts
        for block in range(n_lanes // NODE_WIDTH):
            operands[block].masks = self.get_member_mask(block * NODE_WIDTH)
            operands[block].query = self.get_member_mask(member)
        for class_index in range(self.graph.n_close_classes):
            count_class_in_boxes(
                &self.graph, class_index, operands, n_lanes // NODE_WIDTH, NULL, counts
            )
            weight = self.class_weights[class_index] * BUCKET_SIZE
            for partner in range(n_lanes):
                if class_index == 0:
                    keys[partner] = base_key + bucket.base_keys[partner]
                keys[partner] -= weight * counts[partner]
        update_best_key(bucket, member)

    cdef uint32_t merge_pair(self, uint32_t left, uint32_t right) noexcept nogil:
        cdef size_t n_own_words = self.graph.class_ends[0], merged = self.n_clusters, word
        cdef const uint64_t* left_mask = self.get_mask(left)
        cdef const uint64_t* right_mask = self.get_mask(right)
        cdef uint64_t* mask = self.get_mask(merged)
        for word in range(n_own_words):
            mask[word] = left_mask[word] | right_mask[word]
        for word in range(n_own_words, self.graph.n_words):
            mask[word] = left_mask[word] & right_mask[word]
        cdef Cluster* cluster = self.clusters + merged
        cluster.left, cluster.right = left, right
        cluster.n_leaves = self.clusters[left].n_leaves + self.clusters[right].n_leaves
        cluster.min_length = min(self.clusters[left].min_length, self.clusters[right].min_length)
        cluster.total_leaf_cost = (
            self.clusters[left].total_leaf_cost + self.clusters[right].total_leaf_cost
        )
        self.compute_cost(merged)
        cluster.slack = compute_slack(
            cluster, max(self.clusters[left].cost, self.clusters[right].cost)
        )
        self.n_clusters += 1
        return <uint32_t>merged

    cdef Py_ssize_t lay_out_nodes(self) except -1 nogil:
        """Collapse the binary tree into `layout_buffer`, and return the number of nodes."""
        cdef uint32_t* boxes = reserve_uint32(self.layout_buffer, NODE_WIDTH)
        cdef size_t n_boxes = NODE_WIDTH, box = 0
        memset(boxes, 0xFF, NODE_WIDTH * sizeof(uint32_t))
        boxes[0] = self.roots[0]
        while box < n_boxes:
            if boxes[box] != NO_CLUSTER and self.clusters[boxes[box]].slack != LEAF_SLACK:
                boxes = reserve_uint32(self.layout_buffer, n_boxes + NODE_WIDTH)
                list_sub_boxes(self.clusters, boxes[box], boxes + n_boxes)
                n_boxes += NODE_WIDTH
            box += 1
        return n_boxes // NODE_WIDTH

    cdef void write_nodes(self, uint8_t* nodes, size_t n_nodes) noexcept nogil:
        cdef const ChainGraph* graph = &self.graph
        cdef const uint32_t* boxes = <uint32_t*>self.layout_buffer.data
        cdef size_t node_size = get_node_size(graph), index, box
        cdef uint32_t next_child = 1, cluster_index
        cdef const Cluster* cluster
        cdef BoxNode* node
        for index in range(n_nodes):
            for box in range(NODE_WIDTH):
                cluster_index = boxes[min(index + 2, n_nodes - 1) * NODE_WIDTH + box]
                cluster_index *= cluster_index != NO_CLUSTER
                prefetch(self.clusters + cluster_index)
                prefetch(self.get_mask(cluster_index))
            node = <BoxNode*>(nodes + index * node_size)
            memset(node, 0, node_size)
            for box in range(NODE_WIDTH):
                cluster_index = boxes[index * NODE_WIDTH + box]
                if cluster_index == NO_CLUSTER:
                    break
                cluster = self.clusters + cluster_index
                node.children[box] = cluster.left if cluster.slack == LEAF_SLACK else next_child
                next_child += cluster.slack != LEAF_SLACK
                node.summaries[box] = cluster.slack << LENGTH_BITS | cluster.min_length
                copy_to_box_words(
                    graph, graph.n_classes, self.get_mask(cluster_index),
                    get_box_masks(node) + box, NODE_WIDTH,
                )


cdef inline uint16_t compute_slack(const Cluster* cluster, int32_t max_child_cost) noexcept nogil:
    """The relative decrease of the cost to a level between the looser child and the leaves."""
    cdef float sub_box_cost = (max_child_cost + cluster.total_leaf_cost / cluster.n_leaves) / 2
    cdef float slack = max(0, cluster.cost - sub_box_cost) * SLACK_SCALE / cluster.own_cost
    return <uint16_t>min(LEAF_SLACK + 1 + slack, INT16_MAX)


cdef void list_sub_boxes(const Cluster* clusters, uint32_t root, uint32_t* boxes) noexcept nogil:
    """Fill the `boxes` of one node from the top of a binary subtree, by splitting the loosest."""
    cdef int32_t[8] keys  # slack x NODE_WIDTH + box
    cdef int32_t max_key = (LEAF_SLACK + 1) * NODE_WIDTH, n_boxes = 1, loosest, box
    cdef const Cluster* cluster
    memset(keys, 0, sizeof(keys))
    memset(boxes, 0xFF, NODE_WIDTH * sizeof(uint32_t))
    boxes[0] = root
    while n_boxes < NODE_WIDTH and max_key // NODE_WIDTH != LEAF_SLACK:
        loosest = max_key % NODE_WIDTH
        cluster = clusters + boxes[loosest]
        boxes[loosest], boxes[n_boxes] = cluster.left, cluster.right
        keys[loosest] = clusters[cluster.left].slack * NODE_WIDTH + loosest
        keys[n_boxes] = clusters[cluster.right].slack * NODE_WIDTH + n_boxes
        n_boxes += 1
        max_key = 0
        for box in range(NODE_WIDTH):
            max_key = max(max_key, keys[box])


cdef inline size_t round_up_to_vectors(size_t n_members) noexcept nogil:
    """Whole vectors avoid the scalar remainders of loops."""
    return (n_members + NODE_WIDTH - 1) // NODE_WIDTH * NODE_WIDTH


cdef inline size_t count_row_lanes(const Bucket* bucket, size_t member) noexcept nogil:
    return round_up_to_vectors(min(bucket.size, <size_t>bucket.versions[member]))


cdef inline void update_best_key(Bucket* bucket, size_t member) noexcept nogil:
    """Take the minimum of a row, over the partners that have not changed since it was computed."""
    cdef const int32_t* keys = bucket.merge_keys + member * BUCKET_SIZE
    cdef int32_t best_key = NO_MERGE, is_changed, version = bucket.versions[member]
    cdef size_t partner
    for partner in range(count_row_lanes(bucket, member)):
        is_changed = -<int32_t>(bucket.versions[partner] >= version)
        best_key = min(best_key, (keys[partner] & ~is_changed) | (NO_MERGE & is_changed))
    bucket.best_keys[member] = best_key


cdef size_t find_best_member(const Bucket* bucket) noexcept nogil:
    cdef int32_t best_key = NO_MERGE, member
    for member in range(<int32_t>round_up_to_vectors(bucket.size)):
        best_key = min(best_key, (bucket.best_keys[member] & -BUCKET_SIZE) | member)
    return best_key & (BUCKET_SIZE - 1)
