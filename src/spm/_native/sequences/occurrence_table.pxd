# An occurrence table stores single-item sequences vertically, with one vector lane per sample.
# Row k of an item has the position of its k-th occurrence from the end of each sequence, or START.
# Positions are numbered such that the last one of each sequence is END.
#
# A projected database is a row of cursors: the position at which the prefix ends in each sample,
# or END if the sample lacks the prefix. The bytes of START and END are START_BYTE and END_BYTE.
#
# Samples are sorted by the maximum number of repeats of an item, descending, and each row but an
# item's first is cut after its last position. Tables and cursors are stored in one stack of chunks.

from libc.stdint cimport int8_t, int16_t, uint8_t, uint32_t
from libc.string cimport memset

from spm._native.common.buffer cimport Buffer, reserve_bytes, reserve_uint32
from spm._native.sequences.suffix_lists cimport TERMINATOR, TOKEN_BLOCK_SIZE, load_block


cdef extern from "sequences/occurrence_kernels.h" nogil:
    enum:
        CHUNK_SIZE "SPM_CHUNK_SIZE"  # bytes
        START_BYTE "SPM_START_BYTE"
        END_BYTE "SPM_END_BYTE"

    ctypedef struct Chunk "spm_chunk":
        pass

    ctypedef struct Row "spm_row":
        size_t start  # its first chunk in the stack
        size_t n_chunks  # does not increase from one row of an item to the next

    ctypedef struct ChunkShuffle "spm_chunk_shuffle":
        pass

    # The number of lanes in which `row` is later than `cursors`. `n_chunks` must be below 128.
    uint32_t count_later "spm_count_later"(
        const Chunk* row, const Chunk* cursors, size_t n_chunks, int lane_size
    )

    # Move one chunk of cursors to the next position in any of chunks[rows[i].start], or to END.
    void advance_chunk "spm_advance_chunk"(
        const Chunk* chunks, const Row* rows, size_t n_rows, const Chunk* cursors, Chunk* output,
        int lane_size,
    )

    # Compute the shuffles that drop the lanes whose cursor is END. Writes n_chunks + 1 entries.
    void plan_compression "spm_plan_compression"(
        const Chunk* cursors, size_t n_chunks, int lane_size, ChunkShuffle* shuffles
    )

    # Apply the shuffles to n_chunks >= 1 chunks, and return the size of the output in bytes. May
    # write a chunk more.
    size_t compress_row "spm_compress_row"(
        const Chunk* row, size_t n_chunks, const ChunkShuffle* shuffles, Chunk* output
    )


cdef enum:
    NARROW_END = 0x7F  # END in a lane of one byte
    WIDE_END = 0x7F7F  # END in a lane of two bytes
    MAX_NARROW_LENGTH = NARROW_END + 0x80  # END - START
    MAX_WIDE_LENGTH = WIDE_END + 0x7F80
    MAX_SCANNED_ROWS = 256  # of one item in one chunk; more are searched
    MAX_SORT_KEY = 255  # samples with more repeats are not ordered among themselves
    MAX_CHUNKS_PER_TOKEN = 2  # a table may have this ratio to its tokens,
    SMALL_TABLE_CHUNKS = 1 << 14  # plus this constant


cdef struct ItemRows:
    size_t last_occurrences  # the start of its first row
    size_t first_row  # an index into the stack as an array of Row
    size_t n_rows  # at least 1
    size_t n_chunks  # in all its rows


cdef struct TableView:
    # A projected database. `items` and `cursors` are chunk indices in the stack.
    size_t items  # an ItemRows per local item; valid for the items that can still be frequent
    size_t cursors  # a row
    size_t n_chunks  # of `cursors`, and of each item's first row


cdef struct TableStack:
    Chunk* chunks  # the data of the Buffer that the functions below receive as `storage`
    size_t size  # chunks in use
    size_t n_items  # local items, the same in all tables
    int lane_size  # bytes, the same in all tables


cdef inline size_t count_chunks(size_t n_bytes) noexcept nogil:
    return (n_bytes + CHUNK_SIZE - 1) // CHUNK_SIZE


cdef inline int reserve_chunks(TableStack* stack, Buffer storage, size_t n_chunks) except -1 nogil:
    stack.chunks = <Chunk*>reserve_bytes(storage, (stack.size + n_chunks) * CHUNK_SIZE)
    return 0


cdef inline size_t push_bytes(TableStack* stack, size_t n_bytes) noexcept nogil:
    """Allocate reserved chunks, and return the index of the first one."""
    cdef size_t start = stack.size
    stack.size += count_chunks(n_bytes)
    return start


