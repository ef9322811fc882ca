import io
import json
from pathlib import Path

import pandas as pd
import pytest

import spm

OLD = "old.tsv -s old.csv -l type -j 1"
NO_FIGURES = "--figures none"


def read_table(path_or_text):
    source = io.StringIO(path_or_text) if "\n" in path_or_text else path_or_text
    return pd.read_csv(source, sep="\t")


def test_inspect(run):
    Path("events.csv").write_text("user,date,page\nu,2024-01-31,a\nu,2024-02-01,a\n")
    Path("probes.tsv").write_text("probe\tsymbol\n1_at\tA\n2_at\t---\n")
    Path("sets.gmt").write_text("one\t\tA\tB\n")
    output = " ".join(
        run("inspect old.tsv old.csv clicks.txt events.csv probes.tsv sets.gmt").stdout.split()
    )
    for fact in [
        "24 samples x 9 genes",
        "Scale log2",
        "Missing none",
        "gene symbols: 'G0'",
        "type '=high' (8), 'low' (8), 'mid' (8)",
        "2 sequences of 3 distinct items",
        "2 events of 1 sample",
        "1 probe of no gene",
        "1 gene set",
    ]:
        assert fact in output


@pytest.mark.parametrize(
    "options",
    [
        "--rounds 2 --seed 7",
        f"-c pattern --filter gain --n-genes 5 --folds 2 --groups Patient {NO_FIGURES}",
    ],
)
def test_evaluate(run, options):
    assert "Balanced accuracy 1.000" in run(f"evaluate {OLD} {options} -o out").stdout
    assert read_table("out/per_class.tsv")["class"].tolist() == ["'=high", "low", "mid"]
    record = json.loads(Path("out/run.json").read_text())
    assert (record["spm"], record["seed"]) == (spm.__version__, 7 if "seed" in options else 0)
    assert record["parameters"]["label"] == "type"
    assert sorted([*record["outputs"], "run.json"]) == sorted(p.name for p in Path("out").iterdir())
    assert Path("out/roc_curves.png").exists() == (NO_FIGURES not in options)


@pytest.mark.parametrize("options", ["", "-c pattern --group-size 0 --filter bmi --n-genes 6"])
def test_train_then_predict(run, options):
    run(f"train {OLD} {options} {NO_FIGURES} -o model")
    printed = run("predict model new.tsv")
    expected = spm.load_model("model/model.json").calls(spm.read_expression("new.tsv"))
    assert read_table(printed.stdout)["call"].str.lstrip("'").tolist() == expected["call"].tolist()
    assert "Predictions for 24 samples" in printed.stderr
    scored = run(
        f"predict model/model.json new.tsv -s new.csv -l type --explain {NO_FIGURES} -o out"
    )
    assert "Balanced accuracy 1.000 on validation data" in scored.stdout
    assert {"call", "label", "coverage"} <= set(read_table("out/calls.tsv"))
    assert len(read_table("out/drift.tsv")) * 24 == len(read_table("out/explanations.tsv"))
    assert "on training data" in run(f"predict model {OLD}").stderr


def test_predict_includes_unlabelled_samples_and_rejects_z_scores(run):
    run(f"train {OLD} --figures svg -o model")
    assert "training" in Path("model/rule_heatmap.svg").read_text().lower()
    Path("few.csv").write_text("sample,type\nnew0,low\nnew2,mid\n")
    assert read_table(run("predict model new.tsv -s few.csv").stdout)["call"].count() == 24
    X = spm.read_expression("new.tsv")
    spm.write_table(((X - X.mean()) / X.std()).T, "z.tsv")
    assert "--no-check-centring" in run("predict model z.tsv", 1).stderr
    assert len(read_table(run("predict model z.tsv --no-check-centring").stdout)) == 24


def test_predict_says_why_no_sample_has_a_prediction(run):
    run(f"train {OLD} {NO_FIGURES} -o model")
    X = spm.read_expression("new.tsv")
    spm.write_table(X.add_suffix("_at").T, "probes.tsv")
    spm.write_table(X, "transposed.tsv")
    spm.write_table(X[["G0"]].T, "few.tsv")
    assert "Try --annotation" in run("predict model probes.tsv", 1).stderr
    assert "Try --genes-in columns" in run("predict model transposed.tsv", 1).stderr
    assert "Train again with --genes" in run("predict model few.tsv", 1).stderr


