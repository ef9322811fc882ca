/* Vector kernels over blocks of eight edges, one edge per lane. See itemset_graph.pxd. */
#ifndef SPM_GRAPH_KERNELS_H
#define SPM_GRAPH_KERNELS_H

#include "common/bit_operations.h"

enum { SPM_EDGE_BLOCK_SIZE = 8 };

#if defined(__GNUC__)
typedef uint32_t __attribute__((may_alias)) spm_half_word;
#else
typedef uint32_t spm_half_word;
#endif

/* For 64 samples: the earliest window of an itemset, given that of the itemset before it. */
static inline void spm_compute_next_windows(uint8_t *__restrict output,
                                            const uint8_t *__restrict previous_windows,
                                            const uint8_t *__restrict first_windows) {
    for (int i = 0; i < 64; i++)
        output[i] = SPM_MAX((uint8_t)(previous_windows[i] + 1), first_windows[i]);
}

/* The samples of one edge in one half of a sample block: the union of its `n_masks` intersections.
 * This expression serves vectors of edges too. */
#define SPM_APPLY_MASKS(masks, stride, samples, index, n_masks)  \
    ((masks)[(index) * (stride)] & (samples)[index]) |           \
        ((masks)[((index) + 2 * (n_masks) - 2) * (stride)] & (samples)[(index) + 2 * (n_masks) - 2])

/* For each of eight edges, count its samples in the first `n_halves` halves of the sample blocks.
 * `state` is [sample block][mask], and `masks` is [sample block][mask][half][edge]. */
static inline void spm_count_edge_block(const uint32_t *masks, const uint64_t *state,
                                        size_t n_halves, size_t n_masks, uint32_t *counts) {
    const spm_half_word *samples = (const spm_half_word *)state;
#if defined(__AVX2__)
    typedef uint32_t lanes __attribute__((vector_size(32), aligned(4)));
    enum { MAX_HALVES_PER_SUM = 255 / 8 };
    lanes totals = {0};
    size_t half = 0;
    do {
        lanes sums = {0};
        for (size_t end = SPM_MIN(n_halves, half + MAX_HALVES_PER_SUM); half < end; half++) {
            size_t index = (half & ~(size_t)1) * n_masks + half % 2;
            lanes hits = SPM_APPLY_MASKS((const lanes *)masks, 1, samples, index, n_masks);
#if defined(__AVX512VPOPCNTDQ__)
            sums += (lanes)_mm256_popcnt_epi32((__m256i)hits);
        }
        totals += sums;
#else
            sums += (lanes)spm_popcount_bytes((__m256i)hits); /* no byte overflows */
        }
        totals += (lanes)spm_sum_lane_bytes((__m256i)sums);
#endif
    } while (half < n_halves);
    *(lanes *)counts = totals;
#else
    uint32_t totals[SPM_EDGE_BLOCK_SIZE] = {0};
    for (size_t half = 0; half < n_halves; half++) {
        size_t index = (half & ~(size_t)1) * n_masks + half % 2;
        for (int i = 0; i < SPM_EDGE_BLOCK_SIZE; i++)
            totals[i] += spm_popcount32(
                SPM_APPLY_MASKS(masks + i, SPM_EDGE_BLOCK_SIZE, samples, index, n_masks));
    }
    memcpy(counts, totals, sizeof totals);
#endif
}

/* Bit i is set where values[i] >= minimum. */
static inline unsigned spm_compare_at_least(const uint32_t *values, uint32_t minimum) {
#if defined(__AVX512VL__)
    __m256i all = _mm256_loadu_si256((const __m256i *)values);
    return _mm256_cmpge_epu32_mask(all, _mm256_set1_epi32(minimum));
#elif defined(__AVX2__)
    __m256i all = _mm256_loadu_si256((const __m256i *)values);
    __m256i flags = _mm256_cmpeq_epi32(_mm256_max_epu32(all, _mm256_set1_epi32(minimum)), all);
    return _mm256_movemask_ps(_mm256_castsi256_ps(flags));
#else
    unsigned mask = 0;
    for (int i = 0; i < SPM_EDGE_BLOCK_SIZE; i++) mask |= (unsigned)(values[i] >= minimum) << i;
    return mask;
#endif
}

