"""The inputs of the mining benchmarks: gene groups, real databases and generated ones."""

import gzip
import math
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pandas as pd
from sklearn.feature_selection import f_classif

from benchmarks.baselines.miners import RunResult, Task
from benchmarks.harness import BUNDLED, Settings, load_cohort

REFERENCE = "reference case"
# For closed and maximal patterns of a text, clicks, and baskets with itemsets. MSNBC's count is
# three times its usual one, at which SPMF times out and so cannot verify the result.
CONDENSED_MIN_COUNTS = {"LEVIATHAN": 117, "MSNBC": 954, "OnlineRetail": 439}
TOP_K = 1000


def load_reference_matrix(n_genes: int = 42) -> pd.DataFrame:
    """Return the first 80 grade-3 tumours and the first `n_genes` probes of the bundled cohort."""
    X, y = load_cohort(Settings(), BUNDLED).get_labelled_samples()
    return X[y == 3].iloc[:80, :n_genes]


def select_grade_genes(X: pd.DataFrame, y: pd.Series, n_genes: int = 128) -> pd.DataFrame:
    """Return the `n_genes` columns with the highest F statistic, in their order in `X`."""
    scores = np.nan_to_num(f_classif(X, y)[0])
    return X.iloc[:, np.sort(np.argsort(-scores, kind="stable")[:n_genes])]


def create_expression_task(X: pd.DataFrame, min_support: float) -> Task:
    """Convert a matrix to sequences at gap 0. Baselines use their modes for the reference case."""
    sequences = [
        [(np.flatnonzero(row == value) + 1).tolist() for value in np.unique(row)]
        for row in X.to_numpy()
    ]
    return Task(REFERENCE, sequences, math.ceil(Fraction(str(min_support)) * len(X)))


def load_database_tasks(settings: Settings) -> list[tuple[Task, RunResult]]:
    """Return each real database at its threshold, with SPMF's recorded result."""
    expected_path = settings.find_data("expected/sequence_counts.tsv")
    if expected_path is None:
        return []
    table = pd.read_csv(expected_path, sep="\t")
    tasks = []
    for row in (table.nsmallest(1, "sum_of_counts") if settings.quick else table).itertuples():
        with gzip.open(settings.data / f"sequences/{row.database}.txt.gz", "rt") as lines:
            sequences = [
                [tuple(map(int, itemset.split())) for itemset in line.split("-1")[:-1]]
                for line in lines
            ]
        expected = RunResult("SPMF", n_patterns=row.patterns, count_sum=row.sum_of_counts)
        tasks.append((Task(row.database, sequences, row.min_count), expected))
    return tasks


def create_condensed_tasks(settings: Settings) -> list[Task]:
    """Return closed, maximal and top-k tasks on the reference case and on three databases."""
    reference = load_reference_matrix()
    tasks = [create_expression_task(reference, 0.95 if settings.quick else 0.4)]
    if not settings.quick:
        tasks += [
            replace(task, min_count=CONDENSED_MIN_COUNTS[task.name])
            for task, _ in load_database_tasks(settings)
            if task.name in CONDENSED_MIN_COUNTS
        ]
    queries = [{"kind": "closed"}, {"kind": "maximal"}, {"min_count": 1, "top_k": TOP_K}]
    tasks = [replace(task, **query) for query in queries for task in tasks]
    if not settings.quick:  # SPMF needs a higher support to finish, and so to verify the result
        tasks.append(replace(create_expression_task(reference, 0.7), kind="maximal"))
    return sorted(tasks, key=lambda task: task.goal)


def generate_events(n_sequences: int, itemsets: bool = False, seed: int = 0) -> pd.DataFrame:
    """Generate clicks: ten per sequence on average, over 1,000 pages with Zipf popularity.

    With `itemsets`, a third of the clicks have the same time as the previous one.
    """
    rng = np.random.default_rng(seed)
    samples = np.repeat(np.arange(n_sequences), rng.geometric(0.1, n_sequences))
    popularity = 1 / np.arange(2, 1002)
    items = 1 + rng.choice(1000, len(samples), p=popularity / popularity.sum())
    times = np.cumsum(rng.random(len(samples)) >= (1 / 3 if itemsets else 0))
    events = pd.DataFrame({"sample": samples, "time": times, "item": items})
    return events.drop_duplicates(ignore_index=True)


def convert_to_sequences(events: pd.DataFrame) -> list[list[list[int]]]:
    """Convert sorted events to lists of itemsets."""
    samples, times, items = events.to_numpy().T
    itemset_starts = np.flatnonzero(np.diff(samples, prepend=-1) | np.diff(times, prepend=-1))
    sequence_starts = np.flatnonzero(np.diff(samples[itemset_starts], prepend=-1))
    return _split_list(_split_list(items.tolist(), itemset_starts), sequence_starts)


def _split_list(values: list, starts: np.ndarray) -> list[list]:
    return [values[start:end] for start, end in pairwise([*starts.tolist(), len(values)])]
