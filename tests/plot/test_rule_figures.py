import itertools

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.colors import to_rgb
from scipy import sparse
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline

import spm
from spm import plot
from spm.plot._canvas import get_color
from spm.plot._rule_text import format_rule

X, y = spm.datasets.load_breast_grade()


@pytest.fixture(scope="module", params=["PatternClassifier", "SignatureClassifier"])
def model(request):
    options = {"group_size": 20} if request.param == "PatternClassifier" else {}
    return getattr(spm, request.param)(**options).fit(X, y)


def get_texts(labels):
    return [label.get_text() for label in labels]


def test_rule_text():
    assert format_rule("(UBE2C)(CRY2)") == "UBE2C < CRY2"
    assert format_rule(r'(A "(x)")("a \"b\"")') == '{A, (x)} < a "b"'
    text = format_rule("".join(f"(GENE{index})" for index in range(30)))
    assert text.startswith("GENE0 < GENE1") and text.endswith("GENE29") and len(text) <= 80


def test_heatmap_rows_match_the_support_in_each_class(model):
    ax = plot.new_axis()
    assert plot.rule_heatmap(model, X, y[::-1], data="training", n_rules=2, ax=ax) is ax
    assert get_texts(ax.get_xticklabels()) == ["1 (n = 30)", "2 (n = 83)", "3 (n = 83)"]
    assert "training data" in ax.get_title()
    assert ax.get_xlabel() == "Samples, by grade"
    rules = model.rules()
    rules = rules.set_index(["class", rules["rule"].map(format_rule)])
    keys = zip([1, 1, 2, 2, 3, 3], get_texts(ax.get_yticklabels())[1:], strict=True)
    for pixels, (grade, text) in zip(ax.images[0].get_array(), keys, strict=True):
        holds = (pixels == to_rgb(get_color(grade - 1))).all(axis=1)
        supports = [block.mean() for block in np.split(holds, [30, 113])]
        expected = rules.loc[(grade, text), ["support_1", "support_2", "support_3"]]
        assert supports == pytest.approx(expected.tolist())


def test_prediction_track_matches_the_confusion_matrix(model):
    track = plot.rule_heatmap(model, X, y, data="training").images[1].get_array()[0]
    actual = [
        [(block == to_rgb(get_color(code))).all(axis=1).sum() for code in range(3)]
        for block in np.split(track, [30, 113])
    ]
    assert actual == pd.crosstab(y, model.predict(X)).to_numpy().tolist()


def test_heatmap_includes_samples_without_a_prediction_or_label(model):
    incomplete = X.iloc[:20].copy()
    incomplete.iloc[0] = np.nan
    ax = plot.rule_heatmap(model, incomplete, data="validation")
    assert get_texts(ax.get_xticklabels())[-1] == "no call (n = 1)"
    assert "a gene is missing" in get_texts(ax.get_legend().get_texts())
    labels = ["3.0"] * 15 + ["other"] * 3 + [None] * 2
    ax = plot.rule_heatmap(model, incomplete, labels, data="validation")
    assert get_texts(ax.get_xticklabels()) == ["3 (n = 15)", "other (n = 3)", "no label (n = 2)"]
    with pytest.raises(ValueError, match="'tumour_001' has no prediction to explain"):
        plot.explanation(model, incomplete, "tumour_001", data="validation")


def test_heatmap_of_ten_classes_has_distinct_colors_and_separate_labels():
    generator = np.random.default_rng(0)
    labels = np.repeat(range(10), [60, 4, 4, 20, 20, 6, 20, 20, 4, 4])
    values = generator.normal(8, 2, (10, 60))[labels] + generator.normal(0, 1, (len(labels), 60))
    signature = spm.SignatureClassifier(max_genes=10).fit(values, labels)
    ax = plot.rule_heatmap(signature, values, labels, data="training")
    ax.figure.draw_without_rendering()
    assert len({patch.get_facecolor() for patch in ax.get_legend().get_patches()}) == 11
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert not any(upper.overlaps(lower) for upper, lower in itertools.pairwise(boxes))
    assert ax.get_legend().get_window_extent().x0 >= ax.get_window_extent().x1


@pytest.mark.parametrize("n_rules", [1, 6, 60])
def test_explanation_sums_to_the_margin(model, n_rules):
    sample = "tumour_005"
    ax = plot.explanation(model, X, sample, data="validation", n_rules=n_rules)
    second, first = np.sort(model.class_scores(X.loc[[sample]])[0])[-2:]
    omitted = [float(text.split()[0]) for text in get_texts(ax.texts) if text.endswith("in total")]
    total = sum(omitted) + sum(bar.get_width() for bar in ax.patches)
    assert total == pytest.approx(first - second, abs=0.005 * np.abs(omitted).sum() + 1e-12)
    assert len(ax.patches) <= n_rules + 2
    assert ax.get_title().split("\n")[0].endswith(f" {model.predict(X.loc[[sample]])[0]}")


def test_a_sparse_anndata_gives_the_figures_of_a_data_frame(model):
    cohort = anndata.AnnData(X.iloc[:, ::-1])
    cohort.X = sparse.csr_matrix(cohort.X)
    for draw in [
        lambda data: plot.explanation(model, data, "tumour_005", data="training"),
        lambda data: plot.rule_heatmap(model, data, y, data="training"),
        lambda data: plot.gene_pair(data, y, list(X.columns[:2])),
    ]:
        actual, expected = draw(cohort), draw(X)
        assert actual.get_title() == expected.get_title()
        assert get_texts(actual.get_yticklabels()) == get_texts(expected.get_yticklabels())


