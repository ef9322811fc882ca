import numpy as np
from numpy.typing import NDArray

def find_cluster_starts(
    values: NDArray[np.float64], weights: NDArray[np.float64], k: int
) -> list[int]: ...
