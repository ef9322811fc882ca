# The part of the bitmap projection that stores and extends prefixes, which is all that containment
# requires. projection.pyx includes it, so that it is compiled for each instruction set.

import numpy as np

cimport cython
from libc.stdint cimport UINT64_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memmove, memset

from spm._native.common.buffer cimport Buffer, get_data_pointer, reserve_bytes, reserve_uint32
from spm._native.search.extensions cimport get_extension_item, is_i_extension
from spm._native.search.interfaces cimport Projection
from spm._native.sequences.bitmaps cimport (
    apply_gap_constraint, project_with_bitmap, project_with_occurrences,
)
from spm._native.sequences.embeddings cimport find_earliest_embeddings
from spm._native.sequences.kernels cimport PREFIX_END_MASK, S_EXTENSION_MASK, MaskWord
from spm._native.sequences.projected_database cimport ProjectedDatabase, get_item_bitmaps
from spm._native.sequences.time_constraints cimport (
    apply_time_windows, inherit_deadlines, initialize_deadlines,
)
from spm._native.sequences.time_windows cimport TimeWindow
from spm._native.sequences.token_ranges cimport TokenSource
from spm._native.sequences.tokens cimport ITEM_SHIFT, ITEMSET_END, SAMPLE_END


cdef struct PrefixState:
    # The pseudo-projection of the prefix at one depth of the current path.
    void* database  # the ProjectedDatabase that its words index; `root` owns the chain
    size_t first_word  # in the projection's word stack
    size_t n_words  # only the words that have suffix positions
    size_t support  # the number of samples; set only in a search with one class
    size_t first_deadline  # in the projection's deadline stack
    size_t n_deadlines  # one per prefix end with max_time_span, otherwise 0


cdef void fill_token_map(uint32_t* token_map, const uint32_t* items, size_t n_items) noexcept nogil:
    """Map the code of items[i] to the token of the local item i, without flags."""
    cdef size_t i
    for i in range(n_items):
        token_map[items[i] + 1] = <uint32_t>(i + 1) << ITEM_SHIFT