def test_training_samples_are_never_titled_as_validation_data(model):
    noise = np.random.default_rng(0).normal(0, 1, X[:20].shape)
    new_samples = (X[:20] + noise).add_prefix("new_", axis=0)
    mixed = pd.concat([X[:1], new_samples])
    for ax, expected in [
        (plot.rule_heatmap(model, mixed, data="validation"), "training data"),
        (plot.rule_heatmap(model, new_samples, data="validation"), "validation data"),
        (plot.explanation(model, mixed, mixed.index[0], data="validation"), "training data"),
        (plot.explanation(model, mixed, mixed.index[1], data="validation"), "validation data"),
    ]:
        assert expected in ax.get_title()


def test_survival_figures_follow_the_risk_score():
    outcome = spm.datasets.load_breast_clinical()[["days", "metastasis"]]
    signature = spm.SurvivalSignature().fit(X, outcome)
    risks = signature.predict(X)
    ax = plot.rule_heatmap(signature, X, outcome, data="training")
    holds = ax.images[0].get_array()[0, :, 0] < 0.5
    expected = signature.firing(X).to_numpy()[np.argsort(risks, kind="stable"), 0] == 1
    assert holds.tolist() == expected.tolist()
    assert get_texts(ax.get_xticklabels())[0].startswith("low risk")
    ax = plot.explanation(signature, X, X.index[0], data="training", n_rules=10_000)
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(risks[0])


def test_a_pipeline_that_renumbers_genes_shows_their_names():
    pipeline = make_pipeline(SelectKBest(k=20), spm.SignatureClassifier()).fit(X, y)
    ax = plot.rule_heatmap(pipeline, X, y, data="training")
    genes = {gene for text in get_texts(ax.get_yticklabels())[1:] for gene in text.split(" < ")}
    assert genes <= set(pipeline[0].get_feature_names_out())


def test_arrays_are_accepted():
    values = X.to_numpy()
    pipeline = make_pipeline(spm.InformationGainFilter(20), spm.SignatureClassifier())
    pipeline.fit(values, y)
    assert plot.rule_heatmap(pipeline, values, y, data="training").images
    assert "Why 4 is" in plot.explanation(pipeline, values, 4, data="training").get_title()
    assert plot.gene_pair(values, y, pipeline).collections


@pytest.mark.parametrize("genes", [("a", "B"), "(a)(b)"])
def test_gene_pair_reports_the_fraction_in_which_the_rule_holds(genes):
    values = pl.DataFrame({"b": [2.0, 2, 2, 2, None], "a": [1.0, 2, 3, 1, 1]})
    ax = plot.gene_pair(values, pl.Series("status", list("xxyyy")), genes)
    assert [points.get_offsets().tolist() for points in ax.collections] == [
        [[1, 2], [2, 2]],
        [[3, 2], [1, 2]],
    ]
    assert get_texts(ax.get_legend().get_texts())[0] == "x (n = 2): holds in 50%"
    assert (ax.get_xlabel(), ax.get_legend().get_title().get_text()) == ("a", "status")
    assert ax.get_xlim() == ax.get_ylim()


def test_names_remain_literal_text():
    name = r"_$\bad{$"
    renamed = X.iloc[:, :12].add_prefix(name).add_prefix(name, axis=0)
    labels = pd.Series((name + y.astype(str)).to_numpy(), renamed.index, name=name)
    signature = spm.SignatureClassifier(max_genes=4).fit(renamed, labels)
    for ax in (
        plot.rule_heatmap(signature, renamed, labels, data="training"),
        plot.explanation(signature, renamed, renamed.index[0], data="training"),
        plot.gene_pair(renamed, labels, signature),
    ):
        assert name in plot.render_svg(ax)


def test_invalid_arguments_are_named(model):
    for draw, message in (
        (lambda: plot.rule_heatmap(model, X, data="test"), "'training'.* 'validation'"),
        (lambda: plot.rule_heatmap(spm.PatternClassifier(), X, data="training"), "fitted"),
        (lambda: plot.explanation(model, X, "nobody", data="training"), "'nobody' is not in X"),
        (lambda: plot.gene_pair(X, y, ["absent", X.columns[0]]), "contains 'absent'"),
        (lambda: plot.gene_pair(X, y, "ab"), "must be two genes"),
    ):
        with pytest.raises(ValueError, match=message):
            draw()


def test_figures_read_the_layer_of_the_model_and_an_obs_column():
    adata = anndata.AnnData(
        obs=y.to_frame(), var=pd.DataFrame(index=X.columns), layers={"log": X.to_numpy()}
    )
    model = spm.SignatureClassifier(10, layer="log").fit(adata, "grade")
    for draw in (
        lambda X, y: plot.rule_heatmap(model, X, y, data="training").images[0].get_array(),
        lambda X, y: plot.gene_pair(X, y, model).collections[0].get_offsets(),
        lambda X, y: plot.explanation(model, X, "tumour_002", data="training").get_xlim(),
    ):
        assert np.array_equal(draw(adata, "grade"), draw(X, y))
