"""Creates token arrays from Python sequences and from events. tokens.pxd defines the format."""

import numpy as np

cimport cython
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsSsize_t
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint8_t, uint32_t

from spm._native.common.buffer cimport Buffer, copy_to_bytearray, reserve_uint32
from spm._native.common.sorting cimport sort_unique_values

cdef enum:
    SIGNAL_CHECK_INTERVAL = 65536  # tokens

cdef tuple ITEMSET_TYPES = (list, tuple, set, frozenset, range, np.ndarray)
cdef tuple NON_SEQUENCE_TYPES = (str, bytes, set, frozenset, dict)


cdef int check_database_size(size_t n_tokens, size_t n_items) except -1:
    if n_tokens > MAX_TOKENS:
        raise ValueError(f"The database exceeds the limit of {MAX_TOKENS:,} events.")
    if n_items > MAX_ITEMS:
        raise ValueError(f"The database exceeds the limit of {MAX_ITEMS:,} distinct items.")
    return 0


@cython.final
cdef class SequenceEncoder:
    """Encodes nested Python lists. The result still requires `normalize_tokens`."""

    cdef readonly dict item_codes  # item -> code, from 1 in order of first appearance
    cdef readonly Py_ssize_t n_sequences  # completely encoded
    cdef Buffer tokens  # uint32
    cdef size_t n_tokens  # in `tokens`

    def __init__(self):
        self.item_codes = {}
        self.tokens = Buffer()

    def add_sequences(self, sequences):
        """Append each sequence as a separate sample."""
        for sequence in sequences:
            if type(sequence) is not list:
                if isinstance(sequence, NON_SEQUENCE_TYPES):
                    raise TypeError(f"it is a {type(sequence).__name__}")
                if hasattr(sequence, "tolist"):
                    sequence = sequence.tolist()
            self.add_sequence(sequence)
            self.n_sequences += 1

    def copy_tokens(self):
        check_database_size(self.n_tokens, len(self.item_codes))
        return copy_to_bytearray(self.tokens, self.n_tokens * sizeof(uint32_t))

    cdef int add_sequence(self, sequence) except -1:
        cdef size_t sequence_start = self.n_tokens, itemset_start
        for element in sequence:
            # The exact type tests are a shortcut past the slower isinstance.
            if (
                type(element) is int
                or type(element) is str
                or not isinstance(element, ITEMSET_TYPES)
            ):
                self.add_item(element, ITEMSET_END)
            else:
                itemset_start = self.n_tokens
                for item in element:
                    self.add_item(item, 0)
                self.set_end_flags(itemset_start, ITEMSET_END)
        return self.set_end_flags(sequence_start, END_FLAGS)

    cdef inline int add_item(self, item, uint32_t flags) except -1:
        # Under the stable ABI, dict.get costs several calls for None and for reference counts.
        cdef PyObject* known_code = PyDict_GetItemWithError(self.item_codes, item)
        cdef Py_ssize_t code
        if known_code:
            code = PyLong_AsSsize_t(<object>known_code)
        else:
            code = len(self.item_codes) + 1
            self.item_codes[item] = code
        return self.add_token(<uint32_t>code << ITEM_SHIFT | flags)

    cdef inline int add_token(self, uint32_t token) except -1:
        if self.n_tokens % SIGNAL_CHECK_INTERVAL == 0:
            PyErr_CheckSignals()
            check_database_size(self.n_tokens, len(self.item_codes))
        reserve_uint32(self.tokens, self.n_tokens + 1)[self.n_tokens] = token
        self.n_tokens += 1
        return 0

    cdef int set_end_flags(self, size_t start, uint32_t flags) except -1:
        """End the itemset or sequence that begins at token `start`, with a blank if it is empty."""
        if self.n_tokens == start:
            self.add_token(0)
        (<uint32_t*>self.tokens.data)[self.n_tokens - 1] |= flags
        return 0


def encode_events(
    const int32_t[::1] items,
    size_t n_items,
    const uint8_t[::1] changes_sample,
    const uint8_t[::1] changes_sequence,
    const uint8_t[::1] changes_itemset,
):
    """Return a token for each sorted event. The result still requires `normalize_tokens`.

    Item -1 is a blank. Entry i of each Boolean array compares event i with event i + 1.
    """
    cdef Py_ssize_t n_events = items.shape[0], event
    check_database_size(n_events, n_items)
    if not len(changes_sample) == len(changes_sequence) == len(changes_itemset) >= n_events - 1:
        raise ValueError("The Boolean arrays must have an entry for each pair of adjacent events.")
    token_array = np.empty(n_events, np.uint32)
    cdef uint32_t[::1] tokens = token_array
    cdef uint32_t max_code = 0
    if n_events == 0:
        return token_array
    with nogil:
        for event in range(n_events):
            max_code = max(max_code, <uint32_t>items[event] + 1)
        for event in range(n_events - 1):
            tokens[event] = (
                (<uint32_t>items[event] + 1) << ITEM_SHIFT
                | changes_itemset[event] * ITEMSET_END
                | changes_sequence[event] * (ITEMSET_END | SEQUENCE_END)
                | changes_sample[event] * END_FLAGS
            )
        tokens[n_events - 1] = (<uint32_t>items[n_events - 1] + 1) << ITEM_SHIFT | END_FLAGS
    if max_code > n_items:
        raise ValueError(f"Item indices must be between -1 and {n_items} - 1.")
    return token_array


def normalize_tokens(uint32_t[::1] tokens, const uint32_t[::1] new_codes):
    """Replace each item code c by `new_codes[c]`, and sort and deduplicate each itemset, in place.

    A blank is removed from an itemset that has items. Returns the new number of tokens.
    """
    cdef size_t n_tokens = 0, itemset_start = 0, itemset_size, index
    cdef uint32_t token
    with nogil:
        for index in range(<size_t>tokens.shape[0]):
            token = tokens[index]
            tokens[n_tokens] = new_codes[token >> ITEM_SHIFT] << ITEM_SHIFT
            n_tokens += 1
            if token & ITEMSET_END:
                itemset_size = n_tokens - itemset_start
                if itemset_size > 1:
                    itemset_size = normalize_itemset(&tokens[itemset_start], itemset_size)
                    n_tokens = itemset_start + itemset_size
                tokens[n_tokens - 1] |= token & END_FLAGS
                itemset_start = n_tokens
    return n_tokens


cdef inline size_t normalize_itemset(uint32_t* tokens, size_t n_tokens) noexcept nogil:
    cdef size_t index
    n_tokens = sort_unique_values(tokens, n_tokens)
    if tokens[0] != 0 or n_tokens == 1:
        return n_tokens
    for index in range(1, n_tokens):
        tokens[index - 1] = tokens[index]
    return n_tokens - 1
