"""Trains and validates a model in each round of a resampling design."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from spm._runtime.tasks import run_tasks
from spm._validation.matrix import resolve_annotation
from spm._validation.messages import format_values
from spm._validation.parameters import check_integer
from spm.evaluation._calls import parse_calls
from spm.evaluation._design import Design
from spm.evaluation._fitting import Experiment, Seed, create_random_state, draw_seeds
from spm.evaluation._pipelines import FittedPipeline
from spm.evaluation._result import Evaluation, Round, RuleGenes
from spm.evaluation._result_base import Protocol
from spm.evaluation._samples import Rows, Samples
from spm.evaluation._splits import Split
from spm.evaluation._survival_result import SurvivalEvaluation, SurvivalRound


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    n_train: int | Mapping[Any, int] | None = None,
    n_rounds: int = 50,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    *,
    cv: Any = None,
    groups: Any = None,
    cohorts: Any = None,
    n_permutations: int = 0,
    layer: str | None = None,
) -> Evaluation | SurvivalEvaluation:
    """Estimate a model's performance on samples that it was not trained on.

    By default, each round fits a clone of `model` on `n_train` random samples of every class and
    validates on the rest. Put gene selection in a `Pipeline`, so that it is repeated in each round.
    Duplicate samples are detected and never validate each other. A sample without a prediction
    counts as an error.

    Parameters
    ----------
    model : estimator
        A scikit-learn classifier, Pipeline or parameter search, or a `SurvivalSignature`. It is
        not modified.
    X : array, data frame, sparse matrix or AnnData
        Samples x genes, or any input that the model's first step accepts.
    y : array-like, data frame or str
        The labels, or a survival outcome with time and event columns. A pandas object is joined
        by sample id. Unlabelled samples are dropped, with a warning. If `X` is an AnnData, `y`,
        `groups` and `cohorts` may name columns of `obs`.
    n_train : int or dict, optional
        The number of training samples per class, or ``{class: number}``. The default is two-thirds
        of the smallest class, at most 80. A survival model trains on two-thirds of the samples.
    n_rounds : int
        The number of hold-out rounds. It does not apply to `cv` or to leave-one-cohort-out.
    random_state : int, Generator, RandomState or None
        Seeds the splits, the permutations, and each step of `model` that has no seed.
    n_jobs : int, optional
        The number of concurrent rounds. It does not affect the result.
    cv : int, splitter or list, optional
        Replaces the hold-out rounds with a number of stratified, shuffled folds, a scikit-learn
        splitter, or (train, test) pairs of row numbers.
    groups : array-like or str, optional
        The patient of each sample. No patient is on both sides of a split.
    cohorts : array-like or str, optional
        The cohort of each sample. Each cohort is left out in turn, unless `cv` or `n_train` is
        given. It is also passed to the model's `fit`, if that has a `cohorts` parameter.
    n_permutations : int
        Repeats the whole evaluation on this many permutations of the labels, for `p_value`.
    layer : str, optional
        The layer of an AnnData to use.

    Returns
    -------
    Evaluation or SurvivalEvaluation

    Examples
    --------
    >>> import spm
    >>> from sklearn.dummy import DummyClassifier
    >>> X, y = spm.datasets.load_breast_grade()
    >>> round(spm.evaluate(DummyClassifier(), X, y, n_rounds=5).balanced_accuracy, 3)
    0.333
    """
    n_permutations = check_integer("n_permutations", n_permutations, 0)
    rng = create_random_state(random_state)
    samples = Samples.from_input(model, X, y, layer)
    groups = resolve_annotation(X, groups, "groups")
    design = Design(
        samples, n_train, n_rounds, cv, groups, resolve_annotation(X, cohorts, "cohorts")
    )
    cohort_names = design.cohorts and design.cohorts.classes[design.cohorts.codes]
    experiment = Experiment(model, samples, design.groups, cohort_names)
    splits = design.generate_splits(samples, rng)
    design.warn_about_splits(splits)
    tasks = list(zip(splits, draw_seeds(rng, len(splits)), strict=True))
    rounds = run_tasks(_run_task, experiment, tasks, n_jobs, "Evaluating", "round")
    seeds = draw_seeds(rng, n_permutations)
    shared = experiment, design
    scores = run_tasks(_run_permutation, shared, seeds, n_jobs, "Permuting") if seeds else []
    protocol = Protocol(
        label_name=samples.label_name,
        description=design.describe(splits),
        model=" ".join(repr(model).split()),
        groups=design.groups,
        cohorts=design.cohorts,
        leaves_out_cohorts=design.leaves_out_cohorts,
        permutation_scores=np.array(scores),
    )
    return _build_result(samples, rounds, protocol)


def _build_result(
    samples: Samples, rounds: list[Any], protocol: Protocol
) -> Evaluation | SurvivalEvaluation:
    if samples.outcome is not None:
        return SurvivalEvaluation(samples.outcome, samples.ids, rounds, protocol)
    return Evaluation(samples.classes, samples.codes, samples.ids, rounds, protocol)


def _run_task(experiment: Experiment, task: tuple[Split, int]) -> Round | SurvivalRound:
    return _run_round(experiment, experiment.samples, *task)


def _run_permutation(shared: tuple[Experiment, Design], seed: int) -> float:
    experiment, design = shared
    rng = RandomState(seed)
    samples = design.permute_labels(rng)
    splits = design.generate_splits(samples, rng)
    tasks = zip(splits, draw_seeds(rng, len(splits)), strict=True)
    rounds = [_run_round(experiment, samples, *task) for task in tasks]
    return _build_result(samples, rounds, Protocol())._score


def _run_round(
    experiment: Experiment, samples: Samples, split: Split, seed: int
) -> Round | SurvivalRound:
    train, test = split
    with experiment.apply_config():
        model = experiment.fit(train, samples.get_targets(train), seed)
        pipeline, X = FittedPipeline.from_model(model), samples.take(test)
        if samples.outcome is not None:
            return SurvivalRound(test, _predict_risks(model, pipeline, X), len(train))
        code_of = {name: code for code, name in enumerate(samples.classes.tolist())}
        ties = genes = None
        if pipeline.has_rules:
            X = pipeline.transform(X)
            calls = parse_calls(pipeline.estimator.calls(X))
            predictions, ties, tables = calls.predictions, calls.ties, calls.get_score_tables()
            genes = _get_rule_genes(samples, pipeline, X, code_of)
        else:
            predictions, tables = model.predict(X), _compute_score_tables(model, pipeline, X)
    codes = _encode_classes(predictions, code_of)
    for name, table in tables.items():
        # A class without training samples has no score.
        tables[name] = np.full((len(test), len(code_of)), np.nan)
        tables[name][:, _encode_classes(model.classes_, code_of)] = table
    return Round(test, codes, ties=ties, n_train=len(train), genes=genes, **tables)


def _predict_risks(model: Any, pipeline: FittedPipeline, X: Any) -> NDArray[np.float64]:
    if not pipeline.has_rules:
        return np.asarray(model.predict(X), float)
    calls = pipeline.estimator.calls(pipeline.transform(X))
    return calls["risk_score"].to_numpy(float, na_value=np.nan)


def _encode_classes(labels: Any, code_of: dict[Hashable, int]) -> Rows:
    try:
        return np.array(
            [-1 if x is None else code_of[x] for x in np.ravel(labels).tolist()], np.intp
        )
    except KeyError as error:
        raise ValueError(
            f"The model predicted {error}, which is not among the classes "
            f"{format_values(code_of)}. Only classifiers can be evaluated on class labels."
        ) from None


def _compute_score_tables(model: Any, pipeline: FittedPipeline, X: Any) -> dict[str, Any]:
    """The score fields of a `Round`, for a scikit-learn classifier."""
    tables = {}
    if not hasattr(model, "classes_"):
        return {}
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X), float)
        if scores.ndim == 1:
            tables["scores"] = np.column_stack([-scores, scores])
        elif getattr(pipeline.estimator, "decision_function_shape", None) != "ovo":
            tables["scores"] = scores
    if hasattr(model, "predict_proba"):
        tables["probabilities"] = np.asarray(model.predict_proba(X), float)
        tables.setdefault("scores", tables["probabilities"])
    if tables:
        tables["ranking_scores"] = tables.get("probabilities", tables["scores"])
    return tables


def _get_rule_genes(
    samples: Samples, pipeline: FittedPipeline, X: Any, code_of: dict[Hashable, int]
) -> RuleGenes:
    rename = pipeline.get_gene_mapping(samples.matrix or samples.X, X)
    by_class: list[list[Hashable]] = [[] for _ in code_of]
    for name, genes in pipeline.estimator.class_genes_.items():
        by_class[code_of[name]] = [rename(gene) if rename else gene for gene in genes.tolist()]
    return RuleGenes(by_class, has_names=rename is not None)
