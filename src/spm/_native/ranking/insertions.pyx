"""Counts all one-gene insertions into a pattern together, for the beam search.

Matching the pattern in both directions gives each supporting sample an interval of ranks for each
point of insertion. embedding.pxd defines paths and candidates.
"""

cimport cython
from libc.math cimport ceil
from libc.stdint cimport UINT16_MAX, int32_t, int64_t, uint16_t, uint32_t
from libc.string cimport memset

from spm._native.common.buffer cimport Buffer, get_data_pointer, reserve_bytes, reserve_uint32
from spm._native.ranking.embedding cimport (
    EARLIEST_WINDOW, LATEST_WINDOW, MAX_RANK, MIN_RANK, ClassRanks, Pattern, convert_to_tuple,
    get_row, insert_gene, load_class_ranks, load_pattern, match_backward, match_forward,
)
from spm._native.ranking.scores cimport compute_support_difference
from spm._native.search.extensions cimport get_extension_item, is_i_extension


cdef extern from "ranking/interval_kernels.h" nogil:
    enum:
        TILE_SIZE "SPM_TILE_SIZE"

    ctypedef struct RankInterval "spm_rank_interval":
        uint32_t row_offset
        uint32_t shift
        uint32_t limit

    void count_in_intervals "spm_count_in_intervals"(
        const uint16_t* tile, const RankInterval* intervals, size_t n_intervals, uint16_t* counts
    )


cdef enum:  # the position of an inserted gene relative to a gene of the pattern
    BEFORE, BESIDE, AFTER, N_RELATIONS

cdef enum:
    SIGN_BIAS = 0x8000  # see interval_kernels.h
    MIN_SCREENED_TILES = 5  # in a slot; fewer are always counted in full
    MIN_SCREEN_SIZE = 12  # samples
    SCREEN_STRIDE = 4  # a screen has one in this many supporting samples

cdef float SCORE_TOLERANCE = 1e-5  # covers the rounding of single-precision scores


cdef struct TileRange:
    uint32_t start  # the first tile
    uint32_t end  # one past the last tile


cdef struct Slot:
    # A point of insertion: into the itemset path[start:end], or before path[start] if end == start.
    uint32_t start  # a position in the path
    uint32_t end  # a position in the path
    uint32_t previous_itemset  # the embedding's last itemset before the slot


cdef struct Insertion:
    double score  # of the pattern with the gene inserted
    uint32_t count  # likewise
    uint32_t gene  # the inserted gene
    Slot slot  # where it is inserted


