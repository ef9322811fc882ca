from typing import Any

import numpy as np
from numpy.typing import NDArray

def fill_sort_keys(values: NDArray[Any], keys: NDArray[np.uint64]) -> None: ...
def fill_scaled_ranks(
    values: NDArray[Any], sorted_keys: NDArray[np.uint64], ranks: NDArray[np.float32]
) -> list[int]: ...
def look_up_quantiles(ranks: NDArray[np.float32], quantiles: NDArray[np.float32]) -> bool: ...
