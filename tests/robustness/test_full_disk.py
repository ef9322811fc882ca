"""When the disk fills during a save, the error is raised and the old file is unchanged."""

from contextlib import contextmanager

import pytest
from robustness.entry_points import from_expression, get_fitted_estimator, make_cohort

import spm

resource = pytest.importorskip("resource")


@contextmanager
def limit_file_size(n_bytes):
    """Writes past this size fail with an OSError, as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def mine_patterns():
    return spm.mine(from_expression(make_cohort()[0]), 0.2)


def save_model(path):
    spm.save_model(get_fitted_estimator(spm.PatternClassifier, True), path)


def save_table(path):
    spm.write_table(mine_patterns().to_frame(), path)


def save_figure(path):
    spm.plot.save_figure(spm.plot.ranked_scores(spm.tiers(spm.bmi(*make_cohort()))).figure, path)


SAVES = {
    "model.json": save_model,
    "patterns.tsv": lambda path: spm.write_patterns(mine_patterns(), path),
    "patterns.txt.gz": lambda path: spm.write_patterns(mine_patterns(), path, format="spmf"),
    "table.csv": save_table,
    "table.tsv.gz": save_table,
    "table.xlsx": save_table,
    "figure.png": save_figure,
}


@pytest.mark.parametrize(("name", "save"), SAVES.items(), ids=SAVES)
def test_a_failed_save_leaves_the_old_file_and_no_other(name, save, tmp_path):
    path = tmp_path / name
    save(path)
    size = path.stat().st_size
    path.write_bytes(b"the old file")
    for size_limit in 0, size * 9 // 10:
        with pytest.raises(OSError), limit_file_size(size_limit):
            save(path)
        assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {
            name: b"the old file"
        }