#if defined(__AVX2__)
/* Per lane mask: the indices of its set bits, a byte each. Bit 0 is prepended to the list of the
 * higher bits. */
#define SPM_LANE_LISTS_1(list) (list), (list) << 8
#define SPM_LANE_LISTS_2(list) SPM_LANE_LISTS_1(list), SPM_LANE_LISTS_1((list) << 8 | 1)
#define SPM_LANE_LISTS_3(list) SPM_LANE_LISTS_2(list), SPM_LANE_LISTS_2((list) << 8 | 2)
#define SPM_LANE_LISTS_4(list) SPM_LANE_LISTS_3(list), SPM_LANE_LISTS_3((list) << 8 | 3)
#define SPM_LANE_LISTS_5(list) SPM_LANE_LISTS_4(list), SPM_LANE_LISTS_4((list) << 8 | 4)
#define SPM_LANE_LISTS_6(list) SPM_LANE_LISTS_5(list), SPM_LANE_LISTS_5((list) << 8 | 5)
#define SPM_LANE_LISTS_7(list) SPM_LANE_LISTS_6(list), SPM_LANE_LISTS_6((list) << 8 | 6)
static const uint64_t spm_lane_lists[256] = {SPM_LANE_LISTS_7(0ull), SPM_LANE_LISTS_7(7ull)};

static inline __m256i spm_get_lane_list(unsigned lane_mask) {
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(spm_lane_lists + lane_mask)));
}
#endif

/* Pack the lanes in `lane_mask` at `output`, which has capacity for eight and may be `values`. */
static inline void spm_compress_lanes(uint32_t *output, const uint32_t *values, unsigned lane_mask) {
#if defined(__AVX2__)
    __m256i order = spm_get_lane_list(lane_mask), all = _mm256_loadu_si256((const __m256i *)values);
    _mm256_storeu_si256((__m256i *)output, _mm256_permutevar8x32_epi32(all, order));
#else
    for (; lane_mask; lane_mask &= lane_mask - 1) *output++ = values[spm_lowest_bit(lane_mask)];
#endif
}

/* Write `first_index` + i for each lane i in `lane_mask`. `output` has capacity for eight. */
static inline void spm_list_lanes(uint32_t *output, uint32_t first_index, unsigned lane_mask) {
#if defined(__AVX2__)
    __m256i indices = _mm256_add_epi32(spm_get_lane_list(lane_mask), _mm256_set1_epi32(first_index));
    _mm256_storeu_si256((__m256i *)output, indices);
#else
    for (; lane_mask; lane_mask &= lane_mask - 1) *output++ = first_index + spm_lowest_bit(lane_mask);
#endif
}

static inline void spm_mask_lanes(uint32_t *output, const uint32_t *values, uint32_t mask) {
    for (int i = 0; i < SPM_EDGE_BLOCK_SIZE; i++) output[i] = values[i] & mask;
}

static inline void spm_raise_lanes(uint32_t *maxima, const uint32_t *values) {
#if defined(__AVX2__)
    __m256i previous = _mm256_loadu_si256((const __m256i *)maxima);
    __m256i all = _mm256_loadu_si256((const __m256i *)values);
    _mm256_storeu_si256((__m256i *)maxima, _mm256_max_epu32(previous, all));
#else
    for (int i = 0; i < SPM_EDGE_BLOCK_SIZE; i++) maxima[i] = SPM_MAX(maxima[i], values[i]);
#endif
}

static inline uint32_t spm_find_max_lane(const uint32_t *values) {
#if defined(__AVX2__)
    __m256i all = _mm256_loadu_si256((const __m256i *)values);
    __m128i maxima = _mm_max_epu32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
    maxima = _mm_max_epu32(maxima, _mm_shuffle_epi32(maxima, 0x4E));
    return _mm_cvtsi128_si32(_mm_max_epu32(maxima, _mm_shuffle_epi32(maxima, 0xB1)));
#else
    uint32_t maximum = 0;
    for (int i = 0; i < SPM_EDGE_BLOCK_SIZE; i++) maximum = SPM_MAX(maximum, values[i]);
    return maximum;
#endif
}

static inline void spm_fill_lanes(uint32_t *output, uint32_t value) {
    for (int i = 0; i < SPM_EDGE_BLOCK_SIZE; i++) output[i] = value;
}

#endif
