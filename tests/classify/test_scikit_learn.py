import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, cross_val_score, permutation_test_score
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import spm


def get_expected_failures(estimator):
    if isinstance(estimator, spm.PatternFeatures):
        return {}
    failures = {
        "check_estimators_pickle": "It blanks most genes of some samples, which then get no call, "
        "so predict raises. test_calls.py tests pickling.",
    }
    if isinstance(estimator, spm.SignatureClassifier):
        failures["check_classifier_data_not_an_array"] = "Its data give no rule, so predict raises."
    return failures


@pytest.mark.filterwarnings("ignore:No (frequent pattern|pair)")
@parametrize_with_checks(
    [spm.PatternClassifier(), spm.SignatureClassifier(), spm.PatternFeatures()],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipeline_and_grid_search_keep_names(model, make_cohort):
    X, y = make_cohort((20, 20, 20))
    pipeline = Pipeline([("genes", SelectKBest()), ("model", model)]).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"genes__k": [3, 24]}, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_ == {"genes__k": 24}
    assert search.best_score_ > 0.85
    last = search.best_estimator_[-1]
    assert set(last.genes_) <= set(X.columns)
    assert last.predict(X).tolist() == search.predict(X).tolist()


def test_scores_rank_the_second_of_two_classes(model, make_cohort):
    assert cross_val_score(model, *make_cohort(), scoring="roc_auc", cv=2).min() > 0.95


def test_advice_for_permutation_test_score_works(make_cohort):
    X, y = make_cohort((12, 12))
    model = spm.PatternClassifier(group_size=8, n_patterns=5)
    with pytest.raises(ValueError, match=r"y\.loc\[X\.index\]\.to_numpy\(\)"):
        permutation_test_score(model, X, y, cv=2, n_permutations=9)
    labels = y.loc[X.index].to_numpy()
    assert permutation_test_score(model, X, labels, cv=2, n_permutations=9)[2] == 0.1
