import pytest
from click.testing import CliRunner
from scipy import stats

import spm
from spm.cli import main


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    result = CliRunner().invoke(main, ["demo", "-o", str(directory), "--seed", "3"])
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.split()), directory


def format_interval(evaluation, measure):
    return "{:.2f} ({:.2f} to {:.2f})".format(*evaluation.confidence_intervals.loc[measure])


def test_the_printed_scores_equal_the_library_results(demo):
    output, _ = demo
    X, y = spm.datasets.load_breast_grade()
    two_grades = spm.evaluate(spm.SignatureClassifier(), X[y != 2], y[y != 2], cv=5, random_state=3)
    assert f"Balanced accuracy {format_interval(two_grades, 'balanced_accuracy')}, AUC" in output
    recalls = [
        format_interval(spm.evaluate(model, X, y, cv=5, random_state=3), "recall_2")
        for model in (spm.SignatureClassifier(), spm.PatternClassifier())
    ]
    assert f"Recall, grade 2 {' '.join(recalls)}" in output


def test_the_printed_log_rank_test_equals_scipys(demo):
    X, y = spm.datasets.load_breast_grade()
    predicted = spm.SignatureClassifier().fit(X[y != 2], y[y != 2]).predict(X[y == 2])
    clinical = spm.datasets.load_breast_clinical()[y == 2]
    groups = [clinical[predicted == grade] for grade in (1, 3)]
    times = [stats.CensoredData.right_censored(g["days"], ~g["metastasis"]) for g in groups]
    assert f"3-like: {len(groups[1])} tumours, {groups[1]['metastasis'].sum()} with" in demo[0]
    assert f"Log-rank p = {stats.logrank(*times).pvalue:.2g}." in demo[0]


def test_the_output_ends_with_the_path_of_the_report(demo):
    output, directory = demo
    assert output.endswith(str(directory / "report.html"))
    assert "Grade 1 against grade 3" in (directory / "report.html").read_text(encoding="utf-8")
    for name in "signature_heatmap", "pattern_heatmap":
        assert (directory / f"{name}.png").read_bytes().startswith(b"\x89PNG")
