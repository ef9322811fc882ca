"""Measures how much a model's patterns depend on its training samples."""

from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spm import PatternClassifier
from spm._runtime.tasks import run_tasks
from spm._validation.errors import InputError, Parameter
from spm._validation.matrix import check_matrix
from spm._validation.parameters import check_integer
from spm.classify._genes import LabelSelectedGenes, get_platform_columns
from spm.evaluation._common_patterns import Draw, count_common_patterns, find_shared_groups
from spm.evaluation._fitting import Experiment, Seed, create_random_state, draw_seeds
from spm.evaluation._pipelines import FittedPipeline
from spm.evaluation._samples import Rows, Samples
from spm.evaluation._splits import MAX_DEFAULT_TRAINING_SIZE, sample_training_rows

type _Pattern = tuple[frozenset[Hashable], ...]


class _Fit(NamedTuple):
    """What one draw learned. Only `PatternClassifier` has `settings` and `groups`."""

    patterns: list[set[_Pattern]]  # by class
    settings: tuple[float, float, int | None] | None = None  # gap, min_support, max_length
    groups: list[dict[Hashable, int]] | None = None
    transformed: Any = None  # the classifier's input values; None if there is no transformer


def stability(
    model: Any,
    X: Any,
    y: Any,
    sizes: Iterable[int] | None = None,
    n_draws: int = 20,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    *,
    layer: str | None = None,
) -> pd.DataFrame:
    """Count the patterns that a model finds in every random draw of training samples.

    For each training size, a clone of `model` is fitted on each of `n_draws` draws.

    Parameters
    ----------
    model : estimator
        A `PatternClassifier` or `SignatureClassifier`, or a Pipeline that ends in one.
    X : array, data frame, sparse matrix or AnnData
        Samples x genes.
    y : array-like or str
        The labels, or the name of an `obs` column if `X` is an AnnData.
    sizes : list of int, optional
        The numbers of training samples per class, each below the size of the smallest class. The
        default is the multiples of 5 or 10, up to 80.
    n_draws : int
        The number of draws of each size.
    random_state : int, Generator, RandomState or None
        Seeds the draws, and each step of `model` that has no seed.
    n_jobs : int, optional
        The number of concurrent fits. It does not affect the result.
    layer : str, optional
        The layer of an AnnData to use.

    Returns
    -------
    DataFrame
        A row per `n_train` and `class`. `frequent` counts the patterns that are frequent in every
        draw (missing for `SignatureClassifier`), `kept` those that every draw's model contains, and
        `genes` the genes that every draw's model uses. `kept_overlap` and `gene_overlap` are the
        mean fraction of one draw's patterns, or genes, that another draw also has.
    """
    samples = Samples.from_input(model, X, y, layer)
    if samples.outcome is not None:
        raise ValueError("stability requires class labels, and y is a survival outcome.")
    experiment = Experiment(model, samples)
    n_draws = check_integer("n_draws", n_draws, 2)
    rng = create_random_state(random_state)
    class_rows = samples.get_class_rows()
    rows = []
    for size in _check_sizes(sizes, samples):
        class_sizes = [size] * len(class_rows)
        draws = [sample_training_rows(class_rows, class_sizes, rng) for _ in range(n_draws)]
        tasks = list(zip(draws, draw_seeds(rng, n_draws), strict=True))
        fits = run_tasks(_fit_draw, experiment, tasks, n_jobs, f"Draws of {size}", "draw")
        n_frequent = _count_frequent(samples, draws, fits, n_jobs, f"Common to draws of {size}")
        for code, name in enumerate(samples.classes.tolist()):
            patterns = [fit.patterns[code] for fit in fits]
            genes = [set(chain(*chain(*draw_patterns))) for draw_patterns in patterns]
            overlaps = *_compute_overlap(patterns), *_compute_overlap(genes)
            rows.append((size, name, n_frequent[code], *overlaps))
    columns = ["n_train", "class", "frequent", "kept", "kept_overlap", "genes", "gene_overlap"]
    return pd.DataFrame(rows, columns=columns).astype({"frequent": "Int64"})


