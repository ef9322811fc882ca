from typing import Any

class NodeFilter:
    def __init__(self, query: Any, n_items: int) -> None: ...
