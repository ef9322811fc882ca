from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t


cdef class Buffer:
    cdef uint8_t* data  # the first usable byte, aligned for any vector type
    cdef size_t capacity  # usable bytes
    cdef void* block  # the allocation that contains `data`
    cdef bint is_dense  # whether its owner writes nearly all bytes that it reserves

    cdef int grow_block(self, size_t n_bytes) except -1 nogil


cdef class Arena:
    cdef void** last_block  # starts with the address of the previous block, or NULL
    cdef uint8_t* next_byte  # the first unused byte of that block
    cdef uint8_t* end  # of that block
    cdef size_t n_allocated_bytes  # in all blocks

    cdef void* allocate(self, size_t n_bytes) except NULL nogil


cdef inline void* reserve_bytes(Buffer buffer, size_t n_bytes) except NULL nogil:
    """Ensure a capacity of `n_bytes`. The contents are preserved, but their address may change."""
    if n_bytes >= buffer.capacity:
        buffer.grow_block(n_bytes)
    return buffer.data


cdef inline uint32_t* reserve_uint32(Buffer buffer, size_t n_values) except NULL nogil:
    return <uint32_t*>reserve_bytes(buffer, n_values * sizeof(uint32_t))


cdef inline uint64_t* reserve_uint64(Buffer buffer, size_t n_values) except NULL nogil:
    return <uint64_t*>reserve_bytes(buffer, n_values * sizeof(uint64_t))


cdef inline int64_t* reserve_int64(Buffer buffer, size_t n_values) except NULL nogil:
    return <int64_t*>reserve_bytes(buffer, n_values * sizeof(int64_t))


cdef void release_buffer(Buffer buffer) noexcept nogil
cdef void* reallocate_block(void* block, size_t n_bytes) except NULL nogil
cdef void* get_data_pointer(object array, Py_ssize_t itemsize) except? NULL
cdef bytearray copy_to_bytearray(Buffer buffer, size_t n_bytes)
