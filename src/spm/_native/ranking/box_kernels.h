/* Vector kernels over the eight boxes of a node. box_node.pxd describes the layout. */
#ifndef SPM_BOX_KERNELS_H
#define SPM_BOX_KERNELS_H

#include "common/bit_operations.h"

enum { SPM_NODE_WIDTH = 8, SPM_LENGTH_BITS = 16, SPM_LENGTH_MASK = (1 << SPM_LENGTH_BITS) - 1 };

typedef struct {
    int32_t children[SPM_NODE_WIDTH];
    int32_t summaries[SPM_NODE_WIDTH];
} spm_box_node;

/* One 32-bit integer per box. */
#if defined(__AVX2__)
typedef int32_t spm_box_lanes __attribute__((vector_size(32), aligned(4)));
#else
typedef struct {
    int32_t values[SPM_NODE_WIDTH];
} spm_box_lanes;
#endif

/* For each box of `masks`, the size of its intersection with `filter` and with the one box `query`.
 * `masks` and `query` have a stride of SPM_NODE_WIDTH. `filter` can be NULL. */
static inline spm_box_lanes spm_count_boxes(const uint32_t *masks, const uint32_t *query,
                                            const uint32_t *filter, size_t n_words) {
    spm_box_lanes counts = {0};
#if defined(__AVX512VPOPCNTDQ__)
    for (size_t word = 0; word < n_words; word++) {
        uint32_t samples = query[word * SPM_NODE_WIDTH] & (filter ? filter[word] : ~0u);
        spm_box_lanes hits = ((const spm_box_lanes *)masks)[word] & (int32_t)samples;
        counts += (spm_box_lanes)_mm256_popcnt_epi32((__m256i)hits);
    }
#elif defined(__AVX2__)
    /* Look up nibbles, and add bytes for as long as they cannot overflow. */
    enum { MAX_WORDS_PER_SUM = 255 / 8 };
    for (size_t start = 0; start < n_words; start += MAX_WORDS_PER_SUM) {
        __m256i byte_counts = _mm256_setzero_si256();
        for (size_t word = start; word < SPM_MIN(n_words, start + MAX_WORDS_PER_SUM); word++) {
            uint32_t samples = filter ? filter[word] : ~0u;
            spm_box_lanes hits =
                ((const spm_box_lanes *)masks)[word] & (int32_t)query[word * SPM_NODE_WIDTH];
            spm_box_lanes low = hits & (int32_t)(samples & 0x0F0F0F0F);
            spm_box_lanes high = hits >> 4 & (int32_t)(samples >> 4 & 0x0F0F0F0F);
            byte_counts =
                _mm256_add_epi8(byte_counts, spm_popcount_nibbles((__m256i)low, (__m256i)high));
        }
        counts += (spm_box_lanes)spm_sum_lane_bytes(byte_counts);
    }
#else
    for (size_t word = 0; word < n_words; word++) {
        uint32_t samples = query[word * SPM_NODE_WIDTH] & (filter ? filter[word] : ~0u);
        for (int i = 0; i < SPM_NODE_WIDTH; i++)
            counts.values[i] += spm_popcount32(masks[word * SPM_NODE_WIDTH + i] & samples);
    }
#endif
    return counts;
}

/* A node's boxes, and one box of another node. */
typedef struct {
    const uint32_t *masks;
    const uint32_t *query;
} spm_box_operands;

/* spm_count_boxes for each of `operands`, over `n_words` words from `first_word`. */
static inline void spm_count_box_batch(const spm_box_operands *operands, size_t n_operands,
                                       const uint32_t *filter, size_t first_word, size_t n_words,
                                       int32_t *counts) {
    enum { MAX_UNROLLED_WORDS = 8 };
    uint32_t local_filter[MAX_UNROLLED_WORDS]; /* no store aliases it, so it stays in registers */
    size_t offset = first_word * SPM_NODE_WIDTH;
#define SPM_COUNT_BATCH(FILTER, N_WORDS)                                                         \
    for (size_t index = 0; index < n_operands; index++)                                          \
        ((spm_box_lanes *)counts)[index] = spm_count_boxes(                                      \
            operands[index].masks + offset, operands[index].query + offset, FILTER, N_WORDS)
#define SPM_UNROLLED_CASE(N_WORDS)                                                               \
    case N_WORDS:                                                                                \
        for (int word = 0; word < N_WORDS; word++)                                               \
            local_filter[word] = filter ? filter[first_word + word] : ~0u;                       \
        SPM_COUNT_BATCH(local_filter, N_WORDS);                                                  \
        break
    switch (n_words) {
        SPM_UNROLLED_CASE(1);
        SPM_UNROLLED_CASE(2);
        SPM_UNROLLED_CASE(3);
        SPM_UNROLLED_CASE(4);
        SPM_UNROLLED_CASE(5);
        SPM_UNROLLED_CASE(6);
        SPM_UNROLLED_CASE(7);
        SPM_UNROLLED_CASE(MAX_UNROLLED_WORDS);
    default:
        SPM_COUNT_BATCH(filter ? filter + first_word : NULL, n_words);
    }
#undef SPM_UNROLLED_CASE
#undef SPM_COUNT_BATCH
}

