from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from spm._native.search.interfaces import Projection

class OverlapFilter:
    def __init__(
        self, create_projection: Callable[[], Projection], n_classes: int, max_overlap: float
    ) -> None: ...
    def copy_for_search(self, search_projection: Projection) -> OverlapFilter: ...
    def select_distinct(
        self, class_index: int, extensions: NDArray[Any], offsets: NDArray[Any], max_selected: int
    ) -> list[int]: ...
