import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def cohort():
    """Log2 values of three classes. Genes 0-2 are raised in A, 3-5 in B and 6-8 in C."""
    rng = np.random.default_rng(0)
    y = np.repeat(["A", "B", "C"], [16, 12, 10])
    X = rng.normal(8, 0.5, (len(y), 40))
    for start, name in zip((0, 3, 6), "ABC", strict=True):
        X[y == name, start : start + 3] += 4
    samples = [f"s{i}" for i in range(len(y))]
    return pd.DataFrame(X, samples, [f"G{i}" for i in range(40)]), pd.Series(y, samples)


@pytest.fixture(scope="session")
def lung(data_dir):
    directory = data_dir / "cohorts" / "lung_bhattacharjee"
    X = pd.read_csv(directory / "expression.tsv.gz", sep="\t", index_col=0).T
    return X, pd.read_csv(directory / "samples.tsv", sep="\t", index_col=0)["label"]
