"""Information gain of each gene over Fayyad and Irani's entropy bins.

For a dense block the caller passes the sorted keys of `rank_statistics.fill_sort_keys`.
"""

cimport cython
from libc.math cimport isnan, log2, pow
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

import numpy as np

from spm._native.statistics.sort_keys cimport get_index_mask

# n log2(n) is tabulated in fixed point up to this value, so that running sums are exact.
cdef double TABLE_RANGE = 2.0 ** 50

ctypedef struct Entry:
    double value
    int32_t label  # the class index
    int32_t count  # the number of samples; above 1 only for the implicit zeros of a sparse gene

ENTRY = np.dtype([("value", np.float64), ("label", np.int32), ("count", np.int32)])


def make_entropy_table(Py_ssize_t n_samples):
    """Return n log2(n) for n up to `n_samples`, in fixed point."""
    n = np.arange(n_samples + 1.0)
    bits = n * np.log2(np.maximum(n, 1))
    return np.rint(bits * (TABLE_RANGE / bits[n_samples])).astype(np.int64)


def score_dense(
    const double[:, ::1] values,
    const uint64_t[:, ::1] sorted_keys,
    const int32_t[::1] labels,
    const int32_t[::1] class_sizes,
    const int64_t[::1] entropy_table,
    double[:, ::1] output,
):
    """Write each gene's gain to `output[gene, 0]`, and its best single cut's to column 1."""
    cdef Discretizer discretizer = Discretizer(labels, class_sizes, entropy_table)
    cdef Py_ssize_t gene
    with nogil:
        for gene in range(values.shape[0]):
            discretizer.load_dense(&values[gene, 0], &sorted_keys[gene, 0])
            discretizer.compute_gains(&output[gene, 0])


def score_sparse(
    const double[::1] values,
    const int32_t[::1] samples,
    const int64_t[::1] offsets,
    const int32_t[::1] labels,
    const int32_t[::1] class_sizes,
    const int64_t[::1] entropy_table,
    double[:, ::1] output,
):
    """As `score_dense`, for CSC arrays whose columns are sorted by value, NaN last.

    Samples with a label of -1 are skipped.
    """
    cdef Discretizer discretizer = Discretizer(labels, class_sizes, entropy_table)
    cdef Py_ssize_t gene, start, end
    with nogil:
        for gene in range(offsets.shape[0] - 1):
            start, end = offsets[gene], offsets[gene + 1]
            if start == end:  # `start` may be past the last stored value
                discretizer.load_sparse(NULL, NULL, 0)
            else:
                discretizer.load_sparse(&values[start], &samples[start], end - start)
            discretizer.compute_gains(&output[gene, 0])


cdef int compare_values(const void* first, const void* second) noexcept nogil:
    cdef double first_value = (<const Entry*>first).value
    cdef double second_value = (<const Entry*>second).value
    return (first_value > second_value) - (first_value < second_value)


cdef inline double compute_n_log_n(double n) noexcept nogil:
    return n * log2(n) if n > 0 else 0


