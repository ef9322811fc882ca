"""Baseline risk scores on within-sample ranks: the up/down score and an elastic-net Cox model."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.model_selection import StratifiedKFold

from benchmarks.baselines.rank_classifiers import (
    compute_ranks,
    compute_up_down_scores,
    select_extremes,
)


class RiskSets:
    """Cox's partial likelihood, with Breslow's treatment of tied times."""

    def __init__(self, times: NDArray[Any], events: NDArray[Any]) -> None:
        self.events = np.asarray(events, bool)
        # Events x samples: 1 if the sample is at risk at the time of the event.
        self.at_risk = (times >= times[self.events, None]).astype(float)

    def compute_score_statistics(self, features: NDArray[Any]) -> NDArray[np.float64]:
        """Return the univariate score test's z statistic for each feature."""
        averages = self.at_risk / self.at_risk.sum(axis=1, keepdims=True)
        means = averages @ features
        variances = (averages @ features**2 - means**2).sum(axis=0)
        return (features[self.events] - means).sum(axis=0) / np.sqrt(variances + 1e-9)

    def compute_log_likelihood(self, risks: NDArray[Any]) -> float:
        return float(risks[self.events].sum() - np.log(self.at_risk @ np.exp(risks)).sum())

    def compute_gradient(self, risks: NDArray[Any]) -> NDArray[np.float64]:
        hazards = np.exp(risks)
        return self.events - hazards * (1 / (self.at_risk @ hazards) @ self.at_risk)


def fit_elastic_net_path(
    features: NDArray[Any], risk_sets: RiskSets, penalties: NDArray[Any], l1_ratio: float
) -> NDArray[np.float64]:
    """Return penalties x coefficients for glmnet's objective, by accelerated proximal gradient."""
    sample_count = len(features)
    # The curvature in one risk is at most its expected number of events, which is rarely above 2.
    step = sample_count / (2 * np.linalg.norm(features, 2) ** 2)
    coefficients = np.zeros(features.shape[1])
    path = []
    for penalty in penalties:
        point = coefficients
        for iteration in range(1000):
            gradient = risk_sets.compute_gradient(features @ point) @ features / sample_count
            target = point + step * gradient
            updated = np.sign(target) * np.maximum(np.abs(target) - step * penalty * l1_ratio, 0)
            updated /= 1 + step * penalty * (1 - l1_ratio)
            has_converged = np.abs(updated - point).max() < 1e-4 * step
            point = updated + iteration / (iteration + 3) * (updated - coefficients)
            coefficients = updated
            if has_converged:
                break
        path.append(coefficients)
    return np.array(path)


class UpDownRisk(BaseEstimator):
    """The mean rank of the genes with the highest Cox scores minus that of the lowest."""

    def __init__(self, n_genes: int = 50) -> None:
        self.n_genes = n_genes

    def fit(self, X: Any, y: Any) -> Self:
        risk_sets = RiskSets(y["time"].to_numpy(), y["event"].to_numpy())
        statistics = risk_sets.compute_score_statistics(compute_ranks(X))
        self.markers_ = select_extremes(statistics, self.n_genes)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        return compute_up_down_scores(compute_ranks(X), self.markers_)


class ElasticNetCox(BaseEstimator):
    """Elastic-net Cox regression on the standardized ranks of the genes with extreme Cox scores.

    The penalty maximizes the 5-fold cross-validated partial likelihood, with the gene selection
    inside the folds.
    """

    def __init__(self, n_genes: int = 200, l1_ratio: float = 0.5) -> None:
        self.n_genes = n_genes
        self.l1_ratio = l1_ratio

    def fit(self, X: Any, y: Any) -> Self:
        ranks = compute_ranks(X)
        times, events = y["time"].to_numpy(), y["event"].to_numpy(bool)
        all_samples = RiskSets(times, events)
        _, features, _ = self.standardize_markers(ranks, all_samples)
        gradient = all_samples.compute_gradient(np.zeros(len(ranks))) @ features / len(ranks)
        penalties = np.abs(gradient).max() / self.l1_ratio * np.geomspace(0.8, 0.1, 8)

        likelihoods = np.zeros(len(penalties))
        for rows, _ in StratifiedKFold(5, shuffle=True, random_state=0).split(ranks, events):
            training = RiskSets(times[rows], events[rows])
            genes, path = self.fit_path(ranks[rows], training, penalties)
            for index, risks in enumerate(path @ (ranks[:, genes] - 0.5).T):
                likelihoods[index] += all_samples.compute_log_likelihood(risks)
                likelihoods[index] -= training.compute_log_likelihood(risks[rows])
        self.genes_, path = self.fit_path(ranks, all_samples, penalties[: likelihoods.argmax() + 1])
        self.coefficients_ = path[-1]
        return self

    def standardize_markers(self, ranks: NDArray[Any], risk_sets: RiskSets) -> tuple[Any, ...]:
        """Return the selected genes, their standardized ranks and their standard deviations."""
        genes = select_extremes(risk_sets.compute_score_statistics(ranks), self.n_genes).ravel()
        scales = ranks[:, genes].std(axis=0)
        return genes, (ranks[:, genes] - ranks[:, genes].mean(axis=0)) / scales, scales

    def fit_path(
        self, ranks: NDArray[Any], risk_sets: RiskSets, penalties: NDArray[Any]
    ) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        genes, features, scales = self.standardize_markers(ranks, risk_sets)
        return genes, fit_elastic_net_path(features, risk_sets, penalties, self.l1_ratio) / scales

    def predict(self, X: Any) -> NDArray[np.float64]:
        return compute_ranks(X)[:, self.genes_] @ self.coefficients_
