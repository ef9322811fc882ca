from typing import Any

from spm._native.search.interfaces import Projection

MAX_SAMPLE_LENGTH: int

class SingleItemProjection(Projection):
    def __init__(self, stream: Any) -> None: ...
