"""How often the 95% intervals contain the true value, in seeded simulations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin

import spm
from benchmarks.harness import Settings, write_table

POPULATION_SIZE = 200_000


@dataclass(frozen=True)
class Predictions:
    """A fixed model whose score for the true class is shifted by `shift` standard deviations."""

    sizes: tuple[int, ...]
    shift: float
    abstention_rate: float = 0
    spread: float = 1  # the standard deviation in the first class

    def simulate(
        self, rng: np.random.Generator, scale: int = 1, other_shift: float | None = None
    ) -> tuple[list[pd.DataFrame], np.ndarray]:
        """Return the labels, and the calls of this model and of a correlated second one."""
        y = np.repeat(np.arange(len(self.sizes)), np.array(self.sizes) * scale)
        shape = len(y), len(self.sizes)
        shared_noise = rng.normal(size=shape)
        tables = []
        for shift in [self.shift] if other_shift is None else [self.shift, other_shift]:
            scores = 0.8 * shared_noise + 0.6 * rng.normal(size=shape)
            scores[y == 0] *= self.spread
            scores[np.arange(len(y)), y] += shift
            scores[rng.random(len(y)) < self.abstention_rate] = np.nan
            columns = {f"score_{code}": column for code, column in enumerate(scores.T)}
            calls = np.where(np.isnan(scores[:, 0]), np.nan, scores.argmax(axis=1))
            tables.append(pd.DataFrame({"call": calls} | columns))
        return tables, y

    def describe(self) -> dict[str, str]:
        notes = [f"{self.abstention_rate:.0%} abstentions"] * bool(self.abstention_rate)
        notes += ["unequal variances"] * (self.spread != 1)
        return {"Class sizes": ", ".join(map(str, self.sizes)), "Condition": ", ".join(notes)}


@dataclass(frozen=True)
class Resampling:
    """Gaussian data in which ten features differ between the classes."""

    sizes: tuple[int, ...]
    n_features: int
    shift: float
    cv: int | None = None
    samples_per_patient: int = 1

    def evaluate(self, rng: np.random.Generator) -> Any:
        y = np.repeat(np.arange(len(self.sizes)), self.sizes)
        X = rng.normal(size=(len(y), self.n_features))
        X[:, :10] += self.shift * (np.arange(10) % len(self.sizes) == y[:, None])
        groups = None
        if self.samples_per_patient > 1:
            groups = np.repeat(np.arange(len(y)), self.samples_per_patient)
            X, y = X[groups] + rng.normal(0, 0.6, (len(groups), self.n_features)), y[groups]
        return spm.evaluate(SparseCentroid(), X, y, random_state=rng, cv=self.cv, groups=groups)

    def describe(self) -> dict[str, Any]:
        design = f"{self.cv} folds" if self.cv else "50 hold-out rounds"
        if self.samples_per_patient > 1:
            design += f", {self.samples_per_patient} samples per patient"
        sizes = ", ".join(map(str, self.sizes))
        return {"Class sizes": sizes, "Features": self.n_features, "Design": design}


class SparseCentroid(ClassifierMixin, BaseEstimator):
    """The nearest centroid, on the 20 features whose class means differ most."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> SparseCentroid:
        self.classes_ = np.unique(y)
        means = np.array([X[y == name].mean(axis=0) for name in self.classes_])
        self.columns_ = np.argsort(means.var(axis=0))[-20:]
        self.centroids_ = means[:, self.columns_]
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        scores = X[:, self.columns_] @ self.centroids_.T - (self.centroids_**2).sum(axis=1) / 2
        return special.softmax(scores, axis=1)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class LinearRisk(BaseEstimator):
    """Weights each feature by its covariance with the martingale residuals of a constant hazard."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> LinearRisk:
        self.weights_ = (y["event"] - y["time"] * y["event"].sum() / y["time"].sum()) @ X
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X @ self.weights_


PREDICTIONS = [
    Predictions((15, 15), 0),
    Predictions((15, 15), 1),
    Predictions((15, 15), 2),
    Predictions((15, 15), 2.8),
    Predictions((15, 100), 1.5),
    Predictions((15, 100), 2.6),
    Predictions((15, 100), 1.5, spread=2),
    Predictions((15, 40), 2, abstention_rate=0.2),
    Predictions((100, 100), 1.5),
    Predictions((100, 100), 3.3),
    Predictions((15, 40, 80), 1.2),
    Predictions((15, 15, 15), 3),
    Predictions((15, 15, 20, 30, 60), 2.2, abstention_rate=0.1),
]
RESAMPLINGS = [
    Resampling((15, 15), 200, 0),
    Resampling((15, 15), 200, 0, cv=5),
    Resampling((15, 15), 200, 1.2),
    Resampling((15, 15), 200, 1.2, cv=5),
    Resampling((15, 60), 200, 1),
    Resampling((15, 60), 10, 0.6, cv=5),
    Resampling((50, 50), 10, 0.5),
    Resampling((50, 50), 200, 0.6, cv=10),
    Resampling((40, 40), 200, 1.5),
    Resampling((15, 40, 40), 200, 1),
    Resampling((20, 20), 200, 1, samples_per_patient=3),
]
MEASURES = {
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "recall_0": "Recall",
    "precision_0": "Precision",
}


def format_coverage(lower: np.ndarray, upper: np.ndarray, truth: float) -> str:
    is_covered = ((lower <= truth) & (truth <= upper))[~np.isnan(lower)]
    return f"{is_covered.mean():.1%} ({truth:.3f})"


def summarize_coverage(intervals: list[pd.DataFrame], truths: pd.Series) -> dict[str, str]:
    stacked = pd.concat(intervals)
    return {
        title: format_coverage(*stacked.loc[name, ["lower", "upper"]].to_numpy().T, truths[name])
        for name, title in MEASURES.items()
        if name in truths
    }


def measure_predictions(case: Predictions, n_repeats: int, scale: int) -> dict[str, str]:
    rng = np.random.default_rng(0)

    def compute_intervals(scale: int) -> pd.DataFrame:
        [calls], y = case.simulate(rng, scale)
        return spm.score_calls(calls, y).confidence_intervals

    truths = compute_intervals(scale)["estimate"]
    intervals = [compute_intervals(1) for _ in range(n_repeats)]
    return case.describe() | summarize_coverage(intervals, truths)


def measure_comparison(
    case: Predictions, other_shift: float, n_repeats: int, scale: int
) -> dict[str, str]:
    rng = np.random.default_rng(0)

    def compare_models(scale: int) -> pd.DataFrame:
        tables, y = case.simulate(rng, scale, other_shift)
        return spm.compare_predictions(*tables, y).table

    truths = compare_models(scale)["difference"] * (other_shift != case.shift)
    tables = [compare_models(1) for _ in range(n_repeats)]
    return case.describe() | summarize_coverage(tables, truths + 0.0)


def measure_resampling(case: Resampling, n_repeats: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    intervals = [case.evaluate(rng).confidence_intervals for _ in range(n_repeats)]
    truths = pd.concat(intervals).groupby("measure")["estimate"].mean()
    return case.describe() | summarize_coverage(intervals, truths)


def simulate_outcome(rng: np.random.Generator, log_hazards: np.ndarray) -> pd.DataFrame:
    event_times = rng.exponential(np.exp(-log_hazards))
    times = np.minimum(event_times, rng.exponential(size=len(log_hazards)))
    return pd.DataFrame({"time": times, "event": times == event_times})


def measure_survival_resampling(log_ratio: float, cv: int | None, n_repeats: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    intervals = []
    for _ in range(n_repeats):
        X = rng.normal(size=(80, 40))
        outcome = simulate_outcome(rng, log_ratio * X[:, :8].sum(axis=1))
        result = spm.evaluate(LinearRisk(), X, outcome, n_rounds=20, random_state=rng, cv=cv)
        intervals.append(result.confidence_intervals.to_numpy()[0])
    estimates, lower, upper = np.transpose(intervals)
    design = f"{cv} folds" if cv else "20 hold-out rounds"
    return {"Design": design, "C-index": format_coverage(lower, upper, estimates.mean())}


def measure_survival(n_samples: int, log_ratio: float, n_repeats: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)

    def analyze_cohort() -> tuple[np.ndarray, np.ndarray]:
        risks = rng.normal(size=n_samples)
        result = spm.analyze_survival(risks, simulate_outcome(rng, log_ratio * risks))
        ratios = result.hazard_ratios.iloc[0, :3].to_numpy(float) ** (1 / risks.std(ddof=1))
        return result.confidence_intervals.to_numpy()[0], ratios

    c_indices, ratios = np.array([analyze_cohort() for _ in range(n_repeats)]).transpose(1, 2, 0)
    return {
        "Samples": n_samples,
        "C-index": format_coverage(*c_indices[1:], c_indices[0].mean()),
        "Hazard ratio": format_coverage(*ratios[1:], np.exp(log_ratio)),
    }


def run(settings: Settings) -> None:
    n_repeats, n_resamplings = (4, 2) if settings.quick else (800, 200)
    population_size = 1000 if settings.quick else POPULATION_SIZE
    comparisons = [(PREDICTIONS[1], 1), (PREDICTIONS[4], 1.5), (PREDICTIONS[8], 1)]
    comparisons += [(PREDICTIONS[2], 1), (PREDICTIONS[10], 1.2)]
    write_table(
        settings,
        "evaluation_coverage",
        "Coverage of the 95% confidence intervals",
        "`python -m benchmarks evaluation.coverage`. Each cell is the percentage of simulated "
        "cohorts whose interval contains the true value, followed by that value. Recall and "
        "precision are those of the first class. The standard error of a percentage is 0.8 with "
        "800 cohorts, 1.1 with 400 and 1.5 with 200.",
        f"## score_calls\n\n{n_repeats:,} cohorts per row. Class scores are Gaussian, and the true "
        f"value is that of {population_size:,} samples with the same class fractions.",
        [measure_predictions(x, n_repeats, population_size // sum(x.sizes)) for x in PREDICTIONS],
        f"## evaluate\n\n{n_resamplings:,} cohorts per row, and a nearest-centroid classifier that "
        "selects 20 features. The true value is the mean estimate over the cohorts.",
        [measure_resampling(case, n_resamplings) for case in RESAMPLINGS],
        "A linear survival model on 80 samples and 40 features, with about half of the times "
        "censored:",
        [
            measure_survival_resampling(log_ratio, cv, n_resamplings)
            for log_ratio in (0, 0.4)
            for cv in (5, None)
        ],
        f"## compare_predictions\n\n{n_repeats // 2:,} cohorts per row, and two models whose noise "
        "has a correlation of 0.64. Where the true difference is 0, the rest of 100% is the "
        "false-positive rate of the test.",
        [
            measure_comparison(case, shift, n_repeats // 2, population_size // sum(case.sizes))
            for case, shift in comparisons
        ],
        f"## analyze_survival\n\n{n_resamplings:,} cohorts per row, with a Gaussian risk score and "
        "about half of the times censored. The true C-index is the mean estimate.",
        [measure_survival(*case, n_resamplings) for case in [(30, 0), (30, 1), (150, 0.5)]],
        packages=["scipy", "statsmodels"],
    )