def _check_sizes(sizes: Any, samples: Samples) -> list[int]:
    min_class_size = int(samples.check_class_sizes().min())
    if sizes is None:
        step = 5 if min_class_size <= 45 else 10
        stop = min(min_class_size, MAX_DEFAULT_TRAINING_SIZE + 1)
        return list(range(step, stop, step)) or [min_class_size - 1]
    sizes = sorted({check_integer("sizes", x) for x in (sizes if np.iterable(sizes) else [sizes])})
    if not sizes:
        raise ValueError("sizes is empty. Pass at least one size, or None for the default.")
    if sizes[-1] >= min_class_size:
        raise InputError(
            t"{Parameter('sizes', sizes)} must be below {min_class_size}, the size of the smallest "
            t"class; otherwise all draws of that class are equal."
        )
    return sizes


def _fit_draw(experiment: Experiment, task: tuple[Rows, int]) -> _Fit:
    samples, (rows, seed) = experiment.samples, task
    with experiment.apply_config():
        pipeline = FittedPipeline.from_model(experiment.fit(rows, samples.get_targets(rows), seed))
        transformed = pipeline.transform(samples.take(rows))
    classifier = pipeline.estimator
    if not pipeline.has_rules:
        raise ValueError(
            f"stability compares patterns, and {type(classifier).__name__} has none. Use "
            "PatternClassifier or SignatureClassifier, or a Pipeline that ends in one."
        )
    rename = pipeline.get_gene_mapping(samples.matrix or samples.X, transformed)
    if rename is None:
        raise ValueError(
            "A step of the pipeline loses the genes' names, so draws cannot be compared. Give it "
            "get_feature_names_out; for a FunctionTransformer, feature_names_out='one-to-one'."
        )
    patterns = [
        {tuple(frozenset(map(rename, itemset)) for itemset in p.itemsets) for p in class_patterns}
        for class_patterns in (classifier.patterns_[name] for name in samples.classes.tolist())
    ]
    # A model from refit_on_best selects its genes within fit, so its gene groups are not known.
    selects_genes = isinstance(classifier.platform_genes, LabelSelectedGenes)
    if not isinstance(classifier, PatternClassifier) or selects_genes:
        return _Fit(patterns)
    matrix = check_matrix(transformed, accept_sparse=True)
    columns = get_platform_columns(matrix, classifier.platform_genes).tolist()
    group_size, names = classifier.group_size or len(columns), matrix.items
    groups = [
        {rename(names[column]): column for column in columns[start : start + group_size]}
        for start in range(0, len(columns), group_size)
    ]
    settings = classifier.gap, classifier.min_support, classifier.max_length
    return _Fit(patterns, settings, groups, matrix.values if pipeline.transformers else None)


def _count_frequent(
    samples: Samples, draws: list[Rows], fits: list[_Fit], n_jobs: int | None, label: str
) -> list[int | None]:
    """By class. None unless all draws have the same settings, which a search may not choose."""
    codes = range(len(samples.classes))
    settings = fits[0].settings
    if settings is None or any(fit.settings != settings for fit in fits):
        return [None for _ in codes]
    class_draws: list[list[Draw]] = [[] for _ in codes]
    uses_input = any(fit.transformed is None for fit in fits)
    input_values = (samples.matrix or check_matrix(samples.X)).values if uses_input else None
    for rows, fit in zip(draws, fits, strict=True):
        values, value_rows = input_values, rows
        if fit.transformed is not None:
            values, value_rows = fit.transformed, np.arange(len(rows))
        assert fit.groups is not None
        for code in codes:
            class_rows = value_rows[samples.codes[rows] == code]
            class_draws[code].append(Draw(values, class_rows, fit.groups))
    shared_groups = find_shared_groups(class_draws[0])
    tasks = [(code, *group) for group in shared_groups.items() for code in codes]
    counts = run_tasks(_count_group, (class_draws, settings), tasks, n_jobs, label, "group")
    return [sum(counts[code :: len(codes)]) for code in codes]


def _count_group(shared: tuple[list[list[Draw]], Any], task: tuple[int, Any, int]) -> int:
    class_draws, (gap, min_support, max_length) = shared
    code, group_indices, n_genes = task
    max_length = min(n_genes, max_length or n_genes)
    return count_common_patterns(class_draws[code], group_indices, gap, min_support, max_length)


def _compute_overlap(sets: list[set[Any]]) -> tuple[int, float]:
    """Return the size of the intersection, and the mean fraction of one set that is in another."""
    counts = np.array(list(Counter(chain(*sets)).values()), int)
    if not len(counts):
        return 0, np.nan
    overlap = (counts * (counts - 1)).sum() / counts.sum() / (len(sets) - 1)
    return int((counts == len(sets)).sum()), overlap
