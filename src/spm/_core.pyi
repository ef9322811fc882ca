from typing import Any

import numpy as np
from numpy.typing import NDArray

from spm._native.search.interfaces import Collector, Projection

type _Task = tuple[int, tuple[int, ...], int, int]

class Search:
    projection: Projection
    collector: Collector
    n_generated: int
    n_visited: int
    n_collected: int
    max_visited_depth: int
    min_length: int
    max_length: int
    @property
    def n_pending_nodes(self) -> int: ...
    def __init__(self, projection: Projection, query: Any) -> None: ...
    def start_task(
        self,
        collector: Collector,
        group: int,
        prefix: tuple[int, ...],
        first_extension: int,
        last_extension: int,
    ) -> None: ...
    def run_slice(self, work_budget: int) -> bool: ...
    def pause_slice(self) -> None: ...
    def split_pending_tasks(self) -> list[_Task]: ...
    def suspend_task(self) -> list[_Task]: ...

def mark_containment(
    projection: Projection,
    extensions: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    containment_matrix: NDArray[np.uint8],
) -> None: ...
def find_embeddings(
    projection: Projection, path: NDArray[np.uint32], embeddings: NDArray[np.int64]
) -> None: ...
