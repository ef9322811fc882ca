/* Vector kernels over blocks of 64 samples of expression data.
 * rank_encoding.pyx describes the planes, and prefix_state.pxd the rows of a state. */
#ifndef SPM_RANK_KERNELS_H
#define SPM_RANK_KERNELS_H

#include "common/bit_operations.h"

enum {
    SPM_RANK_PLANE,
    SPM_FIRST_WINDOW_PLANE,
    SPM_LAST_WINDOW_PLANE,
    SPM_BLOCKED_RANK_PLANE,
    SPM_MIN_NEIGHBOR_PLANE,
    SPM_MAX_NEIGHBOR_PLANE,
    SPM_N_PLANES
};
enum {
    SPM_S_RANK_FLOOR = 0,
    SPM_EARLIEST_WINDOW = 64,
    SPM_I_RANK_FLOOR = 128,
    SPM_I_MAX_RANK = 192,
    SPM_STATE_BLOCK_SIZE = 256
};

#define SPM_DEFINE_RANK_KERNELS(T, BITS)                                                         \
    /* Bit i is set where a[i] > b[i]. */                                                        \
    static inline uint64_t spm_compare_greater_portable##BITS(const T *a, const T *b) {          \
        uint8_t flags[64];                                                                       \
        uint64_t mask = 0, eight_flags;                                                          \
        for (int i = 0; i < 64; i++) flags[i] = a[i] > b[i];                                     \
        for (int i = 0; i < 64; i += 8) {                                                        \
            memcpy(&eight_flags, flags + i, 8);                                                  \
            /* The multiplication gathers the lowest bit of each byte in the top byte. */        \
            mask |= (eight_flags * 0x0102040810204080u) >> 56 << i;                              \
        }                                                                                        \
        return mask;                                                                             \
    }                                                                                            \
    /* The state after an S-extension or an I-extension by one gene. No lane branches. */        \
    static inline void spm_extend_state##BITS(T *__restrict next, const T *__restrict state,     \
                                              const T *__restrict gene, size_t plane_stride,     \
                                              int is_i_step) {                                   \
        const T *rank_floors = state + (is_i_step ? SPM_I_RANK_FLOOR : SPM_S_RANK_FLOOR);        \
        const T s_step_mask = (T)(is_i_step - 1); /* all ones for an S-extension */              \
        for (int i = 0; i < 64; i++) {                                                           \
            T rank = gene[i];                                                                    \
            T first_window = gene[SPM_FIRST_WINDOW_PLANE * plane_stride + i];                    \
            T last_window = gene[SPM_LAST_WINDOW_PLANE * plane_stride + i];                      \
            T blocked_rank = gene[SPM_BLOCKED_RANK_PLANE * plane_stride + i];                    \
            T neighbor_floor = (T)(gene[SPM_MIN_NEIGHBOR_PLANE * plane_stride + i] - 1);         \
            T max_neighbor = gene[SPM_MAX_NEIGHBOR_PLANE * plane_stride + i];                    \
            T max_rank = state[SPM_I_MAX_RANK + i] | s_step_mask;                                \
            T unsupported = (T)(((rank <= rank_floors[i]) | (rank > max_rank)) ? -1 : 0);        \
            /* Subtracting the mask adds 1: a new itemset needs a later window. */               \
            T min_window = (T)(state[SPM_EARLIEST_WINDOW + i] - s_step_mask);                    \
            T window = SPM_MAX(min_window, first_window);                                        \
            T s_floor = window == last_window ? blocked_rank : rank;                             \
            next[SPM_S_RANK_FLOOR + i] =                                                         \
                SPM_MAX(state[SPM_S_RANK_FLOOR + i], s_floor) | unsupported;                     \
            next[SPM_EARLIEST_WINDOW + i] = window;                                              \
            next[SPM_I_RANK_FLOOR + i] = SPM_MAX(rank_floors[i], neighbor_floor) | unsupported;  \
            next[SPM_I_MAX_RANK + i] = SPM_MIN(max_rank, max_neighbor);                          \
        }                                                                                        \
    }

SPM_DEFINE_RANK_KERNELS(uint8_t, 8)
SPM_DEFINE_RANK_KERNELS(uint16_t, 16)
SPM_DEFINE_RANK_KERNELS(uint32_t, 32)

/* Compilers do not turn the portable loop into compare-to-mask instructions. AVX2 has no unsigned
 * comparison, so it tests min(a, b) == a and inverts the result. */
static inline uint64_t spm_compare_greater8(const uint8_t *a, const uint8_t *b) {
#if defined(__AVX512BW__)
    return _mm512_cmpgt_epu8_mask(_mm512_loadu_si512(a), _mm512_loadu_si512(b));
#elif defined(__AVX2__)
    uint64_t at_most = 0;
    for (int i = 0; i < 64; i += 32) {
        __m256i x = _mm256_loadu_si256((const __m256i *)(a + i));
        __m256i low = _mm256_min_epu8(x, _mm256_loadu_si256((const __m256i *)(b + i)));
        at_most |= (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(low, x)) << i;
    }
    return ~at_most;
#else
    return spm_compare_greater_portable8(a, b);
#endif
}

static inline uint64_t spm_compare_greater16(const uint16_t *a, const uint16_t *b) {
#if defined(__AVX512BW__)
    uint64_t low = _mm512_cmpgt_epu16_mask(_mm512_loadu_si512(a), _mm512_loadu_si512(b));
    uint64_t high = _mm512_cmpgt_epu16_mask(_mm512_loadu_si512(a + 32), _mm512_loadu_si512(b + 32));
    return low | high << 32;
#elif defined(__AVX2__)
    uint64_t at_most = 0;
    for (int i = 0; i < 64; i += 32) {
        __m256i flags[2];
        for (int half = 0; half < 2; half++) {
            __m256i x = _mm256_loadu_si256((const __m256i *)(a + i) + half);
            __m256i low = _mm256_min_epu16(x, _mm256_loadu_si256((const __m256i *)(b + i) + half));
            flags[half] = _mm256_cmpeq_epi16(low, x);
        }
        /* Packing interleaves the 128-bit halves; the permutation restores the lane order. */
        __m256i bytes = _mm256_permute4x64_epi64(_mm256_packs_epi16(flags[0], flags[1]), 0xD8);
        at_most |= (uint64_t)(uint32_t)_mm256_movemask_epi8(bytes) << i;
    }
    return ~at_most;
#else
    return spm_compare_greater_portable16(a, b);
#endif
}

#endif
