"""Generated databases give the brute-force results, on every instruction set and thread count."""

import random

import numpy as np
import pytest
from reference import mining as brute_force
from reference.mining_cases import (
    SEEDS,
    draw_bounds,
    draw_item_constraints,
    draw_min_count,
    generate_event_case,
    generate_expression_case,
    generate_sequence_case,
    generate_sparse_case,
)

import spm

GENERATORS = [generate_expression_case, generate_sequence_case, generate_event_case]


@pytest.fixture(params=SEEDS)
def rng(request):
    return random.Random(request.param)


@pytest.fixture(params=GENERATORS, ids=["expression", "sequences", "events"])
def case(request, rng):
    return request.param(rng)


def list_entries(patterns):
    return [(pattern.itemsets, pattern.count) for pattern in patterns]


def list_ranking_entries(ranking):
    return {label: [(p.itemsets, p.count, p.score) for p in ranking[label]] for label in ranking}


def test_sequences(case):
    for index, sample in enumerate(case.samples):
        assert sorted(set(case.db.sequences(index))) == sorted(set(sample))


@pytest.mark.parametrize("kind", ["frequent", "closed", "maximal"])
def test_mining(rng, case, kind, backend_configurations):
    for n_constraint_kinds in range(4):
        options = {"min_count": draw_min_count(rng, case.db), "kind": kind}
        if n_constraint_kinds >= 1:
            options["min_length"] = rng.choice([1, 1, 2])
            options["max_length"] = rng.choice([None, None, 2, 3, 5, 6])
            options |= draw_bounds(rng, case) if kind == "frequent" else {}
        if n_constraint_kinds >= 2:
            options |= draw_item_constraints(rng, case.db)
        expected = brute_force.mine_patterns(case.samples, **options)
        k = rng.randint(1, 20)
        expected_top = sorted(expected, key=lambda entry: -entry[1])[:k]
        for n_jobs in backend_configurations():
            assert list_entries(spm.mine(case.db, **options, n_jobs=n_jobs)) == expected
            assert spm.count(case.db, **options, n_jobs=n_jobs) == len(expected)
            top_patterns = spm.mine(case.db, **options, top_k=k, n_jobs=n_jobs)
            assert list_entries(top_patterns) == expected_top


@pytest.mark.parametrize("kind", ["closed", "maximal"])
def test_closed_pairs(rng, case, kind):
    options = {"min_count": draw_min_count(rng, case.db), "kind": kind, "max_length": 2}
    options |= {"min_length": rng.choice([1, 1, 2]), "excluded_items": case.db.items[1:2]}
    expected = brute_force.mine_patterns(case.samples, **options)
    assert list_entries(spm.mine(case.db, **options)) == expected
    assert spm.count(case.db, **options) == len(expected)


def test_rules(rng, case, backend_configurations):
    options = draw_bounds(rng, case) | {
        "min_count": draw_min_count(rng, case.db),
        "min_confidence": rng.choice([0, 0.3, 0.5, 0.7, 1]),
        "min_length": rng.choice([1, 1, 3]),
        "max_length": rng.choice([None, 3, 4]),
    }
    for item_constraints in ({}, draw_item_constraints(rng, case.db)):
        expected = brute_force.mine_rules(case.samples, **options, **item_constraints)
        expected_top = sorted(expected, key=lambda rule: -rule[2])[:3]
        for n_jobs in backend_configurations():
            for top_k, rules in ((None, expected), (3, expected_top)):
                actual = spm.mine_rules(
                    case.db, **options, **item_constraints, top_k=top_k, n_jobs=n_jobs
                )
                rows = list(actual.itertuples(index=False, name=None))
                assert [row[:5] for row in rows] == [rule[:5] for rule in rules]
                np.testing.assert_allclose(actual["lift"], [rule[5] for rule in rules], 1e-14)


def test_ranking(rng, case, backend_configurations):
    labels = [rng.randrange(rng.choice([2, 3])) for _ in case.samples]
    if len(set(labels)) < 2:
        with pytest.raises(ValueError, match="two classes"):
            spm.rank_patterns(case.db, labels)
        return
    options = {"k": rng.choice([1, 3, 10, 100]), "min_support": rng.choice([0.2, 0.4, 0.7])}
    options["max_length"] = rng.choice([None, None, 3])
    for constraints in ({}, draw_bounds(rng, case) | draw_item_constraints(rng, case.db)):
        expected = brute_force.rank_patterns(case.samples, labels, **options, **constraints)
        for n_jobs in backend_configurations():
            ranking = spm.rank_patterns(case.db, labels, **options, **constraints, n_jobs=n_jobs)
            assert list_ranking_entries(ranking) == expected