def test_markers(run):
    Path("sets.gmt").write_text("both\t\tG0\tG1\tG2\tG3\tG4\nrest\t\tG4\tG5\tG6\tG7\tG8\n")
    run(f"markers {OLD} --classes low,=high --gene-sets sets.gmt -o out")
    scores = read_table("out/scores.tsv").set_index("gene")
    assert scores.index[scores["information_gain"] == 1].sort_values().tolist() == ["G0", "G1"]
    assert scores.loc["G1", "bmi"] > 0 > scores.loc["G0", "bmi"]
    figure_names = sorted(path.name for path in Path("out").glob("*.png"))
    assert figure_names == ["scores__high_vs_low.png", "volcano__high_vs_low.png"]
    assert Path("out/pathways.tsv").exists()


@pytest.mark.parametrize("command", ["evaluate --rounds 2", "markers"])
def test_a_scheduler_gives_the_local_result(run, command):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=1, processes=False, **options) as cluster:
        remote = run(f"{command} {OLD} -j -1 --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks > 0
    assert remote.stdout == run(f"{command} {OLD}").stdout


def test_the_pattern_classifier_keeps_its_work_limit(run):
    run(f"train {OLD} -c pattern --figures none -o model")
    assert spm.load_model("model/model.json").work_limit == spm.PatternClassifier().work_limit


def test_training_samples_are_known_in_any_file(run):
    Path("half.csv").write_text("".join(Path("old.csv").read_text().splitlines(True)[:13]))
    run("train old.tsv -s half.csv -l type --figures none -o model")
    scored = run(f"predict model {OLD}").stderr
    assert "trained on 12 of these 24 samples" in scored
    assert "on training data" in scored
    Path("rest.csv").write_text("sample,type\nold0,low\nold2,mid\n")
    assert "on validation data" in run("predict model old.tsv -s rest.csv").stderr


def test_groups_are_joined_as_labels_are(run):
    line = "evaluate old.tsv -s {} -l type --groups patient --rounds 2 -j 1"
    Path("upper.csv").write_text(Path("old.csv").read_text().replace("old", "OLD"))
    assert run(line.format("upper.csv")).stdout == run(line.format("old.csv")).stdout


def test_a_copied_model_file_recognizes_its_training_samples(run):
    run(f"train {OLD} {NO_FIGURES} -o model")
    Path("model/model.json").copy("copy.json")
    assert "on training data" in run(f"predict copy.json {OLD}").stderr


def test_train_names_a_model_at_chance(run):
    assert (
        "not significantly better than chance"
        not in run(f"train {OLD} {NO_FIGURES} -o model").stdout
    )
    samples = pd.read_csv("old.csv")
    samples.assign(type=samples["type"].sample(frac=1, random_state=0).values).to_csv(
        "old.csv", index=False
    )
    assert (
        "not significantly better than chance" in run(f"train {OLD} {NO_FIGURES} -o model").stdout
    )


def test_unknown_labels_do_not_block_predictions_and_can_be_mapped(run):
    run(f"train {OLD} --classes low,mid {NO_FIGURES} -o model")
    Path("new.csv").write_text(Path("new.csv").read_text().replace("low", "L").replace("mid", "M"))
    line = "predict model new.tsv -s new.csv -l type"
    unscored = run(line)
    assert read_table(unscored.stdout)["call"].count() == 24
    assert "--map" in unscored.stderr
    assert "Balanced accuracy 1.000" in run(f"{line} --map L=low,M=mid").stderr


def test_two_models_are_compared(run):
    run(f"train {OLD} {NO_FIGURES} -o model")
    run(f"predict model new.tsv -s new.csv -l type --compare model {NO_FIGURES} -o out")
    assert read_table("out/comparison.tsv").loc[0, ["difference", "p_value"]].tolist() == [0, 1]


def test_evaluate_with_permutations(run):
    run(f"evaluate {OLD} --folds 2 --permutations 9 {NO_FIGURES} -o out")
    summary = pd.read_csv("out/summary.tsv", sep="\t", index_col=0)
    assert summary.loc["p_value", "value"] == pytest.approx(0.1)
