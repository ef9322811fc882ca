# Single-item sequences over a large alphabet, as a flat array that is scanned without branches.
#
#     token = (local_item + 1) << 1 | is_last_occurrence
#
# The flag marks the last occurrence of the item in its sequence. Every suffix that contains the
# item contains that token once, so support is a plain histogram of the tokens.
#
# The loops load a block of tokens before they store at any address that depends on them. Where
# speculative store bypass is disabled, as in many virtual machines, a load waits for the addresses
# of all earlier stores, and a loop over single tokens is three times slower.

from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from spm._native.common.bit_operations cimport prefetch
from spm._native.common.sorting cimport sort_unique_values
from spm._native.sequences.tokens cimport ITEM_SHIFT, SAMPLE_END

cdef enum:
    DROPPED = 0  # in a token map: the item is infrequent
    TERMINATOR = 1  # the token that ends a sequence
    COPY_BLOCK_SIZE = 16  # tokens; a copy may read and write this many past a suffix
    TOKEN_BLOCK_SIZE = 8  # token arrays are padded to a multiple of this
    PREFETCH_DISTANCE = 16  # suffixes


cdef struct Suffix:
    uint32_t start  # its first token
    uint32_t end  # one past its terminator


cdef inline uint32_t encode_last_occurrence(size_t item) noexcept nogil:
    return <uint32_t>(2 * item + 3)


cdef inline uint32_t get_local_item(uint32_t token) noexcept nogil:
    return (token >> 1) - 1


cdef inline size_t get_token_limit(size_t n_items) noexcept nogil:
    """The size of an array that is indexed by token."""
    return 2 * (n_items + 1)


cdef inline void load_block(const uint32_t* tokens, uint32_t* block) noexcept nogil:
    cdef size_t i
    for i in range(TOKEN_BLOCK_SIZE):
        block[i] = tokens[i]


cdef inline size_t pad_tokens(uint32_t* tokens, size_t n_tokens, uint32_t padding) noexcept nogil:
    """Fill the last block, and return the new number of tokens."""
    cdef size_t i
    for i in range(TOKEN_BLOCK_SIZE):
        tokens[n_tokens + i] = padding
    return (n_tokens + TOKEN_BLOCK_SIZE - 1) // TOKEN_BLOCK_SIZE * TOKEN_BLOCK_SIZE


cdef inline size_t convert_source_tokens(
    const uint32_t* source, size_t n_source_tokens, size_t n_samples, size_t n_items,
    uint32_t* last_samples, uint32_t* tokens,
) noexcept nogil:
    """Convert from the format of tokens.pxd, and return the number of tokens.

    A blank becomes DROPPED. `last_samples` is scratch space for n_items + 1 entries.
    """
    cdef size_t n_tokens = n_source_tokens + n_samples, target = n_tokens, index
    cdef uint32_t sample = 0, code, ends_sample
    memset(last_samples, 0, (n_items + 1) * sizeof(uint32_t))
    for index in range(n_source_tokens - 1, -1, -1):
        code = source[index] >> ITEM_SHIFT
        ends_sample = source[index] & SAMPLE_END != 0
        sample += ends_sample
        tokens[target - 1] = TERMINATOR  # overwritten unless the sample ends here
        target -= 1 + ends_sample
        tokens[target] = 2 * code + ((last_samples[code] != sample) & (code != 0))
        last_samples[code] = sample
    return pad_tokens(tokens, n_tokens, DROPPED)


cdef inline size_t concatenate_suffixes(
    const uint32_t* tokens, const Suffix* suffixes, size_t n_suffixes, uint32_t* output
) noexcept nogil:
    """Return the number of copied tokens. Most suffixes take one fixed-size copy."""
    cdef size_t n_output = 0, i, length, offset
    cdef const uint32_t* suffix
    cdef Suffix next_suffix = suffixes[0]
    for i in range(n_suffixes):
        suffix = tokens + suffixes[min(i + PREFETCH_DISTANCE, n_suffixes - 1)].start
        prefetch(suffix)
        prefetch(suffix + COPY_BLOCK_SIZE - 1)
        suffix, length = tokens + next_suffix.start, next_suffix.end - next_suffix.start
        next_suffix = suffixes[min(i + 1, n_suffixes - 1)]
        offset = 0
        while True:
            memcpy(output + n_output + offset, suffix + offset, COPY_BLOCK_SIZE * sizeof(uint32_t))
            offset += COPY_BLOCK_SIZE
            if offset >= length:
                break
        n_output += length
    return pad_tokens(output, n_output, DROPPED)