/* Bit i is set if box i of `node` and box 0 of `other` can reach the cutoff, given their length. */
static inline unsigned spm_select_survivors(const int32_t *surpluses, const spm_box_node *node,
                                            const spm_box_node *other, int32_t max_tie_length,
                                            int32_t max_length) {
#if defined(__AVX2__)
    /* A true comparison is -1. */
    spm_box_lanes lengths = (*(const spm_box_lanes *)node->summaries & SPM_LENGTH_MASK) +
                            (other->summaries[0] & SPM_LENGTH_MASK);
    spm_box_lanes signs = *(const spm_box_lanes *)surpluses + 1 + (lengths > max_tie_length);
    signs |= lengths > max_length;
    return _mm256_movemask_ps((__m256)signs) ^ 0xFF;
#else
    unsigned mask = 0;
    for (int i = 0; i < SPM_NODE_WIDTH; i++) {
        int32_t length =
            (node->summaries[i] & SPM_LENGTH_MASK) + (other->summaries[0] & SPM_LENGTH_MASK);
        int32_t min_surplus = -(length <= max_tie_length);
        mask |= (unsigned)((surpluses[i] >= min_surplus) & (length <= max_length)) << i;
    }
    return mask;
#endif
}

/* For each box of `node`, write the test of its pair with box 0 of `other`. descent.pxd describes
 * the encoding. Bit i of the result is set if both boxes are leaves, which have no test. */
static inline unsigned spm_create_tests(const spm_box_node *node, const spm_box_node *other,
                                        uint32_t split_node, uint32_t other_box,
                                        uint32_t *split_nodes, uint32_t *other_boxes) {
    int32_t side = split_node & 1, first_box = (split_node >> 1) * SPM_NODE_WIDTH;
    int32_t other_child = other->children[0] * 2 + (side ^ 1), other_summary = other->summaries[0];
#if defined(__AVX2__)
    spm_box_lanes summaries = *(const spm_box_lanes *)node->summaries;
    spm_box_lanes is_looser = summaries > other_summary;
    spm_box_lanes children = *(const spm_box_lanes *)node->children * 2 + side;
    spm_box_lanes boxes = (spm_box_lanes){0, 1, 2, 3, 4, 5, 6, 7} + first_box;
    *(spm_box_lanes *)split_nodes = (children & is_looser) | (other_child & ~is_looser);
    *(spm_box_lanes *)other_boxes = ((int32_t)other_box & is_looser) | (boxes & ~is_looser);
    return _mm256_movemask_ps((__m256)((summaries | other_summary) - (SPM_LENGTH_MASK + 1)));
#else
    unsigned leaves = 0;
    for (int i = 0; i < SPM_NODE_WIDTH; i++) {
        int32_t is_looser = -(node->summaries[i] > other_summary);
        split_nodes[i] = ((node->children[i] * 2 + side) & is_looser) | (other_child & ~is_looser);
        other_boxes[i] = (other_box & is_looser) | ((first_box + i) & ~is_looser);
        leaves |= (unsigned)((node->summaries[i] | other_summary) <= SPM_LENGTH_MASK) << i;
    }
    return leaves;
#endif
}

/* Add bit `8 x byte + shift` of `word` to that byte of counts[shift]. */
static inline void spm_add_bits(uint64_t word, uint64_t *counts) {
#if defined(__AVX2__)
    typedef uint64_t words __attribute__((vector_size(32), aligned(8)));
    words shifted = (words){word, word, word, word} >> (words){0, 1, 2, 3};
    ((words *)counts)[0] += shifted & 0x0101010101010101u;
    ((words *)counts)[1] += shifted >> 4 & 0x0101010101010101u;
#else
    for (int shift = 0; shift < 8; shift++) counts[shift] += word >> shift & 0x0101010101010101u;
#endif
}

#endif