@cython.final
cdef class Discretizer:
    """Per-thread state. The *cost* of a set of samples is its size times its class entropy."""

    cdef const int32_t[::1] labels  # each sample's class index
    cdef const int32_t[::1] class_sizes
    cdef const int64_t[::1] entropy_table  # n log2(n), in fixed point
    cdef double units_per_bit  # the fixed-point scale of `entropy_table`
    cdef double total_cost  # of all samples, in bits
    cdef Py_ssize_t n_classes
    cdef Py_ssize_t n_samples

    cdef Entry[::1] entries  # the current gene's measured values, ascending
    cdef Py_ssize_t n_entries
    cdef Py_ssize_t n_measured  # the sum of the entries' counts
    cdef int32_t[::1] missing_counts  # by class: samples without a value
    cdef int32_t[::1] bin_counts  # by class: samples in the current bin
    cdef int32_t[::1] side_counts  # by class: samples on one side of a cut
    cdef Py_ssize_t[::1] bin_end_stack  # the ends of the bins that are still to be cut

    def __init__(
        self,
        const int32_t[::1] labels,
        const int32_t[::1] class_sizes,
        const int64_t[::1] entropy_table,
    ):
        self.labels = labels
        self.class_sizes = class_sizes
        self.entropy_table = entropy_table
        self.n_classes = class_sizes.shape[0]
        self.n_samples = entropy_table.shape[0] - 1
        self.units_per_bit = entropy_table[self.n_samples] / compute_n_log_n(self.n_samples)
        self.total_cost = self.compute_cost(&class_sizes[0]) / self.units_per_bit
        self.entries = np.empty(self.n_samples, ENTRY)
        self.bin_end_stack = np.empty(self.n_samples + 1, np.intp)
        self.missing_counts, self.bin_counts, self.side_counts = np.empty(
            (3, self.n_classes), np.int32
        )

    cdef void load_dense(self, const double* values, const uint64_t* keys) noexcept nogil:
        cdef Py_ssize_t index, sample, n_measured = self.n_samples
        cdef uint64_t index_mask = get_index_mask(n_measured)
        cdef Entry* entries = &self.entries[0]
        cdef const int32_t* labels = &self.labels[0]
        cdef double previous_value = values[keys[0] & index_mask]
        cdef bint is_unsorted = False
        memset(&self.missing_counts[0], 0, self.n_classes * sizeof(int32_t))
        while n_measured > 0 and isnan(values[keys[n_measured - 1] & index_mask]):
            n_measured -= 1
            self.missing_counts[labels[keys[n_measured] & index_mask]] += 1
        for index in range(n_measured):
            sample = keys[index] & index_mask
            is_unsorted |= values[sample] < previous_value
            previous_value = values[sample]
            entries[index] = Entry(previous_value, labels[sample], 1)
        if is_unsorted:  # some values differ only in the bits that store the index
            qsort(entries, n_measured, sizeof(Entry), compare_values)
        self.n_entries = self.n_measured = n_measured

    cdef void load_sparse(
        self, const double* values, const int32_t* samples, Py_ssize_t n_stored
    ) noexcept nogil:
        cdef Py_ssize_t index, n_entries = 0
        cdef int32_t label
        cdef int32_t* zero_counts = &self.side_counts[0]
        cdef Entry* entries = &self.entries[0]
        memcpy(zero_counts, &self.class_sizes[0], self.n_classes * sizeof(int32_t))
        memset(&self.missing_counts[0], 0, self.n_classes * sizeof(int32_t))
        self.n_measured = self.n_samples
        for index in range(n_stored):
            label = self.labels[samples[index]]
            if label >= 0:
                zero_counts[label] -= 1
                if isnan(values[index]):
                    self.missing_counts[label] += 1
                    self.n_measured -= 1
        index = 0
        while index < n_stored and values[index] < 0:
            n_entries += self.append_entry(n_entries, values[index], samples[index])
            index += 1
        for label in range(self.n_classes):
            if zero_counts[label]:
                entries[n_entries] = Entry(0, label, zero_counts[label])
                n_entries += 1
        while index < n_stored and not isnan(values[index]):
            n_entries += self.append_entry(n_entries, values[index], samples[index])
            index += 1
        self.n_entries = n_entries

    cdef inline bint append_entry(
        self, Py_ssize_t index, double value, int32_t sample
    ) noexcept nogil:
        """Write entry `index` and return True, unless the sample is skipped."""
        if self.labels[sample] < 0:
            return False
        self.entries[index] = Entry(value, self.labels[sample], 1)
        return True

    cdef void compute_gains(self, double* output) noexcept nogil:
        cdef Py_ssize_t label, cut, end, start = 0, stack_size = 1
        cdef double cost_reduction, binned_cost = 0
        output[0] = output[1] = 0
        if self.n_entries == 0:
            return
        self.bin_end_stack[0] = self.n_entries
        while stack_size > 0:
            end = self.bin_end_stack[stack_size - 1]
            if end - start < self.n_entries:
                self.count_classes(start, end, &self.bin_counts[0])
                cut = self.find_accepted_cut(start, end, &cost_reduction)
            else:
                for label in range(self.n_classes):
                    self.bin_counts[label] = self.class_sizes[label] - self.missing_counts[label]
                cut = self.find_accepted_cut(start, end, &cost_reduction)
                output[1] = cost_reduction / self.n_samples
                if cut == 0:
                    return
            if cut > 0:
                self.bin_end_stack[stack_size] = cut
                stack_size += 1
            else:
                binned_cost += self.compute_bin_cost()
                start = end
                stack_size -= 1
        output[0] = max(self.total_cost - binned_cost, 0.0) / self.n_samples

    cdef Py_ssize_t find_accepted_cut(
        self, Py_ssize_t start, Py_ssize_t end, double* cost_reduction
    ) noexcept nogil:
        """Return the first entry above the best cut, or 0 if that cut fails the MDL criterion."""
        cdef const Entry* entries = &self.entries[0]
        cdef const int64_t* table = &self.entropy_table[0]
        cdef const int32_t* bin_counts = &self.bin_counts[0]
        cdef int32_t* lower_counts = &self.side_counts[0]
        cdef Py_ssize_t index, label, count, lower_count, upper_count
        cdef Py_ssize_t bin_size = self.sum_counts(bin_counts)
        cdef Py_ssize_t lower_size = 0, best_cut = 0, n_midpoints = 0
        cdef int64_t bin_cost = self.compute_cost(bin_counts)
        cdef int64_t class_terms = table[bin_size] - bin_cost  # over both sides of the cut
        cdef int64_t cost, min_cost = bin_cost
        cdef int64_t tolerance = 4 * (self.n_classes + 1)  # costs this close are tied
        cdef bint is_midpoint
        cost_reduction[0] = 0
        if bin_cost == 0:
            return 0
        memset(lower_counts, 0, self.n_classes * sizeof(int32_t))
        for index in range(start + 1, end):
            label = entries[index - 1].label
            count = entries[index - 1].count
            lower_count = lower_counts[label]
            upper_count = bin_counts[label] - lower_count
            lower_counts[label] = <int32_t>(lower_count + count)
            lower_size += count
            class_terms += table[lower_count + count] - table[lower_count]
            class_terms += table[upper_count - count] - table[upper_count]
            is_midpoint = entries[index - 1].value < entries[index].value
            n_midpoints += is_midpoint
            cost = table[lower_size] + table[bin_size - lower_size] - class_terms
            cost = cost if is_midpoint else INT64_MAX
            if cost < min_cost - tolerance:
                min_cost, best_cut = cost, index
        if best_cut == 0:
            return 0
        cost_reduction[0] = (bin_cost - min_cost) / self.units_per_bit
        if cost_reduction[0] > log2(<double>n_midpoints) + self.compute_penalty(start, best_cut):
            return best_cut
        return 0

    cdef double compute_penalty(self, Py_ssize_t start, Py_ssize_t cut) noexcept nogil:
        """Return Fayyad and Irani's log2(3^k - 2) - (k H - k1 H1 - k2 H2)."""
        cdef int32_t* side_counts = &self.side_counts[0]
        cdef Py_ssize_t label, k = self.count_present_classes(&self.bin_counts[0])
        cdef double bits = log2(pow(3, k) - 2) if k < 40 else k * log2(3)
        self.count_classes(start, cut, side_counts)
        bits += self.compute_k_entropy(side_counts) - self.compute_k_entropy(&self.bin_counts[0])
        for label in range(self.n_classes):
            side_counts[label] = self.bin_counts[label] - side_counts[label]
        return bits + self.compute_k_entropy(side_counts)

    cdef double compute_bin_cost(self) noexcept nogil:
        """Return the cost of `bin_counts`, with the bin's fraction of the missing values."""
        cdef double fraction, cost
        cdef Py_ssize_t label
        if self.n_measured == self.n_samples:
            return self.compute_cost(&self.bin_counts[0]) / self.units_per_bit
        fraction = <double>self.sum_counts(&self.bin_counts[0]) / self.n_measured
        cost = compute_n_log_n(fraction * self.n_samples)
        for label in range(self.n_classes):
            cost -= compute_n_log_n(self.bin_counts[label] + fraction * self.missing_counts[label])
        return cost

    cdef void count_classes(self, Py_ssize_t start, Py_ssize_t end, int32_t* counts) noexcept nogil:
        cdef const Entry* entries = &self.entries[0]
        cdef Py_ssize_t index
        memset(counts, 0, self.n_classes * sizeof(int32_t))
        for index in range(start, end):
            counts[entries[index].label] += entries[index].count

    cdef Py_ssize_t sum_counts(self, const int32_t* counts) noexcept nogil:
        cdef Py_ssize_t label, total = 0
        for label in range(self.n_classes):
            total += counts[label]
        return total

    cdef int64_t compute_cost(self, const int32_t* counts) noexcept nogil:
        cdef Py_ssize_t label
        cdef int64_t class_terms = 0
        for label in range(self.n_classes):
            class_terms += self.entropy_table[counts[label]]
        return self.entropy_table[self.sum_counts(counts)] - class_terms

    cdef Py_ssize_t count_present_classes(self, const int32_t* counts) noexcept nogil:
        cdef Py_ssize_t label, k = 0
        for label in range(self.n_classes):
            k += counts[label] > 0
        return k

    cdef double compute_k_entropy(self, const int32_t* counts) noexcept nogil:
        """Return k H: the number of classes present, times their entropy."""
        cdef double cost = self.compute_cost(counts) / self.units_per_bit
        return self.count_present_classes(counts) * cost / self.sum_counts(counts)
