"""Parses the lines of an SPMF sequence file into tokens, and its timestamps if it has any."""

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy, memset

from spm._native.common.bit_operations cimport find_lowest_bit
from spm._native.common.buffer cimport (
    Buffer, copy_to_bytearray, get_data_pointer, reserve_bytes, reserve_int64,
)
from spm._native.sequences.tokens cimport (
    END_FLAGS, ITEM_SHIFT, ITEMSET_END, MAX_TOKENS, SEQUENCE_END, check_database_size,
)

cdef enum:
    MAX_DIGITS = 18  # so that an item or a timestamp fits into an int64
    INITIAL_TABLE_BITS = 10
    CHUNK_SIZE = 1 << 20  # bytes between two checks of the size limits and of signals
    LOOKAHEAD = 12  # bytes read for a short item: 7 digits, " -1 " and one more


cdef struct TableSlot:
    uint64_t item  # the integer in the file
    uint32_t code  # its item code; 0 if the slot is empty


cdef struct Timestamp:
    int64_t time  # the integer in the file
    size_t token_index  # the first token of its itemset


class ParseError(Exception):
    """Invalid text on the parser's `line_number`. The argument is its offset in the text."""


cdef inline TableSlot* find_slot(TableSlot* table, int table_bits, uint64_t item) noexcept nogil:
    """Fibonacci hashing with linear probing. Returns the item's slot, or an empty one."""
    cdef size_t index = item * <uint64_t>0x9E3779B97F4A7C15 >> (64 - table_bits)
    while table[index].item != item and table[index].code:
        index = (index + 1) & ((<size_t>1 << table_bits) - 1)
    return table + index


cdef inline bint is_digit(uint8_t character) noexcept nogil:
    return <uint8_t>(character - ord("0")) < 10


cdef inline bint is_space(uint8_t character) noexcept nogil:
    return character == b" " or character == b"\t" or character == b"\r"


cdef inline bint is_delimiter(uint8_t character) noexcept nogil:
    return is_space(character) or character == b"\n"


cdef inline const uint8_t* parse_integer(const uint8_t* cursor, uint64_t* value) noexcept nogil:
    """Return the address after the digits."""
    value[0] = 0
    while is_digit(cursor[0]):
        value[0] = 10 * value[0] + cursor[0] - ord("0")
        cursor += 1
    return cursor


cdef inline size_t parse_short_integer(const uint8_t* cursor, uint64_t* value) noexcept nogil:
    """Parse up to 7 digits from one little-endian word, without a branch. Returns their number."""
    cdef uint64_t digits
    memcpy(&digits, cursor, sizeof(digits))
    digits ^= 0x3030303030303030ULL  # a digit becomes its value, and any other byte 10 or more
    cdef uint64_t non_digits = (digits | digits + 0x7676767676767676ULL) & 0x8080808080808080ULL
    cdef size_t n_digits = find_lowest_bit(non_digits | 1ULL << 63) // 8
    digits = digits << 8 << 8 * (7 - n_digits)  # leading zeros replace the other bytes
    # Each multiplication combines neighbouring groups of 1, 2 and 4 digits.
    digits = (digits * (10 << 8 | 1) >> 8) & 0x00FF00FF00FF00FFULL
    digits = (digits * (100 << 16 | 1) >> 16) & 0x0000FFFF0000FFFFULL
    value[0] = digits * (10_000ULL << 32 | 1) >> 32
    return n_digits


