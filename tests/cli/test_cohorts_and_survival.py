import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spm

QUICK = "--figures none -j 1"
BOTH = f"old.tsv new.tsv -s old.csv -s new.csv -l type {QUICK}"
OUTCOME = "--time months --event died"


@pytest.fixture
def survival_cohort(run):
    """A cohort in which a high G0 and a low G1 mean an early event."""
    generator = np.random.default_rng(0)
    risk = generator.normal(size=120)
    X = pd.DataFrame(generator.normal(8, 0.5, (120, 20)) + np.linspace(0, 6, 20)).add_prefix("G")
    X["G0"] += 3 + 2 * risk
    X["G1"] += 3 - 2 * risk
    samples = pd.DataFrame(
        {
            "months": generator.exponential(20 * np.exp(-1.5 * risk)),
            "died": generator.random(120) < 0.8,
            "age": generator.integers(30, 80, 120),
            "type": np.where(risk > 0, "aggressive", "indolent"),
        }
    )
    spm.write_table(X.rename(index="s{}".format).T, "survival.tsv")
    spm.write_table(samples.rename(index="s{}".format).rename_axis("sample"), "survival.csv")
    return "survival.tsv -s survival.csv"


def read_table(path):
    return pd.read_csv(path, sep="\t", index_col=0)


def test_each_matrix_is_a_held_out_cohort(run):
    run(f"evaluate {BOTH} -o out")
    assert read_table("out/per_cohort.tsv")["balanced_accuracy"].to_dict() == {"new": 1, "old": 1}


def test_cohorts_are_joined_across_spellings_of_genes_and_equal_sample_ids(run):
    for name in "new.tsv", "new.csv":
        Path(name).write_text(Path(name).read_text().replace("new", "old").replace("G", "g"))
    assert "48 samples x 9 genes" in run(f"train {BOTH} -o model").stdout


def test_classes_confounded_with_cohorts_are_an_error(run):
    Path("old.csv").write_text("sample,type\n" + "".join(f"old{i},a\n" for i in range(24)))
    Path("new.csv").write_text("sample,type\n" + "".join(f"new{i},b\n" for i in range(24)))
    assert "confounded" in run(f"train {BOTH} -o model", 1).stderr


def test_a_reference_restricts_the_model_to_its_genes(run):
    spm.write_table(spm.read_expression("new.tsv").drop(columns="G8").T, "reference.tsv")
    run(f"train old.tsv -s old.csv -l type --reference reference.tsv {QUICK} -o model")
    assert "G8" not in spm.load_model("model/model.json").genes_
    assert "reference.tsv" in json.loads(Path("model/run.json").read_text())["inputs"]


def test_train_and_predict_survival(run, survival_cohort):
    assert "C-index" in run(f"train {survival_cohort} {OUTCOME} {QUICK} -o model").stdout
    assert json.loads(Path("model/run.json").read_text())["parameters"]["time"] == "months"
    run(f"predict model {survival_cohort} {OUTCOME} --covariates age {QUICK} -o out")
    X, fields = spm.read_cohort("survival.tsv", "survival.csv", fields=["months", "died", "age"])
    model = spm.load_model("model/model.json")
    assert read_table("out/calls.tsv")["risk_score"].tolist() == pytest.approx(model.predict(X))
    expected = spm.analyze_survival(model.calls(X), fields[["months", "died"]], fields[["age"]])
    actual = read_table("out/hazard_ratios.tsv")["hazard_ratio"]
    assert actual.tolist() == pytest.approx(expected.hazard_ratios["hazard_ratio"].tolist())
    assert actual.iloc[0] > 1
    assert read_table("out/drift.tsv")["outside"].tolist() == model.drift(X)["outside"].tolist()


def test_evaluate_survival(run, survival_cohort):
    run(f"evaluate {survival_cohort} {OUTCOME} --folds 3 {QUICK} -o out")
    X, outcome = spm.read_cohort("survival.tsv", "survival.csv", fields=["months", "died"])
    expected = spm.evaluate(spm.SurvivalSignature(), X, outcome, cv=3, random_state=0)
    actual = read_table("out/confidence_intervals.tsv").loc["c_index"]
    assert actual["estimate"] == pytest.approx(expected.c_index)
    assert actual["lower"] > 0.5


def test_class_predictions_get_a_survival_analysis(run, survival_cohort):
    run(f"train {survival_cohort} -l type {QUICK} -o model")
    run(f"predict model {survival_cohort} {OUTCOME} --figures svg -o out")
    assert read_table("out/survival_groups.tsv")["n_samples"].sum() == 120
    assert Path("out/kaplan_meier.svg").exists()


def test_each_cohort_names_its_own_outcome_fields(run, survival_cohort):
    X, fields = spm.read_cohort("survival.tsv", "survival.csv", fields=["months", "died"])
    spm.write_table(X.iloc[:60].T, "first.tsv")
    spm.write_table(X.iloc[60:].T, "second.tsv")
    spm.write_table(fields.set_axis(["os_time", "os_event"], axis=1), "renamed.csv")
    command = f"evaluate first.tsv second.tsv -s survival.csv {OUTCOME} {QUICK}"
    actual = run(f"{command} -s renamed.csv --time os_time --event os_event").stdout
    assert actual == run(command).stdout


def test_cohorts_that_name_classes_differently_are_pointed_to_map(run):
    Path("new.csv").write_text("sample,type\n" + "".join(f"new{i},{i % 3}\n" for i in range(24)))
    assert "--map" in run(f"train {BOTH} -o model", 1).stderr
    run(f"train {BOTH} --map 0=low,2=mid -o model")


def test_a_reference_has_its_own_gene_axis(run):
    for name in "old", "new":
        spm.write_table(spm.read_expression(f"{name}.tsv"), f"{name}_rows.tsv")
    options = f"-s old.csv -l type {QUICK} -o model"
    run(f"train old_rows.tsv --genes-in columns --reference new.tsv {options}")
    command = f"train old.tsv --reference new_rows.tsv {options}"
    assert "Set --reference-genes-in" in run(command, 1).stderr
    run(f"{command} --reference-genes-in columns")


@pytest.mark.parametrize("transform", [lambda counts: counts, np.log1p])
def test_markers_normalizes_counts_before_selecting_genes(run, transform):
    generator = np.random.default_rng(0)
    depths = pd.Series([1, 3] * 20, name="depth").add_prefix("s")
    means = np.outer(depths, generator.lognormal(4, 1, 300))
    counts = pd.DataFrame(generator.poisson(means), depths.index).add_prefix("G")
    spm.write_table(transform(counts).T, "counts.tsv")
    spm.write_table(depths.rename_axis("sample"), "depths.csv")
    Path("panel.txt").write_text("".join(f"G{index}\n" for index in range(10)))
    run(f"markers counts.tsv -s depths.csv --genes panel.txt {QUICK} -o out")
    fold_changes = read_table("out/scores.tsv")["log2_fold_change"]
    assert len(fold_changes) == 10
    assert fold_changes.abs().max() < 0.5
