"""The breast cohorts as the experiments of Fabrègue et al. (2011) use them."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.pipeline import make_pipeline

import spm
from benchmarks.harness import BUNDLED, Cohort, Settings, load_cohort

GENE_COUNT = 128


@dataclass(frozen=True)
class Task:
    """A cohort, its grades, and a description of its genes."""

    name: str
    genes: str
    X: np.ndarray  # scikit-learn checks a frame column by column, in every round
    y: pd.Series

    def wrap_model(self, classifier: Any) -> Any:
        """Prepend a gene filter if there are more genes than in Fabrègue et al. (2011).

        SignatureClassifier selects its own genes from the whole matrix.
        """
        if self.X.shape[1] <= GENE_COUNT or isinstance(classifier, spm.SignatureClassifier):
            return classifier
        return make_pipeline(SelectKBest(f_classif, k=GENE_COUNT), classifier)

    def select_grades(self, *grades: int) -> Task:
        rows = self.y.isin(grades).to_numpy()
        return Task(self.name, self.genes, self.X[rows], self.y[rows])


def load_tasks(settings: Settings, pooled: bool = False) -> list[Task]:
    """Return the available cohorts and, with `pooled`, the two larger ones combined."""
    # A gene that is constant in a small draw has no F statistic, and is not selected.
    warnings.filterwarnings("ignore", module=r"sklearn\.feature_selection")
    X, y = load_cohort(settings, BUNDLED).get_labelled_samples()
    tasks = [Task(BUNDLED, "its 76 probes", X.to_numpy(), y)]
    if settings.quick:
        return tasks
    expo, scanb = (load_cohort(settings, name) for name in ("breast_expo", "breast_scanb"))
    selection = f"{GENE_COUNT} selected by F statistic in each round"
    if expo and (path := settings.find_data("gene_sets/ggi_128_probes.tsv")):
        X, y = expo.get_labelled_samples()
        X = X.loc[:, X.columns.isin(pd.read_csv(path, sep="\t")["probe"])].to_numpy()
        tasks.append(Task(expo.name, f"the {X.shape[1]} Genomic Grade Index probes it has", X, y))
    if scanb:
        X, y = scanb.get_labelled_samples()
        tasks.append(Task(scanb.name, f"of {X.shape[1]:,} genes, {selection}", X.to_numpy(), y))
    if pooled and expo and scanb:
        matrices, grades = zip(collapse_to_symbols(expo), collapse_to_symbols(scanb), strict=True)
        X = pd.concat(matrices, join="inner").to_numpy()
        genes = (
            f"breast_expo and breast_scanb, unadjusted; of {X.shape[1]} shared genes, {selection}"
        )
        tasks.append(Task("pooled", genes, X, pd.concat(grades)))
    return tasks


def collapse_to_symbols(cohort: Cohort) -> tuple[pd.DataFrame, pd.Series]:
    """Return the labelled samples, with each gene's highest probe in each sample."""
    X, y = cohort.get_labelled_samples()
    return X.T.groupby(cohort.symbols).max().T, y


def describe_tasks(tasks: list[Task]) -> list[dict[str, Any]]:
    """Return a table of the cohorts."""
    return [
        {
            "Cohort": task.name,
            "Grades 1 / 2 / 3": " / ".join(map(str, task.y.value_counts().sort_index())),
            "Genes": task.genes,
        }
        for task in tasks
    ]
