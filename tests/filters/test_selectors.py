import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import spm

with_each_filter = pytest.mark.parametrize("Filter", [spm.InformationGainFilter, spm.BMIFilter])
MARKERS = [f"G{i}" for i in range(9)]


@with_each_filter
@pytest.mark.parametrize("n_genes", [None, 2])
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(Filter, n_genes):
    check_estimator(Filter(n_genes))


@with_each_filter
def test_finds_the_markers_of_three_classes(Filter, cohort):
    X, y = cohort
    fitted = pickle.loads(pickle.dumps(Filter(9).fit(X, y)))
    assert fitted.genes_.tolist() == fitted.get_feature_names_out().tolist() == MARKERS
    assert fitted.transform(X).equals(X[MARKERS])
    assert_array_equal(Filter(9).fit_transform(X.to_numpy(), y), X[MARKERS])


@with_each_filter
def test_selects_by_tier(Filter, cohort):
    fitted = Filter(tier="secondary").fit(*cohort)
    assert set(fitted.genes_) == set(fitted.tiers_.genes("secondary")) <= set(MARKERS)
    assert len(fitted.genes_) > 2 == len(Filter(2, tier="secondary").fit(*cohort).genes_)


def test_scores_are_those_of_the_functions(cohort):
    X, y = cohort
    assert_array_equal(spm.InformationGainFilter().fit(X, y).scores_, spm.information_gain(X, y))
    assert_array_equal(spm.BMIFilter().fit(X, y == "A").scores_, spm.bmi(X, y == "A").abs())
    against_rest = spm.BMIFilter().fit(X, y)
    assert_array_equal(against_rest.class_scores_["B"], spm.bmi(X, y == "B"))
    assert_array_equal(against_rest.scores_, against_rest.class_scores_.abs().max(axis=1))
    against_c = spm.BMIFilter(reference="C").fit(X, y)
    assert_array_equal(against_c.class_scores_["A"], spm.bmi(X, y, "C", "A"))
    assert against_c.scale_ == "log2"


def test_among_zero_gains_the_better_cut_wins():
    X = np.column_stack([np.ones(8), [1, 3, 5, 7, 2, 4, 6, 8], [1, 2, 3, 6, 4, 5, 7, 8]])
    fitted = spm.InformationGainFilter(1).fit(X, [0] * 4 + [1] * 4)
    assert not fitted.scores_.any()
    assert fitted.genes_.tolist() == [2]


def test_a_gene_without_a_bmi_is_never_kept(cohort):
    X, y = cohort
    assert spm.BMIFilter(1000).fit(X.assign(flat=8.0), y).genes_.tolist() == X.columns.tolist()


@pytest.mark.parametrize("numbered", [False, True])
def test_new_cohorts_are_matched_by_name(cohort, numbered):
    X, y = cohort
    X = X.set_axis(range(1000, 1040), axis=1) if numbered else X
    fitted = spm.InformationGainFilter(9).set_output(transform="pandas").fit(X, y)
    selected = X.iloc[:, :9]
    assert fitted.transform(X.iloc[:, ::-1].assign(extra=1.0)).equals(selected)
    assert fitted.transform(X.rename(columns=str)).equals(selected)
    with pytest.warns(UserWarning, match="lacks 1 of the 9 selected genes"):
        assert fitted.transform(X.iloc[:, 1:]).iloc[:, 0].isna().all()
    with pytest.raises(ValueError, match=r"none of the filter's genes.*'probe"):
        fitted.transform(X.add_prefix("probe"))
    with pytest.raises(ValueError, match="repeat"):
        fitted.transform(X.iloc[:, [0, *range(40)]])
    assert fitted.transform(X.iloc[:, [39, *range(40)]]).equals(selected)


@with_each_filter
@pytest.mark.parametrize("classifier", ["PatternClassifier", "SignatureClassifier"])
def test_gene_names_reach_the_classifier(Filter, classifier, cohort):
    X, y = cohort
    model = make_pipeline(Filter(9), getattr(spm, classifier)()).fit(X, y)
    assert set() < set(model[-1].genes_) <= set(MARKERS)
    assert_array_equal(model.predict(X.iloc[:, ::-1]), y)
    with pytest.warns(UserWarning, match="lacks 1"):
        assert len(model.predict(X.drop(columns="G0"))) == len(y)


@pytest.mark.filterwarnings("ignore:No frequent pattern")
def test_the_number_of_genes_can_be_searched(cohort):
    model = Pipeline([("filter", spm.BMIFilter()), ("classifier", spm.PatternClassifier())])
    search = GridSearchCV(model, {"filter__n_genes": [2, 9]}, cv=2).fit(*cohort)
    assert search.best_params_ == {"filter__n_genes": 9}


def test_an_empty_tier_is_reported(cohort):
    X, y = cohort
    with pytest.warns(UserWarning, match="No gene reaches the primary tier"):
        assert spm.InformationGainFilter(tier="primary").fit_transform(X.iloc[:, 20:], y).empty


@with_each_filter
@pytest.mark.parametrize("options", [{"n_genes": 0}, {"n_genes": 0.5}, {"tier": "top"}])
def test_invalid_parameters_are_named(Filter, cohort, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}=.* must be"):
        Filter(**options).fit(*cohort)


def test_columns_of_two_levels_are_kept(cohort):
    X, y = cohort
    X = pd.concat({"rna": X}, axis=1)
    selected = spm.InformationGainFilter(9).fit(X, y).transform(X)
    pd.testing.assert_frame_equal(selected, X.iloc[:, :9])


@with_each_filter
def test_labels_in_another_row_order_raise_in_a_pipeline(Filter, cohort):
    X, y = cohort
    with pytest.raises(ValueError, match=r"y\.loc\[X\.index\]"):
        make_pipeline(Filter(9), LogisticRegression()).fit(X, y.iloc[::-1])
    assert Filter(9).fit(X, y.iloc[::-1]).genes_.tolist() == MARKERS
    assert Filter(9).fit_transform(X, y.reset_index(drop=True)).equals(X[MARKERS])


@with_each_filter
def test_polars_columns_are_matched_by_name(Filter, cohort):
    X, y = (part.reset_index(drop=True) for part in cohort)
    fitted = Filter(9).fit(pl.from_pandas(X), y)
    assert fitted.transform(pl.from_pandas(X.iloc[:, ::-1])).equals(X[MARKERS])


def test_genes_that_differ_only_in_case_in_training_are_distinct(cohort):
    X, y = cohort
    X = X.rename(columns={"G0": "dl", "G20": "Dl"})
    fitted = spm.InformationGainFilter(9).fit(X, y)
    with pytest.warns(UserWarning, match="lacks 1"):
        assert fitted.transform(X.drop(columns="dl"))["dl"].isna().all()
