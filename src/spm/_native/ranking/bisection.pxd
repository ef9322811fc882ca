# Divides a set of masks in two, across its first principal component.
#
# The component comes from a few rounds of 2-means on a sample. Its coefficients are rounded to the
# integers from -3 to 3, so that a projection takes two popcounts per word.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport abs
from libc.string cimport memset

from spm._native.common.bit_operations cimport popcount, prefetch


cdef extern from "ranking/box_kernels.h" nogil:
    void add_bits "spm_add_bits"(uint64_t word, uint64_t* counts)


cdef enum:
    MAX_SAMPLE_SIZE = 64  # masks; a count of them fits a byte
    MAX_BISECTION_WORDS = 32  # further words of a mask are ignored
    MAX_BISECTION_WEIGHT = 16  # so that a coefficient fits 16 bits
    MASK_PREFETCH_DISTANCE = 12  # masks


cdef struct MaskSet:
    const uint64_t* masks  # [index][word]
    size_t stride  # words between masks
    size_t n_words  # that are compared; at most MAX_BISECTION_WORDS
    int16_t[MAX_BISECTION_WORDS] word_weights  # of one sample; at most MAX_BISECTION_WEIGHT


cdef struct AxisWord:  # the coefficients of 64 samples
    uint64_t is_negative
    uint64_t low_bits  # of the magnitudes
    uint64_t high_bits  # likewise


cdef inline int32_t project_mask(
    const MaskSet* mask_set, const AxisWord* axis, size_t index
) noexcept nogil:
    cdef const uint64_t* mask = mask_set.masks + index * mask_set.stride
    cdef int32_t projection = 0
    cdef uint64_t bits
    cdef size_t word
    for word in range(mask_set.n_words):
        bits = mask[word] ^ axis[word].is_negative
        projection += popcount(bits & axis[word].low_bits)
        projection += 2 * popcount(bits & axis[word].high_bits)
    return projection


cdef inline uint64_t gather_flags(const uint8_t* flags) noexcept nogil:
    """Pack 64 flags of 0 or 1, in the order in which `fit_axis` unpacks the bits of a word."""
    cdef uint64_t word = 0
    cdef size_t shift
    for shift in range(8):
        word |= (<const uint64_t*>flags)[shift] << shift
    return word


cdef inline void fit_axis(
    const MaskSet* mask_set, const uint32_t* sample, size_t size, size_t n_low, AxisWord* axis
) noexcept nogil:
    """Set `axis` to the mean of the masks from `sample[n_low]` on, less that of the others."""
    cdef int16_t[MAX_BISECTION_WORDS * 64] coefficients
    cdef uint64_t[2][8] counts  # per half: one byte for each bit of a word
    cdef uint64_t[3][8] flags  # per field of an AxisWord: likewise
    cdef int16_t max_magnitude = 0, coefficient, magnitude, low_weight, high_weight, step
    cdef size_t word, half, index, bit
    cdef uint64_t bits
    cdef uint8_t level
    for word in range(mask_set.n_words):
        memset(counts, 0, sizeof(counts))
        for half in range(2):
            for index in range(n_low if half else 0, size if half else n_low):
                bits = mask_set.masks[sample[index] * mask_set.stride + word]
                add_bits(bits, counts[half])
        low_weight = mask_set.word_weights[word] * (size - n_low)
        high_weight = mask_set.word_weights[word] * n_low
        for bit in range(64):
            coefficient = (
                (<uint8_t*>counts[1])[bit] * high_weight - (<uint8_t*>counts[0])[bit] * low_weight
            )
            coefficients[64 * word + bit] = coefficient
            max_magnitude = max(max_magnitude, <int16_t>abs(coefficient))
    step = max_magnitude // 8
    for word in range(mask_set.n_words):
        for bit in range(64):
            coefficient = coefficients[64 * word + bit]
            magnitude = <int16_t>abs(coefficient)
            level = (
                (magnitude > step) + (magnitude > <int16_t>(3 * step))
                + (magnitude > <int16_t>(5 * step))
            )
            (<uint8_t*>flags[0])[bit] = coefficient < 0
            (<uint8_t*>flags[1])[bit] = level & 1
            (<uint8_t*>flags[2])[bit] = level >> 1
        axis[word].is_negative = gather_flags(<uint8_t*>flags[0])
        axis[word].low_bits = gather_flags(<uint8_t*>flags[1])
        axis[word].high_bits = gather_flags(<uint8_t*>flags[2])


cdef inline int32_t compute_mean_projection(
    const MaskSet* mask_set, const AxisWord* axis, const uint32_t* indices, size_t size
) noexcept nogil:
    cdef int64_t total = 0
    cdef size_t position
    for position in range(size):
        total += project_mask(mask_set, axis, indices[position])
    return <int32_t>(total // <int64_t>size)


cdef inline size_t partition_masks(
    const MaskSet* mask_set, const AxisWord* axis, int32_t threshold, uint32_t* indices, size_t size
) noexcept nogil:
    """Move the masks whose projection is at most `threshold` to the front, and count them."""
    cdef size_t n_low = 0, position
    cdef uint32_t index
    for position in range(size):  # Lomuto's partition, without a branch
        index = indices[min(position + MASK_PREFETCH_DISTANCE, size - 1)]
        prefetch(mask_set.masks + index * mask_set.stride)
        index = indices[position]
        indices[position] = indices[n_low]
        indices[n_low] = index
        n_low += project_mask(mask_set, axis, index) <= threshold
    return n_low


cdef inline size_t bisect_masks(
    const MaskSet* mask_set, uint32_t* indices, size_t size, size_t n_rounds
) noexcept nogil:
    """Reorder at least 16 `indices` into two parts, and return the size of the first."""
    cdef AxisWord[MAX_BISECTION_WORDS] axis
    cdef uint32_t[MAX_SAMPLE_SIZE] sample
    cdef size_t sample_size = min(MAX_SAMPLE_SIZE, 8 + size // 8), position, word, n_low, _round
    cdef size_t spacing = size // sample_size
    cdef int32_t threshold
    for position in range(sample_size):
        sample[position] = indices[position * spacing]
    for word in range(mask_set.n_words):  # the initial projection is the distance from one mask
        axis[word] = AxisWord(mask_set.masks[sample[0] * mask_set.stride + word], ~<uint64_t>0, 0)
    threshold = compute_mean_projection(mask_set, axis, sample + 1, sample_size - 1)
    for _round in range(n_rounds):
        n_low = partition_masks(mask_set, axis, threshold, sample, sample_size)
        fit_axis(mask_set, sample, sample_size, n_low, axis)
        threshold = compute_mean_projection(mask_set, axis, sample, sample_size)
    n_low = partition_masks(mask_set, axis, threshold, indices, size)
    # Equal masks cannot be separated. A minimum size of the parts bounds the recursion depth.
    return min(max(n_low, size // 8), size - size // 8)
