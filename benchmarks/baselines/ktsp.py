"""k top-scoring pairs, a baseline for SignatureClassifier, after switchBox and multiclassPairs."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin


class KTSPClassifier(ClassifierMixin, BaseEstimator):
    """Gene-disjoint pairs vote unweighted, one class against the rest."""

    def __init__(self, n_genes: int = 200, min_pairs: int = 10, max_pairs: int = 50) -> None:
        self.n_genes = n_genes
        self.min_pairs = min_pairs
        self.max_pairs = max_pairs

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        ranks = rankdata(np.asarray(X), axis=1)
        sample_ranks = rankdata(ranks, axis=0)
        class_indices = range(1 if len(self.classes_) == 2 else len(self.classes_))
        self.pairs_ = [
            self._select_pairs(ranks, sample_ranks, codes == code) for code in class_indices
        ]
        return self

    def _select_pairs(
        self, ranks: NDArray[Any], sample_ranks: NDArray[Any], is_member: NDArray[np.bool_]
    ) -> NDArray[np.intp]:
        """Return rows (a, b), where a below b votes for the class that `is_member` marks."""
        contrast = np.where(is_member, 1 / is_member.sum(), -1 / (~is_member).sum())
        wilcoxon = contrast @ sample_ranks  # the rank sum, centred and scaled
        genes = np.argsort(wilcoxon, kind="stable")
        if len(genes) > self.n_genes:  # half from each end; selecting by magnitude is less accurate
            genes = np.append(genes[: self.n_genes // 2], genes[-self.n_genes // 2 :])
        ranks = ranks[:, genes]
        scores = np.array([contrast @ _score_order(gene[:, None], ranks) for gene in ranks.T])
        shifts = contrast @ ranks
        order = np.lexsort([(shifts[:, None] - shifts).ravel(), -scores.round(12).ravel()])
        pairs: list[tuple[int, int]] = []
        used_genes: set[int] = set()
        for a, b in zip(*np.divmod(order, len(genes)), strict=True):
            if a != b and a not in used_genes and b not in used_genes:
                pairs.append((a, b))
                used_genes |= {a, b}
                if len(pairs) == min(self.max_pairs, len(genes) // 2):
                    break
        low, high = np.transpose(pairs)
        votes = _score_order(ranks[:, low], ranks[:, high]).cumsum(axis=1)
        separation = (
            contrast @ votes / np.sqrt(votes[is_member].var(0) + votes[~is_member].var(0) + 1e-12)
        )
        min_count = min(self.min_pairs, len(pairs))
        return genes[pairs[: min_count + separation[min_count - 1 :].argmax()],]

    def predict(self, X: Any) -> NDArray[Any]:
        X = np.asarray(X)
        vote_fractions = [
            _score_order(X[:, pairs[:, 0]], X[:, pairs[:, 1]]).mean(1) for pairs in self.pairs_
        ]
        return self.classes_[
            np.argmax(
                vote_fractions
                if len(vote_fractions) > 1
                else [*vote_fractions, 1 - vote_fractions[0]],
                0,
            )
        ]


def _score_order(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    """Return 1 where a is below b, 0.5 where they tie, and otherwise 0."""
    return (np.sign(b - a) + 1) / 2
