from typing import Any

import numpy as np
from numpy.typing import NDArray

from spm._native.search.interfaces import Projection

class SequenceProjection(Projection):
    def __init__(
        self,
        stream: Any,
        query: Any,
        class_ends: NDArray[np.uint32],
        time_windows: NDArray[np.uint32] | None,
    ) -> None: ...

class ContainmentProjection(Projection):
    def __init__(
        self,
        stream: Any,
        query: Any,
        items: NDArray[np.uint32],
        time_windows: NDArray[np.uint32] | None,
    ) -> None: ...
