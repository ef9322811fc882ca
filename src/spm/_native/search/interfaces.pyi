class Projection:
    n_items: int
    n_samples: int
    n_classes: int
    n_groups: int
    work: int

class Collector:
    n_collected: int
