"""Converts expression values to ranks and windows, separately for each sample and gene group.

Ranks and windows count from 1, equal values share a rank, and 0 is a missing value. With a gap,
each gene has a value in six planes, so that the search compares only ranks:

    RANK_PLANE           its rank
    FIRST_WINDOW_PLANE   the first window that contains it
    LAST_WINDOW_PLANE    the last window that contains it
    BLOCKED_RANK_PLANE   the highest rank with the same last window
    MIN_NEIGHBOR_PLANE   the lowest rank that shares a window with it
    MAX_NEIGHBOR_PLANE   the highest rank that shares a window with it

At gap 0 all planes are equal, and only the first is stored.

NumPy sorts integers three times as fast as it computes an argsort. A sort key is therefore the high
bits of a value with the gene's index in the low bits, and `restore_order` resolves the rare keys
whose high bits are equal although their values are not.
"""

from libc.math cimport fabs, floor, isnan
from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from spm._native.common.bit_operations cimport find_highest_bit
from spm._native.common.buffer cimport Buffer, reserve_bytes
from spm._native.expression.kernels cimport (
    BLOCKED_RANK_PLANE, FIRST_WINDOW_PLANE, LAST_WINDOW_PLANE, MAX_NEIGHBOR_PLANE,
    MIN_NEIGHBOR_PLANE, N_PLANES, RANK_PLANE,
)
from spm._native.expression.prefix_state cimport rank_t

cdef double FLOAT32_ROUNDING = 2.0 ** -24  # relative error bounds
cdef double FLOAT64_ROUNDING = 2.0 ** -51


cdef inline uint64_t convert_to_ordered_bits(double value) noexcept nogil:
    """An integer that sorts like `value`. Both zeros are equal, and NaN is the highest."""
    cdef uint64_t bits = 0
    value += 0.0  # -0.0 becomes 0.0
    memcpy(&bits, &value, sizeof(bits))
    bits ^= -(bits >> 63) | (<uint64_t>1 << 63)
    return UINT64_MAX if isnan(value) else bits


cdef inline uint64_t get_index_mask(size_t n_genes) noexcept nogil:
    return (<uint64_t>2 << find_highest_bit(n_genes)) - 1


def compute_sort_keys(const double[:, ::1] values, uint64_t[:, ::1] keys):
    """Fill `keys` for `values`, whose rows are the gene groups of samples."""
    cdef Py_ssize_t n_genes = values.shape[1], row, gene
    cdef uint64_t index_mask = get_index_mask(n_genes)
    with nogil:
        for row in range(values.shape[0]):
            for gene in range(n_genes):
                keys[row, gene] = convert_to_ordered_bits(values[row, gene]) & ~index_mask | gene


cdef int compare_keys(const void* first, const void* second) noexcept nogil:
    cdef uint64_t first_key = (<uint64_t*>first)[0], second_key = (<uint64_t*>second)[0]
    return (first_key > second_key) - (first_key < second_key)


cdef void restore_order(
    const double* values, uint64_t* keys, size_t n_genes, size_t position
) noexcept nogil:
    """Sort the run of keys with the high bits of keys[position] by their values' low bits."""
    cdef uint64_t index_mask = get_index_mask(n_genes), gene
    cdef uint64_t high_bits = keys[position] & ~index_mask
    cdef size_t start = position, end = position, index
    while start and keys[start - 1] & ~index_mask == high_bits:
        start -= 1
    while end < n_genes and keys[end] & ~index_mask == high_bits:
        end += 1
    for index in range(start, end):
        gene = keys[index] & index_mask
        keys[index] = (convert_to_ordered_bits(values[gene]) & index_mask) << 32 | gene
    qsort(keys + start, end - start, sizeof(uint64_t), compare_keys)
    for index in range(start, end):
        keys[index] = high_bits | keys[index] & index_mask


