"""Dictionary-encodes text that is in Arrow's layout: UTF-8 bytes and 64-bit offsets.

Unlike Arrow's encoder, it prefetches the hash table, and has no branch on the size of short texts.
"""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from spm._native.common.bit_operations cimport prefetch
from spm._native.common.buffer cimport (
    Buffer, copy_to_bytearray, reserve_bytes, reserve_int64, reserve_uint64
)

cdef enum:
    BATCH_SIZE = 64  # the texts whose cache misses overlap
    PREFIX_SIZE = 16


cdef struct Key:
    const uint8_t* text
    int64_t size
    uint64_t first_word, second_word  # the prefix, padded with zeros


cdef uint8_t prefix_masks[2 * PREFIX_SIZE]
memset(prefix_masks, 0xFF, PREFIX_SIZE)


cdef inline uint64_t load_word(const uint8_t* text) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, text, 8)
    return word


cdef inline uint64_t mix_bits(uint64_t word) noexcept nogil:
    return (word ^ word >> 32) * 0x9E3779B97F4A7C15ULL


cdef inline Key make_key(const uint8_t* text, int64_t size, const uint8_t* data_end) noexcept nogil:
    cdef uint8_t padded_text[PREFIX_SIZE]
    cdef Key key = Key(text=text, size=size, first_word=0, second_word=0)
    if data_end - text < PREFIX_SIZE:
        memset(padded_text, 0, PREFIX_SIZE)
        text = <uint8_t*>memcpy(padded_text, text, size)
    cdef const uint8_t* mask = prefix_masks + PREFIX_SIZE - min(size, <int64_t>PREFIX_SIZE)
    key.first_word = load_word(text) & load_word(mask)
    key.second_word = load_word(text + 8) & load_word(mask + 8)
    return key


cdef inline uint64_t hash_key(const Key* key) noexcept nogil:
    cdef uint64_t state = mix_bits(key.first_word + key.size) ^ key.second_word
    cdef int64_t start
    for start in range(PREFIX_SIZE, key.size, 8):
        state = mix_bits(state) ^ load_word(key.text + min(start, key.size - 8))
    return mix_bits(mix_bits(state)) >> 32


cdef inline bint are_equal(Key key, Key other) noexcept nogil:
    cdef uint64_t difference = (
        (key.first_word ^ other.first_word)
        | (key.second_word ^ other.second_word)
        | (key.size ^ other.size)
    )
    if key.size > PREFIX_SIZE and not difference:
        return memcmp(key.text, other.text, key.size) == 0
    return not difference


@cython.final
cdef class TextEncoder:
    """Numbers fewer than 2^31 distinct texts in order of first appearance."""

    cdef Buffer data, offsets  # the distinct texts; `data` ends with `PREFIX_SIZE` spare bytes
    cdef Buffer slots  # linear probing; a slot is `hash << 32 | code + 1`, or 0 if it is empty
    cdef uint64_t slot_mask
    cdef int64_t n_texts

    def __cinit__(self):
        self.data, self.offsets, self.slots = Buffer(), Buffer(), Buffer()
        reserve_bytes(self.data, 0)
        reserve_int64(self.offsets, 1)[0] = 0
        reserve_uint64(self.slots, 1)[0] = 0

    def encode_texts(self, const int64_t[::1] offsets, const uint8_t[::1] data, int32_t[::1] codes):
        """Write the code of `data[offsets[i]:offsets[i + 1]]` to `codes[i]`, for each code."""
        cdef Key keys[BATCH_SIZE]
        cdef uint32_t hashes[BATCH_SIZE]
        cdef int32_t key_codes[BATCH_SIZE]
        cdef int32_t key_indices[BATCH_SIZE]  # consecutive equal texts share a key
        cdef Key key, previous_key
        cdef Py_ssize_t start, index, batch_size, n_keys
        cdef const int64_t* bounds
        cdef const uint8_t* first_byte = &data[0] if data.shape[0] else self.data.data
        cdef const uint8_t* data_end = first_byte + data.shape[0]
        for start in range(0, codes.shape[0], BATCH_SIZE):
            batch_size, n_keys = min(<Py_ssize_t>BATCH_SIZE, codes.shape[0] - start), 0
            while 2 * (self.n_texts + batch_size) > self.slot_mask:
                self.grow_table()
            previous_key = Key(text=NULL, size=-1, first_word=0, second_word=0)
            for index in range(batch_size):
                bounds = &offsets[start + index]
                key = make_key(first_byte + bounds[0], bounds[1] - bounds[0], data_end)
                keys[n_keys] = key
                n_keys += not are_equal(key, previous_key)
                key_indices[index] = n_keys - 1
                previous_key = key
            for index in range(n_keys):
                hashes[index] = hash_key(&keys[index])
                prefetch(<uint64_t*>self.slots.data + (hashes[index] & self.slot_mask))
            for index in range(n_keys):
                key_codes[index] = self.find_code(&keys[index], hashes[index])
            for index in range(batch_size):
                codes[start + index] = key_codes[key_indices[index]]

    def copy_dictionary(self):
        """Return the offsets and the bytes of the distinct texts."""
        offsets = np.frombuffer(copy_to_bytearray(self.offsets, 8 * (self.n_texts + 1)), np.int64)
        return offsets, copy_to_bytearray(self.data, offsets[self.n_texts])

    cdef inline int32_t find_code(self, const Key* key, uint64_t hash) except -1:
        """Return the code of a text, which is inserted if it is new."""
        cdef uint64_t* slots = <uint64_t*>self.slots.data
        cdef int64_t* offsets = <int64_t*>self.offsets.data
        cdef uint64_t index = hash & self.slot_mask
        cdef int32_t code
        cdef const uint8_t* text
        cdef int64_t size
        while slots[index]:
            code = <uint32_t>slots[index] - 1
            if slots[index] >> 32 == hash:
                text, size = self.data.data + offsets[code], offsets[code + 1] - offsets[code]
                if are_equal(key[0], make_key(text, size, text + PREFIX_SIZE)):
                    return code
            index = (index + 1) & self.slot_mask
        cdef int64_t start = offsets[self.n_texts], end = start + key.size
        memcpy(<uint8_t*>reserve_bytes(self.data, end + PREFIX_SIZE) + start, key.text, key.size)
        reserve_int64(self.offsets, self.n_texts + 2)[self.n_texts + 1] = end
        self.n_texts += 1
        slots[index] = hash << 32 | self.n_texts
        return self.n_texts - 1

    cdef int grow_table(self) except -1:
        cdef Buffer table = Buffer()
        cdef uint64_t mask = 2 * self.slot_mask + 1
        cdef uint64_t* slots = reserve_uint64(table, mask + 1)
        cdef uint64_t slot, index
        memset(slots, 0, 8 * (mask + 1))
        for slot in (<uint64_t*>self.slots.data)[:self.slot_mask + 1]:
            if slot:
                index = slot >> 32 & mask
                while slots[index]:
                    index = (index + 1) & mask
                slots[index] = slot
        self.slots, self.slot_mask = table, mask
        return 0
