/* Bit counts, and vectors of words. Modules that use these are built once per instruction set. */
#ifndef SPM_BITS_H
#define SPM_BITS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>
#ifdef __AVX2__
#include <immintrin.h>
#elif defined(_MSC_VER)
#include <intrin.h>
#endif

#define SPM_MAX(a, b) ((a) > (b) ? (a) : (b))
#define SPM_MIN(a, b) ((a) < (b) ? (a) : (b))

/* The loops around these kernels are specialised by inlining them with constant sizes. */
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#undef CYTHON_INLINE
#define CYTHON_INLINE __inline__ __attribute__((always_inline))
#endif

static inline int spm_popcount(uint64_t x) {
#if defined(__POPCNT__) || defined(__aarch64__)
    return __builtin_popcountll(x);
#else
    x -= (x >> 1) & 0x5555555555555555u;
    x = (x & 0x3333333333333333u) + ((x >> 2) & 0x3333333333333333u);
    return (int)((((x + (x >> 4)) & 0x0F0F0F0F0F0F0F0Fu) * 0x0101010101010101u) >> 56);
#endif
}

#ifdef _MSC_VER
static inline int spm_lowest_bit(uint64_t x) { unsigned long i; _BitScanForward64(&i, x); return i; }
static inline int spm_highest_bit(uint64_t x) { unsigned long i; _BitScanReverse64(&i, x); return i; }
#define spm_prefetch(address) (void)0
#else
#define spm_prefetch(address) __builtin_prefetch(address)
#define spm_lowest_bit(x) __builtin_ctzll(x)
#define spm_highest_bit(x) (63 - __builtin_clzll(x))
#endif

/* Unlike spm_popcount, this form vectorizes on the baseline instruction set. */
static inline uint32_t spm_popcount32(uint32_t x) {
    x -= (x >> 1) & 0x55555555u;
    x = (x & 0x33333333u) + ((x >> 2) & 0x33333333u);
    x = (x + (x >> 4)) & 0x0F0F0F0Fu;
    x += x >> 8;
    return (x + (x >> 16)) & 0x3Fu;
}

#if defined(__AVX2__)
/* Per byte: the popcount of `low` plus that of `high`, both below 16. */
static inline __m256i spm_popcount_nibbles(__m256i low, __m256i high) {
    const __m256i counts = _mm256_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4,
                                            0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4);
    return _mm256_add_epi8(_mm256_shuffle_epi8(counts, low), _mm256_shuffle_epi8(counts, high));
}

static inline __m256i spm_popcount_bytes(__m256i x) {
    const __m256i nibble = _mm256_set1_epi8(0x0F);
    return spm_popcount_nibbles(x & nibble, _mm256_srli_epi64(x, 4) & nibble);
}

/* The sum of the four bytes of each 32-bit lane. */
static inline __m256i spm_sum_lane_bytes(__m256i x) {
    return _mm256_madd_epi16(_mm256_maddubs_epi16(x, _mm256_set1_epi8(1)), _mm256_set1_epi16(1));
}
#endif

#if defined(__AVX512VPOPCNTDQ__)
typedef uint64_t spm_lanes __attribute__((vector_size(64), aligned(8)));
#define spm_popcounts(x) ((spm_lanes)_mm512_popcnt_epi64((__m512i)(x)))
#elif defined(__AVX2__)
typedef uint64_t spm_lanes __attribute__((vector_size(32), aligned(8)));
static inline spm_lanes spm_popcounts(spm_lanes x) {
    return (spm_lanes)_mm256_sad_epu8(spm_popcount_bytes((__m256i)x), _mm256_setzero_si256());
}
#else
typedef uint64_t spm_lanes;
#define spm_popcounts(x) ((uint64_t)spm_popcount(x))
#endif

static inline void spm_store_counts(uint32_t *out, spm_lanes counts) {
#ifdef __AVX2__
    typedef uint32_t narrow __attribute__((vector_size(sizeof(spm_lanes) / 2), aligned(4)));
    *(narrow *)out = __builtin_convertvector(counts, narrow);
#else
    *out = (uint32_t)counts;
#endif
}

enum { SPM_LANES = sizeof(spm_lanes) / 8 };

#endif