@pytest.mark.filterwarnings("ignore:No sample supports the patterns")
def test_containment(rng, case, backend_configurations):
    db, samples = case.db, case.samples
    bounds = draw_bounds(rng, case)
    patterns = [
        tuple(
            tuple(rng.sample(range(len(db.items) + 2), rng.choice([1, 1, 1, 2])))
            for _ in range(rng.randint(1, 3))
        )
        for _ in range(40)
    ]
    patterns += list(brute_force.find_frequent_patterns(samples, 1 + len(db) // 4, 4))[-20:]
    expected = [[brute_force.is_supported(s, p, **bounds) for p in patterns] for s in samples]
    for n_jobs in backend_configurations():
        assert spm.contains(db, patterns, **bounds, n_jobs=n_jobs).tolist() == expected
    assert spm.contains(db, patterns, **bounds, sparse=True).toarray().tolist() == expected

    constraints = draw_item_constraints(rng, db)
    is_valid = [brute_force.satisfies_item_constraints(p, **constraints) for p in patterns]
    actual = spm.contains(db, patterns, **bounds, **constraints)
    np.testing.assert_array_equal(actual, np.array(expected) & is_valid)


def test_matches(rng, case, backend_configurations):
    db = case.db
    bounds = draw_bounds(rng, case)
    patterns = spm.mine(db, min_count=1 + len(db) // 4, max_length=4)[::-7][:6]
    if not case.allows_max_gap:  # positions are windows, which the listed sequences do not show
        assert len(spm.matches(db, patterns)) == patterns.counts.sum()
        return
    samples = case.samples if case.has_times else [list(db.sequences(i)) for i in range(len(db))]
    expected = []
    for pattern in patterns:
        for sample in samples:
            if match := brute_force.find_first_match(sample, pattern.itemsets, **bounds):
                expected.append((str(pattern), *match))
                if case.has_times:
                    times = [sample[match[0]].times[position] for position in match[1]]
                    expected[-1] += (times[0], times[-1], times[-1] - times[0])
    for _ in backend_configurations():
        actual = spm.matches(db, patterns, **bounds)
        assert list(actual.itertuples(index=False, name=None)) == expected


@pytest.mark.parametrize(
    ("sizes", "kind", "max_gap"),
    [
        ([1], "maximal", None),
        ([1], "frequent", 70),
        ([1, 1, 2], "closed", None),
        ([1, 1, 2], "frequent", 2),
    ],
)
def test_sparse_databases(sizes, kind, max_gap, backend_configurations):
    db, samples, *_ = generate_sparse_case(random.Random(max_gap or 0), sizes)
    options = {"min_count": 4, "kind": kind, "max_gap": max_gap}
    expected = brute_force.mine_patterns(samples, **options)
    for n_jobs in backend_configurations():
        patterns = spm.mine(db, **options, n_jobs=n_jobs)
        assert list_entries(patterns) == expected
        assert spm.contains(db, patterns).sum(axis=0).tolist() == patterns.counts.tolist()
    labels = [row % 3 for row in range(len(db))]
    ranked = spm.rank_patterns(db, labels, k=20, min_support=0.02)
    assert list_ranking_entries(ranked) == brute_force.rank_patterns(samples, labels, 20, 0.02)


@pytest.mark.parametrize(
    ("n_genes", "gap"), [(70, 0), (70, 1), (254, 1), (255, 0), (300, 1), (66_000, 1)]
)
def test_many_genes(n_genes, gap, backend_configurations):
    """Masks of several words, and ranks of two and four bytes."""
    rng = np.random.default_rng(n_genes)
    common_genes = np.sort(rng.choice(n_genes, 7, replace=False))
    rows = []
    for row in range(
        3
    ):  # the other genes differ by more than the gap, and each is in one sample at most
        values = np.where(np.arange(n_genes) % 3 == row, 30 + 3 * rng.permutation(n_genes), np.nan)
        values[common_genes] = rng.integers(0, 6, 7) + (np.arange(7) > 3) * (3 * n_genes + 40)
        rows.append(values)
    db = spm.SequenceDatabase.from_expression(np.array(rows), gap)
    samples = [
        brute_force.list_expression_sequences(row[common_genes].tolist(), gap) for row in rows
    ]
    for kind in ("frequent", "closed"):
        expected = [
            (tuple(tuple(common_genes[list(itemset)].tolist()) for itemset in pattern), count)
            for pattern, count in brute_force.mine_patterns(samples, 2, kind)
        ]
        for n_jobs in backend_configurations():
            patterns = spm.mine(db, min_count=2, kind=kind, n_jobs=n_jobs)
            assert list_entries(patterns) == expected
            assert spm.contains(db, patterns).sum(axis=0).tolist() == patterns.counts.tolist()
