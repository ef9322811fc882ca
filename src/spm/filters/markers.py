"""Both filters, fold changes, tiers and pathways for each pair of classes."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spm._runtime.progress import Progress
from spm._runtime.tasks import run_tasks
from spm._validation.errors import InputError, InputWarning, Parameter
from spm._validation.messages import format_values
from spm._validation.parameters import check_choice, check_integer
from spm.filters._copies import find_copied_rows
from spm.filters._gene_blocks import GeneValues
from spm.filters._inputs import LabelledMatrix
from spm.filters._significance import compute_fdr, compute_mann_whitney_p_values
from spm.filters._symbols import get_display_symbols, make_symbol_table, parse_symbols
from spm.filters.biomarker import (
    DIRECTIONS,
    REASONS,
    BMIComponents,
    BMIOptions,
    ClassSummaries,
    compute_bmi_components,
    summarize_classes,
)
from spm.filters.enrichment import GeneSets, GeneSetTester
from spm.filters.gain import Gains, compute_information_gain
from spm.filters.marker_tables import ClassPair, Markers
from spm.filters.scale import resolve_scale
from spm.filters.tiering import METHODS, Tiers, assign_bmi_tiers, assign_gain_tiers

MAX_PAIR_COUNT = 10_000
MAX_SCORE_COUNT = 10**8  # pairs x genes: 33 tumour types on 60,000 genes need a third of it


class _TaskInput(NamedTuple):
    """What all scoring tasks share."""

    values: GeneValues
    class_indices: NDArray[np.intp]
    options: BMIOptions
    n_jobs: int | None


class _PairScores(NamedTuple):
    gains: Gains
    components: BMIComponents
    log2_fold_changes: NDArray[np.float64]
    aucs: NDArray[np.float64]
    p_values: NDArray[np.float64]


def find_markers(
    X: Any,
    y: Any,
    *,
    classes: Iterable[Hashable] | None = None,
    reference: Hashable | None = None,
    scale: str = "auto",
    symbols: Any = None,
    gene_sets: GeneSets | None = None,
    n_top: int = 10,
    n_query: int = 100,
    gain_tiers: str = "fraction",
    bmi_tiers: str = "kmeans",
    highest_gain: float | None = None,
    form: str = "paper",
    class_weight: str | None = "auto",
    average: str = "auto",
    layer: str | None = None,
    n_jobs: int | None = None,
) -> Markers:
    """Score and tier the genes with both filters for each pair of classes, and test pathways.

    In each pair the earlier class is the reference, and "up" means higher in the other. Each gene
    also gets a log2 fold change, and the AUC, p-value and FDR of a Mann-Whitney test.

    Parameters
    ----------
    X : array, data frame, sparse matrix or AnnData
        Samples x genes. NaN is a missing value.
    y : labels, or the name of an `obs` column
        Two or more classes. Unlabelled samples, and exact copies of a sample, are dropped.
    classes : list or None
        Compare only these, in this order. The default is all classes, ordered as for the default
        reference of `bmi`; classes of one sample are dropped with a warning.
    reference : label or None
        Compare each other class with this one only, such as normal tissue.
    scale : str
        As in `bmi`. "auto" is resolved once, from the whole matrix.
    symbols : dict, Series or None
        Maps column names to gene symbols, if the columns are probes.
    gene_sets : dict or None
        {name: genes} from `read_gmt`, to test pathways as `enrich` does.
    n_top : int
        The number of each filter's best genes that `top_genes` lists for a pair.
    n_query : int
        The number of best raised genes, and of best lowered genes, that are tested for pathways;
        also the number of best genes that `agreement` compares. Uninformative genes never count.
    gain_tiers : str
        "fraction" or "kmeans"; see `tiers`.
    bmi_tiers : str
        "kmeans", or "fraction" for fractions of the pair's highest score.
    highest_gain : float or None
        The gain of which the fractions are taken. The default is each pair's H(class); Netzer et
        al. use 1.
    form : str
        "paper" or "biomarker", as in `bmi`.
    class_weight : str or None
        "auto", "balanced" or None, as in `bmi`.
    average : str
        "auto", "mean" or "median", as in `bmi`.
    layer : str or None
        The layer to read if `X` is an AnnData.
    n_jobs : int or None
        The number of pairs to score in parallel, through joblib; None is one and -1 is all cores.
    """
    n_top, n_query = check_integer("n_top", n_top), check_integer("n_query", n_query)
    check_choice("gain_tiers", gain_tiers, METHODS)
    check_choice("bmi_tiers", bmi_tiers, METHODS)
    if highest_gain is not None and gain_tiers != "fraction":
        raise InputError(
            t"{Parameter('highest_gain', highest_gain)} applies only to "
            t"{Parameter('gain_tiers', 'fraction')}."
        )
    options = BMIOptions.resolve(form, class_weight, average)
    data = _drop_copies(LabelledMatrix.read(X, y, layer))
    genes = data.make_gene_index()
    pairs = _list_pairs(data, classes, reference)
    values = GeneValues.from_matrix(data.matrix, resolve_scale(data.matrix, scale), scale)
    symbol_table = make_symbol_table(symbols)
    symbol_column = {}
    if symbol_table is not None:
        symbol_column["symbol"] = get_display_symbols(genes, symbol_table)

    thread_count = n_jobs if len(pairs) == 1 else None
    task_input = _TaskInput(values, data.class_indices, options, thread_count)
    all_scores = run_tasks(_score_pair, task_input, pairs, n_jobs, "Class pairs", "pair")
    if gene_sets is not None:
        is_variable = _find_variable_genes(all_scores)
        background = parse_symbols(genes[is_variable], symbol_table, "the columns of X")
        tester = GeneSetTester(gene_sets, background.distinct)
        background_indices = np.full(len(genes), -1)
        background_indices[is_variable] = background.indices

    results = {}
    with Progress("Tiers and pathways", len(pairs), "pair") as progress:
        for pair, scores in zip(pairs, all_scores, strict=True):
            tiers = {
                "information_gain": assign_gain_tiers(
                    scores.gains, genes, gain_tiers, highest_gain
                ),
                "bmi": assign_bmi_tiers(scores.components.bmi, genes, bmi_tiers),
            }
            result = _make_class_pair(data, pair, scores, tiers, symbol_column)
            if gene_sets is not None:
                _add_pathways(result, tester, background_indices, n_top, n_query)
            results[result.reference, result.comparison] = result
            progress.show(len(results))
    return Markers(results, values.scale, n_top, n_query)


def _drop_copies(data: LabelledMatrix) -> LabelledMatrix:
    if not (rows := find_copied_rows(data.matrix, data.class_indices)):
        return data
    samples = data.matrix.samples
    names = format_values(rows if samples is None else [samples[row] for row in rows])
    message = f"Samples {names} are exact copies of earlier samples and are left out."
    warnings.warn(InputWarning(message), stacklevel=3)
    class_indices = data.class_indices.copy()
    class_indices[rows] = -1
    return replace(data, class_indices=class_indices)


def _list_pairs(
    data: LabelledMatrix, classes: Iterable[Hashable] | None, reference: Hashable
) -> list[tuple[int, int]]:
    if isinstance(classes, str):
        raise InputError(t"{Parameter('classes', classes)} must be a list of classes.")
    reference_indices = [] if reference is None else [data.find_class(reference, "reference")]
    if classes is None:
        indices = data.class_order
        singletons = data.find_singleton_classes(indices)
        if 0 < len(singletons) <= len(indices) - 2 and set(singletons).isdisjoint(
            reference_indices
        ):
            labels = format_values(data.classes[singletons])
            warnings.warn(f"Classes of one sample are dropped: {labels}.", stacklevel=3)
            indices = [index for index in indices if index not in singletons]
    else:
        indices = [data.find_class(label, "classes") for label in classes]
    indices = list(dict.fromkeys(reference_indices + indices))
    data.require_two_samples(indices)
    if len(indices) < 2:
        raise InputError(
            t"{Parameter('classes')} must name at least two of {format_values(data.classes)}."
        )
    pair_count = len(indices) - 1 if reference_indices else len(indices) * (len(indices) - 1) // 2
    gene_count = data.matrix.shape[1]
    if pair_count > MAX_PAIR_COUNT or pair_count * gene_count > MAX_SCORE_COUNT:
        raise InputError(
            t"{pair_count:,} pairs of classes on {gene_count:,} genes exceed the limit of "
            t"{MAX_PAIR_COUNT:,} pairs and {MAX_SCORE_COUNT:,} scores. Pass {Parameter('classes')} "
            t"or {Parameter('reference')}."
        )
    if reference_indices:
        return [(indices[0], index) for index in indices[1:]]
    return list(combinations(indices, 2))


def _score_pair(task_input: _TaskInput, pair: tuple[int, int]) -> _PairScores:
    values, class_indices, options, n_jobs = task_input
    pair_labels = np.select([class_indices == index for index in pair], [0, 1], -1)
    [summaries] = summarize_classes(
        values, [pair_labels], options, n_jobs, with_rank_statistics=True
    )
    assert summaries.rank_statistics is not None
    u_statistics, tie_terms = summaries.rank_statistics.T
    reference_sizes, comparison_sizes = summaries.reference["size"], summaries.comparison["size"]
    pair_counts = reference_sizes * comparison_sizes
    return _PairScores(
        compute_information_gain(values, pair_labels, n_jobs),
        compute_bmi_components(summaries, options),
        _compute_log2_fold_changes(summaries, options.average),
        u_statistics / np.where(pair_counts > 0, pair_counts, np.nan),
        compute_mann_whitney_p_values(u_statistics, tie_terms, reference_sizes, comparison_sizes),
    )


def _find_variable_genes(all_scores: list[_PairScores]) -> NDArray[np.bool_]:
    """Only these can be markers. In a pathway test's background, the others inflate enrichment."""
    constant_code = REASONS.index("constant gene")
    masks = [
        (scores.components.reason != constant_code) & ~np.isnan(scores.p_values)
        for scores in all_scores
    ]
    is_variable = np.any(masks, axis=0)
    return is_variable if is_variable.any() else ~is_variable  # a background cannot be empty


