from typing import Any

from numpy.typing import NDArray

from spm._native.search.interfaces import Collector

def select_results(counts: NDArray[Any], nodes: NDArray[Any]) -> None: ...

class PrefixTreeCollector(Collector):
    def __init__(
        self, extension_width: int, count_width: int, previous: PrefixTreeCollector | None = None
    ) -> None: ...
    def free_levels(self) -> None: ...
    def get_level_sizes(self) -> list[int]: ...
    def copy_level(
        self,
        depth: int,
        parent_offset: int,
        parents: NDArray[Any],
        extensions: NDArray[Any],
        counts: NDArray[Any],
    ) -> None: ...
