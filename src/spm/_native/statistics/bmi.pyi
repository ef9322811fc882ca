import numpy as np
from numpy.typing import NDArray

SUMMARY: np.dtype[np.void]

def summarize_dense(
    values: NDArray[np.float64],
    n_reference: int,
    is_balanced: bool,
    output: NDArray[np.void],
    rank_output: NDArray[np.float64] | None,
) -> None: ...
def summarize_sparse(
    values: NDArray[np.float64],
    samples: NDArray[np.int32],
    offsets: NDArray[np.int64],
    implicit_value: float,
    labels: NDArray[np.int32],
    class_sizes: NDArray[np.int32],
    is_balanced: bool,
    output: NDArray[np.void],
    rank_output: NDArray[np.float64] | None,
) -> None: ...
