from typing import Any

from numpy.typing import NDArray

from spm._native.search.interfaces import Projection

class GraphProjection(Projection):
    def __init__(
        self, fallback: Projection, planes: NDArray[Any], class_ends: NDArray[Any], group_size: int
    ) -> None: ...

class ClosureProjection(GraphProjection): ...
