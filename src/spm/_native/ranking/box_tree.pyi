from typing import Any

from numpy.typing import NDArray

from spm._native.common.buffer import Buffer

class BoxTreeBuilder:
    work: int
    def __init__(self, graph: Any) -> None: ...
    def build_tree(
        self,
        masks: NDArray[Any],
        lengths: NDArray[Any],
        chain_indices: NDArray[Any],
        is_coarse: bool,
    ) -> Buffer: ...
