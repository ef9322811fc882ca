from . import datasets as datasets
from . import plot as plot

__version__: str
from .evaluation._calls import score_calls as score_calls
from .evaluation._cluster import cluster as cluster
from .evaluation._result import Evaluation as Evaluation
from .evaluation._rounds import evaluate as evaluate
from .filters.biomarker import bmi as bmi
from .filters.enrichment import enrich as enrich
from .filters.gain import class_entropy as class_entropy
from .filters.gain import information_gain as information_gain
from .filters.marker_tables import ClassPair as ClassPair
from .filters.marker_tables import Markers as Markers
from .filters.markers import find_markers as find_markers
from .filters.scale import expression_scale as expression_scale
from .filters.selectors import BMIFilter as BMIFilter
from .filters.selectors import InformationGainFilter as InformationGainFilter
from .filters.tiering import Tiers as Tiers
from .filters.tiering import tiers as tiers
from .io.gmt import read_gmt as read_gmt
from .io.tables import write_table as write_table
