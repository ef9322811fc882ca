from ._canvas import new_axis as new_axis
from ._canvas import save_figure as save_figure
from .scores import pair_scores as pair_scores
from .scores import ranked_scores as ranked_scores
from .scores import score_histogram as score_histogram
