from typing import Any

from numpy.typing import NDArray

def compute_order_masks(vertex_rows: NDArray[Any], output: NDArray[Any]) -> None: ...
def count_shared_windows(
    itemset_rows: NDArray[Any], gene_rows: NDArray[Any], n_words: int, output: NDArray[Any]
) -> None: ...
