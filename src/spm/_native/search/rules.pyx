"""Splits each pattern of a prefix tree into an antecedent and a consequent, its last itemset."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SetItem
from libc.stdint cimport UINT32_MAX, int64_t, uint32_t, uint64_t

from spm._native.common.buffer cimport Buffer, reserve_uint32
from spm._native.search.extensions cimport get_extension_item, is_i_extension

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void* container)

cdef enum:
    SIGNAL_CHECK_INTERVAL = 1 << 16  # rules

cdef uint32_t ROOT = UINT32_MAX

COLUMN_TYPES = {
    "antecedent": object,
    "consequent": object,
    "count": np.int64,
    "support": np.float64,
    "confidence": np.float64,
    "lift": np.float64,
}


def split_last_itemsets(
    const uint32_t[::1] parents, const uint32_t[::1] extensions, size_t n_items
):
    """Return each node's antecedent node and itemset id, and the prefix tree of the itemsets.

    The antecedent of a pattern of one itemset is ROOT. An itemset id is a node of the second tree,
    which is returned as parents and extensions. The id of a one-item itemset is its item.
    """
    antecedent_array = np.empty(parents.shape[0], np.uint32)
    itemset_id_array = np.empty(parents.shape[0], np.uint32)
    cdef uint32_t[::1] antecedents = antecedent_array, itemset_ids = itemset_id_array
    cdef dict id_by_key = {}  # a key is (the id without the last item) << 32 | extension
    cdef Py_ssize_t node
    cdef uint32_t parent
    for node in range(parents.shape[0]):
        parent = parents[node]
        if not is_i_extension(extensions[node], n_items):
            antecedents[node] = parent
            itemset_ids[node] = <uint32_t>get_extension_item(extensions[node], n_items)
            continue
        antecedents[node] = antecedents[parent]
        key = <uint64_t>itemset_ids[parent] << 32 | extensions[node]
        itemset_id = id_by_key.get(key)
        if itemset_id is None:
            itemset_id = id_by_key[key] = n_items + len(id_by_key)
        itemset_ids[node] = itemset_id
    keys = np.fromiter(id_by_key, np.uint64, len(id_by_key))
    itemset_parents = np.append(np.full(n_items, ROOT, np.uint32), (keys >> 32).astype(np.uint32))
    itemset_extensions = np.append(np.arange(n_items, dtype=np.uint32), keys.astype(np.uint32))
    return antecedent_array, itemset_id_array, itemset_parents, itemset_extensions


def select_confident_rules(
    const uint32_t[::1] nodes, const uint32_t[::1] antecedents, const uint32_t[::1] counts,
    double min_confidence,
):
    """Those of `nodes` that have an antecedent and reach `min_confidence`."""
    rule_array = np.empty(nodes.shape[0], np.uint32)
    cdef uint32_t[::1] rule_nodes = rule_array
    cdef Py_ssize_t n_rules = 0, i
    cdef uint32_t node
    with nogil:
        for i in range(nodes.shape[0]):
            node = rule_nodes[n_rules] = nodes[i]
            if antecedents[node] != ROOT:
                n_rules += <double>counts[node] / counts[antecedents[node]] >= min_confidence
    return rule_array[:n_rules]


def build_rule_columns(
    const uint32_t[::1] rule_nodes, const uint32_t[::1] antecedents, const uint32_t[::1] counts,
    const uint32_t[::1] itemset_ids, const uint32_t[::1] itemset_counts, list itemsets,
    double n_samples,
):
    """The columns of `spm.mine_rules`. `itemset_counts` and `itemsets` are indexed by id."""
    cdef Py_ssize_t n_rules = rule_nodes.shape[0], i
    columns = {name: np.empty(n_rules, dtype) for name, dtype in COLUMN_TYPES.items()}
    cdef object[::1] antecedent_column = columns["antecedent"]
    cdef object[::1] consequent_column = columns["consequent"]
    cdef int64_t[::1] count_column = columns["count"]
    cdef double[::1] supports = columns["support"]
    cdef double[::1] confidences = columns["confidence"]
    cdef double[::1] lifts = columns["lift"]
    cdef uint32_t node, previous_antecedent = ROOT
    cdef Buffer scratch = Buffer()
    antecedent = None
    for i in range(n_rules):
        if i % SIGNAL_CHECK_INTERVAL == 0:
            PyErr_CheckSignals()
        node = rule_nodes[i]
        if antecedents[node] != previous_antecedent:  # consecutive siblings share one tuple
            previous_antecedent = antecedents[node]
            antecedent = build_pattern_tuple(
                previous_antecedent, &antecedents[0], &itemset_ids[0], itemsets, scratch
            )
        antecedent_column[i] = antecedent
        consequent_column[i] = itemsets[itemset_ids[node]]
        count_column[i] = counts[node]
        supports[i] = counts[node] / n_samples
        confidences[i] = <double>counts[node] / counts[antecedents[node]]
        lifts[i] = confidences[i] / (itemset_counts[itemset_ids[node]] / n_samples)
    return columns


cdef object build_pattern_tuple(
    uint32_t node, const uint32_t* antecedents, const uint32_t* itemset_ids, list itemsets,
    Buffer scratch,
):
    cdef Py_ssize_t n_itemsets = 0, index
    cdef uint32_t* reversed_ids = NULL
    while node != ROOT:
        reversed_ids = reserve_uint32(scratch, n_itemsets + 1)
        reversed_ids[n_itemsets] = itemset_ids[node]
        n_itemsets += 1
        node = antecedents[node]
    pattern = PyTuple_New(n_itemsets)
    # Otherwise the next garbage collection would traverse every tuple.
    PyObject_GC_UnTrack(<void*>pattern)
    for index in range(n_itemsets):
        itemset = itemsets[reversed_ids[n_itemsets - 1 - index]]
        Py_INCREF(itemset)  # PyTuple_SetItem steals a reference
        PyTuple_SetItem(pattern, index, itemset)
    return pattern