cdef class PrefixProjection(Projection):
    """Stores one prefix per depth. Its subclasses serve a search or containment tests."""

    cdef tuple arrays  # owns the memory of `source` and `time_windows`
    cdef TokenSource source  # the whole database
    cdef const TimeWindow* time_windows  # per source position; NULL without time constraints
    cdef size_t max_gap  # 0 for no limit; `time_windows` includes it
    cdef bint has_gap_constraint  # max_gap or any time bound
    cdef bint has_deadlines  # whether max_time_span is set
    cdef bint has_itemsets  # whether an itemset has several items
    cdef bint has_multiple_sequences  # whether a sample has several sequences
    cdef bint tracks_samples  # for containment and closure tests, which need sample indices
    cdef uint32_t retained_flags  # a copy retains the tokens with these flags, even as blanks
    cdef uint64_t retained_ends  # all ones if a suffix includes the prefix ends, otherwise 0

    cdef ProjectedDatabase root  # the projection on the empty prefix; None until initialized
    cdef Buffer root_token_map  # uint32 per source item code: its token in `root`, or 0
    cdef Buffer states  # PrefixState per depth
    cdef Buffer word_stack  # MaskWord: the words of each depth in turn
    cdef Buffer deadline_stack  # uint32: the deadlines of each depth in turn
    cdef Buffer scratch  # uint32: a list of items, samples or ranks, within one method

    def __init__(self, stream, query, class_ends, time_windows, bint tracks_samples):
        # `class_ends` is in tokens. `time_windows` is from compute_time_windows, or None.
        self.n_items, self.n_samples = stream.n_items, stream.n_samples
        self.n_classes, self.n_groups = len(class_ends), 1
        self.arrays = stream.tokens, class_ends, time_windows
        self.source.tokens = <uint32_t*>get_data_pointer(stream.tokens, sizeof(uint32_t))
        self.source.class_ends = <uint32_t*>get_data_pointer(class_ends, sizeof(uint32_t))
        self.source.n_classes = self.n_classes
        if time_windows is not None:
            self.time_windows = <TimeWindow*>get_data_pointer(time_windows, sizeof(uint32_t))
        self.max_gap = query.max_gap or 0
        self.has_gap_constraint = self.max_gap or time_windows is not None
        self.has_deadlines = query.max_time_span is not None
        self.has_itemsets = stream.has_itemsets
        self.has_multiple_sequences = stream.has_multiple_sequences
        self.tracks_samples = tracks_samples
        # Distances require every position, and sample indices require every sample.
        if self.has_gap_constraint:
            self.retained_flags = ITEMSET_END
        elif tracks_samples:
            self.retained_flags = SAMPLE_END
        if self.retained_flags or self.has_itemsets or self.has_multiple_sequences:
            self.retained_ends = UINT64_MAX
        self.root_token_map, self.states = Buffer(), Buffer()
        self.word_stack, self.deadline_stack, self.scratch = Buffer(), Buffer(), Buffer()

    @cython.final
    cdef int build_root(self, const uint32_t* items, size_t n_items) except -1 nogil:
        """Project on the empty prefix, retaining only `items`."""
        with gil:
            self.root = ProjectedDatabase()
        cdef size_t n_tokens = self.source.class_ends[self.n_classes - 1], i
        cdef uint32_t* token_map = reserve_uint32(self.root_token_map, self.n_items + 1)
        cdef uint32_t* source_items = reserve_uint32(self.root.source_items, n_items)
        cdef uint32_t* samples
        for i in range(n_items):
            source_items[i] = items[i]
        memset(token_map, 0, (self.n_items + 1) * sizeof(uint32_t))
        fill_token_map(token_map, source_items, n_items)
        self.root.n_items = n_items
        self.root.copy_tokens(&self.source, n_tokens, token_map, self.retained_flags)
        cdef MaskWord* words = self.reserve_words(self.root.n_words)
        self.root.build_index(words)
        self.reserve_state(0)[0] = PrefixState(
            <void*>self.root, 0, self.root.n_words, self.n_samples, 0, 0
        )
        if self.time_windows:
            self.root.copy_source_positions(self.root, words, self.root.n_words)
        if self.tracks_samples:
            samples = reserve_uint32(self.root.source_samples, self.n_samples)
            for i in range(<size_t>self.n_samples):
                samples[i] = <uint32_t>i
        self.work += 4 * n_tokens
        return 0

    @cython.final
    cdef int project_child(
        self, ProjectedDatabase database, PrefixState* state, size_t item, bint is_i_step,
        bint overwrites_parent,
    ) except -1 nogil:
        """Extend the prefix of state[-1] by a local item, and store the result in state[0]."""
        cdef const PrefixState* parent = state - 1
        cdef size_t first_word = parent.first_word + parent.n_words, n_words
        cdef MaskWord* words = self.reserve_words(first_word + parent.n_words + 1) + first_word
        cdef MaskWord* parent_words = words - parent.n_words
        cdef const uint64_t* carry_masks = <uint64_t*>database.sample_carry_masks.data
        cdef const uint32_t* occurrences = <uint32_t*>database.occurrences.data
        cdef const uint32_t* offsets
        cdef int mask_type = PREFIX_END_MASK if is_i_step else S_EXTENSION_MASK
        if database.has_bitmaps:
            n_words = project_with_bitmap(
                parent_words, parent.n_words, mask_type, get_item_bitmaps(database) + item,
                database.stride, carry_masks, self.retained_ends, words,
            )
            self.work += parent.n_words
        else:
            offsets = <uint32_t*>database.occurrence_offsets.data + item
            n_words = project_with_occurrences(
                parent_words, parent.n_words, mask_type, occurrences + offsets[0],
                occurrences + offsets[1], carry_masks, self.retained_ends, words,
            )
            self.work += 4 * (offsets[1] - offsets[0])
        state[0] = PrefixState(parent.database, first_word, n_words, 0, 0, 0)

        if self.time_windows:
            self.apply_time_constraints(database, state, is_i_step, overwrites_parent)
        elif self.max_gap or self.has_multiple_sequences:
            apply_gap_constraint(
                words, n_words, <uint64_t*>database.sequence_carry_masks.data, self.max_gap
            )
        if overwrites_parent:
            memmove(parent_words, words, n_words * sizeof(MaskWord))
            state.first_word = parent.first_word
        return 0

    @cython.final
    cdef int apply_time_constraints(
        self, ProjectedDatabase database, PrefixState* state, bint is_i_step, bint overwrites_parent
    ) except -1 nogil:
        """Compute the deadlines of a new state, and restrict its S_EXTENSION_MASK."""
        cdef const PrefixState* parent = state - 1
        cdef MaskWord* words = self.get_words(state)
        cdef const uint32_t* positions = <uint32_t*>database.source_positions.data
        cdef uint32_t* deadlines = NULL
        cdef uint32_t* parent_deadlines
        if self.has_deadlines:
            state.first_deadline = parent.first_deadline + parent.n_deadlines
            reserve_uint32(self.deadline_stack, state.first_deadline + 64 * state.n_words)
            deadlines = <uint32_t*>self.deadline_stack.data + state.first_deadline
            parent_deadlines = deadlines - parent.n_deadlines
            if parent == <PrefixState*>self.states.data:  # the empty prefix
                state.n_deadlines = initialize_deadlines(
                    words, state.n_words, positions, self.time_windows, deadlines
                )
            else:
                state.n_deadlines = inherit_deadlines(
                    words, state.n_words, self.get_words(parent), is_i_step, positions,
                    self.time_windows, parent_deadlines,
                    reserve_uint32(self.scratch, parent.n_words + 1), deadlines,
                )
                self.work += parent.n_words + 2 * state.n_deadlines
            if overwrites_parent:
                memmove(parent_deadlines, deadlines, state.n_deadlines * sizeof(uint32_t))
                deadlines, state.first_deadline = parent_deadlines, parent.first_deadline
        self.work += state.n_words + 2 * apply_time_windows(
            words, state.n_words, positions, self.time_windows, deadlines
        )
        return 0

    @cython.final
    cdef Py_ssize_t list_samples(self, Py_ssize_t depth) except -1 nogil:
        """Write the samples of the prefix at `depth` to `scratch`, and return their number."""
        cdef const PrefixState* state = <PrefixState*>self.states.data + depth
        cdef size_t n_samples = (<ProjectedDatabase>state.database).list_source_samples(
            self.get_words(state), state.n_words, reserve_uint32(self.scratch, self.n_samples)
        )
        self.work += 2 * state.n_words + n_samples
        return n_samples

    @cython.final
    cdef inline MaskWord* get_words(self, const PrefixState* state) noexcept nogil:
        return <MaskWord*>self.word_stack.data + state.first_word

    @cython.final
    cdef inline MaskWord* reserve_words(self, size_t n_words) except NULL nogil:
        return <MaskWord*>reserve_bytes(self.word_stack, n_words * sizeof(MaskWord))

    @cython.final
    cdef inline PrefixState* reserve_state(self, size_t depth) except NULL nogil:
        return <PrefixState*>reserve_bytes(self.states, (depth + 1) * sizeof(PrefixState)) + depth