@np.errstate(all="ignore")
def _compute_log2_fold_changes(summaries: ClassSummaries, average: str) -> NDArray[np.float64]:
    """An average of exactly 0 is replaced, so that a gene that is off in one class has a value.

    The replacement is half of the gene's lowest positive value, over the size of the larger class.
    """
    reference, comparison, _ = summaries
    min_positive = np.minimum(reference["min_positive"], comparison["min_positive"])
    replacements = 0.5 * min_positive / np.maximum(reference["size"], comparison["size"])
    reference_logs, comparison_logs = (
        np.log2(np.where(summary[average] == 0, replacements, summary[average]))
        for summary in (reference, comparison)
    )
    differences = comparison_logs - reference_logs
    return np.where(np.isfinite(differences), differences, np.nan)


def _make_class_pair(
    data: LabelledMatrix,
    pair: tuple[int, int],
    scores: _PairScores,
    tiers: dict[str, Tiers],
    symbol_column: dict[str, Any],
) -> ClassPair:
    columns = {
        **symbol_column,
        "information_gain": tiers["information_gain"].scores,
        "gain_tier": tiers["information_gain"].labels,
        "bmi": tiers["bmi"].scores,
        "bmi_tier": tiers["bmi"].labels,
        **scores.components.to_columns(),
        "log2_fold_change": scores.log2_fold_changes,
        "auc": scores.aucs,
        "p_value": scores.p_values,
        "fdr": compute_fdr(scores.p_values),
    }
    reference, comparison = pair
    class_sizes = data.class_sizes.tolist()
    return ClassPair(
        data.classes.item(reference),
        data.classes.item(comparison),
        sizes=(class_sizes[reference], class_sizes[comparison]),
        scores=pd.DataFrame(columns, tiers["bmi"].scores.index, copy=False),
        tiers=tiers,
    )


def _add_pathways(
    pair: ClassPair,
    tester: GeneSetTester,
    background_indices: NDArray[np.intp],
    n_top: int,
    n_query: int,
) -> None:
    directions = pair.scores["direction"].array
    for filter_name in pair.tiers:
        best_columns = pair.best(filter_name)
        pair.pathways[filter_name] = tester.test_query(background_indices[best_columns[:n_query]])
        tables = pair.directional_pathways[filter_name] = {}
        for direction in DIRECTIONS:
            columns = best_columns[directions[best_columns] == direction][:n_query]
            tables[direction] = tester.test_query(background_indices[columns])
        sets_by_gene = pair.gene_pathways[filter_name] = {}
        ranks_by_direction: dict[Any, dict[Hashable, int]] = {}
        for column in best_columns[:n_top]:
            if (direction := directions[column]) not in ranks_by_direction:
                names = pair._get_pathway_table(filter_name, direction).index.tolist()
                ranks_by_direction[direction] = dict(zip(names, range(len(names)), strict=True))
            sets = tester.get_containing_sets(background_indices[column])
            sets.sort(key=ranks_by_direction[direction].__getitem__)
            sets_by_gene[pair.scores.index[column]] = tuple(sets)
