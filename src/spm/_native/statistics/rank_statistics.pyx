"""Ranks within each sample, and their conversion to normal scores."""

from libc.math cimport NAN
from libc.stdint cimport UINT64_MAX, uint64_t

from spm._native.statistics.sort_keys cimport get_index_mask, make_sort_key

ctypedef fused real:
    float
    double


def fill_sort_keys(const real[:, ::1] values, uint64_t[:, ::1] keys):
    """Fill `keys`, whose order is that of `values` in all but the lowest bits, with NaN last."""
    cdef Py_ssize_t row, column
    cdef uint64_t index_mask = get_index_mask(values.shape[1])
    with nogil:
        for row in range(values.shape[0]):
            for column in range(values.shape[1]):
                keys[row, column] = make_sort_key(values[row, column], column, index_mask)


def fill_scaled_ranks(
    const real[:, ::1] values, const uint64_t[:, ::1] sorted_keys, float[:, ::1] ranks
):
    """Fill `ranks` with (rank - 0.5) / n among each row's n values other than NaN.

    Return the rows in which distinct values have equal high bits, and were ranked as tied.
    """
    cdef Py_ssize_t row, measured_count, tie_start, tie_end, position, column
    cdef uint64_t index_mask = get_index_mask(values.shape[1])
    cdef const uint64_t *keys
    cdef bint is_exact
    cdef float rank
    cdef double half_step
    inexact_rows = []
    if values.shape[1] == 0:
        return inexact_rows
    with nogil:
        for row in range(values.shape[0]):
            keys = &sorted_keys[row, 0]
            measured_count = values.shape[1]
            while measured_count and keys[measured_count - 1] | index_mask == UINT64_MAX:
                measured_count -= 1
                ranks[row, keys[measured_count] & index_mask] = NAN
            half_step = 0.5 / max(measured_count, 1)
            is_exact = True
            tie_start = 0
            while tie_start < measured_count:
                column = keys[tie_start] & index_mask
                tie_end = tie_start + 1
                while tie_end < measured_count and keys[tie_end] ^ keys[tie_start] <= index_mask:
                    is_exact &= values[row, keys[tie_end] & index_mask] == values[row, column]
                    tie_end += 1
                rank = <float>((tie_start + tie_end) * half_step)
                for position in range(tie_start, tie_end):
                    ranks[row, keys[position] & index_mask] = rank
                tie_start = tie_end
            if not is_exact:
                with gil:
                    inexact_rows.append(row)
    return inexact_rows


def look_up_quantiles(float[::1] ranks, const float[::1] quantiles):
    """Replace each rank in 0..1 by its entry in `quantiles`, and NaN by 0.

    Return whether any rank was NaN.
    """
    cdef Py_ssize_t index, quantile_index, quantile_count = quantiles.shape[0]
    cdef bint has_missing = False
    with nogil:
        for index in range(ranks.shape[0]):
            if ranks[index] >= 0:
                quantile_index = <Py_ssize_t>(ranks[index] * quantile_count)
                ranks[index] = quantiles[min(quantile_index, quantile_count - 1)]
            else:
                ranks[index] = 0
                has_missing = True
    return has_missing