@cython.final
cdef class ContainmentProjection(PrefixProjection):
    """Projects on given patterns, which have only the ascending `items`."""

    cdef object item_array  # uint32
    cdef const uint32_t* items  # its data
    cdef size_t n_used_items  # its size

    def __init__(self, stream, query, items, time_windows):
        class_ends = np.array([stream.n_events], np.uint32)
        super().__init__(stream, query, class_ends, time_windows, True)
        self.item_array, self.n_used_items = items, len(items)
        self.items = <uint32_t*>get_data_pointer(items, sizeof(uint32_t))

    cdef int project_prefix(
        self, Py_ssize_t source_depth, Py_ssize_t target_depth, uint32_t extension
    ) except -1 nogil:
        if self.root is None:
            self.build_root(self.items, self.n_used_items)
        cdef size_t item = get_extension_item(extension, self.n_items)
        cdef uint32_t code = (<uint32_t*>self.root_token_map.data)[item + 1] >> ITEM_SHIFT
        if code == 0:
            with gil:
                raise ValueError(f"Item {item} is not among the items of this projection.")
        cdef PrefixState* state = self.reserve_state(source_depth + 1)
        self.project_child(
            self.root, state, code - 1, is_i_extension(extension, self.n_items),
            target_depth == source_depth,
        )
        self.reserve_state(target_depth)[0] = state[0]
        return 0

    cdef int mark_supporting_samples(self, Py_ssize_t depth, uint8_t* is_supported) except -1 nogil:
        cdef size_t n_samples = self.list_samples(depth), i
        cdef const uint32_t* samples = <uint32_t*>self.scratch.data
        for i in range(n_samples):
            is_supported[samples[i]] = 1
        return 0

    cdef int find_embeddings(
        self, const uint32_t* path, Py_ssize_t length, Py_ssize_t n_itemsets, int64_t* output
    ) except -1 nogil:
        return find_earliest_embeddings(
            self.source.tokens, self.source.class_ends[self.n_classes - 1], self.n_items,
            self.time_windows, self.max_gap, path, length, output,
        )