cdef uint32_t compute_ranks(
    const double* values, uint64_t* keys, size_t n_genes, rank_t* ranks, double* values_by_rank
) noexcept nogil:
    """Rank one row by its sorted keys, and return the number of distinct values."""
    cdef uint64_t index_mask = get_index_mask(n_genes)
    cdef size_t position, gene
    cdef uint32_t rank = 0
    cdef double value, previous_value = 0
    for position in range(1, n_genes):
        if (keys[position] ^ keys[position - 1]) <= index_mask and (
            values[keys[position] & index_mask] < values[keys[position - 1] & index_mask]
        ):
            restore_order(values, keys, n_genes, position)
    for position in range(n_genes):
        gene = keys[position] & index_mask
        value = values[gene]
        if isnan(value):
            ranks[gene] = 0
            continue
        rank += (position == 0) | (value != previous_value)
        ranks[gene] = <rank_t>rank
        values_by_rank[rank] = previous_value = value
    return rank


cdef inline double get_float32_error(double value) noexcept nogil:
    return 0 if value == floor(value) else FLOAT32_ROUNDING * fabs(value)


cdef inline bint is_within_gap(double low, double high, double gap) noexcept nogil:
    """Whether the values were within `gap` as decimals, before they were rounded to binary."""
    if high - low <= gap:
        return True
    cdef double tolerance = FLOAT64_ROUNDING * (fabs(low) + fabs(high))
    if <float>low == low and <float>high == high:
        tolerance += get_float32_error(low) + get_float32_error(high)
    return high - low <= gap + min(tolerance, gap / 4)


cdef void compute_windows(
    const double* values_by_rank, uint32_t n_ranks, double gap, rank_t* table
) noexcept nogil:
    """Fill `table`, which is [rank][plane], for the ranks from 1."""
    cdef uint32_t rank, max_neighbor = 0, covered_rank = 0, window = 0, blocked_rank = n_ranks
    cdef rank_t* entry
    for rank in range(1, n_ranks + 1):
        max_neighbor = max(max_neighbor, rank)
        while max_neighbor < n_ranks and is_within_gap(
            values_by_rank[rank], values_by_rank[max_neighbor + 1], gap
        ):
            max_neighbor += 1
        # The ranks from `rank` to `max_neighbor` are a window if they include a new one.
        window += max_neighbor > covered_rank
        while covered_rank < max_neighbor:
            covered_rank += 1
            entry = table + N_PLANES * <size_t>covered_rank
            entry[FIRST_WINDOW_PLANE] = <rank_t>window
            entry[MIN_NEIGHBOR_PLANE] = <rank_t>rank
        entry = table + N_PLANES * <size_t>rank
        entry[RANK_PLANE] = <rank_t>rank
        entry[LAST_WINDOW_PLANE] = <rank_t>window
        entry[MAX_NEIGHBOR_PLANE] = <rank_t>max_neighbor
    for rank in range(n_ranks, 0, -1):
        entry = table + N_PLANES * <size_t>rank
        if entry[LAST_WINDOW_PLANE] != window:
            window, blocked_rank = entry[LAST_WINDOW_PLANE], rank
        entry[BLOCKED_RANK_PLANE] = <rank_t>blocked_rank


def encode_rows(
    const double[:, ::1] values, uint64_t[:, ::1] keys, double gap, rank_t[:, :, ::1] output
):
    """Fill output[plane, row, gene] from `values` and the sorted rows of their `keys`."""
    cdef Py_ssize_t n_genes = values.shape[1], row, gene, plane
    cdef Buffer value_buffer = Buffer(), table_buffer = Buffer()
    cdef double* values_by_rank = <double*>reserve_bytes(
        value_buffer, (n_genes + 1) * sizeof(double)
    )
    cdef rank_t* table = <rank_t*>reserve_bytes(
        table_buffer, (n_genes + 1) * N_PLANES * sizeof(rank_t)
    )
    cdef const rank_t* entry
    cdef uint32_t n_ranks
    memset(table, 0, N_PLANES * sizeof(rank_t))  # rank 0, a missing value
    with nogil:
        for row in range(values.shape[0]):
            n_ranks = compute_ranks(
                &values[row, 0], &keys[row, 0], n_genes, &output[RANK_PLANE, row, 0], values_by_rank
            )
            if gap == 0:
                continue
            compute_windows(values_by_rank, n_ranks, gap, table)
            for gene in range(n_genes):
                entry = table + N_PLANES * <size_t>output[RANK_PLANE, row, gene]
                for plane in range(1, N_PLANES):
                    output[plane, row, gene] = entry[plane]
