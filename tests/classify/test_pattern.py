import itertools
import json

import numpy as np
import pandas as pd
import pytest

import spm


def make_ordered_sample(*itemsets):
    return {gene: float(level) for level, genes in enumerate(itemsets) for gene in genes.split()}


def make_model(rules, genes, tmp_path):
    """A gap-0 classifier of the classes 1, 2 and 3 with the given (class, itemsets)."""
    path = tmp_path / "model.json"
    X = pd.DataFrame(np.eye(3, len(genes)), columns=genes)
    spm.save_model(spm.PatternClassifier(gap=0, n_patterns=1).fit(X, [1, 2, 3]), path)
    counts = {"score": 1, "n_holding": [1, 1, 1], "n_measured": [1, 1, 1]}
    entries = [
        {"class": label, "itemsets": [genes.split() for genes in itemsets], **counts}
        for label, itemsets in rules
    ]
    document = json.loads(path.read_text()) | {"rules": entries, "needed_genes": genes}
    path.write_text(json.dumps(document))
    return spm.load_model(path)


@pytest.fixture
def paper_model(tmp_path):
    rules = [(2, ["G1", "G2 G3", "G4"]), (2, ["G9", "G10 G11"]), (3, ["G5 G6", "G7", "G8"])]
    return make_model(rules, [f"G{number}" for number in range(1, 12)], tmp_path)


@pytest.fixture
def paper_sample():
    order = ["G1", "G2 G3", "G4", "G5 G6", "G7", "G8", "G9", "G10 G11"]
    return pd.DataFrame([make_ordered_sample(*order)])


def test_the_papers_votes(paper_model, paper_sample):
    assert paper_model.votes(paper_sample).to_numpy().tolist() == [[0, 2, 1]]
    # Two of two and one of one are equal fractions, so the first of them is predicted.
    assert paper_model.calls(paper_sample).loc[0, ["call", "tie"]].tolist() == [2, True]


def test_fractions_are_compared_and_no_votes_is_a_tie(paper_model, paper_sample):
    assert paper_model.class_scores(paper_sample.assign(G9=99)).tolist() == [[0, 0.5, 1]]
    assert paper_model.class_scores(paper_sample.drop(columns="G9")).tolist() == [[0, 1, 1]]
    assert paper_model.calls(-paper_sample).loc[0, ["call", "tie"]].tolist() == [1, True]


def test_a_class_that_cannot_vote_does_not_lose_by_default(paper_model, paper_sample):
    without_class_3 = paper_sample.drop(columns="G7")
    assert paper_model.predict(without_class_3).tolist() == [2]
    calls = paper_model.calls(-without_class_3)
    assert calls["call"].isna().all()
    assert calls["reason"].tolist() == ["every rule of class 3 lacks a gene"]


def test_the_papers_supports():
    rows = [
        {"G1": 7.2, "G2": 7.0, "G3": 7.0, "G4": 8.0, "G5": 7.1},
        {"G1": 9.0, "G2": 7.0, "G3": 8.0, "G4": 7.2, "G5": 7.1},
        make_ordered_sample("G1", "G4", "G2", "G3", "G5"),
        make_ordered_sample("G1", "G4", "G5", "G2", "G3"),
        make_ordered_sample("G1", "G2", "G3", "G4", "G5"),
    ]
    model = spm.PatternClassifier(min_support=2 / 3, n_patterns=1000)
    rules = model.fit(pd.DataFrame(rows), [1, 1, 1, 2, 2]).rules().set_index("rule")
    assert rules.loc["(G2)(G5)"].tolist() == [1, 0.5, 1, 0.5]


@pytest.mark.parametrize(("gap", "top_percent"), [(0, 100), (0.3, 100), (0.3, 35)])
def test_votes_agree_with_listing_each_groups_sequences(make_cohort, gap, top_percent):
    X, y = make_cohort((12, 12), n_genes=19)
    model = spm.PatternClassifier(gap, group_size=4, n_patterns=6).fit(X.round(1), y)
    model.set_params(top_percent=top_percent, min_coverage=0)
    new = make_cohort((6, 6), n_genes=19, seed=1)[0].round(1)
    new = new.mask(np.random.default_rng(0).random(new.shape) < 0.1)

    def is_supported(row, pattern):
        start = X.columns.get_loc(pattern.items[0]) // 4 * 4
        db = spm.SequenceDatabase.from_expression(new.iloc[[row], start : start + 4], gap)
        return any(
            all(
                set(required) <= set(actual)
                for required, actual in zip(pattern.itemsets, embedding, strict=True)
            )
            for sequence in db.sequences(0)
            for embedding in itertools.combinations(sequence, len(pattern.itemsets))
        )

    n_voting = 6 if top_percent == 100 else 3
    expected = [
        [
            sum(is_supported(row, p) for p in patterns[:n_voting])
            for patterns in model.patterns_.values()
        ]
        for row in range(len(new))
    ]
    assert model.votes(new.iloc[:, ::-1]).to_numpy().tolist() == expected


@pytest.mark.parametrize("group_size", [7, None])
def test_patterns_are_those_of_rank_patterns(make_cohort, group_size):
    X, y = make_cohort((15, 15, 15), n_genes=24)
    model = spm.PatternClassifier(group_size=group_size, n_patterns=20).fit(X, y)
    db = spm.SequenceDatabase.from_expression(X, 0.1, group_size)
    assert model.patterns_ == dict(spm.rank_patterns(db, y, k=20))


@pytest.mark.parametrize(("gap", "coverage"), [(0, 1), (0.1, 0.75)])
def test_coverage_counts_a_rules_whole_group_when_there_is_a_gap(gap, coverage):
    X = pd.DataFrame([[1, 2, 5, 6, 7, 8], [2, 1, 5, 6, 7, 8]] * 3, columns=list("ABCDEF"))
    model = spm.PatternClassifier(gap, group_size=4, n_patterns=1).fit(X, [0, 1] * 3)
    assert model.genes_.tolist() == ["A", "B"]
    assert (model.calls(X[["A", "B", "C"]])["coverage"] == coverage).all()


def test_a_class_without_patterns_is_named():
    X = np.array([[1, 2], [1, 2], [2, 1], [2, 1], [1, 2], [2, 1]])
    with pytest.warns(UserWarning, match="class 'mixed'"):
        spm.PatternClassifier().fit(X, ["up", "up", "down", "down", "mixed", "mixed"])


def test_the_work_limit_is_passed_on(make_cohort):
    with pytest.raises(spm.LimitError):
        spm.PatternClassifier(work_limit=10).fit(*make_cohort(effect=0))


@pytest.mark.parametrize(
    "parameters",
    [{"top_percent": 0}, {"n_patterns": 0}, {"gap": -1}, {"group_size": 0}, {"min_support": 5}],
    ids=str,
)
def test_invalid_parameters_are_named(make_cohort, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        spm.PatternClassifier(**parameters).fit(*make_cohort())


def test_beam_search_needs_no_gene_groups(make_cohort, tmp_path):
    X, y = make_cohort(n_genes=150)
    model = spm.PatternClassifier(group_size=None, n_patterns=10, search="beam").fit(X, y)
    db = spm.SequenceDatabase.from_expression(X, 0.1)
    assert model.patterns_ == dict(spm.rank_patterns(db, y, k=10, search="beam"))
    assert model.score(*make_cohort(n_genes=150, seed=1)) > 0.9
    spm.save_model(model, tmp_path / "model.json")
    assert spm.load_model(tmp_path / "model.json").is_approximate_
