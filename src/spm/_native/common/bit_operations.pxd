from libc.stdint cimport uint64_t


cdef extern from "common/bit_operations.h" nogil:
    int popcount "spm_popcount"(uint64_t word)
    void prefetch "spm_prefetch"(const void* address)
    # The index of the lowest or the highest set bit. `word` must not be 0.
    int find_lowest_bit "spm_lowest_bit"(uint64_t word)
    int find_highest_bit "spm_highest_bit"(uint64_t word)
