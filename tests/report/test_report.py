import base64
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline

import spm

GENE = "<script>document.title='injected'</script>"
CLASS = "<img src=x onerror=alert(1)>"


class Page(HTMLParser):
    """The elements and the visible text of an HTML document."""

    def __init__(self, source):
        super().__init__()
        self.elements, self._texts = [], []
        self.feed(re.sub("<style>.*?</style>", "", source, flags=re.DOTALL))
        self.text = " ".join(" ".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self._texts.append(data)

    def get_attributes(self, name):
        return [attributes[name] for _, attributes in self.elements if name in attributes]


@pytest.fixture(scope="module")
def cohort():
    X, y = spm.datasets.load_breast_grade()
    X, y = X[y != 2], y[y != 2].map({1: "low", 3: CLASS})
    best_gene = spm.SignatureClassifier(max_genes=10).fit(X[::2], y).gene_ranking_.index[0]
    return X.rename(columns={best_gene: GENE}), y


@pytest.fixture(scope="module")
def model(cohort):
    X, y = cohort
    return spm.SignatureClassifier(max_genes=10).fit(X[::2], y)


@pytest.fixture(scope="module")
def full_report(cohort, model, tmp_path_factory):
    X, y = cohort[0][1::2], cohort[1]
    clinical = spm.datasets.load_breast_clinical()
    calls = model.calls(X)
    survival = spm.analyze_survival(calls, clinical[["days", "metastasis"]], clinical["age"])
    comparison = spm.compare_predictions(calls, calls["call"].to_numpy()[::-1], y)
    results = {
        "Prediction": [calls, spm.score_calls(calls, y), comparison, survival, model, GENE, None],
        GENE: spm.find_markers(X, y, gene_sets={CLASS: list(X.columns[:30])}),
    }
    path = tmp_path_factory.mktemp("report") / "report.html"
    spm.write_report(results, path, X=X, y=y, title=GENE, notes=[GENE], parameters={GENE: CLASS})
    return path


@pytest.fixture
def render_page(tmp_path):
    def render(result, **options):
        spm.write_report(result, tmp_path / "report.html", **{"figures": {}} | options)
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return render


def test_user_text_is_escaped_and_nothing_is_loaded(full_report):
    page = Page(full_report.read_text(encoding="utf-8"))
    assert not {tag for tag, _ in page.elements} & {"script", "link", "iframe", "object", "svg"}
    assert page.get_attributes("onerror") == []
    assert page.get_attributes("href") == ["#notes"]
    assert len(page.get_attributes("src")) >= 6
    for uri in page.get_attributes("src"):
        assert uri.startswith("data:image/svg+xml;base64,")
        assert b"<script" not in base64.b64decode(uri.partition(",")[2])
    assert re.search(rf"{re.escape(GENE)} < |< {re.escape(GENE)}", page.text)


def test_chromium_shows_the_names_as_text_and_decodes_every_figure(full_report, tmp_path):
    names = ("chromium", "chromium-browser", "google-chrome")
    if (browser := next(filter(None, map(shutil.which, names)), None)) is None:
        pytest.skip("Chromium is not installed")
    # The report forbids scripts, so a parent page reads its state.
    parent = tmp_path / "parent.html"
    parent.write_text(
        f"""<iframe src="{full_report.as_uri()}" width="1100" onload="
        const page = this.contentDocument, root = page.documentElement;
        document.body.textContent = [
            page.title === page.querySelector('h1').innerText && page.title,
            page.scripts.length,
            [...page.images].every(image => image.naturalWidth > 100),
            root.scrollWidth <= root.clientWidth,
        ].join('|')"></iframe>"""
    )
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    options += ["--allow-file-access-from-files", "--host-resolver-rules=MAP * ~NOTFOUND"]
    options += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", parent.as_uri()]
    process = subprocess.run([browser, *options], capture_output=True, text=True, timeout=120)
    assert Page(process.stdout).text == f"{GENE}|0|true|true", process.stderr


def test_an_evaluation_has_its_interval_and_method(cohort, render_page):
    result = spm.evaluate(spm.SignatureClassifier(max_genes=10), *cohort, cv=3, n_permutations=2)
    text = render_page(result, notes=["2 genes were dropped."], parameters={"seed": 7}).text
    estimate, lower, upper = result.confidence_intervals.loc["balanced_accuracy"]
    for expected in (
        f"Balanced accuracy {estimate:.3f} 95% CI {lower:.3f} to {upper:.3f}",
        "SignatureClassifier(max_genes=10) was evaluated on 113 samples by stratified 3-fold",
        "p = 0.33",
        "2 genes were dropped.",
        "seed 7",
        f"spm {spm.__version__}",
        f"NumPy {np.__version__}",
    ):
        assert expected in text


def test_predictions_have_coverage_drift_and_abstentions(cohort, model, render_page):
    X = cohort[0][1::2].copy()
    X.iloc[:2] = np.nan
    calls = model.calls(X)
    text = render_page([pl.from_pandas(calls.reset_index()), model], X=X).text
    assert "54 of 56 samples have a prediction" in text
    assert "median 100%, lowest 0%" in text
    assert calls["reason"].iloc[0] in text
    assert f"Drift: {model.drift(X)['outside'].sum()} of {len(model.rules())} rules" in text
    assert X.index[-1] in text


def test_a_survival_model_has_its_c_index_and_absent_genes(cohort, render_page):
    X, outcome = cohort[0], spm.datasets.load_breast_clinical()[["days", "metastasis"]]
    model = spm.SurvivalSignature().fit(X[::2], outcome)
    result = spm.evaluate(model, X, outcome, cv=3)
    X = X[1::2].drop(columns=model.genes_[0])
    text = render_page([result, model.calls(X), model], X=X).text
    assert f"C-index {result.c_index:.3f} 95% CI" in text
    assert f"that this cohort lacks: {model.genes_[0]}." in text


def test_training_data_is_not_titled_validation(cohort, model, render_page):
    result = spm.score_calls(model.calls(cohort[0][::2]), cohort[1], data="training")
    assert "validation" not in render_page(result).text.lower()


def test_a_pipelines_rules_use_the_gene_names(cohort, render_page):
    pipeline = make_pipeline(SelectKBest(k=20), spm.SignatureClassifier()).fit(*cohort)
    gene = pipeline[0].get_feature_names_out()[pipeline[-1].genes_[0]]
    assert gene in render_page(pipeline, X=cohort[0]).text


def test_rendered_figures_are_embedded_unchanged(cohort, model, render_page, tmp_path):
    result = spm.score_calls(model.calls(cohort[0]), cohort[1])
    figures = spm.report.list_figures([result, result])
    assert len(figures) == 6
    spm.plot.save_figure(spm.plot.new_axis((2, 1)), path := tmp_path / "figure.png")
    page = render_page(result, figures={"roc_curves": path})
    [uri] = page.get_attributes("src")
    assert base64.b64decode(uri.partition(",")[2]) == path.read_bytes()
    assert page.get_attributes("width") == ["192"]


def test_a_long_table_is_truncated_visibly(render_page):
    assert "200 more rows are not shown" in render_page(pd.DataFrame({"call": [1] * 1200})).text


def test_a_report_without_figures_imports_no_plotting_or_statistics_library(tmp_path):
    code = (
        "import sys, spm; spm.write_report(spm.score_calls([1, 2], [1, 2]), 'r.html', figures={});"
        "assert not {'matplotlib', 'statsmodels'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize("result", [None, [], "text", 3, spm.SignatureClassifier(), pd.DataFrame()])
def test_an_invalid_result_leaves_the_file_unchanged(result, tmp_path):
    (path := tmp_path / "report.html").write_text("earlier")
    with pytest.raises(ValueError, match="result"):
        spm.write_report(result, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
