# A box tree is a bounding volume hierarchy over the sample masks of chains. A box has the OR of its
# chains' masks in class 0 and the AND of their masks in the other classes, so its score is an upper
# bound of theirs, also after an intersection with another mask.
#
# A tree is an array of nodes of eight boxes, in breadth-first order. A node is a BoxNode followed
# by the boxes' masks in 32-bit words, laid out as [word][box] so that one vector operation tests
# them all. An unused box has empty masks. Box 0 of node 0 is the root, and is the only one.

from libc.stdint cimport int32_t, uint32_t, uint64_t

from spm._native.ranking.chain_graph cimport ChainGraph


cdef extern from "ranking/box_kernels.h" nogil:
    enum:
        NODE_WIDTH "SPM_NODE_WIDTH"
        LENGTH_BITS "SPM_LENGTH_BITS"

    ctypedef struct BoxNode "spm_box_node":
        int32_t[8] children  # per box: the node with its sub-boxes, or the chain of a leaf
        # Per box: its slack << LENGTH_BITS | the number of genes in its shortest chain. The slack
        # estimates by how much its sub-boxes lower a bound.
        int32_t[8] summaries

    ctypedef struct BoxOperands "spm_box_operands":
        const uint32_t* masks
        const uint32_t* query

    void count_box_batch "spm_count_box_batch"(
        const BoxOperands* operands, size_t n_operands, const uint32_t* filter, size_t first_word,
        size_t n_words, int32_t* counts,
    )
    unsigned select_survivors "spm_select_survivors"(
        const int32_t* surpluses, const BoxNode* node, const BoxNode* other,
        int32_t max_tie_length, int32_t max_length,
    )
    unsigned create_tests "spm_create_tests"(
        const BoxNode* node, const BoxNode* other, uint32_t split_node, uint32_t other_box,
        uint32_t* split_nodes, uint32_t* other_boxes,
    )


cdef enum:
    CACHE_LINE_BYTES = 64
    LEAF_SLACK = 0  # lower than that of any other box


cdef inline size_t get_node_size(const ChainGraph* graph) noexcept nogil:
    """The bytes of a node, in whole cache lines."""
    cdef size_t n_words = graph.box_class_ends[graph.n_classes - 1]
    return sizeof(BoxNode) + (n_words + n_words % 2) * NODE_WIDTH * sizeof(uint32_t)


cdef inline uint32_t* get_box_masks(const BoxNode* node) noexcept nogil:
    return <uint32_t*>(node + 1)


cdef inline void count_class_in_boxes(
    const ChainGraph* graph, size_t class_index, const BoxOperands* operands, size_t n_operands,
    const uint32_t* edge_mask, int32_t* counts,
) noexcept nogil:
    """Count, as [operand][box], the samples of a class in a box, its query and `edge_mask`.

    `edge_mask` can be NULL.
    """
    cdef size_t first_word = graph.box_class_ends[class_index - 1] if class_index else 0
    cdef size_t n_words = graph.box_class_ends[class_index] - first_word
    count_box_batch(operands, n_operands, edge_mask, first_word, n_words, counts)


cdef inline void copy_to_box_words(
    const ChainGraph* graph, size_t n_classes, const uint64_t* mask, uint32_t* words, size_t stride
) noexcept nogil:
    """Convert the first `n_classes` classes of a chain's mask to the 32-bit words of a box."""
    cdef const uint32_t* half_words = graph.box_half_words
    cdef size_t word, half_word
    for word in range(graph.box_class_ends[n_classes - 1]):
        half_word = half_words[word]
        words[word * stride] = <uint32_t>(mask[half_word // 2] >> half_word % 2 * 32)
