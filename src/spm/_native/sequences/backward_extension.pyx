"""BIDE's backward-extension check and BackScan, for ordinary sequences.

An item can be inserted before itemset i of a pattern if it occurs in the i-th maximum period:
after the earliest embedding of the itemsets before i, and before the latest embedding of the
others. A few samples usually exclude every item, so samples are matched on demand.
"""

cimport cython
from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t
from libc.string cimport memset

from spm._native.common.bit_operations cimport prefetch
from spm._native.common.buffer cimport Buffer, reserve_bytes, reserve_uint32
from spm._native.sequences.token_pattern cimport (
    Itemset, TokenPattern, decode_path, find_first_superset, find_last_superset, get_itemset,
)
from spm._native.sequences.tokens cimport ITEM_SHIFT, SAMPLE_END, SEQUENCE_END

# A record describes one sequence that contains the pattern. Slot i is the space before itemset i,
# and slot n_itemsets the space after the last one.
cdef enum:
    RECORD_SAMPLE = 0  # the sequence's sample, as an index into `samples`
    PERIOD_START = 1  # at PERIOD_START + 2 * slot: the first token of the slot's period
    PERIOD_END = 2  # at PERIOD_END + 2 * slot: one past its last token

cdef enum:
    PREFETCH_DISTANCE = 8  # samples
    SCAN_OVERHEAD = 10  # work units per scan of a token range, for its mispredicted loop exit


cdef inline size_t get_record_size(size_t n_itemsets) noexcept nogil:
    return 1 + 2 * (n_itemsets + 1)


cdef inline uint32_t count_items(
    ItemCounter* counters, const uint32_t* tokens, size_t start, size_t end, uint64_t first_unit,
    uint64_t unit, uint32_t max_count,
) noexcept nogil:
    """Count each item of tokens[start:end] once for `unit`, and return the new maximum count."""
    cdef size_t index
    cdef ItemCounter* counter
    for index in range(start, end):
        counter = counters + (tokens[index] >> ITEM_SHIFT)
        counter.count &= -<uint32_t>(counter.last_unit >= first_unit)  # reset if from an old slot
        counter.count += counter.last_unit < unit
        counter.last_unit = max(counter.last_unit, unit)
        max_count = max(max_count, counter.count)
    return max_count