cdef inline size_t push_row_array(TableStack* stack, size_t n_rows) noexcept nogil:
    """Allocate an array of Row, and return its index for `ItemRows.first_row`."""
    return push_bytes(stack, n_rows * sizeof(Row)) * (CHUNK_SIZE // sizeof(Row))


cdef inline ItemRows* get_item_rows(const TableStack* stack, const TableView* view) noexcept nogil:
    return <ItemRows*>(stack.chunks + view.items)


cdef inline size_t count_leading_rows(
    const Chunk* chunks, const Row* rows, size_t n_rows, const Chunk* cursors, uint32_t min_lanes,
    int lane_size,
) noexcept nogil:
    """Binary search for the rows that are later than `cursors` in at least `min_lanes` lanes."""
    cdef size_t low = 0, middle
    while low < n_rows:
        middle = (low + n_rows) // 2
        if count_later(chunks + rows[middle].start, cursors, 1, lane_size) >= min_lanes:
            low = middle + 1
        else:
            n_rows = middle
    return low


cdef inline void advance_cursors(
    const TableStack* stack, const ItemRows* item, size_t source, size_t target, size_t first_chunk,
    size_t end_chunk, int lane_size,
) noexcept nogil:
    """Project a range of chunks of the cursors at `source` on an item."""
    cdef const Row* rows = <Row*>stack.chunks + item.first_row
    cdef Chunk* chunks = stack.chunks + first_chunk
    cdef size_t n_rows = item.n_rows, index, start, end
    cdef uint32_t n_lanes
    for index in range(first_chunk, end_chunk):
        while rows[n_rows - 1].n_chunks <= index:
            n_rows -= 1
        start, end = 0, n_rows
        if lane_size > 1 and n_rows > MAX_SCANNED_ROWS:  # skip the rows that no cursor moves to
            n_lanes = count_later(chunks + rows[0].start, chunks + source, 1, lane_size)
            end = count_leading_rows(chunks, rows, n_rows, chunks + source, 1, lane_size)
            start = count_leading_rows(
                chunks, rows + 1, end - (end > 0), chunks + source, n_lanes, lane_size
            )
        advance_chunk(
            chunks, rows + start, end - start, chunks + source, chunks + target, lane_size
        )
        chunks += 1


# Building a table from tokens. The loops over tokens run backward, and have no branches.


cdef struct TableBuilder:
    const uint32_t* tokens  # in the format of suffix_lists.pxd
    size_t n_tokens  # a multiple of TOKEN_BLOCK_SIZE
    uint32_t* token_rows  # per token: its row, first within its item and later within the table
    uint32_t* lanes  # per sample, last one first: its sort key, and later its lane
    # The next two are indexed by item code, which is 0 for a terminator, or the local item plus 1.
    uint32_t* max_ranks  # its number of rows minus 1
    uint32_t* first_rows  # its first row within the table


cdef inline size_t rank_tokens(const TableBuilder* builder, size_t n_items) noexcept nogil:
    """Compute each token's row, each item's rows and each sample's sort key.

    The key is 0 for an empty sample, and otherwise the most occurrences of one item in it. Returns
    the maximum length of a sample.
    """
    cdef const uint32_t* tokens = builder.tokens
    cdef uint32_t* ranks = builder.first_rows  # not yet in use
    cdef uint32_t token, rank, is_item, key = 0, length = 0, max_length = 0
    cdef uint32_t block[TOKEN_BLOCK_SIZE]
    cdef size_t sample = 0, index = builder.n_tokens, i
    memset(ranks, 0, (n_items + 1) * sizeof(uint32_t))
    memset(builder.max_ranks, 0, (n_items + 1) * sizeof(uint32_t))
    while index:
        index -= TOKEN_BLOCK_SIZE
        load_block(tokens + index, block)
        for i in range(TOKEN_BLOCK_SIZE - 1, -1, -1):
            token = block[i]
            is_item = token != TERMINATOR
            rank = (ranks[token >> 1] + 1) & ((token & 1) - 1)  # 0 at a last occurrence
            ranks[token >> 1] = builder.token_rows[index + i] = rank
            builder.max_ranks[token >> 1] = max(builder.max_ranks[token >> 1], rank)
            sample += 1 - is_item
            key, length = max(key, rank + 1) & -is_item, (length + 1) & -is_item
            builder.lanes[sample - 1] = key
            max_length = max(max_length, length)
    builder.first_rows[0] = 0
    for index in range(n_items):
        builder.first_rows[index + 1] = builder.first_rows[index] + builder.max_ranks[index] + 1
    return max_length


cdef inline size_t assign_lanes(uint32_t* lanes, size_t n_samples) noexcept nogil:
    """Replace sort keys by lanes with a counting sort. Returns the number of non-empty samples."""
    cdef uint32_t offsets[MAX_SORT_KEY + 1]
    cdef uint32_t key, max_key = 0, offset = 0
    cdef size_t sample
    for sample in range(n_samples):
        lanes[sample] = min(lanes[sample], <uint32_t>MAX_SORT_KEY)
        max_key = max(max_key, lanes[sample])
    memset(offsets, 0, (max_key + 1) * sizeof(uint32_t))
    for sample in range(n_samples):
        offsets[lanes[sample]] += 1
    for key in range(max_key + 1):
        offset += offsets[max_key - key]
        offsets[max_key - key] = offset
    for sample in range(n_samples):
        key = lanes[sample]
        offsets[key] -= 1
        lanes[sample] = offsets[key]
    return offsets[0]


cdef inline size_t lay_out_rows(
    const TableStack* stack, const TableView* view, const TableBuilder* builder, Row* rows
) noexcept nogil:
    """Fill the zeroed `rows` and the ItemRows, and return the chunks that the rows require."""
    cdef ItemRows* item = get_item_rows(stack, view)
    cdef size_t start = stack.size, lane_size = stack.lane_size, index = builder.n_tokens
    cdef size_t sample = 0, row, code, i
    cdef uint32_t block[TOKEN_BLOCK_SIZE]
    while index:  # stores the last lane of each row in its n_chunks
        index -= TOKEN_BLOCK_SIZE
        for i in range(TOKEN_BLOCK_SIZE):
            code = builder.tokens[index + i] >> 1
            block[i] = builder.token_rows[index + i] + builder.first_rows[code]
        for i in range(TOKEN_BLOCK_SIZE - 1, -1, -1):
            row = builder.token_rows[index + i] = block[i]
            sample += row == 0
            rows[row].n_chunks = max(rows[row].n_chunks, builder.lanes[sample - 1])
    for code in range(1, stack.n_items + 1):
        row = builder.first_rows[code]
        item[0] = ItemRows(start, rows + row - <Row*>stack.chunks, builder.max_ranks[code] + 1, 0)
        for index in range(item.n_rows):
            rows[row + index] = Row(
                start,
                rows[row + index].n_chunks * lane_size // CHUNK_SIZE + 1 if index
                else view.n_chunks,
            )
            start += rows[row + index].n_chunks
        item.n_chunks = start - item.last_occurrences
        item += 1
    rows[0].start = start  # the terminators are written past the table
    return start - stack.size


cdef inline void write_positions(
    const TableBuilder* builder, const Row* rows, Chunk* chunks, int lane_size
) noexcept nogil:
    cdef const uint32_t* token_rows = builder.token_rows
    cdef const uint32_t* lanes = builder.lanes
    cdef size_t sample = 0, index = builder.n_tokens, i
    cdef uint32_t row, distance = 0  # from the terminator
    cdef uint32_t distances[TOKEN_BLOCK_SIZE]
    cdef int8_t* targets[TOKEN_BLOCK_SIZE]
    while index:
        index -= TOKEN_BLOCK_SIZE
        for i in range(TOKEN_BLOCK_SIZE - 1, -1, -1):
            row = token_rows[index + i]
            sample += row == 0
            distance = distances[i] = (distance + 1) & -<uint32_t>(row != 0)
            targets[i] = <int8_t*>(chunks + rows[row].start) + <size_t>lanes[sample - 1] * lane_size
        for i in range(TOKEN_BLOCK_SIZE):
            if lane_size == 1:
                targets[i][0] = <int8_t>(NARROW_END + 1 - distances[i])
            else:
                (<int16_t*>targets[i])[0] = <int16_t>(WIDE_END + 1 - distances[i])


cdef inline int build_table(
    TableStack* stack, Buffer storage, Buffer scratch, const uint32_t* tokens, size_t n_tokens,
    size_t n_items, TableView* view,
) except -1 nogil:
    """Replace the stack's contents by a table of tokens in the format of suffix_lists.pxd.

    Returns False if a sequence is too long for a lane, or if the table would be too sparse.
    """
    cdef TableBuilder builder = TableBuilder(tokens, n_tokens, NULL, NULL, NULL, NULL)
    cdef size_t n_samples = 0, i
    for i in range(n_tokens):
        n_samples += tokens[i] == TERMINATOR
    builder.token_rows = reserve_uint32(scratch, n_tokens + n_samples + 2 * (n_items + 1))
    builder.lanes = builder.token_rows + n_tokens
    builder.max_ranks = builder.lanes + n_samples
    builder.first_rows = builder.max_ranks + n_items + 1
    cdef size_t max_length = rank_tokens(&builder, n_items)
    if max_length > MAX_WIDE_LENGTH:
        return False

    cdef size_t n_rows = builder.first_rows[n_items] + builder.max_ranks[n_items] + 1
    stack.size, stack.n_items, stack.lane_size = 0, n_items, 1 + (max_length > MAX_NARROW_LENGTH)
    view.n_chunks = count_chunks(assign_lanes(builder.lanes, n_samples) * stack.lane_size)
    view.items = push_bytes(stack, n_items * sizeof(ItemRows))
    cdef size_t first_row = push_row_array(stack, n_rows)
    view.cursors = push_bytes(stack, view.n_chunks * CHUNK_SIZE)
    reserve_chunks(stack, storage, 0)
    memset(<Row*>stack.chunks + first_row, 0, n_rows * sizeof(Row))
    cdef size_t n_chunks = lay_out_rows(stack, view, &builder, <Row*>stack.chunks + first_row)
    if n_chunks > MAX_CHUNKS_PER_TOKEN * n_tokens + SMALL_TABLE_CHUNKS:
        return False

    reserve_chunks(stack, storage, n_chunks + count_chunks(n_samples * stack.lane_size))
    stack.size += n_chunks
    memset(stack.chunks + view.cursors, START_BYTE, (stack.size - view.cursors) * CHUNK_SIZE)
    write_positions(&builder, <Row*>stack.chunks + first_row, stack.chunks, stack.lane_size)
    return True


# Compacting a table


cdef inline size_t push_compressed_row(
    TableStack* stack, size_t source, size_t n_chunks, const ChunkShuffle* shuffles, int padding
) noexcept nogil:
    """Return the number of pushed chunks."""
    cdef Chunk* output = stack.chunks + stack.size
    cdef size_t n_bytes = compress_row(stack.chunks + source, n_chunks, shuffles, output)
    memset(<uint8_t*>output + n_bytes, padding, CHUNK_SIZE)
    push_bytes(stack, n_bytes)
    return count_chunks(n_bytes)


cdef inline Py_ssize_t compact_table(
    TableStack* stack, Buffer storage, Buffer scratch, TableView* view, const uint32_t* items,
    size_t n_items, int lane_size,
) except -1 nogil:
    """Replace `view` by a copy of the given items, without the samples whose suffix is empty.

    Returns an upper bound on the number of chunks read.
    """
    cdef TableView source = view[0]
    cdef size_t n_rows = 0, max_chunks = source.n_chunks + 1, n_chunks, first_row, i, rank
    for i in range(n_items):
        n_rows += get_item_rows(stack, view)[items[i]].n_rows
        max_chunks += get_item_rows(stack, view)[items[i]].n_chunks
    view.items = push_bytes(stack, stack.n_items * sizeof(ItemRows))
    first_row = push_row_array(stack, n_rows)
    reserve_chunks(stack, storage, max_chunks)

    cdef const Chunk* cursors = stack.chunks + source.cursors
    cdef ChunkShuffle* shuffles = <ChunkShuffle*>reserve_bytes(
        scratch, (source.n_chunks + 1) * sizeof(ChunkShuffle)
    )
    plan_compression(cursors, source.n_chunks, lane_size, shuffles)
    view.cursors = stack.size
    view.n_chunks = push_compressed_row(stack, source.cursors, source.n_chunks, shuffles, END_BYTE)

    cdef Row* rows = <Row*>stack.chunks
    cdef const ItemRows* source_item
    cdef ItemRows* item
    cdef Row row
    for i in range(n_items):
        source_item = get_item_rows(stack, &source) + items[i]
        item = get_item_rows(stack, view) + items[i]
        item.last_occurrences, item.first_row = stack.size, first_row
        n_chunks = source.n_chunks
        for rank in range(source_item.n_rows):
            row = rows[source_item.first_row + rank]
            n_chunks = min(n_chunks, row.n_chunks)
            while rank and n_chunks and not count_later(
                stack.chunks + row.start + n_chunks - 1, cursors + n_chunks - 1, 1, lane_size
            ):
                n_chunks -= 1
            if not n_chunks:
                break
            rows[first_row].start = stack.size
            rows[first_row].n_chunks = push_compressed_row(
                stack, row.start, n_chunks, shuffles, START_BYTE
            )
            first_row += 1
        item.n_rows, item.n_chunks = first_row - item.first_row, stack.size - item.last_occurrences
    return max_chunks
