"""The scripts in examples/ produce the right values."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import spm

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    plt.switch_backend("Agg")
    yield run
    plt.close("all")


def test_every_example_has_a_test():
    assert {path.name for path in EXAMPLES.glob("*.py")} == {"grade2.py", "marker_genes.py"}


def test_grade_2_is_split_into_groups_with_different_survival(run_example, capsys, tmp_path):
    variables = run_example("grade2.py")
    analysis, calls = variables["analysis"], variables["calls"]["call"]
    assert analysis.groups[["n_samples", "n_events"]].sum().tolist() == [83, 23]
    assert analysis.groups["n_samples"].min() >= 15
    assert analysis.hazard_ratios.loc["3-like vs 1-like", "hazard_ratio"] > 1
    groups = spm.datasets.load_breast_clinical().loc[calls.index].groupby(calls)
    times = [stats.CensoredData.right_censored(x["days"], ~x["metastasis"]) for _, x in groups]
    expected = f"Log-rank test: p = {stats.logrank(*times).pvalue:.2g} (83 samples"
    assert expected in capsys.readouterr().out
    assert expected in (tmp_path / "grade2.html").read_text(encoding="utf-8")
    assert plt.imread(tmp_path / "grade2.png").std() > 0


def test_marker_genes_of_the_bundled_cohort(run_example, capsys, tmp_path):
    run_example("marker_genes.py")
    assert re.search(r"1 \(30\), 2 \(83\), 3 \(83\)", capsys.readouterr().out)
    scores = pd.read_csv(tmp_path / "marker-genes/scores.tsv", sep="\t")
    assert len(scores) == 3 * 76
    assert (tmp_path / "marker-genes/report.html").read_text("utf-8").count("<img") == 6


def test_marker_genes_finds_a_planted_gene_and_its_pathway(run_example, tmp_path):
    values = np.random.default_rng(0).normal(8, 0.5, (40, 20))
    values[:3, 10:] += 4
    samples = [f"s{index}" for index in range(20)]
    pd.DataFrame(values, [f"G{index}" for index in range(40)], samples).to_csv(tmp_path / "x.csv")
    labels = pd.DataFrame({"sample": samples, "type": np.repeat(["normal", "tumour"], 10)})
    labels.to_csv(tmp_path / "y.csv", index=False)
    sets = {"planted": range(5), "other": range(10, 30)}
    lines = ["\t".join([name, "-", *(f"G{x}" for x in genes)]) for name, genes in sets.items()]
    (tmp_path / "sets.gmt").write_text("\n".join(lines))
    run_example("marker_genes.py", "x.csv", "y.csv", "--label", "type", "--gmt", "sets.gmt")
    top_genes = pd.read_csv(tmp_path / "marker-genes/top_genes.tsv", sep="\t")
    best = top_genes.query("filter == 'information_gain' and rank <= 3")
    assert set(best["gene"]) == {"G0", "G1", "G2"}
    assert best["information_gain"].tolist() == [1, 1, 1]
    assert set(best["direction"]) == {"up"}
    assert pd.read_csv(tmp_path / "marker-genes/pathways.tsv", sep="\t")["gene_set"][0] == "planted"
