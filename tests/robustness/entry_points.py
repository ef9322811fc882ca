"""A small cohort, and every public entry point for a matrix, with results as comparable values."""

from functools import cache

import numpy as np
import pandas as pd

import spm

from_expression = spm.SequenceDatabase.from_expression
CLASSIFIERS = [spm.PatternClassifier, spm.SignatureClassifier]


def make_cohort(n_samples=24, n_genes=10):
    """Integers with zeros and ties, which every kind of matrix holds exactly."""
    generator = np.random.default_rng(0)
    y = np.arange(n_samples) % 2
    X = generator.integers(0, 12, (n_samples, n_genes)) * 10.0
    X[:, 0] += 100 * y
    X[:, 1] += 100 * (1 - y)
    return X, y


def add_names(X):
    return pd.DataFrame(X).add_prefix("gene").rename(index="sample{}".format)


def to_lists(patterns):
    return patterns.to_strings(), patterns.counts.tolist()


@cache
def get_fitted_estimator(estimator, with_names):
    X, y = make_cohort()
    return estimator().fit(add_names(X) if with_names else X, y)


def _to_dense(X):
    return X.toarray() if hasattr(X, "toarray") else np.asarray(X)


def _make_method_caller(estimator, method):
    def apply(X, y):
        result = getattr(get_fitted_estimator(estimator, isinstance(X, pd.DataFrame)), method)(X)
        return result if isinstance(result, pd.DataFrame) else _to_dense(result)

    return apply


ENTRY_POINTS = {
    "from_expression": lambda X, y: to_lists(spm.mine(from_expression(X), 0.4)),
    "from_expression with a gap": lambda X, y: to_lists(spm.mine(from_expression(X, gap=10), 0.4)),
    "information_gain": spm.information_gain,
    "bmi": spm.bmi,
    "expression_scale": lambda X, y: spm.expression_scale(X),
    "find_markers": lambda X, y: spm.find_markers(X, y).scores,
    "evaluate": lambda X, y: spm.evaluate(spm.PatternClassifier(), X, y, n_rounds=2).predictions,
    "stability": lambda X, y: spm.stability(spm.PatternClassifier(), X, y, sizes=[6], n_draws=2),
    "PatternFeatures.fit": lambda X, y: to_lists(spm.PatternFeatures().fit(X).patterns_),
    "PatternFeatures.transform": _make_method_caller(spm.PatternFeatures, "transform"),
    "SignatureClassifier.predict_proba": _make_method_caller(
        spm.SignatureClassifier, "predict_proba"
    ),
}
for _filter in spm.InformationGainFilter, spm.BMIFilter:
    ENTRY_POINTS[f"{_filter.__name__}.fit"] = lambda X, y, estimator=_filter: (
        estimator(4).fit(X, y).scores_
    )
    ENTRY_POINTS[f"{_filter.__name__}.transform"] = _make_method_caller(_filter, "transform")
for _model in CLASSIFIERS:
    ENTRY_POINTS[f"{_model.__name__}.fit"] = lambda X, y, estimator=_model: (
        estimator().fit(X, y).rules()
    )
    for _method in "predict", "decision_function", "calls", "explain", "firing", "drift":
        ENTRY_POINTS[f"{_model.__name__}.{_method}"] = _make_method_caller(_model, _method)


def assert_same(actual, expected):
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-9)
    elif isinstance(expected, np.ndarray) and expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-9)
    else:
        np.testing.assert_equal(actual, expected)


def make_clicks(n_sequences=200):
    """An ordinary database with itemsets."""
    generator = np.random.default_rng(0)
    return [
        [set(generator.integers(0, 8, size).tolist()) for size in generator.integers(1, 3, 8)]
        for _ in range(n_sequences)
    ]


def make_intractable_input():
    """A matrix and labels whose frequent orderings are too many to enumerate."""
    generator = np.random.default_rng(0)
    return np.arange(400) + generator.normal(0, 3, (60, 400)), np.arange(60) % 3