@cython.final
cdef class SpmfParser:
    """Parses one text. Its tokens still require `normalize_tokens`."""

    cdef readonly list items  # in order of first appearance, which is the order of their codes
    cdef readonly list headers  # (line number, text) of each line that starts with @
    cdef readonly Py_ssize_t line_number  # of the current line, from 1
    cdef readonly bint has_separators  # whether a -1 or a -2 has occurred
    cdef readonly size_t n_timestamps  # in `timestamps`
    cdef Buffer timestamps  # Timestamp, in file order
    cdef readonly object tokens  # a uint32 array
    cdef Buffer table  # TableSlot: the hash table from item to code
    cdef int table_bits  # the table has 2 ** table_bits slots

    def __init__(self):
        self.items, self.headers = [], []
        self.timestamps = Buffer()
        self.line_number = 1
        self.rebuild_table(INITIAL_TABLE_BITS)

    def parse_text(self, bytes text not None):
        """Parse lines that each end with a newline."""
        if not text.endswith(b"\n"):
            raise ValueError("text must end with a newline.")
        # Only the pages that are written take memory.
        self.tokens = np.empty(min(len(text) // 2, MAX_TOKENS + CHUNK_SIZE), np.uint32)
        cdef uint32_t* tokens = <uint32_t*>get_data_pointer(self.tokens, sizeof(uint32_t))
        cdef const uint8_t* start = text
        cdef const uint8_t* end = start + len(text)
        cdef const uint8_t* cursor = start
        cdef const uint8_t* chunk_end = start
        cdef const uint8_t* word
        cdef size_t n_tokens = 0, sequence_start = 0, itemset_start = 0, n_digits
        cdef uint64_t value
        cdef TableSlot* slot
        cdef bint ends_sequence
        while cursor < end:
            if cursor >= chunk_end:
                PyErr_CheckSignals()
                check_database_size(n_tokens, len(self.items))
                chunk_end = cursor + min(<Py_ssize_t>CHUNK_SIZE, end - cursor)
            while chunk_end - cursor > LOOKAHEAD:  # the common case: a known item and a space
                n_digits = parse_short_integer(cursor, &value)
                slot = find_slot(<TableSlot*>self.table.data, self.table_bits, value)
                if not (n_digits and slot.code and cursor[n_digits] == b" "):
                    break
                tokens[n_tokens] = slot.code << ITEM_SHIFT
                n_tokens += 1
                cursor += n_digits + 1
                if memcmp(cursor - 1, b" -1 ", 4) == 0:
                    tokens[n_tokens - 1] |= ITEMSET_END
                    itemset_start, self.has_separators = n_tokens, True
                    cursor += 3
            word = cursor
            if is_digit(cursor[0]):
                cursor = parse_integer(cursor, &value)
                if cursor - word > MAX_DIGITS or not is_delimiter(cursor[0]):
                    raise ParseError(word - start)
                slot = find_slot(<TableSlot*>self.table.data, self.table_bits, value)
                tokens[n_tokens] = (slot.code or self.add_item(slot, value)) << ITEM_SHIFT
                n_tokens += 1
                cursor += cursor[0] == b" "
            elif cursor[0] == b"-" and cursor[1] in b"12" and is_delimiter(cursor[2]):
                ends_sequence = cursor[1] == b"2"
                if n_tokens == (sequence_start if ends_sequence else itemset_start):
                    tokens[n_tokens] = 0  # a blank
                    n_tokens += 1
                tokens[n_tokens - 1] |= END_FLAGS if ends_sequence else ITEMSET_END
                itemset_start = n_tokens
                if ends_sequence:
                    sequence_start = n_tokens
                self.has_separators = True
                cursor += 2 + (cursor[2] == b" ")
            elif cursor[0] == b"\n":
                if n_tokens > sequence_start:
                    tokens[n_tokens - 1] |= END_FLAGS
                sequence_start = itemset_start = n_tokens
                self.line_number += 1
                cursor += 1
            elif is_space(cursor[0]):
                cursor += 1
            elif cursor[0] == b"<" and is_digit(cursor[1]) and n_tokens == itemset_start:
                cursor = parse_integer(cursor + 1, &value)
                if (
                    cursor - word > MAX_DIGITS + 1
                    or cursor[0] != b">"
                    or not self.add_timestamp(Timestamp(value, n_tokens), sequence_start)
                ):
                    raise ParseError(word - start)
                cursor += 1
            elif cursor[0] in b"#%@" and n_tokens == sequence_start:
                cursor = <const uint8_t*>memchr(cursor, b"\n", end - cursor)
                if word[0] == b"@":
                    self.headers.append((self.line_number, word[:cursor - word]))
            else:
                raise ParseError(word - start)
        check_database_size(n_tokens, len(self.items))
        self.tokens.resize(n_tokens, refcheck=False)

    def copy_times(self):
        """Return an int64 per itemset. Raises ValueError unless each itemset has one timestamp."""
        cdef const uint32_t* tokens = <uint32_t*>get_data_pointer(self.tokens, sizeof(uint32_t))
        cdef const Timestamp* timestamp = <Timestamp*>self.timestamps.data
        cdef const Timestamp* timestamps_end = timestamp + self.n_timestamps
        cdef Buffer time_buffer = Buffer()
        cdef int64_t* times = reserve_int64(time_buffer, len(self.tokens))
        cdef size_t n_itemsets = 0, sequence_number = 1, index
        cdef uint32_t previous_token = END_FLAGS
        for index in range(<size_t>len(self.tokens)):
            if previous_token & ITEMSET_END:
                if timestamp < timestamps_end and timestamp.token_index == index:
                    times[n_itemsets] = timestamp.time
                    timestamp += 1
                elif previous_token & SEQUENCE_END and tokens[index] == END_FLAGS:
                    times[n_itemsets] = (<Timestamp*>self.timestamps.data).time  # empty sequence
                else:
                    raise ValueError(f"sequence {sequence_number} has an itemset with no timestamp")
                n_itemsets += 1
            previous_token = tokens[index]
            sequence_number += previous_token & SEQUENCE_END != 0
        if timestamp < timestamps_end:
            raise ValueError("the last timestamp has no itemset")
        return copy_to_bytearray(time_buffer, n_itemsets * sizeof(int64_t))

    cdef int add_timestamp(self, Timestamp timestamp, size_t sequence_start) except -1:
        """Return False if the itemset already has a timestamp, or if the time decreases."""
        cdef Timestamp* timestamps = <Timestamp*>reserve_bytes(
            self.timestamps, (self.n_timestamps + 1) * sizeof(Timestamp)
        )
        cdef Timestamp previous
        if self.n_timestamps:
            previous = timestamps[self.n_timestamps - 1]
            if previous.token_index == timestamp.token_index:
                return False
            if previous.token_index >= sequence_start and previous.time > timestamp.time:
                return False
        timestamps[self.n_timestamps] = timestamp
        self.n_timestamps += 1
        return True

    cdef uint32_t add_item(self, TableSlot* slot, uint64_t item) except 0:
        """Store a new item in its empty slot, and return its code."""
        self.items.append(item)
        cdef size_t code = len(self.items)
        slot[0] = TableSlot(item, <uint32_t>code)
        if 4 * code > <size_t>1 << self.table_bits:
            self.rebuild_table(self.table_bits + 1)
        return <uint32_t>code

    cdef int rebuild_table(self, int table_bits) except -1:
        cdef size_t n_bytes = sizeof(TableSlot) << table_bits
        cdef uint32_t code = 0
        self.table, self.table_bits = Buffer(), table_bits
        cdef TableSlot* table = <TableSlot*>reserve_bytes(self.table, n_bytes)
        memset(table, 0, n_bytes)
        for item in self.items:
            code += 1
            find_slot(table, table_bits, item)[0] = TableSlot(item, code)
        return 0
