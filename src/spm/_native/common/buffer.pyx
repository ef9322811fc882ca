"""Owned native memory, and access to the data of Python arrays."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_FromStringAndSize
from libc.stdint cimport uint8_t, uintptr_t
from libc.stdlib cimport free, realloc
from libc.string cimport memmove

cdef extern from *:
    """
    #ifdef __linux__
    #include <sys/mman.h>
    #define spm_use_huge_pages(start, size) (void)madvise((void *)(start), size, MADV_HUGEPAGE)
    #else
    #define spm_use_huge_pages(start, size) (void)0
    #endif
    """
    void use_huge_pages "spm_use_huge_pages"(uintptr_t start, size_t size) nogil

cdef enum:
    ALIGNMENT = 64
    PAGE_SIZE = 4096
    HUGE_PAGE_SIZE = 1 << 21
    MIN_HUGE_ARENA_SIZE = 1 << 18  # the page faults of this many bytes cost more than a huge page
    MIN_HUGE_DENSE_SIZE = 1 << 19  # for a Buffer with `is_dense`
    MIN_DENSE_CAPACITY = 1 << 25  # only address space; it avoids moves to restore the alignment
    HUGE_ARENA_BLOCK_SIZE = 1 << 24  # address space; only the written part becomes resident
    MIN_HUGE_BLOCK_SIZE = 1 << 23  # above this, page faults and TLB misses dominate the run time


cdef class Buffer:
    """A memory block that grows on demand and is freed with this object.

    With `is_dense` it uses huge pages from a smaller size on, which adds up to one to its memory.
    """

    def __init__(self, *, bint is_dense=False):
        self.is_dense = is_dense

    def __dealloc__(self):
        free(self.block)

    cdef int grow_block(self, size_t n_bytes) except -1 nogil:
        cdef size_t capacity = max(n_bytes, self.capacity + self.capacity // 2) + ALIGNMENT
        cdef size_t previous_offset = <uintptr_t>self.data - <uintptr_t>self.block
        cdef size_t alignment = ALIGNMENT
        if self.is_dense and capacity >= MIN_HUGE_DENSE_SIZE:
            capacity, alignment = max(capacity, <size_t>MIN_DENSE_CAPACITY), HUGE_PAGE_SIZE
        self.block = reallocate_block(self.block, capacity + alignment)
        self.data = <uint8_t*>self.block + (-<uintptr_t>self.block) % alignment
        if self.data != <uint8_t*>self.block + previous_offset:  # realloc changed the alignment
            memmove(self.data, <uint8_t*>self.block + previous_offset, self.capacity)
        self.capacity = capacity
        return 0


cdef class Arena:
    """Allocates memory that never moves, and is freed with this object."""

    def __dealloc__(self):
        cdef void** block
        while self.last_block:
            block, self.last_block = self.last_block, <void**>self.last_block[0]
            free(block)

    cdef void* allocate(self, size_t n_bytes) except NULL nogil:
        """The result is aligned for a pointer."""
        cdef size_t block_size, alignment = sizeof(void*)
        cdef void** block
        n_bytes += -n_bytes % alignment
        if n_bytes > <size_t>(self.end - self.next_byte):
            block_size = alignment + n_bytes + self.n_allocated_bytes // 2
            if self.n_allocated_bytes >= MIN_HUGE_ARENA_SIZE:
                alignment = HUGE_PAGE_SIZE
                block_size += HUGE_ARENA_BLOCK_SIZE
            block = <void**>reallocate_block(NULL, block_size)
            block[0], self.last_block = self.last_block, block
            self.next_byte = <uint8_t*>(block + 1) + (-<uintptr_t>(block + 1)) % alignment
            self.end = <uint8_t*>block + block_size
        self.n_allocated_bytes += n_bytes
        self.next_byte += n_bytes
        return self.next_byte - n_bytes


cdef void release_buffer(Buffer buffer) noexcept nogil:
    free(buffer.block)
    buffer.block, buffer.data, buffer.capacity = NULL, NULL, 0


cdef void* reallocate_block(void* block, size_t n_bytes) except NULL nogil:
    """The only allocator. On failure it raises MemoryError, and `block` remains allocated."""
    cdef void* new_block = realloc(block, n_bytes)
    cdef size_t page_offset = <uintptr_t>new_block % PAGE_SIZE
    if new_block == NULL:
        with gil:
            raise MemoryError(f"Not enough memory for a block of {n_bytes:,} bytes.")
    if n_bytes >= MIN_HUGE_BLOCK_SIZE:
        use_huge_pages(<uintptr_t>new_block - page_offset, n_bytes + page_offset)
    return new_block


cdef void* get_data_pointer(object array, Py_ssize_t itemsize) except? NULL:
    """The data of a C-contiguous array, to which the caller must keep a reference.

    For modules that are compiled once per instruction set, where typed memoryviews would triple
    the build time, and for arrays whose element type is known only at run time.
    """
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* data = view.buf
    cdef Py_ssize_t actual_itemsize = view.itemsize
    PyBuffer_Release(&view)
    if actual_itemsize != itemsize:
        raise TypeError(f"Expected an itemsize of {itemsize} bytes, not {actual_itemsize}.")
    return data


cdef bytearray copy_to_bytearray(Buffer buffer, size_t n_bytes):
    return PyByteArray_FromStringAndSize(<char*>buffer.data, n_bytes)
