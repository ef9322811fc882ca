import numpy as np
from numpy.typing import NDArray

class ParseError(Exception): ...

class SpmfParser:
    items: list[int]
    headers: list[tuple[int, bytes]]
    line_number: int
    has_separators: bool
    n_timestamps: int
    tokens: NDArray[np.uint32]
    def parse_text(self, text: bytes) -> None: ...
    def copy_times(self) -> bytearray: ...