cdef inline size_t find_frequent_items(
    const uint32_t* tokens, size_t n_tokens, size_t n_items, uint32_t min_count,
    uint32_t* histogram, uint32_t* frequent_items, uint32_t* counts,
) noexcept nogil:
    """Write the frequent items, ascending, and their counts. Returns their number.

    `histogram` is indexed by token, and is all 0 before and after the call. Both outputs need
    n_items + 1 entries.
    """
    cdef size_t n_frequent = 0, start, i
    cdef uint32_t token
    cdef uint32_t block[TOKEN_BLOCK_SIZE]
    cdef bint scans_alphabet = n_items <= 4 * n_tokens  # otherwise scanning the tokens is faster
    for start in range(n_tokens // TOKEN_BLOCK_SIZE):
        load_block(tokens + start * TOKEN_BLOCK_SIZE, block)
        for i in range(TOKEN_BLOCK_SIZE):
            histogram[block[i]] += 1
    if scans_alphabet:
        for i in range(n_items):
            if histogram[encode_last_occurrence(i)] >= min_count:
                frequent_items[n_frequent] = <uint32_t>i
                n_frequent += 1
    else:
        for i in range(n_tokens):
            token = tokens[i]
            if histogram[token] >= min_count and token & 1 and token != TERMINATOR:
                frequent_items[n_frequent] = get_local_item(token)
                n_frequent += 1
        if n_frequent:
            n_frequent = sort_unique_values(frequent_items, n_frequent)
    for i in range(n_frequent):
        counts[i] = histogram[encode_last_occurrence(frequent_items[i])]
    if scans_alphabet:
        memset(histogram, 0, get_token_limit(n_items) * sizeof(uint32_t))
    else:
        for i in range(n_tokens):
            histogram[tokens[i]] = 0
    return n_frequent


cdef inline size_t filter_tokens(
    const uint32_t* tokens, size_t n_tokens, const uint32_t* items, size_t n_items,
    uint32_t* token_map, uint32_t* output,
) noexcept nogil:
    """Copy the terminators and the given items, renumbered from 0. Returns the number of tokens.

    `token_map` is indexed by token, and is all DROPPED before and after the call.
    """
    cdef size_t n_output = 0, start, i
    cdef uint32_t block[TOKEN_BLOCK_SIZE]
    for i in range(n_items):
        token_map[encode_last_occurrence(items[i])] = encode_last_occurrence(i)
        token_map[encode_last_occurrence(items[i]) - 1] = encode_last_occurrence(i) - 1
    token_map[TERMINATOR] = TERMINATOR
    for start in range(n_tokens // TOKEN_BLOCK_SIZE):
        for i in range(TOKEN_BLOCK_SIZE):
            block[i] = token_map[tokens[start * TOKEN_BLOCK_SIZE + i]]
        for i in range(TOKEN_BLOCK_SIZE):
            output[n_output] = block[i]
            n_output += block[i] != DROPPED
    token_map[TERMINATOR] = DROPPED
    for i in range(n_items):
        token_map[encode_last_occurrence(items[i])] = DROPPED
        token_map[encode_last_occurrence(items[i]) - 1] = DROPPED
    return pad_tokens(output, n_output, TERMINATOR)


cdef inline void deliver_suffixes(
    const uint32_t* tokens, size_t n_tokens, const uint32_t* counts, size_t n_items,
    uint32_t* offsets, Suffix* suffixes,
) noexcept nogil:
    """Project on every item in one backward pass, as in LCM's occurrence deliver.

    Afterwards item i has `counts[i]` suffixes from `suffixes[offsets[i + 1]]` on. Both outputs
    have one more entry, at index 0, which receives the terminators.
    """
    cdef size_t index, i
    cdef uint32_t token, offset, end = 0
    cdef uint32_t block[TOKEN_BLOCK_SIZE]
    offsets[0], offset = 0, 1
    for index in range(n_items):
        offset += counts[index]
        offsets[index + 1] = offset
    index = n_tokens
    while index:
        index -= TOKEN_BLOCK_SIZE
        load_block(tokens + index, block)
        for i in range(TOKEN_BLOCK_SIZE - 1, -1, -1):
            token = block[i]
            # The last occurrence allocates the entry, and each earlier one overwrites it.
            block[i] = offsets[token >> 1] - (token & (token != TERMINATOR))
            offsets[token >> 1] = block[i]
        for i in range(TOKEN_BLOCK_SIZE - 1, -1, -1):
            end = <uint32_t>(index + i + 1) if block[i] == 0 else end
            suffixes[block[i]] = Suffix(<uint32_t>(index + i + 1), end)


cdef inline size_t project_suffixes(
    const uint32_t* tokens, const Suffix* suffixes, size_t n_suffixes, size_t item, Suffix* output
) noexcept nogil:
    """Project on one item by scanning each suffix. Returns the number of tokens scanned."""
    cdef size_t n_scanned = 0, i
    cdef uint32_t index
    for i in range(n_suffixes):
        for index in range(suffixes[i].start, suffixes[i].end):
            n_scanned += 1
            if get_local_item(tokens[index]) == item:
                output[0] = Suffix(index + 1, suffixes[i].end)
                output += 1
                break
    return n_scanned
