"""Converts a query's time bounds to ranges of positions, so that the search never reads a time."""

import numpy as np

from libc.stdint cimport INT64_MAX, int64_t, uint32_t

from spm._native.sequences.tokens cimport ITEMSET_END, SEQUENCE_END


cdef struct Bounds:
    int64_t min_time_gap  # ticks, inclusive
    int64_t max_time_gap  # ticks, inclusive
    int64_t max_time_span  # ticks, inclusive
    int64_t max_gap  # positions, inclusive


def compute_time_windows(const uint32_t[::1] tokens, const int64_t[::1] times, query):
    """Return a TimeWindow for each itemset, as a row of a uint32 matrix."""
    cdef Bounds bounds = Bounds(
        query.min_time_gap or 0,
        INT64_MAX if query.max_time_gap is None else query.max_time_gap,
        INT64_MAX if query.max_time_span is None else query.max_time_span,
        min(query.max_gap or tokens.shape[0], tokens.shape[0]),
    )
    window_array = np.empty((times.shape[0], sizeof(TimeWindow) // sizeof(uint32_t)), np.uint32)
    cdef uint32_t[:, ::1] windows = window_array
    cdef Py_ssize_t start = 0, end = 0, index
    with nogil:
        for index in range(tokens.shape[0]):
            end += tokens[index] & ITEMSET_END
            if tokens[index] & SEQUENCE_END:
                fill_windows(&times[start], end - start, bounds, <TimeWindow*>&windows[start, 0])
                start = end
    return window_array


cdef void fill_windows(
    const int64_t* times, int64_t length, Bounds bounds, TimeWindow* windows
) noexcept nogil:
    """Compute the windows of one sequence. Each cursor only moves forward."""
    cdef int64_t gap_start = 0, gap_end = 0, span_end = 0, previous_end = 0, position, time
    for position in range(length):
        time = times[position]
        gap_start = max(gap_start, position + 1)
        while gap_start < length and times[gap_start] - time < bounds.min_time_gap:
            gap_start += 1
        while gap_end < length and times[gap_end] - time <= bounds.max_time_gap:
            gap_end += 1
        while span_end < length and times[span_end] - time <= bounds.max_time_span:
            span_end += 1
        while previous_end < position and time - times[previous_end] >= bounds.min_time_gap:
            previous_end += 1
        windows[position] = TimeWindow(
            <uint32_t>(gap_start - position),
            <uint32_t>(max(gap_start, min(gap_end, position + bounds.max_gap + 1)) - position),
            <uint32_t>(span_end - position),
            <uint32_t>(position - previous_end + 1),
        )
