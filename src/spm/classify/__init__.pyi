from ._centring import CentredCohortError as CentredCohortError
from ._classifier import RuleClassifier as RuleClassifier
from ._model import RuleModel as RuleModel
from .features import PatternFeatures as PatternFeatures
from .model_file import load_model as load_model
from .model_file import save_model as save_model
from .pattern import PatternClassifier as PatternClassifier
from .signature import SignatureClassifier as SignatureClassifier
