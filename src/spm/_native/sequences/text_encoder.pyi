import numpy as np
from numpy.typing import NDArray

class TextEncoder:
    def encode_texts(
        self, offsets: NDArray[np.int64], data: NDArray[np.uint8], codes: NDArray[np.int32]
    ) -> None: ...
    def copy_dictionary(self) -> tuple[NDArray[np.int64], bytearray]: ...
