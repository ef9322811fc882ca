# Declarations of the vector kernels. The headers document them.

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "expression/rank_kernels.h" nogil:
    enum:
        RANK_PLANE "SPM_RANK_PLANE"
        FIRST_WINDOW_PLANE "SPM_FIRST_WINDOW_PLANE"
        LAST_WINDOW_PLANE "SPM_LAST_WINDOW_PLANE"
        BLOCKED_RANK_PLANE "SPM_BLOCKED_RANK_PLANE"
        MIN_NEIGHBOR_PLANE "SPM_MIN_NEIGHBOR_PLANE"
        MAX_NEIGHBOR_PLANE "SPM_MAX_NEIGHBOR_PLANE"
        N_PLANES "SPM_N_PLANES"
    enum:
        S_RANK_FLOOR "SPM_S_RANK_FLOOR"
        EARLIEST_WINDOW "SPM_EARLIEST_WINDOW"
        I_RANK_FLOOR "SPM_I_RANK_FLOOR"
        I_MAX_RANK "SPM_I_MAX_RANK"
        STATE_BLOCK_SIZE "SPM_STATE_BLOCK_SIZE"

    uint64_t compare_greater8 "spm_compare_greater8"(const uint8_t* a, const uint8_t* b)
    uint64_t compare_greater16 "spm_compare_greater16"(const uint16_t* a, const uint16_t* b)
    uint64_t compare_greater32 "spm_compare_greater_portable32"(
        const uint32_t* a, const uint32_t* b
    )
    void extend_state8 "spm_extend_state8"(uint8_t*, const uint8_t*, const uint8_t*, size_t, int)
    void extend_state16 "spm_extend_state16"(
        uint16_t*, const uint16_t*, const uint16_t*, size_t, int
    )
    void extend_state32 "spm_extend_state32"(
        uint32_t*, const uint32_t*, const uint32_t*, size_t, int
    )


cdef extern from "expression/graph_kernels.h" nogil:
    enum:
        EDGE_BLOCK_SIZE "SPM_EDGE_BLOCK_SIZE"

    void compute_next_windows "spm_compute_next_windows"(
        uint8_t* output, const uint8_t* previous_windows, const uint8_t* first_windows
    )
    void count_edge_block "spm_count_edge_block"(
        const uint32_t* masks, const uint64_t* state, size_t n_halves, size_t n_masks,
        uint32_t* counts,
    )
    unsigned compare_at_least "spm_compare_at_least"(const uint32_t* values, uint32_t minimum)
    void compress_lanes "spm_compress_lanes"(
        uint32_t* output, const uint32_t* values, unsigned lane_mask
    )
    void list_lanes "spm_list_lanes"(uint32_t* output, uint32_t first_index, unsigned lane_mask)
    void mask_lanes "spm_mask_lanes"(uint32_t* output, const uint32_t* values, uint32_t mask)
    void raise_lanes "spm_raise_lanes"(uint32_t* maxima, const uint32_t* values)
    uint32_t find_max_lane "spm_find_max_lane"(const uint32_t* values)
    void fill_lanes "spm_fill_lanes"(uint32_t* output, uint32_t value)
