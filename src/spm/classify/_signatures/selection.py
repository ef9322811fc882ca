"""Selects a signature's genes, and joins them into orderings."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.special import ndtr

from spm.classify._signatures.effects import GeneEffects, compute_moderated_std

# The standard deviation of a gene's normal score between platforms.
PLATFORM_STD = 0.5

_MATCHED_FRACTIONS = (1, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
# A pair is dropped below this fraction of the best reversal score: its order hardly ever changes.
_MIN_RELATIVE_SCORE = 0.1
_DEFAULT_GENES_PER_CLASS = 100
# With many classes, each gets a fraction of this total. Every class's score uses all the genes.
_TOTAL_GENE_COUNT = 800
_MIN_GENES_PER_CLASS = 4
_NEGLIGIBLE_DIFFERENCE = 1e-5


class SelectedRule(NamedTuple):
    class_index: int
    score: float  # how widely the order differs between the class and the others, from -1 to 1
    genes: tuple[int, ...]  # indices among the candidate genes, lowest value first


def select_pairs(
    genes: GeneEffects, effects: NDArray[np.float64], max_genes: int | None, split_classes: bool
) -> list[SelectedRule]:
    """Pair each class's most lowered genes with its most raised ones, by shrunken `effects`.

    Two classes have one contrast. Its genes alternate between them if `split_classes` is True,
    and otherwise all belong to the first.
    """
    class_count = len(effects)
    gene_count = _get_gene_count(max_genes, class_count)
    statistics = effects / compute_moderated_std(genes.residual_std)
    gene_sets = [
        (class_index, *_select_extremes(statistics[class_index], gene_count))
        for class_index in range(1 if class_count == 2 else class_count)
        if np.ptp(effects[class_index]) > _NEGLIGIBLE_DIFFERENCE
    ]
    if class_count == 2 and split_classes and gene_sets:
        _, lowered, raised = gene_sets[0]
        if len(lowered) >= 2:
            gene_sets = [(0, lowered[::2], raised[::2]), (1, raised[1::2], lowered[1::2])]
    rules = []
    for class_index, lowered, raised in gene_sets:
        scores = _score_reversals(genes, effects, lowered, raised, class_index)
        min_score = _MIN_RELATIVE_SCORE * scores.max()
        rules += [
            SelectedRule(class_index, scores[low, high], (int(lowered[low]), int(raised[high])))
            for low, high in _match_repeatedly(scores)
            if scores[low, high] > min_score
        ]
    return rules


def _get_gene_count(max_genes: int | None, class_count: int) -> int:
    """Return the number of genes to select: in total for two classes, and for each of more."""
    if max_genes is None:
        max_genes = _DEFAULT_GENES_PER_CLASS * (2 if class_count == 2 else 1)
    total_count = max(_TOTAL_GENE_COUNT, 2 * int(max_genes))
    return min(int(max_genes), max(_MIN_GENES_PER_CLASS, total_count // class_count))


def _select_extremes(
    statistics: NDArray[np.float64], gene_count: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the indices of the lowest and the highest statistics, `gene_count` in total."""
    gene_count = min(gene_count, len(statistics))
    lowered = _select_highest(-statistics, gene_count // 2)
    remaining = statistics.copy()
    remaining[lowered] = -np.inf
    return lowered, _select_highest(remaining, gene_count - len(lowered))


def _select_highest(values: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """Return indices by descending value; equal values are in index order."""
    candidates = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return candidates[np.argsort(-values[candidates], kind="stable")[:count]]


def _score_reversals(
    genes: GeneEffects,
    effects: NDArray[np.float64],
    lowered: NDArray[np.intp],
    raised: NDArray[np.intp],
    class_index: int,
) -> NDArray[np.float64]:
    """Return lowered x raised: the expected support in the class minus that in the other classes.

    The expectation is over samples and platforms, so it is highest for a wide reversal.
    """
    low_means, high_means = (genes.levels[each] + effects[:, each] for each in (lowered, raised))
    low_variances, high_variances = (
        genes.residual_std[each] ** 2 + PLATFORM_STD**2 for each in (lowered, raised)
    )
    supports = ndtr(
        (high_means[:, None, :] - low_means[:, :, None])
        / np.sqrt(low_variances[:, None] + high_variances)
    )
    return (supports[class_index] - supports.mean(axis=0)) * len(effects) / (len(effects) - 1)


def _match_repeatedly(scores: NDArray[np.float64]) -> list[tuple[int, int]]:
    """Return the distinct pairs of successive maximum-weight matchings.

    Rows and columns are sorted best first. Later matchings cover only the best genes, so a gene's
    number of rules follows its effect.
    """
    costs = -scores
    pairs: list[tuple[int, int]] = []
    for fraction in _MATCHED_FRACTIONS:
        row_count, column_count = (math.ceil(fraction * size) for size in scores.shape)
        rows, columns = linear_sum_assignment(costs[:row_count, :column_count])
        costs[rows, columns] = 2 * scores.size  # exceeds the cost of any unused matching
        pairs += zip(rows.tolist(), columns.tolist(), strict=True)
    return list(dict.fromkeys(pairs))


def extend_rules(
    pairs: list[SelectedRule],
    genes: NDArray[np.intp],
    values: NDArray[Any],
    memberships: NDArray[np.float64],
    rule_length: int,
) -> list[SelectedRule]:
    """Insert genes into each pair greedily, while the rule stays more frequent in its class.

    `values` is samples x the sorted `genes`. A rule takes only genes of its own class's pairs.
    """
    class_count = memberships.shape[1]
    class_averages = (memberships / memberships.sum(axis=0)).T
    rules: dict[tuple[int, ...], SelectedRule] = {}
    for class_index in range(class_count):
        class_pairs = [pair for pair in pairs if pair.class_index == class_index]
        class_genes = np.unique([pair.genes for pair in class_pairs]).astype(np.intp)
        class_values = values[:, np.searchsorted(genes, class_genes)]
        contrast = class_averages[class_index] - class_averages.mean(axis=0)
        contrast *= class_count / (class_count - 1)
        for _, score, pair in class_pairs:
            chain = np.searchsorted(class_genes, pair).tolist()
            while len(chain) < rule_length:
                scores = _score_insertions(class_values, chain, contrast)
                if scores.max() < _NEGLIGIBLE_DIFFERENCE:
                    break
                score = min(1.0, float(scores.max()))
                chain.insert(*divmod(int(scores.argmax()), len(class_genes)))
            ordering = tuple(class_genes[chain].tolist())
            rules.setdefault((class_index, *ordering), SelectedRule(class_index, score, ordering))
    return list(rules.values())


def _score_insertions(
    values: NDArray[Any], chain: list[int], contrast: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return positions x genes: the contrast in support of `chain` with one more gene."""
    holds = (np.diff(values[:, chain], axis=1) > 0).all(axis=1)
    values, contrast = values[holds], contrast[holds]
    bounds = np.pad(values[:, chain], [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf)).T
    return np.array(
        [
            contrast @ ((lower[:, None] < values) & (values < upper[:, None]))
            for lower, upper in pairwise(bounds)
        ]
    )
