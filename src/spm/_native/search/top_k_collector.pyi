from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from spm._native.search.interfaces import Collector

class Best(Collector):
    def __init__(self, k: int, class_sizes: Sequence[int], need: NDArray[Any]) -> None: ...
    @property
    def floors(self) -> list[float]: ...
    def raise_floors(self, floors: Sequence[float]) -> None: ...
    def absorb(self, other: Best) -> None: ...
    def measure(self, owner: int) -> tuple[int, int]: ...
    def move(
        self,
        owner: int,
        steps: NDArray[Any],
        offsets: NDArray[Any],
        counts: NDArray[Any],
        scores: NDArray[Any],
    ) -> None: ...
