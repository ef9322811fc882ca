"""Reads and regroups token arrays for Python callers, which never decode a token themselves."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint32_t

from spm._native.sequences.tokens cimport ITEM_SHIFT, ITEMSET_END, SAMPLE_END, SEQUENCE_END


def count_boundaries(const uint32_t[::1] tokens):
    """Return the numbers of samples, sequences and itemsets."""
    cdef uint32_t n_samples = 0, n_sequences = 0, n_itemsets = 0
    cdef Py_ssize_t index
    with nogil:
        for index in range(tokens.shape[0]):
            n_samples += (tokens[index] & SAMPLE_END) // SAMPLE_END
            n_sequences += (tokens[index] & SEQUENCE_END) // SEQUENCE_END
            n_itemsets += tokens[index] & ITEMSET_END
    return n_samples, n_sequences, n_itemsets


def has_longer_sample(const uint32_t[::1] tokens, Py_ssize_t max_length):
    """Whether a sample has more than `max_length` tokens. It reads only a few of short samples."""
    cdef Py_ssize_t start = 0, end
    while start + max_length < tokens.shape[0]:
        end = start + max_length
        while not tokens[end - 1] & SAMPLE_END:
            end -= 1
            if end == start:
                return True
        start = end
    return False


def compute_offsets(const uint32_t[::1] tokens):
    """Return the first token and first sequence of each sample, and each sequence's first itemset.

    Each array has one more entry, the total.
    """
    n_samples, n_sequences, _ = count_boundaries(tokens)
    arrays = tuple([np.zeros(size + 1, np.int64) for size in (n_samples, n_samples, n_sequences)])
    cdef int64_t[::1] first_tokens = arrays[0]
    cdef int64_t[::1] first_sequences = arrays[1]
    cdef int64_t[::1] first_itemsets = arrays[2]
    cdef Py_ssize_t sample = 0, sequence = 0, itemset = 0, index
    with nogil:
        for index in range(tokens.shape[0]):
            itemset += tokens[index] & ITEMSET_END
            if tokens[index] & SEQUENCE_END:
                sequence += 1
                first_itemsets[sequence] = itemset
                if tokens[index] & SAMPLE_END:
                    sample += 1
                    first_tokens[sample] = index + 1
                    first_sequences[sample] = sequence
    return arrays


def merge_samples(uint32_t[::1] tokens, const int64_t[::1] last_tokens):
    """Merge each sample that ends at one of `last_tokens` with the next sample, in place."""
    cdef Py_ssize_t index
    for index in range(last_tokens.shape[0]):
        tokens[last_tokens[index]] &= ~<uint32_t>SAMPLE_END


def decode_sequences(const uint32_t[::1] tokens):
    """Return each sequence as a list of itemsets, and each itemset as a list of item indices."""
    cdef Py_ssize_t index
    cdef uint32_t token
    sequences, sequence, itemset = [], [], []
    for index in range(tokens.shape[0]):
        token = tokens[index]
        if token >> ITEM_SHIFT:
            itemset.append((token >> ITEM_SHIFT) - 1)
        if token & ITEMSET_END:
            sequence.append(itemset)
            itemset = []
        if token & SEQUENCE_END:
            sequences.append([] if sequence == [[]] else sequence)
            sequence = []
    return sequences


def find_first_sample(const uint32_t[::1] tokens, uint32_t item):
    """Return the index of the first sample that contains the item index, or -1."""
    cdef Py_ssize_t sample = 0, index
    for index in range(tokens.shape[0]):
        if tokens[index] >> ITEM_SHIFT == item + 1:
            return sample
        sample += tokens[index] & SAMPLE_END != 0
    return -1


def decode_patterns(const uint32_t[::1] tokens):
    """Read each sequence as a pattern.

    Returns the item indices, whether each one starts an itemset, and the offset of each pattern.
    """
    item_array = np.empty(tokens.shape[0], np.uint32)
    start_array = np.empty(tokens.shape[0], bool)
    offset_array = np.zeros(count_boundaries(tokens)[1] + 1, np.int64)
    cdef uint32_t[::1] items = item_array
    cdef uint8_t[::1] starts_itemset = start_array
    cdef int64_t[::1] offsets = offset_array
    cdef Py_ssize_t pattern = 0, index
    for index in range(tokens.shape[0]):
        if tokens[index] >> ITEM_SHIFT == 0:
            raise ValueError("A pattern cannot be empty or contain an empty itemset.")
        items[index] = (tokens[index] >> ITEM_SHIFT) - 1
        starts_itemset[index] = index == 0 or tokens[index - 1] & ITEMSET_END != 0
        if tokens[index] & SEQUENCE_END:
            pattern += 1
            offsets[pattern] = index + 1
    return item_array, start_array, offset_array
