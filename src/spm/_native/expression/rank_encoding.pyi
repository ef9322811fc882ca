from typing import Any

import numpy as np
from numpy.typing import NDArray

def compute_sort_keys(values: NDArray[np.float64], keys: NDArray[np.uint64]) -> None: ...
def encode_rows(
    values: NDArray[np.float64], keys: NDArray[np.uint64], gap: float, output: NDArray[Any]
) -> None: ...
