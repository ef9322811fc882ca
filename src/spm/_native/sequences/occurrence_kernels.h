/* Vector kernels on rows of positions, with one sample per lane. occurrence_table.pxd documents
   them. A lane is a signed integer of `lane_size` bytes, which is 1 or 2. */
#ifndef SPM_OCCURRENCE_KERNELS_H
#define SPM_OCCURRENCE_KERNELS_H

#include "common/bit_operations.h"

enum { SPM_CHUNK_SIZE = 64, SPM_SHUFFLE_SIZE = 16, SPM_SHUFFLES_PER_CHUNK = 4 };
enum { SPM_START_BYTE = 0x80, SPM_END_BYTE = 0x7F };

typedef union {
    int8_t narrow[SPM_CHUNK_SIZE];
    int16_t wide[SPM_CHUNK_SIZE / 2];
} spm_chunk;

typedef struct {
    size_t start, n_chunks;
} spm_row;

typedef struct {
    uint8_t indices[SPM_SHUFFLES_PER_CHUNK][SPM_SHUFFLE_SIZE]; /* of the retained bytes */
    uint32_t sizes; /* one byte per shuffle: its number of indices */
} spm_chunk_shuffle;

#ifdef __AVX2__

#define SPM_LOAD(chunk, half) _mm256_load_si256((const __m256i *)(chunk) + (half))
#define SPM_LANEWISE(operation, a, b) \
    (lane_size == 1 ? _mm256_##operation##8(a, b) : _mm256_##operation##16(a, b))

static inline uint32_t spm_count_later(const spm_chunk *row, const spm_chunk *cursors,
                                       size_t n_chunks, int lane_size) {
    __m256i sums = _mm256_setzero_si256();
    for (size_t i = 0; i < n_chunks; i++) {
        __m256i low = SPM_LANEWISE(cmpgt_epi, SPM_LOAD(row + i, 0), SPM_LOAD(cursors + i, 0));
        __m256i high = SPM_LANEWISE(cmpgt_epi, SPM_LOAD(row + i, 1), SPM_LOAD(cursors + i, 1));
        sums = _mm256_sub_epi8(sums, _mm256_add_epi8(low, high));
    }
    sums = _mm256_sad_epu8(sums, _mm256_setzero_si256());
    __m128i half = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi32(half, _mm_srli_si128(half, 8))) / lane_size;
}

/* The distance from the cursor wraps around for an earlier position, so the minimum unsigned
   distance belongs to the next occurrence, if there is one. */
static inline void spm_advance_chunk(const spm_chunk *chunks, const spm_row *rows, size_t n_rows,
                                     const spm_chunk *cursors, spm_chunk *output, int lane_size) {
    const __m256i minus_one = _mm256_set1_epi8(-1), end = _mm256_set1_epi8(SPM_END_BYTE);
    __m256i origins[2], distances[2] = {minus_one, minus_one};
    for (int half = 0; half < 2; half++)
        origins[half] = SPM_LANEWISE(sub_epi, SPM_LOAD(cursors, half), minus_one);
    for (size_t i = 0; i < n_rows; i++) {
        for (int half = 0; half < 2; half++) {
            __m256i positions = SPM_LOAD(chunks + rows[i].start, half);
            __m256i distance = SPM_LANEWISE(sub_epi, positions, origins[half]);
            distances[half] = SPM_LANEWISE(min_epu, distances[half], distance);
        }
    }
    for (int half = 0; half < 2; half++) {
        __m256i next = SPM_LANEWISE(add_epi, origins[half], distances[half]);
        __m256i is_later = SPM_LANEWISE(cmpgt_epi, next, SPM_LOAD(cursors, half));
        _mm256_store_si256((__m256i *)output + half, _mm256_blendv_epi8(end, next, is_later));
    }
}

static inline size_t spm_list_open_bytes(const int8_t *cursors, int lane_size, uint8_t *indices) {
    __m128i block = _mm_load_si128((const __m128i *)cursors), end = _mm_set1_epi8(SPM_END_BYTE);
    uint64_t mask = _mm_movemask_epi8(lane_size == 1 ? _mm_cmpgt_epi8(end, block)
                                                     : _mm_cmpgt_epi16(end, block));
    uint64_t nibble_mask = 15 * _pdep_u64(mask, 0x1111111111111111u);
    __m128i nibbles = _mm_cvtsi64_si128(_pext_u64(0xFEDCBA9876543210u, nibble_mask));
    __m128i bytes = _mm_unpacklo_epi8(nibbles, _mm_srli_epi64(nibbles, 4));
    _mm_storeu_si128((__m128i *)indices, _mm_and_si128(bytes, _mm_set1_epi8(15)));
    return spm_popcount(mask);
}

static inline void spm_shuffle_bytes(const int8_t *source, const uint8_t *indices, size_t n_bytes,
                                     int8_t *output) {
    __m128i block = _mm_load_si128((const __m128i *)source);
    block = _mm_shuffle_epi8(block, _mm_loadu_si128((const __m128i *)indices));
    _mm_storeu_si128((__m128i *)output, block);
}

