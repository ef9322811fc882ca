from libc.stdint cimport uint32_t


cdef struct TimeWindow:
    # The time constraints and max_gap at one position, as distances in positions. No range extends
    # past the position's sequence, and no bound decreases from one position to the next.
    uint32_t gap_start  # the next itemset is at least this far after the position
    uint32_t gap_end  # the next itemset is less than this far after it; gap_end >= gap_start
    uint32_t span_end  # an embedding that starts at the position ends less than this far after it
    uint32_t previous_distance  # the previous itemset is at least this far before the position