@cython.final
cdef class BackwardExtensionChecker:
    def __init__(self, bint has_itemsets, bint has_multiple_sequences):
        self.has_itemsets, self.has_multiple_sequences = has_itemsets, has_multiple_sequences
        self.sample_offsets, self.counters = Buffer(), Buffer()
        self.pattern_buffer, self.records = Buffer(), Buffer()

    cdef int index_samples(
        self, const uint32_t* tokens, size_t n_tokens, size_t n_samples, size_t n_items
    ) except -1 nogil:
        """Attach to the tokens of a projected database that contains every sample."""
        cdef uint32_t* offsets = reserve_uint32(self.sample_offsets, n_samples + 2)
        cdef size_t n_bytes = (n_items + 1) * sizeof(ItemCounter), sample = 0, index
        cdef ItemCounter* counters = <ItemCounter*>reserve_bytes(self.counters, n_bytes)
        self.tokens, self.unit = tokens, 1
        offsets[0] = 1
        for index in range(1, n_tokens + 1):
            offsets[sample + 1] = <uint32_t>(index + 1)
            sample += tokens[index] & SAMPLE_END != 0
        memset(counters, 0, n_bytes)
        counters[0].last_unit = UINT64_MAX  # blanks are never counted
        return 0

    cdef int has_backward_extension(
        self, const uint32_t* path, size_t length, size_t n_items, const uint32_t* token_map,
        const uint32_t* samples, size_t n_samples, uint32_t min_count, bint is_backscan,
    ) except -1 nogil:
        """Whether `path` with one item inserted is supported by `min_count` of its `samples`.

        With `is_backscan`, the item must fit into the earliest embedding in every sequence.
        """
        cdef size_t slot
        decode_path(path, length, n_items, token_map, self.pattern_buffer, &self.pattern)
        self.samples, self.n_samples, self.is_backscan = samples, n_samples, is_backscan
        self.n_records = self.n_matched_samples = 0
        self.work = SCAN_OVERHEAD + 2 * length
        for slot in range(self.pattern.n_itemsets - 1, -1, -1):
            if self.can_insert_item(slot, False, min_count):
                return True
            if self.has_itemsets and self.can_insert_item(slot, True, min_count):
                return True
        return False

    cdef int match_next_sample(self) except -1 nogil:
        """Append a record for each sequence of the next sample that contains the pattern."""
        cdef const uint32_t* tokens = self.tokens
        cdef const TokenPattern* pattern = &self.pattern
        cdef const uint32_t* offsets = <uint32_t*>self.sample_offsets.data
        cdef const uint32_t* sample = self.samples + self.n_matched_samples
        cdef size_t n_itemsets = pattern.n_itemsets, record_size = get_record_size(n_itemsets)
        cdef size_t start = offsets[sample[0]], sample_end = offsets[sample[0] + 1]
        cdef size_t end, slot, index
        cdef uint32_t* record
        if self.n_matched_samples + 2 * PREFETCH_DISTANCE < self.n_samples:
            prefetch(offsets + sample[2 * PREFETCH_DISTANCE])
            prefetch(tokens + offsets[sample[PREFETCH_DISTANCE]])
            prefetch(tokens + offsets[sample[PREFETCH_DISTANCE] + 1] - 1)
        self.work += sample_end - start
        while start < sample_end:
            end = start + 1 if self.has_multiple_sequences else sample_end
            while not tokens[end - 1] & SEQUENCE_END:
                end += 1
            record = reserve_uint32(self.records, record_size * (self.n_records + 1))
            record += record_size * self.n_records
            record[RECORD_SAMPLE] = <uint32_t>self.n_matched_samples
            index = start
            for slot in range(n_itemsets):
                record[PERIOD_START + 2 * slot] = <uint32_t>index
                index = find_first_superset(tokens, index, end, get_itemset(pattern, slot))
                self.work += SCAN_OVERHEAD
                if not index:
                    break
            else:
                record[PERIOD_END + 2 * n_itemsets] = <uint32_t>end
                if not self.is_backscan:  # semi-maximum periods end within the earliest embedding
                    index = end
                for slot in range(n_itemsets - 1, -1, -1):
                    index = find_last_superset(tokens, index, get_itemset(pattern, slot))
                    record[PERIOD_END + 2 * slot] = <uint32_t>index
                self.n_records += 1
            start = end
        self.n_matched_samples += 1
        return 0

    cdef int can_insert_item(self, size_t slot, bint is_i_step, uint32_t min_count) except -1 nogil:
        """Test a new itemset before itemset `slot`, or with `is_i_step` a new item in that itemset.

        Items are counted once per unit, which is a sample. BackScan requires the item in every
        sequence, because any one may be the last to support a descendant, so there the unit is a
        sequence. In the last itemset, which an I-extension can move, it is an occurrence.
        """
        cdef ItemCounter* counters = <ItemCounter*>self.counters.data
        cdef size_t record_size = get_record_size(self.pattern.n_itemsets)
        cdef size_t record_index = 0, sample, start, end
        cdef bint counts_occurrences = (
            self.is_backscan and is_i_step and slot + 1 == self.pattern.n_itemsets
        )
        cdef uint64_t first_unit = self.unit + 1, max_misses = self.n_samples - min_count
        cdef uint32_t max_count = 0
        cdef const uint32_t* record
        for sample in range(self.n_samples):
            if sample == self.n_matched_samples:
                self.match_next_sample()
            self.unit += not self.is_backscan
            while record_index < self.n_records:
                record = <uint32_t*>self.records.data + record_size * record_index
                if record[RECORD_SAMPLE] != sample:
                    break
                record_index += 1
                start = record[PERIOD_START + 2 * slot]
                end = record[PERIOD_END + 2 * (slot + is_i_step)]
                self.work += end - start + SCAN_OVERHEAD
                self.unit += self.is_backscan and not counts_occurrences
                if is_i_step:
                    max_count = self.count_i_candidates(slot, start, end, first_unit, max_count)
                else:
                    max_count = count_items(
                        counters, self.tokens, start, end, first_unit, self.unit, max_count
                    )
            if self.unit + 1 - first_unit - max_count > max_misses:
                return False
            if max_count >= min_count and not self.is_backscan:
                return True
        return True

    cdef uint32_t count_i_candidates(
        self, size_t slot, size_t start, size_t end, uint64_t first_unit, uint32_t max_count
    ) noexcept nogil:
        """Count the other items of each superset of itemset `slot` in tokens[start:end]."""
        cdef const uint32_t* tokens = self.tokens
        cdef ItemCounter* counters = <ItemCounter*>self.counters.data
        cdef Itemset itemset = get_itemset(&self.pattern, slot)
        cdef bint is_last_itemset = slot + 1 == self.pattern.n_itemsets
        cdef size_t superset_start, superset_end, count_end, i
        while True:
            superset_end = find_first_superset(tokens, start, end, itemset)
            if not superset_end:
                return max_count
            superset_start = find_last_superset(tokens, superset_end, itemset)
            self.work += 2 * (superset_end - superset_start) + SCAN_OVERHEAD
            self.unit += self.is_backscan and is_last_itemset
            for i in range(itemset.size):  # marks the itemset's own items as already counted
                counters[itemset.codes[i]] = ItemCounter(self.unit, 0)
            count_end = superset_end
            if is_last_itemset:  # higher items are forward extensions, which the search tests
                while tokens[count_end - 1] >> ITEM_SHIFT != itemset.codes[itemset.size - 1]:
                    count_end -= 1
            max_count = count_items(
                counters, tokens, superset_start, count_end, first_unit, self.unit, max_count
            )
            start = superset_end
