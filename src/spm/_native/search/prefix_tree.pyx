"""Converts patterns between prefix trees, flat paths, item arrays, tuples and text.

In flat form, pattern i is `extensions[offsets[i]:offsets[i + 1]]`. In a prefix tree, a pattern is
a node, and every node comes after its parent.
"""

import numpy as np

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport UINT32_MAX, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from spm._native.common.buffer cimport Buffer, reserve_bytes
from spm._native.search.extensions cimport encode_extension, get_extension_item, is_i_extension

ROOT = UINT32_MAX  # the parent of the nodes of depth 1


def compute_depths(const uint32_t[::1] parents, const uint32_t[::1] nodes):
    """The depth of each of `nodes`."""
    depth_array = np.empty(nodes.shape[0], np.int64)
    cdef int64_t[::1] depths = depth_array
    cdef uint32_t node, previous_node = UINT32_MAX
    cdef int64_t depth = 0
    cdef Py_ssize_t i
    with nogil:
        for i in range(nodes.shape[0]):
            # Ascend from this node and the previous one to their lowest common ancestor, which is
            # close if the patterns are sorted. Adding 1 makes ROOT the lowest index.
            node = nodes[i]
            while node != previous_node:
                if <uint32_t>(node + 1) > <uint32_t>(previous_node + 1):
                    node = parents[node]
                    depth += 1
                else:
                    previous_node = parents[previous_node]
                    depth -= 1
            previous_node = nodes[i]
            depths[i] = depth
    return depth_array


def trace_paths(const uint32_t[::1] parents, const uint32_t[::1] nodes, const int64_t[::1] offsets):
    """An array in which `offsets[i]:offsets[i + 1]` lists the nodes from depth 1 to `nodes[i]`."""
    path_array = np.empty(offsets[nodes.shape[0]], np.uint32)
    cdef uint32_t[::1] path_nodes = path_array
    cdef Py_ssize_t i, index
    cdef uint32_t node
    with nogil:
        for i in range(nodes.shape[0]):
            node = nodes[i]
            for index in range(offsets[i + 1] - 1, offsets[i] - 1, -1):
                path_nodes[index] = node
                node = parents[node]
    return path_array


def decode_extensions(const uint32_t[::1] extensions, size_t n_items):
    """The item of each extension, and whether it starts an itemset."""
    item_array = np.empty(extensions.shape[0], np.uint32)
    flag_array = np.empty(extensions.shape[0], np.uint8)
    cdef uint32_t[::1] items = item_array
    cdef uint8_t[::1] starts_itemset = flag_array
    cdef Py_ssize_t i
    with nogil:
        for i in range(extensions.shape[0]):
            items[i] = <uint32_t>get_extension_item(extensions[i], n_items)
            starts_itemset[i] = not is_i_extension(extensions[i], n_items)
    return item_array, flag_array.view(bool)


def encode_extensions(const uint32_t[::1] items, starts_itemset, size_t n_items):
    """The inverse of `decode_extensions`."""
    extension_array = np.empty(items.shape[0], np.uint32)
    cdef uint32_t[::1] extensions = extension_array
    cdef const uint8_t[::1] flags = starts_itemset.view(np.uint8)
    cdef Py_ssize_t i
    with nogil:
        for i in range(items.shape[0]):
            extensions[i] = encode_extension(items[i], not flags[i], n_items)
    return extension_array


def remap_extensions(
    const uint32_t[::1] extensions, const uint32_t[::1] item_map, size_t n_target_items
):
    """Replace each item i by `item_map[i]`, an item of an alphabet of `n_target_items`."""
    output_array = np.empty(extensions.shape[0], np.uint32)
    cdef uint32_t[::1] output = output_array
    cdef size_t n_items = item_map.shape[0]
    cdef Py_ssize_t i
    with nogil:
        for i in range(extensions.shape[0]):
            output[i] = encode_extension(
                item_map[get_extension_item(extensions[i], n_items)],
                is_i_extension(extensions[i], n_items),
                n_target_items,
            )
    return output_array


def convert_to_tuples(const uint32_t[::1] extensions, const int64_t[::1] offsets, tuple items):
    """Each pattern as a tuple of itemsets, which are tuples of `items`."""
    cdef Py_ssize_t n_items = len(items), i, start, end, index
    cdef dict singleton_cache = {}  # patterns share their one-item itemsets
    cdef list patterns = [], itemsets
    for i in range(offsets.shape[0] - 1):
        itemsets = []
        start = offsets[i]
        while start < offsets[i + 1]:
            end = start + 1
            while end < offsets[i + 1] and is_i_extension(extensions[end], n_items):
                end += 1
            itemset = singleton_cache.get(extensions[start]) if end == start + 1 else None
            if itemset is None:
                itemset = tuple([
                    items[get_extension_item(extensions[index], n_items)]
                    for index in range(start, end)
                ])
                if end == start + 1:
                    singleton_cache[extensions[start]] = itemset
            itemsets.append(itemset)
            start = end
        patterns.append(tuple(itemsets))
    return patterns


def format_patterns(
    const uint32_t[::1] extensions, const int64_t[::1] offsets, bytes names,
    const int64_t[::1] name_offsets, bytes opening, bytes itemset_separator, bytes closing,
):
    """Each pattern as text. Item i is the UTF-8 `names[name_offsets[i]:name_offsets[i + 1]]`."""
    cdef Py_ssize_t n_items = name_offsets.shape[0] - 1, i, index, item
    cdef ByteSpan opening_span = get_span(opening), closing_span = get_span(closing)
    cdef ByteSpan s_separator = get_span(itemset_separator), i_separator = get_span(b" ")
    cdef ByteSpan name
    cdef const char* name_data = names
    cdef Buffer text = Buffer()
    cdef size_t size
    cdef list texts = []
    for i in range(offsets.shape[0] - 1):
        size = 0
        for index in range(offsets[i], offsets[i + 1]):
            if index == offsets[i]:
                append_span(text, &size, opening_span)
            elif is_i_extension(extensions[index], n_items):
                append_span(text, &size, i_separator)
            else:
                append_span(text, &size, s_separator)
            item = get_extension_item(extensions[index], n_items)
            name.data = name_data + name_offsets[item]
            name.size = name_offsets[item + 1] - name_offsets[item]
            append_span(text, &size, name)
        append_span(text, &size, closing_span)
        texts.append(PyUnicode_DecodeUTF8(<char*>text.data, size, "surrogatepass"))
    return texts


cdef struct ByteSpan:
    const char* data  # borrowed from a bytes object
    size_t size  # in bytes


cdef inline ByteSpan get_span(bytes text):
    return ByteSpan(text, len(text))


cdef inline int append_span(Buffer text, size_t* size, ByteSpan span) except -1:
    memcpy(<char*>reserve_bytes(text, size[0] + span.size) + size[0], span.data, span.size)
    size[0] += span.size
    return 0
