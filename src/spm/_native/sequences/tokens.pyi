from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

class SequenceEncoder:
    item_codes: dict[Hashable, int]
    n_sequences: int
    def add_sequences(self, sequences: Iterable[Any]) -> None: ...
    def copy_tokens(self) -> bytearray: ...

def encode_events(
    items: NDArray[np.int32],
    n_items: int,
    changes_sample: NDArray[np.bool_],
    changes_sequence: NDArray[np.bool_],
    changes_itemset: NDArray[np.bool_],
) -> NDArray[np.uint32]: ...
def normalize_tokens(tokens: NDArray[np.uint32], new_codes: NDArray[np.uint32]) -> int: ...