@cython.final
cdef class InsertionFinder:
    """One thread's scratch memory over the shared arrays of a `BeamTables`."""

    cdef readonly int64_t work  # a deterministic cost counter, in the units of Projection.work

    cdef object tables  # keeps the arrays alive
    cdef ClassRanks ranks  # gene-major ranks and windows
    cdef const uint16_t* tiles  # sample-major ranks, as [tile][lane][gene in the tile]
    cdef const uint32_t* tile_genes  # the gene in each column of the tiles
    cdef TileRange* tile_ranges  # [gene][relation]: the tiles with frequent insertions
    cdef const uint16_t* window_ranks  # [lane][group][window][first, last rank]; NULL at gap 0
    cdef size_t n_tiles  # in all groups
    cdef size_t n_groups  # gene groups
    cdef size_t group_size  # genes per group
    cdef uint32_t min_count  # in class 0

    cdef Pattern pattern  # the current pattern
    cdef size_t n_itemsets  # of `pattern`
    cdef uint32_t* supporting_lanes  # each class's list begins at the class's first lane
    cdef uint32_t* support_counts  # per class: the size of that list
    cdef RankInterval* intervals  # for the current slot, laid out like `supporting_lanes`
    cdef uint32_t* interval_counts  # per class: the number of non-empty intervals
    cdef int32_t* tile_counts  # [class][gene in the tile]

    cdef size_t n_insertions  # in `insertion_buffer`
    cdef size_t max_insertions  # 0 for no limit; otherwise the buffer is sorted by score
    cdef double min_score  # of an insertion; it increases once the buffer is full

    cdef Buffer pattern_buffer  # owns the arrays of `pattern`
    cdef Buffer lane_buffer  # owns `supporting_lanes`
    cdef Buffer interval_buffer  # owns `intervals`
    cdef Buffer count_buffer  # owns the three per-class arrays
    cdef Buffer insertion_buffer  # the Insertion records of the current pattern

    def __init__(self, tables):
        self.tables = tables
        load_class_ranks(tables.view, &self.ranks)
        cdef size_t n_classes = self.ranks.n_classes, n_lanes = self.ranks.n_lanes
        self.tiles = <uint16_t*>get_data_pointer(tables.tiles, sizeof(uint16_t))
        self.tile_genes = <uint32_t*>get_data_pointer(tables.tile_genes, sizeof(uint32_t))
        self.tile_ranges = <TileRange*>get_data_pointer(tables.tile_ranges, sizeof(uint32_t))
        if tables.window_ranks is not None:
            self.window_ranks = <uint16_t*>get_data_pointer(tables.window_ranks, sizeof(uint16_t))
        self.n_tiles = len(tables.tiles)
        self.group_size = tables.view.group_size
        self.n_groups = (self.ranks.n_genes + self.group_size - 1) // self.group_size
        self.min_count = tables.view.min_count

        self.pattern_buffer, self.lane_buffer, self.interval_buffer = Buffer(), Buffer(), Buffer()
        self.count_buffer, self.insertion_buffer = Buffer(), Buffer()
        self.supporting_lanes = reserve_uint32(self.lane_buffer, n_lanes)
        self.intervals = <RankInterval*>reserve_bytes(
            self.interval_buffer, n_lanes * sizeof(RankInterval)
        )
        self.support_counts = reserve_uint32(self.count_buffer, (2 + TILE_SIZE) * n_classes)
        self.interval_counts = self.support_counts + n_classes
        self.tile_counts = <int32_t*>(self.interval_counts + n_classes)

    def compute_tile_ranges(self, uint32_t gene):
        """Record the tiles in which some gene is frequently before, beside and after `gene`."""
        cdef size_t group_start = gene - gene % self.group_size, tile
        cdef size_t end_tile = (group_start + self.group_size + TILE_SIZE - 1) // TILE_SIZE
        cdef Slot slot
        cdef TileRange tile_range
        cdef int relation
        load_pattern(&self.ranks, (gene,), self.pattern_buffer, &self.pattern)
        with nogil:
            self.match_pattern()
            for relation in range(N_RELATIONS):
                slot.start = slot.previous_itemset = relation == AFTER
                slot.end = relation != BEFORE
                self.compute_intervals(slot, 0)
                tile_range = TileRange(0, 0)
                for tile in range(group_start // TILE_SIZE, min(end_tile, self.n_tiles)):
                    if self.count_own_class(slot, tile) >= self.min_count:
                        if tile_range.end == 0:
                            tile_range.start = <uint32_t>tile
                        tile_range.end = <uint32_t>tile + 1
                self.tile_ranges[gene * N_RELATIONS + relation] = tile_range

    def find_insertions(self, tuple path, double min_score, size_t max_insertions):
        """The frequent one-gene insertions into a non-empty `path` that reach `min_score`.

        They are returned as candidates: the best `max_insertions`, or all of them if that is 0.
        """
        cdef const Insertion* insertion
        cdef size_t index
        load_pattern(&self.ranks, path, self.pattern_buffer, &self.pattern)
        self.n_insertions, self.max_insertions, self.min_score = 0, max_insertions, min_score
        with nogil:
            self.match_pattern()
            self.scan_slots()
        candidates = []
        for index in range(self.n_insertions):
            insertion = <Insertion*>self.insertion_buffer.data + index
            insert_gene(
                &self.pattern, insertion.slot.start, insertion.slot.end, insertion.gene,
                self.ranks.n_genes,
            )
            neighbor = convert_to_tuple(self.pattern.neighbor_path, len(path) + 1)
            candidates.append((-insertion.score, len(path) + 1, neighbor, insertion.count))
        self.work += 500 * (1 + self.n_insertions)
        return candidates

    cdef void match_pattern(self) noexcept nogil:
        """Match the current pattern in both directions, and list its supporting samples."""
        cdef size_t class_index, first_lane, lane, count
        cdef Pattern* pattern = &self.pattern
        self.n_itemsets = match_forward(
            &self.ranks, pattern.path, pattern.length, pattern.embedding
        )
        match_backward(&self.ranks, pattern.embedding, self.n_itemsets)
        cdef const uint16_t* min_ranks = get_row(
            &self.ranks, pattern.embedding, self.n_itemsets, MIN_RANK
        )
        cdef uint32_t* lanes
        for class_index in range(self.ranks.n_classes):
            first_lane = self.ranks.class_starts[class_index]
            lanes = self.supporting_lanes + first_lane
            count = 0
            for lane in range(first_lane, first_lane + self.ranks.class_sizes[class_index]):
                lanes[count] = <uint32_t>lane
                count += min_ranks[lane] != 0
            self.support_counts[class_index] = <uint32_t>count
        self.work += (4 + self.pattern.length) * self.ranks.n_lanes // 8

    cdef int scan_slots(self) except -1 nogil:
        cdef const uint32_t* path = self.pattern.path
        cdef uint32_t start = 0, end, itemset
        for itemset in range(self.n_itemsets):
            end = start + 1
            while end < self.pattern.length and is_i_extension(path[end], self.ranks.n_genes):
                end += 1
            self.scan_slot(Slot(start, start, itemset))
            self.scan_slot(Slot(start, end, itemset))
            start = end
        return self.scan_slot(Slot(start, start, <uint32_t>self.n_itemsets))

    cdef TileRange get_slot_tiles(self, Slot slot) noexcept nogil:
        """The tiles that can contain a frequent insertion, given the genes next to the slot."""
        cdef TileRange tile_range = TileRange(0, <uint32_t>self.n_tiles), gene_range
        cdef size_t position, relation, gene
        for position in range(self.pattern.length):
            gene = get_extension_item(self.pattern.path[position], self.ranks.n_genes)
            relation = AFTER if position < slot.start else BESIDE if position < slot.end else BEFORE
            gene_range = self.tile_ranges[gene * N_RELATIONS + relation]
            tile_range.start = max(tile_range.start, gene_range.start)
            tile_range.end = min(tile_range.end, gene_range.end)
        return tile_range

    cdef int scan_slot(self, Slot slot) except -1 nogil:
        cdef TileRange tile_range = self.get_slot_tiles(slot)
        cdef size_t n_interval_classes = 1, screen_size = 0, tile, class_index
        cdef uint16_t min_screen_count = 0
        if tile_range.start >= tile_range.end:
            return 0
        self.compute_intervals(slot, 0)
        if (
            tile_range.end - tile_range.start >= MIN_SCREENED_TILES
            and self.interval_counts[0] >= MIN_SCREEN_SIZE * SCREEN_STRIDE
        ):
            screen_size = self.move_screen_to_front()
            min_screen_count = self.get_min_screen_count(screen_size)
        for tile in range(tile_range.start, tile_range.end):
            if not self.can_reach_min_score(self.interval_counts[0]):
                break
            if screen_size and not self.passes_screen(tile, screen_size, min_screen_count):
                continue
            if not self.can_reach_min_score(self.count_own_class(slot, tile)):
                continue
            for class_index in range(1, self.ranks.n_classes):  # the closest class is first
                if class_index == n_interval_classes:
                    self.compute_intervals(slot, class_index)
                    n_interval_classes += 1
                self.count_tile(tile, class_index)
                if not self.discard_low_scores(class_index):
                    break
            else:
                self.collect_tile(slot, tile)
        return 0

    cdef size_t move_screen_to_front(self) noexcept nogil:
        """Put a regular sample of the intervals of class 0 first, and return its size."""
        cdef size_t screen_size = min(self.interval_counts[0] // SCREEN_STRIDE, UINT16_MAX), index
        cdef RankInterval* intervals = self.intervals
        for index in range(screen_size):
            intervals[index], intervals[index * SCREEN_STRIDE] = (
                intervals[index * SCREEN_STRIDE], intervals[index]
            )
        return screen_size

    cdef uint16_t get_min_screen_count(self, size_t screen_size) noexcept nogil:
        """The expected count in a screen of a gene that barely reaches `min_score`."""
        cdef double min_count = max(self.min_count, self.min_score * self.ranks.class_sizes[0])
        return <uint16_t>ceil(screen_size * min(1.0, min_count / self.interval_counts[0]))

    cdef inline bint passes_screen(
        self, size_t tile, size_t screen_size, uint16_t min_count
    ) noexcept nogil:
        cdef uint16_t[TILE_SIZE] counts
        cdef uint16_t max_count = 0
        cdef size_t column
        count_in_intervals(self.get_tile(tile), self.intervals, screen_size, counts)
        for column in range(TILE_SIZE):
            max_count = max(max_count, counts[column])
        self.work += 4 + screen_size // 2
        return max_count >= min_count

    cdef inline bint can_reach_min_score(self, uint32_t count) noexcept nogil:
        return (
            count >= self.min_count and <double>count / self.ranks.class_sizes[0] >= self.min_score
        )

    cdef void compute_intervals(self, Slot slot, size_t class_index) noexcept nogil:
        """For each supporting sample of a class, the ranks that a gene can have in `slot`."""
        cdef const ClassRanks* ranks = &self.ranks
        cdef uint16_t* embedding = self.pattern.embedding
        cdef bint is_new_itemset = slot.start == slot.end
        cdef size_t previous = slot.previous_itemset, following = previous + 2 - is_new_itemset
        cdef const uint16_t* ranks_below = get_row(ranks, embedding, previous, MAX_RANK)
        cdef const uint16_t* ranks_above = get_row(ranks, embedding, following, MIN_RANK)
        # A new itemset needs a window strictly between those of its neighbors.
        cdef const uint16_t* earliest_windows = get_row(
            ranks, embedding, following - 1, EARLIEST_WINDOW
        )
        cdef const uint16_t* latest_windows = get_row(
            ranks, embedding, previous + 1, LATEST_WINDOW
        )
        cdef const uint32_t* lanes = self.supporting_lanes + ranks.class_starts[class_index]
        cdef RankInterval* intervals = self.intervals + ranks.class_starts[class_index]
        cdef size_t group = self.pattern.path[0] // self.group_size, n_windows = self.group_size + 2
        cdef size_t n_intervals = 0, index, lane
        cdef int32_t first, last
        cdef const uint16_t* window_ranks
        for index in range(self.support_counts[class_index]):
            lane = lanes[index]
            first = earliest_windows[lane] + is_new_itemset
            last = latest_windows[lane] - is_new_itemset
            if self.window_ranks:  # convert windows to ranks; at gap 0 they are equal
                window_ranks = self.window_ranks + 2 * (lane * self.n_groups + group) * n_windows
                if first > last:
                    continue
                first = window_ranks[2 * first]
                last = window_ranks[2 * min(<size_t>last, n_windows - 1) + 1]
                first = max(first, ranks_below[lane] + 1)
                last = min(last, ranks_above[lane] - 1)
            intervals[n_intervals].row_offset = <uint32_t>(lane * TILE_SIZE)
            intervals[n_intervals].shift = duplicate_half(first + SIGN_BIAS)
            intervals[n_intervals].limit = duplicate_half(last - first + 1 - SIGN_BIAS)
            n_intervals += first <= last
        self.interval_counts[class_index] = <uint32_t>n_intervals
        self.work += self.support_counts[class_index]

    cdef inline const uint16_t* get_tile(self, size_t tile) noexcept nogil:
        return self.tiles + tile * self.ranks.n_lanes * TILE_SIZE

    cdef inline void count_tile(self, size_t tile, size_t class_index) noexcept nogil:
        """Count the insertions of a tile's genes in one class."""
        cdef const RankInterval* intervals = self.intervals + self.ranks.class_starts[class_index]
        cdef int32_t* counts = self.tile_counts + class_index * TILE_SIZE
        cdef size_t n_intervals = self.interval_counts[class_index], start = 0, column
        cdef uint16_t[TILE_SIZE] partial_counts
        memset(counts, 0, TILE_SIZE * sizeof(int32_t))
        while start < n_intervals:
            count_in_intervals(
                self.get_tile(tile), intervals + start, min(n_intervals - start, UINT16_MAX),
                partial_counts,
            )
            for column in range(TILE_SIZE):
                counts[column] += partial_counts[column]
            start += UINT16_MAX
        self.work += 8 + n_intervals // 2

    cdef inline int32_t get_max_own_count(self) noexcept nogil:
        cdef int32_t max_count = 0
        cdef size_t column
        for column in range(TILE_SIZE):
            max_count = max(max_count, self.tile_counts[column])
        return max_count

    cdef uint32_t count_own_class(self, Slot slot, size_t tile) noexcept nogil:
        """Count the valid insertions of a tile's genes in class 0, and return the highest count."""
        self.count_tile(tile, 0)
        if self.n_groups > 1 or slot.start < slot.end:
            self.clear_invalid_columns(slot, tile)
        return self.get_max_own_count()

    cdef void clear_invalid_columns(self, Slot slot, size_t tile) noexcept nogil:
        """Zero the own-class counts of the genes of other groups and of the slot's itemset."""
        cdef const uint32_t* genes = self.tile_genes + tile * TILE_SIZE
        cdef uint32_t group_size = <uint32_t>self.group_size, gene
        cdef uint32_t group_start = self.pattern.path[0] - self.pattern.path[0] % group_size
        cdef int32_t* counts = self.tile_counts
        cdef size_t column, position
        for column in range(TILE_SIZE):
            counts[column] *= genes[column] - group_start < group_size
        for position in range(slot.start, slot.end):
            gene = <uint32_t>get_extension_item(self.pattern.path[position], self.ranks.n_genes)
            for column in range(TILE_SIZE):
                counts[column] *= genes[column] != gene

    cdef bint discard_low_scores(self, size_t class_index) noexcept nogil:
        """Zero the own-class counts that miss `min_score` against a class. Return if any remain."""
        cdef int32_t* own_counts = self.tile_counts
        cdef const int32_t* counts = self.tile_counts + class_index * TILE_SIZE
        cdef float own_weight = 1 / <float>self.ranks.class_sizes[0]
        cdef float weight = 1 / <float>self.ranks.class_sizes[class_index]
        cdef float min_score = <float>self.min_score - SCORE_TOLERANCE
        cdef size_t column
        for column in range(TILE_SIZE):
            own_counts[column] &= -<int32_t>(
                own_counts[column] * own_weight - counts[column] * weight >= min_score
            )
        return <uint32_t>self.get_max_own_count() >= self.min_count

    cdef int collect_tile(self, Slot slot, size_t tile) except -1 nogil:
        """Score the remaining genes of a counted tile exactly."""
        cdef const uint32_t* class_sizes = self.ranks.class_sizes
        cdef const int32_t* counts = self.tile_counts
        cdef size_t class_index, column
        cdef Insertion insertion
        cdef double score
        for column in range(TILE_SIZE):
            if <uint32_t>counts[column] < self.min_count:
                continue
            score = 1
            for class_index in range(1, self.ranks.n_classes):
                score = min(score, compute_support_difference(
                    counts[column], class_sizes[0],
                    counts[class_index * TILE_SIZE + column], class_sizes[class_index],
                ))
            if score >= self.min_score:
                insertion.score, insertion.count = score, counts[column]
                insertion.gene, insertion.slot = self.tile_genes[tile * TILE_SIZE + column], slot
                self.push_insertion(insertion)
        return 0

    cdef int push_insertion(self, Insertion insertion) except -1 nogil:
        cdef size_t index = self.n_insertions
        cdef Insertion* insertions = <Insertion*>reserve_bytes(
            self.insertion_buffer, (index + 1) * sizeof(Insertion)
        )
        while self.max_insertions and index and insertions[index - 1].score < insertion.score:
            insertions[index] = insertions[index - 1]
            index -= 1
        insertions[index] = insertion
        self.n_insertions += 1
        if 0 < self.max_insertions <= self.n_insertions:
            self.n_insertions = self.max_insertions
            self.min_score = insertions[self.n_insertions - 1].score
        return 0


cdef inline uint32_t duplicate_half(int32_t value) noexcept nogil:
    """The low 16 bits of `value`, in both halves of a word."""
    return <uint32_t><uint16_t>value * <uint32_t>0x10001
