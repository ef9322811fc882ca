import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import spm

VISITS = [["u", "v", "w"], ["u", "w"], ["w", "u"]]


@pytest.mark.parametrize("wrap", [list, pd.Series, spm.SequenceDatabase.from_sequences])
def test_sequences(wrap):
    features = spm.PatternFeatures(min_count=2)
    indicators = features.fit_transform(wrap(VISITS))
    assert sparse.issparse(indicators)
    assert features.get_feature_names_out().tolist() == ["(u)", "(w)", "(u)(w)"]
    assert indicators.toarray().tolist() == [[1, 1, 1], [1, 1, 1], [1, 1, 0]]
    assert features.transform(wrap([["new", "w"], []])).toarray().tolist() == [[0, 1, 0], [0, 0, 0]]


def test_max_gap_also_holds_in_transform():
    features = spm.PatternFeatures(1, min_length=2, max_gap=1).fit([["u", "w"]])
    assert features.transform(VISITS).toarray().tolist() == [[0], [1], [0]]


def test_event_codes_and_values_are_distinguished():
    def get_names(X, **options):
        features = spm.PatternFeatures(1, min_length=2, **options)
        return features.fit(X).get_feature_names_out().tolist()

    codes = [[9, 4], [9, 4]]
    assert get_names(codes) == get_names(np.array(codes), source="sequences") == ["(9)(4)"]
    assert get_names(np.array(codes)) == get_names([[9.5, 4], [9, 4]]) == ["(1)(0)"]
    assert get_names(np.array([["b", "a"]])) == ["(b)(a)"]
    with pytest.raises(ValueError, match="max_gap"):
        get_names(codes, gap=0.1)
    with pytest.raises(ValueError, match="source"):
        get_names(codes, source="events")


def test_expression_data_is_matched_by_name_within_its_groups(make_cohort):
    X = make_cohort(n_genes=16)[0]
    features = spm.PatternFeatures(0.6, gap=0.3, group_size=5).fit(X)
    db = spm.SequenceDatabase.from_expression(X, 0.3, 5)
    assert features.patterns_ == spm.mine(db, 0.6, max_length=3)
    expected = spm.contains(db, features.patterns_)
    assert np.array_equal(features.transform(X.iloc[:, ::-1]).toarray(), expected)
    uses_gene = np.array(["g3" in pattern.items for pattern in features.patterns_])
    assert not features.transform(X.drop(columns="g3")).toarray()[:, uses_gene].any()


def test_names_pass_through_a_pipeline_of_arrays():
    X = pd.DataFrame({"high": [5, 6], "HLA-DRA": [1, 2]})
    features = spm.PatternFeatures(1, min_length=2, sparse_output=False)
    pipeline = make_pipeline(StandardScaler(with_mean=False), features).fit(X)
    assert pipeline.get_feature_names_out().tolist() == ["(HLA-DRA)(high)"]
    frame = pipeline.set_output(transform="pandas").fit_transform(X)
    assert frame.to_dict("list") == {"(HLA-DRA)(high)": [1, 1]}


@pytest.mark.parametrize("wrap", [list, spm.SequenceDatabase.from_sequences])
def test_a_model_learns_order_from_the_features(wrap):
    rng = np.random.default_rng(0)
    visits = [rng.permutation(list("abcde")).tolist() for _ in range(60)]
    y = [visit.index("a") < visit.index("b") for visit in visits]
    pipeline = make_pipeline(spm.PatternFeatures(0.2, max_length=2), LogisticRegression())
    assert cross_val_score(pipeline, wrap(visits), y, cv=3).min() > 0.9
    search = GridSearchCV(pipeline, {"patternfeatures__max_length": [1, 2]}, cv=3)
    assert search.fit(wrap(visits), y).best_params_ == {"patternfeatures__max_length": 2}


def test_a_database_given_for_a_matrix_is_named():
    with pytest.raises(ValueError, match=r"SequenceDatabase .* PatternFeatures"):
        spm.PatternClassifier().fit(spm.SequenceDatabase.from_sequences(VISITS), [0, 0, 1])


def test_too_many_patterns_are_an_error(make_cohort):
    with pytest.raises(spm.LimitError):
        spm.PatternFeatures(pattern_limit=100).fit(make_cohort()[0])


