"""Baseline classifiers on within-sample ranks: Spearman centroid, up/down score and logistic."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression


def compute_ranks(X: Any) -> NDArray[np.float64]:
    """Return the ranks of each sample's genes, scaled to 0..1. Ties get their mean rank."""
    return (rankdata(np.asarray(X, float), axis=1) - 0.5) / X.shape[1]


def select_extremes(statistics: NDArray[Any], n_genes: int) -> NDArray[np.intp]:
    """Return two rows: the `n_genes // 2` lowest and as many highest indices of `statistics`."""
    order = np.argsort(statistics, kind="stable")
    half = min(n_genes, len(order)) // 2
    return np.array([order[:half], order[-half:]])


def select_markers(ranks: NDArray[Any], codes: NDArray[np.intp], n_genes: int) -> NDArray[np.intp]:
    """Return contrasts x (lowered, raised) x genes, by the moderated difference in mean rank.

    There is one contrast per class against the rest, or a single one for two classes.
    """
    n_classes = codes.max() + 1
    markers = []
    for code in range(1 if n_classes == 2 else n_classes):
        inside, outside = ranks[codes == code], ranks[codes != code]
        sum_of_squares = len(inside) * inside.var(axis=0) + len(outside) * outside.var(axis=0)
        pooled_std = np.sqrt(sum_of_squares / (len(ranks) - 2))
        difference = inside.mean(axis=0) - outside.mean(axis=0)
        markers.append(select_extremes(difference / (pooled_std + np.median(pooled_std)), n_genes))
    return np.array(markers)


def compute_class_means(features: NDArray[Any], codes: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return classes x features."""
    return np.array([features[codes == code].mean(axis=0) for code in range(codes.max() + 1)])


def compute_up_down_scores(ranks: NDArray[Any], markers: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return the mean rank of the raised markers minus that of the lowered ones."""
    mean_ranks = ranks[:, markers].mean(axis=-1)
    return mean_ranks[..., 1] - mean_ranks[..., 0]


class MarkerClassifier(ClassifierMixin, BaseEstimator):
    """Base class: selects `n_genes` markers per contrast and predicts the highest class score."""

    def __init__(self, n_genes: int = 200) -> None:
        self.n_genes = n_genes

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        ranks = compute_ranks(X)
        self.markers_ = select_markers(ranks, codes, self.n_genes)
        self.genes_ = np.unique(self.markers_)
        self.fit_ranks(ranks, codes)
        return self

    def class_scores(self, X: Any) -> NDArray[np.float64]:
        return self.score_ranks(compute_ranks(X))

    def predict(self, X: Any) -> NDArray[Any]:
        return self.classes_[self.class_scores(X).argmax(axis=1)]

    def fit_ranks(self, ranks: NDArray[Any], codes: NDArray[np.intp]) -> None:
        raise NotImplementedError

    def score_ranks(self, ranks: NDArray[Any]) -> NDArray[np.float64]:
        raise NotImplementedError


class SpearmanCentroid(MarkerClassifier):
    """Predicts the class whose mean ranks have the highest Spearman correlation with the sample."""

    def fit_ranks(self, ranks: NDArray[Any], codes: NDArray[np.intp]) -> None:
        self.centroids_ = compute_class_means(ranks[:, self.genes_], codes)

    def score_ranks(self, ranks: NDArray[Any]) -> NDArray[np.float64]:
        correlations = np.corrcoef(
            compute_ranks(ranks[:, self.genes_]), compute_ranks(self.centroids_)
        )
        return correlations[: len(ranks), len(ranks) :]


class UpDownClassifier(MarkerClassifier):
    """Predicts the class whose mean up/down scores, one per contrast, are nearest."""

    def fit_ranks(self, ranks: NDArray[Any], codes: NDArray[np.intp]) -> None:
        self.means_ = compute_class_means(compute_up_down_scores(ranks, self.markers_), codes)

    def score_ranks(self, ranks: NDArray[Any]) -> NDArray[np.float64]:
        scores = compute_up_down_scores(ranks, self.markers_)
        return -((scores[:, None] - self.means_) ** 2).sum(axis=2)


class RankLogisticRegression(MarkerClassifier):
    """Class-balanced logistic regression with C = 1 on the unscaled ranks of the markers."""

    def fit_ranks(self, ranks: NDArray[Any], codes: NDArray[np.intp]) -> None:
        regression = LogisticRegression(class_weight="balanced", max_iter=1000)
        self.regression_ = regression.fit(ranks[:, self.genes_], codes)

    def score_ranks(self, ranks: NDArray[Any]) -> NDArray[np.float64]:
        return self.regression_.predict_proba(ranks[:, self.genes_])
