/* Vector kernels on position bitmaps, with one item per lane. kernels.pxd documents them. */
#ifndef SPM_BITMAP_KERNELS_H
#define SPM_BITMAP_KERNELS_H

#include "common/bit_operations.h"

enum { SPM_ITEM_BLOCK_SIZE = 8 };
enum { PREFIX_END_MASK, S_EXTENSION_MASK, SUFFIX_MASK };

typedef struct {
    uint64_t masks[3]; /* indexed by the constants above */
    size_t index;      /* of the word in its projected database */
} spm_mask_word;

#ifdef __BMI2__
typedef uint64_t spm_bit_extractor;
#define spm_create_bit_extractor(mask) (mask)
#define spm_extract_bits(bits, extractor) _pext_u64(bits, *(extractor))
#else
/* PEXT in software. Step s moves the bits whose total shift distance has bit s set. */
typedef struct {
    uint64_t mask;          /* the bits to extract */
    uint64_t moved_bits[6]; /* per step */
} spm_bit_extractor;

static inline spm_bit_extractor spm_create_bit_extractor(uint64_t mask) {
    spm_bit_extractor extractor = {mask};
    uint64_t gaps = ~mask << 1;
    for (int step = 0; step < 6; step++) {
        uint64_t gap_parity = gaps;
        for (int shift = 1; shift < 64; shift *= 2) gap_parity ^= gap_parity << shift;
        extractor.moved_bits[step] = gap_parity & mask;
        mask = (mask & ~gap_parity) | extractor.moved_bits[step] >> (1 << step);
        gaps &= ~gap_parity;
    }
    return extractor;
}

static inline uint64_t spm_extract_bits(uint64_t bits, const spm_bit_extractor *extractor) {
    bits &= extractor->mask;
    for (int step = 0; step < 6; step++) {
        uint64_t moved_bits = bits & extractor->moved_bits[step];
        bits = (bits ^ moved_bits) | moved_bits >> (1 << step);
    }
    return bits;
}
#endif

typedef struct {
    const spm_mask_word *words;         /* the pseudo-projection, within one class */
    size_t n_words;                     /* entries of `words` */
    int mask_type;                      /* selects the positions */
    const uint64_t *item_bitmaps;       /* [word][item] */
    size_t stride;                      /* of `item_bitmaps` */
    const uint64_t *sample_carry_masks; /* per word */
    int64_t max_misses;                 /* an item that more samples lack is infrequent */
} spm_count_request;

typedef struct {
    const uint32_t *items;
    size_t start, end;
} spm_item_selection;

static inline spm_lanes spm_gather_lanes(const uint64_t *row, const uint32_t *items) {
#ifdef __AVX2__
    spm_lanes vector = {0};
    for (int lane = 0; lane < SPM_LANES; lane++) vector[lane] = row[items[lane]];
    return vector;
#else
    return row[items[0]];
#endif
}

static inline int spm_has_sign_bit(spm_lanes vector) {
    uint64_t lanes[SPM_LANES], bits = 0;
    memcpy(lanes, &vector, sizeof vector);
    for (int lane = 0; lane < SPM_LANES; lane++) bits |= lanes[lane];
    return (int)(bits >> 63);
}

/* Adding the carry mask propagates any match to the last position of its sample, so the popcount
   of those positions is the number of samples with a match. */
static CYTHON_INLINE void spm_count_item_vectors(spm_count_request request,
                                                 spm_item_selection selection, uint32_t *counts,
                                                 const int n_vectors, const int gathers) {
    enum { CHECK_INTERVAL = 8, PREFETCH_DISTANCE = 16, MIN_PREFETCHED_WORDS = 512 }; /* in words */
    const spm_mask_word *words = request.words;
    const uint64_t *bitmaps = request.item_bitmaps;
    uint32_t items[4 * SPM_LANES], item_counts[4 * SPM_LANES];
    for (int i = 0; i < n_vectors * SPM_LANES; i++)
        items[i] = gathers ? selection.items[SPM_MIN(selection.start + i, selection.end - 1)]
                           : (uint32_t)selection.start + i;
    const int is_cached = request.n_words < MIN_PREFETCHED_WORDS;
    const size_t prefetch_end = is_cached ? 0 : request.n_words - PREFETCH_DISTANCE;
    spm_lanes totals[4] = {0}, carries[4] = {0};
    int64_t min_total = -request.max_misses; /* that a frequent item has reached so far */
    for (size_t i = 0; i < request.n_words; i++) {
        const uint64_t *row = bitmaps + words[i].index * request.stride;
        const uint64_t carry_mask = request.sample_carry_masks[words[i].index];
        const uint64_t mask = words[i].masks[request.mask_type];
        if (i < prefetch_end) {
            const uint64_t *next_row = bitmaps + words[i + PREFETCH_DISTANCE].index * request.stride;
            for (int offset = 0; offset < n_vectors * SPM_LANES; offset += gathers ? SPM_LANES : 8)
                spm_prefetch(next_row + items[offset]);
        }
        for (int v = 0; v < n_vectors; v++) {
            spm_lanes matches = mask & (gathers ? spm_gather_lanes(row, items + v * SPM_LANES)
                                                : ((const spm_lanes *)(row + items[0]))[v]);
            spm_lanes sum = (matches & carry_mask) + carry_mask + carries[v];
            carries[v] = (carry_mask & (matches | ~sum)) >> 63;
            totals[v] += spm_popcounts((sum | matches) & ~carry_mask);
        }
        min_total += spm_popcount(words[i].masks[SUFFIX_MASK] & ~carry_mask);
        if (i % CHECK_INTERVAL == CHECK_INTERVAL - 1 && min_total > 0) {
            spm_lanes deficits = (uint64_t)(min_total - 1) - totals[0]; /* negative if frequent */
            for (int v = 1; v < n_vectors; v++) deficits |= (uint64_t)(min_total - 1) - totals[v];
            if (!spm_has_sign_bit(deficits)) break;
        }
    }
    for (int v = 0; v < n_vectors; v++) spm_store_counts(item_counts + v * SPM_LANES, totals[v]);
    for (int i = 0; i < n_vectors * SPM_LANES; i++) counts[items[i]] = item_counts[i];
}

static inline void spm_count_bitmap_support(spm_count_request request, spm_item_selection selection,
                                            uint32_t *counts) {
    if (selection.start == selection.end) return;
    if (!selection.items) selection.start -= selection.start % SPM_LANES;
/* A constant number of vectors lets the compiler keep the accumulators in registers. */
#define SPM_COUNT_VECTORS(n_vectors)                                                            \
    while (selection.start + (n_vectors - 1) * SPM_LANES < selection.end) {                     \
        if (selection.items) spm_count_item_vectors(request, selection, counts, n_vectors, 1);  \
        else spm_count_item_vectors(request, selection, counts, n_vectors, 0);                  \
        selection.start += n_vectors * SPM_LANES;                                               \
    }
    SPM_COUNT_VECTORS(4) SPM_COUNT_VECTORS(3) SPM_COUNT_VECTORS(2) SPM_COUNT_VECTORS(1)
#undef SPM_COUNT_VECTORS
}

#endif
