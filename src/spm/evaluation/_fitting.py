"""Fits a clone of a model on a subset of the samples."""

import threading
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from sklearn import clone, config_context, get_config
from sklearn.utils import check_random_state

from spm._validation.errors import InputError, Parameter
from spm._validation.parameters import check_integer
from spm.evaluation._pipelines import find_fit_parameter, get_steps
from spm.evaluation._samples import Rows, Samples

type Seed = int | RandomState | np.random.Generator | None

# liblinear and libsvm each have one random generator per process, which concurrent fits share.
_GLOBAL_GENERATOR_LOCK = threading.RLock()


class Experiment:
    """What all rounds share: the unfitted model, the samples and scikit-learn's configuration."""

    def __init__(
        self,
        model: Any,
        samples: Samples,
        groups: Rows | None = None,
        cohorts: NDArray[Any] | None = None,
    ) -> None:
        if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "predict")):
            raise ValueError(
                "model must be a scikit-learn classifier or Pipeline, such as "
                f"spm.SignatureClassifier(), not {model!r:.60}."
            )
        self.model = clone(model)
        if get_steps(self.model)[-1] is get_steps(model)[-1]:
            raise ValueError(
                "model is frozen, so it cannot be fitted without the validation samples. Pass an "
                "unfrozen model, or score its predictions with score_calls."
            )
        self.samples = samples
        self._fit_parameters: dict[str, NDArray[Any]] = {}
        if groups is not None and "Group" in type(getattr(model, "cv", None)).__name__:
            self._fit_parameters["groups"] = groups  # for a search that itself splits by group
        if cohorts is not None and (keyword := find_fit_parameter(model, "cohorts")):
            self._fit_parameters[keyword] = cohorts
        self._config = get_config()  # thread-local, so each worker must set it
        parameters = self.model.get_params()
        self._requires_lock = any(map(_uses_global_generator, [self.model, *parameters.values()]))
        self._unseeded_parameters = [
            name
            for name, value in parameters.items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]

    def apply_config(self) -> Any:
        """Return a context manager that sets the caller's scikit-learn configuration."""
        return config_context(**self._config)

    def fit(self, rows: Rows, targets: NDArray[Any], seed: int) -> Any:
        """Return a clone of the model, fitted on `rows`.

        Unseeded steps get `seed`, since NumPy's global generator depends on the thread order.
        """
        model = clone(self.model)
        if self._unseeded_parameters:
            model.set_params(**dict.fromkeys(self._unseeded_parameters, seed))
        parameters = {name: values[rows] for name, values in self._fit_parameters.items()}
        with _GLOBAL_GENERATOR_LOCK if self._requires_lock else nullcontext():
            model.fit(self.samples.take(rows), targets, **parameters)
        return model


def _uses_global_generator(estimator: Any) -> bool:
    return (
        type(estimator).__name__ in ("LinearSVC", "LinearSVR")
        or getattr(estimator, "solver", None) == "liblinear"
        or getattr(estimator, "probability", None) is True
    )


def create_random_state(random_state: Seed) -> RandomState:
    """Convert to the legacy generator that scikit-learn's splitters require."""
    if isinstance(random_state, np.random.Generator):
        return RandomState(random_state.bit_generator)
    if random_state is None or isinstance(random_state, RandomState):
        return check_random_state(random_state)
    try:
        return RandomState(check_integer("random_state", random_state, 0, 2**32 - 1))
    except InputError:
        raise InputError(
            t"{Parameter('random_state', random_state)} must be an integer from 0 to 2**32 - 1, a "
            t"NumPy Generator or RandomState, or None."
        ) from None


def draw_seeds(rng: RandomState, size: int) -> list[int]:
    return [int(seed) for seed in rng.randint(2**31 - 1, size=size)]
