from typing import Any

import numpy as np
from numpy.typing import NDArray

type _Indices = NDArray[np.uint32]

def split_last_itemsets(
    parents: _Indices, extensions: _Indices, n_items: int
) -> tuple[_Indices, _Indices, _Indices, _Indices]: ...
def select_confident_rules(
    nodes: _Indices, antecedents: _Indices, counts: _Indices, min_confidence: float
) -> _Indices: ...
def build_rule_columns(
    rule_nodes: _Indices,
    antecedents: _Indices,
    counts: _Indices,
    itemset_ids: _Indices,
    itemset_counts: _Indices,
    itemsets: list[Any],
    n_samples: int,
) -> dict[str, NDArray[Any]]: ...
