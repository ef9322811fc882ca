from collections.abc import Iterable
from typing import Any

from spm._native.common.buffer import Buffer
from spm._native.search.top_k_collector import TopKCollector

class ChainJoiner:
    collector: TopKCollector
    work: int
    n_visited: int
    def __init__(self, graph: Any, collector: TopKCollector, max_length: int) -> None: ...
    def set_cutoff(
        self,
        min_counts: tuple[int, int],
        min_margins: Iterable[tuple[int, int]],
        max_tie_length: int,
    ) -> None: ...
    def cancel(self) -> None: ...
    def enumerate_chains(
        self, family: Any, max_chains: int, output: Any = None, min_count: int = 0
    ) -> list[int]: ...
    def load_chains(self, prefixes: Any, suffixes: Any) -> None: ...
    def join_trees(
        self,
        prefix_trees: Iterable[tuple[int, Buffer]],
        suffix_tree: Buffer,
        target: int,
        work_budget: int,
    ) -> None: ...