#else /* Compilers vectorize the loops over the lanes of a chunk. */

#define SPM_COUNT_LATER(lanes, type)                                            \
    for (size_t lane = 0; lane < SPM_CHUNK_SIZE / sizeof(type); lane++)         \
        sums.lanes[lane] += row[i].lanes[lane] > cursors[i].lanes[lane];

static inline uint32_t spm_count_later(const spm_chunk *row, const spm_chunk *cursors,
                                       size_t n_chunks, int lane_size) {
    spm_chunk sums = {{0}};
    uint16_t count = 0;
    for (size_t i = 0; i < n_chunks; i++) {
        if (lane_size == 1) SPM_COUNT_LATER(narrow, int8_t) else SPM_COUNT_LATER(wide, int16_t)
    }
    for (size_t byte = 0; byte < SPM_CHUNK_SIZE; byte++) count += (uint8_t)sums.narrow[byte];
    return count;
}

/* The test of n_chunks, which is never 0, keeps gcc's unroll-and-jam from de-vectorizing this. */
#define SPM_ADVANCE_LANES(lanes, type, end)                                                     \
    {                                                                                           \
        enum { N_LANES = SPM_CHUNK_SIZE / sizeof(type) };                                       \
        type origins[N_LANES], distances[N_LANES];                                              \
        for (int lane = 0; lane < N_LANES; lane++) {                                            \
            origins[lane] = (type)(cursors->lanes[lane] + 1);                                   \
            distances[lane] = (type)(end - origins[lane]);                                      \
        }                                                                                       \
        for (size_t i = 0; i < n_rows && rows[i].n_chunks; i++) {                               \
            const spm_chunk *row = chunks + rows[i].start;                                      \
            for (int lane = 0; lane < N_LANES; lane++) {                                        \
                type distance = (type)(row->lanes[lane] - origins[lane]);                       \
                distances[lane] = SPM_MIN(distances[lane], distance);                           \
            }                                                                                   \
        }                                                                                       \
        for (int lane = 0; lane < N_LANES; lane++)                                              \
            output->lanes[lane] =                                                               \
                origins[lane] == end + 1 ? end : (type)(origins[lane] + distances[lane]);       \
    }

static inline void spm_advance_chunk(const spm_chunk *chunks, const spm_row *rows, size_t n_rows,
                                     const spm_chunk *cursors, spm_chunk *output, int lane_size) {
    if (lane_size == 1) SPM_ADVANCE_LANES(narrow, uint8_t, SPM_END_BYTE)
    else SPM_ADVANCE_LANES(wide, uint16_t, SPM_END_BYTE * 0x101)
}

static inline size_t spm_list_open_bytes(const int8_t *cursors, int lane_size, uint8_t *indices) {
    size_t n_bytes = 0;
    for (int byte = 0; byte < SPM_SHUFFLE_SIZE; byte++) {
        int other_byte = byte ^ (lane_size - 1); /* of the same lane */
        indices[n_bytes] = (uint8_t)byte;
        n_bytes += (cursors[byte] != SPM_END_BYTE) | (cursors[other_byte] != SPM_END_BYTE);
    }
    return n_bytes;
}

static inline void spm_shuffle_bytes(const int8_t *source, const uint8_t *indices, size_t n_bytes,
                                     int8_t *output) {
    for (size_t i = 0; i < n_bytes; i++) output[i] = source[indices[i]];
}

#endif

static inline void spm_plan_compression(const spm_chunk *cursors, size_t n_chunks, int lane_size,
                                        spm_chunk_shuffle *shuffles) {
    for (size_t i = 0; i < n_chunks; i++) {
        uint32_t sizes = 0;
        for (int part = 0; part < SPM_SHUFFLES_PER_CHUNK; part++)
            sizes |= spm_list_open_bytes(cursors[i].narrow + part * SPM_SHUFFLE_SIZE, lane_size,
                                         shuffles[i].indices[part]) << 8 * part;
        shuffles[i].sizes = sizes;
    }
    shuffles[n_chunks].sizes = 0;
}

/* The sizes are loaded a chunk ahead, so that no load waits for the address of a store. */
static inline size_t spm_compress_row(const spm_chunk *row, size_t n_chunks,
                                      const spm_chunk_shuffle *shuffles, spm_chunk *output) {
    size_t offset = 0;
    uint32_t sizes = shuffles[0].sizes;
    for (size_t i = 0; i < n_chunks; i++) {
        const uint32_t next_sizes = shuffles[i + 1].sizes;
        for (int part = 0; part < SPM_SHUFFLES_PER_CHUNK; part++) {
            const uint8_t size = (uint8_t)(sizes >> 8 * part);
            spm_shuffle_bytes(row[i].narrow + part * SPM_SHUFFLE_SIZE, shuffles[i].indices[part],
                              size, (int8_t *)output + offset);
            offset += size;
        }
        sizes = next_sizes;
    }
    return offset;
}

#endif
