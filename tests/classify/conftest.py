import numpy as np
import pandas as pd
import pytest

import spm


@pytest.fixture(scope="session")
def make_cohort():
    """Genes at distinct levels; each class raises four and lowers four of its own."""

    def make(sizes=(30, 30), n_genes=30, seed=0, effect=1.5):
        levels = np.random.default_rng(99).normal(8, 1.5, n_genes)
        codes = np.repeat(np.arange(len(sizes)), sizes)
        values = levels + np.random.default_rng(seed).normal(0, 0.7, (len(codes), n_genes))
        for code in range(len(sizes)):
            values[codes == code, 8 * code : 8 * code + 8] += effect * np.resize([1, -1], 8)
        ids = [f"s{row}" for row in range(len(codes))]
        X = pd.DataFrame(values, ids, [f"g{gene}" for gene in range(n_genes)])
        return X, pd.Series(np.array(list("abcdefgh"), object)[codes], ids)

    return make


@pytest.fixture(params=["pattern", "signature"])
def model(request):
    if request.param == "pattern":
        return spm.PatternClassifier(group_size=12, n_patterns=30)
    return spm.SignatureClassifier()


@pytest.fixture
def fitted(model, make_cohort):
    return model.fit(*make_cohort((25, 20, 15)))


@pytest.fixture
def new(make_cohort):
    """Samples that `fitted` was not trained on."""
    return make_cohort((10, 10, 10), seed=1)[0]
