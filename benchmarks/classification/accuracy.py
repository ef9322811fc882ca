"""SignatureClassifier's cross-validated balanced accuracy within cohorts, beside baselines."""

import warnings
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import spm
from benchmarks.baselines.rank_classifiers import compute_ranks
from benchmarks.classification.transfer import (
    BASELINES,
    SIGNATURE,
    append_mean,
    compute_confidence,
)
from benchmarks.harness import BUNDLED, Settings, load_cohort, write_table

COHORTS = (
    BUNDLED,
    "breast_scanb",
    "breast_expo",
    "lung_bhattacharjee",
    "golub",
    "alon",
    "khan",
    "armstrong",
)
FILTERED_GENE_COUNT = 200
FOLD_COUNT = 4


def create_pipelines(use_ranks: bool) -> dict[str, Any]:
    """Return class-balanced models on filtered genes, of values or of within-sample ranks."""
    transformer = FunctionTransformer(compute_ranks) if use_ranks else "passthrough"
    models = {
        "Logistic": LogisticRegression(class_weight="balanced", max_iter=1000),
        "SVM": SVC(class_weight="balanced"),
        "Forest": RandomForestClassifier(class_weight="balanced", random_state=0),
    }
    return {
        name + " on scaled ranks" * use_ranks: make_pipeline(
            transformer, SelectKBest(k=FILTERED_GENE_COUNT), StandardScaler(), model
        )
        for name, model in models.items()
    }


def cross_validate(
    models: dict[str, Any], X: np.ndarray, y: np.ndarray, split_count: int
) -> pd.Series:
    """Return each model's mean balanced accuracy, and the signature's size and confidence."""
    splitter = RepeatedStratifiedKFold(n_splits=FOLD_COUNT, n_repeats=2, random_state=0)
    rows = []
    for train, test in islice(splitter.split(X, y), split_count):
        fitted = {name: clone(model).fit(X[train], y[train]) for name, model in models.items()}
        row = {
            name: balanced_accuracy_score(y[test], model.predict(X[test]))
            for name, model in fitted.items()
        }
        row["Confidence"] = compute_confidence(fitted[SIGNATURE], X[test], y[test])
        rows.append(row | {"Genes": len(fitted[SIGNATURE].genes_)})
    return pd.DataFrame(rows).mean()


def run(settings: Settings) -> None:
    # A constant gene has no F statistic, and one cohort has fewer genes than the filter keeps.
    warnings.filterwarnings("ignore", module=r"sklearn\.feature_selection")
    pipelines = create_pipelines(use_ranks=False) | create_pipelines(use_ranks=True)
    baselines = pipelines | BASELINES
    models = {
        SIGNATURE: spm.SignatureClassifier(),
        "Triples": spm.SignatureClassifier(rule_length=3),
        **baselines,
    }
    rows = {}
    for name in COHORTS[:1] if settings.quick else COHORTS:
        if cohort := load_cohort(settings, name):
            X, y = cohort.get_labelled_samples()
            rows[name] = cross_validate(
                models,
                X.to_numpy(),
                y.to_numpy(),
                split_count=1 if settings.quick else 2 * FOLD_COUNT,
            )
    table = pd.DataFrame(rows).T.rename_axis("Cohort")
    leads = table[list(baselines)].rsub(table[SIGNATURE], axis=0)
    summary = {"Its mean": table[list(baselines)].mean(), "Lead": leads.mean(), "SE": leads.sem()}
    details = append_mean(table[[SIGNATURE, "Confidence", "Triples", "Genes"]])
    write_table(
        settings,
        "accuracy",
        "Cross-validated accuracy of SignatureClassifier",
        f"Mean balanced accuracy in stratified {FOLD_COUNT}-fold cross-validation, repeated twice, "
        "on identical splits and with all gene selection inside them. Logistic regression, the SVM "
        f"and the random forest are class-balanced, and take the {FILTERED_GENE_COUNT} genes with "
        "the highest F statistic, standardized; *on scaled ranks*, each sample is first replaced "
        "by its ranks. The other baselines are those of [transfer.md](transfer.md). The "
        "signature's constants were chosen with these splits in view.",
        "The signature's lead, with its standard error (SE) over cohorts:",
        pd.DataFrame(summary).rename_axis("Compared with"),
        append_mean(table[[SIGNATURE, *pipelines]]),
        append_mean(table[[SIGNATURE, *BASELINES]]),
        "## Calibration, longer rules and size",
        "*Confidence* is the class-balanced mean probability of the prediction, which equals the "
        "accuracy in a calibrated model. *Triples* is the accuracy with `rule_length=3`.",
        details.assign(Genes=details["Genes"].round().astype(int)),
    )
