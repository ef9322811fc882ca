# A database of ordinary sequences is one uint32 array with a token per item occurrence:
#
#     token = item_code << ITEM_SHIFT | flags
#
# The item code is the item's index plus 1. Code 0 is a blank: it holds the flags of an itemset or
# a sequence that has no items. The items of an itemset are distinct and ascending.

cdef enum:
    ITEMSET_END = 1  # the last token of an itemset
    SEQUENCE_END = 2  # the last token of a sequence; implies ITEMSET_END
    SAMPLE_END = 4  # the last token of a sample; implies SEQUENCE_END
    END_FLAGS = 7  # all three
    IS_PREFIX_END = 8  # in a projected database: the prefix can end at this position
    IS_S_CANDIDATE = 16  # in a projected database: the next itemset can be at this position
    ITEM_SHIFT = 5
    MAX_ITEMS = 100_000_000
    MAX_TOKENS = 2_000_000_000


cdef int check_database_size(size_t n_tokens, size_t n_items) except -1
