"""Array operations on events that are encoded as sample indices, ticks and item indices."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from spm.mining._events.values import Codes

type Ticks = NDArray[np.int64]

_BLOCK_SIZE = 2**16


def remap_codes(codes: Codes, mapping: NDArray[np.int32]) -> Codes:
    """Return `mapping[codes]`, in place if `codes` has 32 bits."""
    result = codes if codes.dtype == np.int32 else np.empty(len(codes), np.int32)
    for block in _iterate_blocks(len(codes)):
        result[block] = mapping.take(codes[block])
    return result


def sort_events(samples: Codes, ticks: Ticks, items: Codes) -> tuple[Codes, Ticks, Codes]:
    """Sort by sample, then by tick. All values are non-negative. The arguments may be overwritten.

    NumPy sorts integers several times faster than it computes a permutation, so the fields are
    packed into one key if they fit.
    """
    is_same_sample = samples[1:] == samples[:-1]
    if ((samples[1:] > samples[:-1]) | (is_same_sample & (ticks[1:] >= ticks[:-1]))).all():
        return samples, ticks, items
    sample_bits, item_bits = _count_bits(samples), _count_bits(items)
    resolution = _find_resolution(ticks)
    tick_bits = (int(ticks.max()) // resolution).bit_length()
    if sample_bits + tick_bits + item_bits > 63:
        order = _argsort_stable(samples) if _is_sorted(ticks) else _argsort_twice(samples, ticks)
        return samples[order], ticks[order], items[order]
    keys = ticks
    keys //= resolution
    for block in _iterate_blocks(len(keys)):
        keys[block] |= samples[block].astype(np.int64) << tick_bits
    keys <<= item_bits
    keys |= items
    keys.sort()
    np.bitwise_and(keys, 2**item_bits - 1, out=items, casting="unsafe")
    keys >>= item_bits
    np.right_shift(keys, tick_bits, out=samples, casting="unsafe")
    keys &= 2**tick_bits - 1
    keys *= resolution
    return samples, keys, items


def find_repeated_itemsets(sequences: Codes, ticks: Ticks, items: Codes) -> NDArray[np.bool_]:
    """Mark the sorted events of each itemset that equals the previous one of its sequence."""
    is_sequence_start = np.diff(sequences, prepend=-1) != 0
    is_itemset_start = is_sequence_start | (np.diff(ticks, prepend=-1) != 0)
    event_itemsets = is_itemset_start.cumsum() - 1
    # The distinct items of each itemset, in ascending order.
    keys = np.sort(event_itemsets << 32 | items)
    keys = keys[np.diff(keys, prepend=-1) != 0]
    itemsets, sorted_items = keys >> 32, keys & 0xFFFFFFFF
    sizes = np.bincount(itemsets)
    is_repeat = ~is_sequence_start[is_itemset_start] & (np.diff(sizes, prepend=0) == 0)
    previous_items = sorted_items[np.arange(len(keys)) - sizes[itemsets]]
    is_repeat[itemsets[sorted_items != previous_items]] = False
    return is_repeat[event_itemsets]


def _iterate_blocks(length: int) -> Iterator[slice]:
    """Yield slices that keep temporary arrays small."""
    return (slice(start, start + _BLOCK_SIZE) for start in range(0, length, _BLOCK_SIZE))


def _count_bits(values: Codes) -> int:
    return int(values.max()).bit_length()


def _is_sorted(values: Ticks) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def _find_resolution(ticks: Ticks) -> int:
    """Return a common divisor, such as 10**6 for whole seconds that are stored as microseconds."""
    divisor = max(1, int(np.gcd.reduce(ticks[:: 1 + len(ticks) // 1000])))
    blocks = (ticks[block] for block in _iterate_blocks(len(ticks)))
    is_common = divisor == 1 or all((block // divisor * divisor == block).all() for block in blocks)
    return divisor if is_common else 1


def _argsort_stable(samples: Codes) -> NDArray[np.int64]:
    keys = samples.astype(np.int64)
    keys <<= 32
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys


def _argsort_twice(samples: Codes, ticks: Ticks) -> NDArray[np.uint32]:
    tick_order = ticks.argsort().astype(np.uint32)
    return tick_order[_argsort_stable(samples[tick_order])]
