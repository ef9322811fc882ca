from typing import Any

import numpy as np
from numpy.typing import NDArray

def compute_time_windows(
    tokens: NDArray[np.uint32], times: NDArray[np.int64], query: Any
) -> NDArray[np.uint32]: ...