def test_a_matrix_is_not_read_as_events_after_a_fit_on_a_database():
    values = np.random.default_rng(0).normal(size=(6, 4))
    features = spm.PatternFeatures().fit(spm.SequenceDatabase.from_expression(values))
    with pytest.raises(ValueError, match="fitted on a SequenceDatabase"):
        features.transform(values)


def test_transform_rejects_samples_without_information():
    X = spm.datasets.load_breast_grade()[0]
    features = spm.PatternFeatures(max_length=2).fit(X)
    with pytest.raises(ValueError, match="only 2 of the model's 76 genes"):
        features.transform(X.iloc[:, :2])
    with pytest.raises(spm.CentredCohortError):
        features.transform((X - X.mean()) / X.std())
    with pytest.raises(ValueError, match="same value"):
        features.transform(0 * X[:1])


def test_polars_columns_are_matched_by_name(make_cohort):
    X = make_cohort(n_genes=16)[0]
    features = spm.PatternFeatures(max_length=2, sparse_output=False)
    expected = features.fit_transform(pl.from_pandas(X))
    assert np.array_equal(features.transform(pl.from_pandas(X.iloc[:, ::-1])), expected)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
def test_numeric_event_log_is_not_a_gene_matrix(convert):
    events = convert({"case_id": [1, 1, 2], "timestamp": [1, 2, 1], "activity": [7, 8, 7]})
    with pytest.raises(ValueError, match="from_events"):
        spm.PatternFeatures().fit(events)


def test_top_k_has_no_default_support_threshold():
    visits = [[item] for item in range(10) for _ in range(item + 1)]
    names = spm.PatternFeatures(top_k=3).fit(visits).get_feature_names_out()
    assert sorted(names) == ["(7)", "(8)", "(9)"]
    assert not len(spm.PatternFeatures(0.4, top_k=3).fit(visits).patterns_)


def test_top_k_on_the_retail_log(data_dir):
    (path,) = (data_dir / "events").glob("online_retail*")
    events = pd.read_csv(path, dtype=str).dropna()
    database = spm.SequenceDatabase.from_events(events, "CustomerID", None, "StockCode")
    assert spm.PatternFeatures(top_k=200).fit_transform(database).shape == (4372, 200)


@pytest.mark.parametrize(("gene_count", "max_length"), [(20, 3), (150, 2)])
def test_default_max_length_depends_on_the_matrix_size(gene_count, max_length):
    X = np.random.default_rng(0).normal(np.arange(gene_count), 5, (400, gene_count))
    assert spm.PatternFeatures().fit(X).patterns_.lengths.max() == max_length


def test_labels_in_another_order_than_the_database_raise():
    rng = np.random.default_rng(0)
    ids = [f"case{number:02}" for number in rng.permutation(60)]
    visits = [rng.permutation(list("abcde")).tolist() for _ in ids]
    y = pd.Series([visit.index("a") < visit.index("b") for visit in visits], ids)
    events = pd.DataFrame({"sample": ids, "item": visits}).explode("item")
    database = spm.SequenceDatabase.from_events(events, time=None)
    pipeline = make_pipeline(spm.PatternFeatures(0.2, max_length=2), LogisticRegression())
    with pytest.raises(ValueError, match=r"y\.loc\[db\.sample_ids\]"):
        cross_val_score(pipeline, database, y, cv=3)
    assert cross_val_score(pipeline, database, y.loc[database.sample_ids], cv=3).min() > 0.9
    with pytest.raises(ValueError, match="row order"):
        cross_val_score(pipeline, database, y.reset_index(drop=True), cv=3)


def test_time_and_item_constraints_apply_in_fit_and_transform():
    def make_database(delays):
        rows = [
            (sample, time, item)
            for sample, delay in enumerate(delays)
            for time, item in [(0, "triage"), (delay, "drug"), (delay + 1, "release")]
        ]
        return spm.SequenceDatabase.from_events(
            pd.DataFrame(rows, columns=["sample", "time", "item"])
        )

    features = spm.PatternFeatures(
        min_count=1,
        min_length=2,
        max_time_gap=2,
        starts_with=["triage"],
        excluded_items=["release"],
    )
    assert features.fit_transform(make_database([1, 5])).toarray().tolist() == [[1], [0]]
    assert features.get_feature_names_out().tolist() == ["(triage)(drug)"]
    assert features.transform(make_database([3, 2])).toarray().tolist() == [[0], [1]]
