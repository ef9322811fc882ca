"""What both scores must do with any matrix."""

import _thread
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import spm
from spm.filters import _gene_blocks

pytestmark = [
    pytest.mark.parametrize("score", [spm.information_gain, spm.bmi]),
    pytest.mark.filterwarnings("ignore:X contains read counts"),
]


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    y = np.arange(50) % 2
    return rng.poisson(rng.uniform(0, 150, (2, 4000))[y]).astype(float), y


def make_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "convert",
    [
        make_read_only,
        np.asfortranarray,
        lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.int16),
        lambda X: X.astype(">f8"),
    ],
)
def test_memory_layouts_give_equal_scores(score, counts, convert):
    X, y = counts
    assert_array_equal(score(convert(X), y), score(X, y))


def test_input_is_not_modified(score, counts):
    X = np.asfortranarray(np.log2(counts[0] + 1))
    before = X.copy()
    score(X, np.sort(counts[1]))
    assert_array_equal(X, before)


def test_scores_are_independent_of_the_thread_count(score, counts):
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(lambda n_jobs: score(*counts, n_jobs=n_jobs), [None, 2, 3, -1]))
    for other in actual[1:]:
        assert_array_equal(other, actual[0])


def test_labels_are_joined_by_id_and_unlabelled_samples_left_out(score, cohort):
    X, y = cohort
    with pytest.warns(UserWarning, match="10 of 38 samples have no label"):
        actual = score(X, y.replace("C", "NA").iloc[::-1])
    assert actual.index.tolist() == X.columns.tolist()
    assert_array_equal(actual, score(X.to_numpy()[:28], y.tolist()[:28]))


def test_invalid_matrices_name_the_gene(score, cohort):
    X, y = cohort[0], cohort[1] == "A"
    with pytest.raises(ValueError, match="repeat: 'G1'"):
        score(X.rename(columns={"G2": "G1"}), y)
    X.loc["s3", "G7"] = np.inf
    with pytest.raises(ValueError, match="'G7' is infinite in sample 's3'"):
        score(X, y)


def test_one_class_raises_and_no_genes_does_not(score):
    with pytest.raises(ValueError, match="one class only, 'a'"):
        score([[1], [2]], ["a", "a"])
    assert score(np.empty((4, 0)), [0, 0, 1, 1]).shape == (0,)


def test_extra_memory_is_below_one_copy_and_does_not_grow(score):
    X, y = np.random.default_rng(0).normal(8, 1, (177, 4000)), np.arange(177) % 2
    subset = X[:, :5]
    tracemalloc.start()
    try:
        score(X, y)
        before, peak = tracemalloc.get_traced_memory()
        for _ in range(50):
            score(subset, y)
        after = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert after - before < 50_000


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_ctrl_c_stops_the_work(score, n_jobs, monkeypatch):
    recorded = []

    def interrupt_once(self, done):
        if not recorded:
            _thread.interrupt_main()
        recorded.append(done)

    monkeypatch.setattr(_gene_blocks.Progress, "show", interrupt_once)
    X = np.broadcast_to(np.random.default_rng(0).normal(8, 1, (177, 1)), (177, 400_000))
    with pytest.raises(KeyboardInterrupt):
        score(X, np.arange(177) % 2, n_jobs=n_jobs)
    assert max(recorded, default=0) < X.shape[1]
