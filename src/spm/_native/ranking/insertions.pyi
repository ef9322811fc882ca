from typing import Any

from spm._native.search.top_k import Candidate, Path

class InsertionFinder:
    work: int
    def __init__(self, tables: Any) -> None: ...
    def compute_tile_ranges(self, gene: int) -> None: ...
    def find_insertions(
        self, path: Path, min_score: float, max_insertions: int
    ) -> list[Candidate]: ...
