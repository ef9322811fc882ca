/* Counts, for a tile of 32 genes, the samples in which each gene's rank is in an interval. */
#ifndef SPM_INTERVAL_KERNELS_H
#define SPM_INTERVAL_KERNELS_H

#include "common/bit_operations.h"

enum { SPM_TILE_SIZE = 32 };

/* A rank is in the interval if (int16_t)(rank - shift) < limit. The bias of 0x8000 in both fields
 * turns the unsigned range check into the signed comparison that x86 vectors have. Each
 * has its 16-bit value in both halves, since a 32-bit broadcast needs only a load. */
typedef struct {
    uint32_t row_offset; /* of the sample's ranks in a tile */
    uint32_t shift;      /* the lowest rank + 0x8000 */
    uint32_t limit;      /* the number of ranks - 0x8000 */
} spm_rank_interval;

#if defined(__GNUC__)
#if defined(__AVX2__)
#define SPM_RANK_VECTOR_BYTES 32
#else
#define SPM_RANK_VECTOR_BYTES 16
#endif
typedef uint16_t spm_unsigned_ranks __attribute__((vector_size(SPM_RANK_VECTOR_BYTES), aligned(2)));
typedef int16_t spm_signed_ranks __attribute__((vector_size(SPM_RANK_VECTOR_BYTES)));
typedef uint32_t spm_rank_pairs __attribute__((vector_size(SPM_RANK_VECTOR_BYTES)));
#define spm_broadcast_rank(pair) ((spm_unsigned_ranks)((spm_rank_pairs){0} + (pair)))
#define spm_subtract_flags(total, flags) ((total) - (spm_unsigned_ranks)(flags)) /* true is -1 */
#else
typedef uint16_t spm_unsigned_ranks;
typedef int16_t spm_signed_ranks;
#define spm_broadcast_rank(pair) ((uint16_t)(pair))
#define spm_subtract_flags(total, flags) ((total) + (flags))
#endif

/* `n_intervals` is at most UINT16_MAX. */
static inline void spm_count_in_intervals(const uint16_t *tile, const spm_rank_interval *intervals,
                                          size_t n_intervals, uint16_t *counts) {
    enum { N_VECTORS = SPM_TILE_SIZE * sizeof(uint16_t) / sizeof(spm_unsigned_ranks) };
    spm_unsigned_ranks totals[N_VECTORS] = {0};
    for (size_t index = 0; index < n_intervals; index++) {
        const spm_rank_interval *interval = intervals + index;
        const spm_unsigned_ranks *row = (const spm_unsigned_ranks *)(tile + interval->row_offset);
        spm_unsigned_ranks shift = spm_broadcast_rank(interval->shift);
        spm_signed_ranks limit = (spm_signed_ranks)spm_broadcast_rank(interval->limit);
        for (int i = 0; i < N_VECTORS; i++)
            totals[i] = spm_subtract_flags(totals[i], (spm_signed_ranks)(row[i] - shift) < limit);
    }
    for (int i = 0; i < N_VECTORS; i++) ((spm_unsigned_ranks *)counts)[i] = totals[i];
}

#endif
