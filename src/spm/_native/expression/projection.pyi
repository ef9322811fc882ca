from typing import Any

from numpy.typing import NDArray

from spm._native.search.interfaces import Projection

class ExpressionProjection(Projection):
    def __init__(
        self,
        planes: NDArray[Any],
        class_ends: NDArray[Any],
        group_size: int,
        n_samples: int,
        checks_closure: bool,
    ) -> None: ...
