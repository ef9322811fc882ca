from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

ROOT: int

def compute_depths(parents: NDArray[np.uint32], nodes: NDArray[np.uint32]) -> NDArray[np.int64]: ...
def trace_paths(
    parents: NDArray[np.uint32], nodes: NDArray[np.uint32], offsets: NDArray[np.int64]
) -> NDArray[np.uint32]: ...
def decode_extensions(
    extensions: NDArray[np.uint32], n_items: int
) -> tuple[NDArray[np.uint32], NDArray[np.bool_]]: ...
def encode_extensions(
    items: NDArray[np.uint32], starts_itemset: NDArray[np.bool_], n_items: int
) -> NDArray[np.uint32]: ...
def remap_extensions(
    extensions: NDArray[np.uint32], item_map: NDArray[np.uint32], n_target_items: int
) -> NDArray[np.uint32]: ...
def convert_to_tuples(
    extensions: NDArray[np.uint32], offsets: NDArray[np.int64], items: tuple[Hashable, ...]
) -> list[tuple[tuple[Hashable, ...], ...]]: ...
def format_patterns(
    extensions: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    names: bytes,
    name_offsets: NDArray[np.int64],
    opening: bytes,
    itemset_separator: bytes,
    closing: bytes,
) -> list[str]: ...
