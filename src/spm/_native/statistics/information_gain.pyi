import numpy as np
from numpy.typing import NDArray

ENTRY: np.dtype[np.void]

def make_entropy_table(n_samples: int) -> NDArray[np.int64]: ...
def score_dense(
    values: NDArray[np.float64],
    sorted_keys: NDArray[np.uint64],
    labels: NDArray[np.int32],
    class_sizes: NDArray[np.int32],
    entropy_table: NDArray[np.int64],
    output: NDArray[np.float64],
) -> None: ...
def score_sparse(
    values: NDArray[np.float64],
    samples: NDArray[np.int32],
    offsets: NDArray[np.int64],
    labels: NDArray[np.int32],
    class_sizes: NDArray[np.int32],
    entropy_table: NDArray[np.int64],
    output: NDArray[np.float64],
) -> None: ...
