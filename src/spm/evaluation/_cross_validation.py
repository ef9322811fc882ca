"""The short cross-validation that accompanies the training of a model."""

import warnings
from typing import Any

from spm._validation.errors import InputWarning
from spm.evaluation._evaluate import evaluate
from spm.evaluation._fitting import Seed
from spm.evaluation._result import Evaluation
from spm.evaluation._samples import Samples
from spm.evaluation._splits import RoundRobinFolds
from spm.evaluation._survival_result import SurvivalEvaluation

_MAX_FOLDS = 5
_MIN_CLASS_SIZE = 3


def cross_validate_briefly(
    model: Any,
    X: Any,
    y: Any,
    *,
    cohorts: Any = None,
    random_state: Seed = 0,
) -> Evaluation | SurvivalEvaluation | None:
    """Cross-validate in at most five folds, or leave out each of `cohorts`.

    Return None if the samples do not allow it. Warnings about the fits on subsets are suppressed.
    """
    with warnings.catch_warnings(action="ignore"):
        min_size = min(map(len, Samples.from_input(model, X, y).get_class_rows()))
        if min_size < _MIN_CLASS_SIZE:
            return None
        folds = RoundRobinFolds(min(min_size, _MAX_FOLDS)) if cohorts is None else None
        try:
            result = evaluate(model, X, y, random_state=random_state, cv=folds, cohorts=cohorts)
        except ValueError as error:  # a model that fits all samples may not fit a subset
            result, reason = None, error
    if result is None:
        warnings.warn(
            InputWarning(t"The model could not be cross-validated: {reason}"), stacklevel=2
        )
    return result
