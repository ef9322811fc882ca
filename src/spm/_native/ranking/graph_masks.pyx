"""The comparisons between all pairs of vertices that build a `ChainGraph`.

The arrays of vertex rows are [vertex][row][lane], as in chain_graph.pxd.
"""

from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from spm._native.common.bit_operations cimport popcount
from spm._native.common.buffer cimport get_data_pointer
from spm._native.expression.kernels cimport compare_greater16
from spm._native.ranking.chain_graph cimport (
    FIRST_WINDOW, LAST_WINDOW, MAX_RANK, MIN_RANK, N_VERTEX_ROWS,
)


cdef struct VertexRows:
    const uint16_t* values  # [vertex][row][lane]
    size_t n_vertices
    size_t n_words  # blocks of 64 lanes


cdef VertexRows load_rows(rows) except *:
    values = <const uint16_t*>get_data_pointer(rows, sizeof(uint16_t))
    return VertexRows(values, len(rows), rows.shape[2] // 64)


cdef inline const uint16_t* get_block(
    VertexRows rows, size_t vertex, size_t row, size_t word
) noexcept nogil:
    return rows.values + ((vertex * N_VERTEX_ROWS + row) * rows.n_words + word) * 64


def compute_order_masks(vertex_rows, output):
    """Fill output[source][target] with the samples in which the target has the higher ranks."""
    cdef VertexRows rows = load_rows(vertex_rows)
    cdef uint64_t* mask = <uint64_t*>get_data_pointer(output, sizeof(uint64_t))
    cdef size_t source, target, word
    with nogil:
        for source in range(rows.n_vertices):
            for target in range(rows.n_vertices):
                for word in range(rows.n_words):
                    mask[word] = compare_greater16(
                        get_block(rows, target, MIN_RANK, word),
                        get_block(rows, source, MAX_RANK, word),
                    )
                mask += rows.n_words


def count_shared_windows(itemset_rows, gene_rows, size_t n_words, output):
    """Fill output[itemset][gene] with the number of samples in which the two share a window.

    Only the first `n_words` words of samples are counted.
    """
    cdef VertexRows itemsets = load_rows(itemset_rows), genes = load_rows(gene_rows)
    cdef uint32_t* counts = <uint32_t*>get_data_pointer(output, sizeof(uint32_t))
    cdef size_t itemset, gene, word
    cdef uint16_t[64] zeros
    cdef uint64_t is_present, is_before, is_after
    memset(zeros, 0, sizeof(zeros))
    with nogil:
        for itemset in range(itemsets.n_vertices):
            memset(counts, 0, genes.n_vertices * sizeof(uint32_t))
            for word in range(n_words):
                is_present = compare_greater16(get_block(itemsets, itemset, MIN_RANK, word), zeros)
                for gene in range(genes.n_vertices):
                    is_before = compare_greater16(
                        get_block(itemsets, itemset, FIRST_WINDOW, word),
                        get_block(genes, gene, LAST_WINDOW, word),
                    )
                    is_after = compare_greater16(
                        get_block(genes, gene, FIRST_WINDOW, word),
                        get_block(itemsets, itemset, LAST_WINDOW, word),
                    )
                    counts[gene] += popcount(is_present & ~is_before & ~is_after)
            counts += genes.n_vertices
