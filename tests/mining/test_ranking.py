"""The exact join, the beam search, permutation p-values and `max_overlap`."""

import pickle
import random
import threading
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from reference import mining as brute_force
from reference.mining_cases import (
    SEEDS,
    draw_bounds,
    draw_item_constraints,
    generate_event_case,
    generate_expression_case,
    generate_sequence_case,
)

import spm
from spm._native.search.top_k import create_top_k_collector
from spm._runtime.threads import task_cancelled
from spm.mining._ranking import beam, class_view, join, selection

GENERATORS = [generate_expression_case, generate_sequence_case, generate_event_case]
from_expression = spm.SequenceDatabase.from_expression


@pytest.fixture(params=SEEDS)
def rng(request):
    return random.Random(request.param)


@pytest.fixture
def force_join(monkeypatch):
    """A function after which exact searches skip the depth-first trial. It returns their list."""
    completed_joins = []

    def record_join(data, problem):
        completed_joins.append(join.search_join(data, problem))
        return completed_joins[-1]

    def apply_patches(seed_width=200):
        monkeypatch.setattr(selection, "_TRIAL_WORK", -1)
        monkeypatch.setattr(join, "_MIN_LARGE_JOIN_CHAINS", 0)
        monkeypatch.setattr(selection, "_SEED_BEAM_WIDTH", seed_width)
        monkeypatch.setattr(selection, "search_join", record_join)
        return completed_joins

    return apply_patches


def generate_labelled_case(rng, generate_case):
    while len((case := generate_case(rng)).samples) < 3:
        pass
    n_classes = rng.choice([2, 3, 4])
    return case, [0, 1] + [rng.randrange(n_classes) for _ in case.samples[2:]]


def generate_cohort(seed, n_genes, class_sizes=(40, 70, 25), decimals=1, missing_fraction=0.0):
    generator = np.random.default_rng(seed)
    y = generator.permutation(np.repeat(np.arange(len(class_sizes)), class_sizes))
    means = generator.normal(8, 1.5, n_genes) + generator.normal(
        0, 0.4, (len(class_sizes), n_genes)
    )
    X = (means[y] + generator.normal(0, 0.6, (len(y), n_genes))).round(decimals)
    X[generator.random(X.shape) < missing_fraction] = np.nan
    return X, y


def draw_options(rng):
    return {
        "k": rng.choice([1, 3, 10, 100]),
        "min_support": rng.choice([0.2, 0.4, 0.7]),
        "max_length": rng.choice([None, None, 1, 2, 3, 4]),
    }


def list_entries(ranking):
    return {label: [(p.itemsets, p.count, p.score) for p in ranking[label]] for label in ranking}


def assert_exact_scores(db, y, ranking):
    for label, patterns in ranking.items():
        is_supported = spm.contains(db, patterns)
        supports = {other: is_supported[y == other].mean(axis=0) for other in ranking}
        own_supports = supports.pop(label)
        np.testing.assert_allclose(patterns.supports, own_supports)
        np.testing.assert_allclose(patterns.scores, own_supports - np.max([*supports.values()], 0))


@pytest.mark.parametrize("generate_case", GENERATORS)
def test_constraints(rng, generate_case, force_join):
    case, labels = generate_labelled_case(rng, generate_case)
    force_join()
    for constraints in (draw_bounds(rng, case), draw_item_constraints(rng, case.db)):
        options = draw_options(rng) | constraints
        expected = brute_force.rank_patterns(case.samples, labels, **options)
        assert list_entries(spm.rank_patterns(case.db, labels, **options)) == expected
        ranking = spm.rank_patterns(case.db, labels, search="beam", **options)
        assert ranking.is_approximate or list_entries(ranking) == expected


def test_join_equals_brute_force(rng, force_join, backend_configurations, monkeypatch):
    case, labels = generate_labelled_case(rng, generate_expression_case)
    completed_joins = force_join(seed_width=1)
    monkeypatch.setattr(class_view, "_MAX_CLOSE_DISTANCE_RATIO", rng.choice([1, 100]))
    options = draw_options(rng) | {"excluded_items": rng.choice([None, None, [0]])}
    expected = brute_force.rank_patterns(case.samples, labels, **options)
    for n_jobs in backend_configurations():
        ranking = spm.rank_patterns(case.db, labels, **options, n_jobs=n_jobs)
        assert list_entries(ranking) == expected
        assert not ranking.is_approximate
    assert completed_joins


@pytest.mark.parametrize(
    ("gap", "decimals", "missing_fraction", "class_sizes", "options"),
    [
        (0, 3, 0, (40, 70, 25), {}),
        (0, 0, 0, (64, 65), {}),
        (0.1, 1, 0.02, (40, 70, 25), {}),
        (0.5, 1, 0, (30, 130), {"k": 1000}),
        (0, 1, 0, (2, 3, 4, 5), {"min_support": 0.7}),
        (0.1, 1, 0, (40, 70, 25), {"max_length": 5, "min_support": 0.2}),
        (0, 2, 0, (260, 1100, 200), {"max_length": 4}),
    ],
)
def test_join_equals_depth_first_search(
    gap, decimals, missing_fraction, class_sizes, options, force_join, monkeypatch
):
    X, y = generate_cohort(0, 60, class_sizes, decimals, missing_fraction)
    db = from_expression(X, gap=gap, group_size=36)
    expected = list_entries(spm.rank_patterns(db, y, **options))
    completed_joins = force_join(seed_width=2)
    for n_jobs, name in enumerate(spm.instruction_sets(), 1):
        monkeypatch.setenv("SPM_INSTRUCTION_SET", name)
        assert list_entries(spm.rank_patterns(db, y, **options, n_jobs=n_jobs)) == expected
    assert len(completed_joins) == len(spm.instruction_sets())


def test_join_with_large_trees_and_a_distant_class(force_join, monkeypatch):
    X, y = generate_cohort(8, 54, decimals=3)
    db = from_expression(X + np.linspace(0, 12, 54))  # distant genes form many chains
    with monkeypatch.context() as patch:
        patch.setattr(selection, "can_join", lambda *_: False)
        expected = list_entries(spm.rank_patterns(db, y))
    completed_joins = force_join(seed_width=2)
    monkeypatch.setattr(class_view, "_MAX_CLOSE_DISTANCE_RATIO", 1)
    for min_large_join_chains in (0, 10**9):  # selects fine trees, and then coarse trees
        monkeypatch.setattr(join, "_MIN_LARGE_JOIN_CHAINS", min_large_join_chains)
        for name in spm.instruction_sets():
            monkeypatch.setenv("SPM_INSTRUCTION_SET", name)
            assert list_entries(spm.rank_patterns(db, y)) == expected
    assert len(completed_joins) == 2 * len(spm.instruction_sets())


def test_depth_first_search_replaces_a_join_that_is_too_large(force_join, monkeypatch):
    X, y = generate_cohort(1, 20)
    expected = list_entries(spm.rank_patterns(from_expression(X), y))
    completed_joins = force_join()
    monkeypatch.setattr(join, "_MAX_PREFIX_MASK_BYTES", 100)
    assert list_entries(spm.rank_patterns(from_expression(X), y)) == expected
    assert not completed_joins


def test_join_obeys_work_limit_and_names_the_beam(force_join):
    X, y = generate_cohort(2, 110)
    force_join(seed_width=2)
    with pytest.raises(spm.LimitError, match=r"work_limit=1000000.*search='beam'"):
        spm.rank_patterns(from_expression(X), y, work_limit=1_000_000)


def test_limit_error_does_not_name_an_inapplicable_beam():
    db = spm.SequenceDatabase.from_sequences([list("abcdefgh"), list("hgfedcba")])
    with pytest.raises(spm.LimitError) as error:
        spm.rank_patterns(db, [0, 1], work_limit=1)
    assert "beam" not in str(error.value)


def test_join_stops_when_cancelled(force_join, monkeypatch):
    X, y = generate_cohort(2, 110)
    completed_joins = force_join(seed_width=2)
    cancellation = threading.Event()
    build_tree = join._GroupJoin._build_tree
    monkeypatch.setattr(
        join._GroupJoin, "_build_tree", lambda *args: cancellation.set() or build_tree(*args)
    )
    token = task_cancelled.set(cancellation)
    try:
        with pytest.raises(KeyboardInterrupt):
            spm.rank_patterns(from_expression(X), y, n_jobs=2, work_limit=None)
    finally:
        task_cancelled.reset(token)
    assert not completed_joins
    assert not any(thread.name == "spm" for thread in threading.enumerate())


def test_beam_returns_valid_patterns_in_ranking_order(rng, backend_configurations, monkeypatch):
    case, labels = generate_labelled_case(rng, generate_expression_case)
    monkeypatch.setattr(beam, "_MIN_THREADED_VALUES", 0)
    options = draw_options(rng) | {"excluded_items": rng.choice([None, None, [0]])}
    all_entries = brute_force.rank_patterns(case.samples, labels, **options | {"k": 10**6})
    results = []
    for n_jobs in backend_configurations():
        ranking = spm.rank_patterns(case.db, labels, **options, search="beam", n_jobs=n_jobs)
        results.append(list_entries(ranking))
        assert ranking.is_approximate
    assert all(result == results[0] for result in results)
    for label, entries in results[0].items():
        assert entries == [entry for entry in all_entries[label] if entry in entries]
        assert len(entries) <= options["k"]


@pytest.mark.parametrize(("gap", "decimals", "group_size"), [(0, 0, None), (0.3, 1, 25)])
def test_beam_recall(gap, decimals, group_size):
    X, y = generate_cohort(3, 45, decimals=decimals)
    db = from_expression(X, gap=gap, group_size=group_size)
    expected = list_entries(spm.rank_patterns(db, y))
    ranking = spm.rank_patterns(db, y, search="beam")
    assert "Approximate" in repr(ranking)
    for label, entries in list_entries(ranking).items():
        assert len(set(entries) & set(expected[label])) >= 95


def test_beam_recall_with_screened_tiles():
    X, y = generate_cohort(9, 320, (90, 110), decimals=3)
    db = from_expression(X)
    expected = list_entries(spm.rank_patterns(db, y, max_length=3))
    for label, entries in list_entries(
        spm.rank_patterns(db, y, search="beam", max_length=3)
    ).items():
        assert len(set(entries) & set(expected[label])) >= 95


@pytest.mark.parametrize("gap", [0, 0.1])
def test_beam_scores_are_exact_with_two_byte_ranks(gap):
    X, y = generate_cohort(4, 300, (20, 30), decimals=2, missing_fraction=0.01)
    db = from_expression(X, gap=gap)
    ranking = spm.rank_patterns(db, y, search="beam", max_length=4)
    assert [len(patterns) for patterns in ranking.values()] == [100, 100]
    assert_exact_scores(db, y, ranking)


@pytest.mark.parametrize("generate_case", GENERATORS)
def test_p_values_equal_their_definition(rng, generate_case, monkeypatch):
    monkeypatch.setattr(selection, "_MIN_JOIN_NODES", rng.choice([0, 10**9]))
    while len((case := generate_case(rng)).samples) not in range(5, 31):
        pass
    labels = [index % rng.choice([2, 3]) for index in range(len(case.samples))]
    options = draw_options(rng) | draw_bounds(rng, case) | {"max_length": 3}
    n_permutations = 9
    ranking = spm.rank_patterns(
        case.db, labels, **options, n_permutations=n_permutations, random_state=7
    )
    generator, max_scores = np.random.default_rng(7), []
    for _ in range(n_permutations):
        permuted_labels = np.empty(len(labels), int)
        permuted_labels[generator.permutation(len(labels))] = sorted(labels)
        best = brute_force.rank_patterns(case.samples, permuted_labels.tolist(), **options)
        max_scores.append({label: best[label][0][2] if best[label] else 0 for label in best})
    for label, patterns in ranking.items():
        counts = [sum(scores[label] >= p.score for scores in max_scores) for p in patterns]
        expected = [min(1, len(ranking) * (1 + n) / (1 + n_permutations)) for n in counts]
        assert patterns.p_values.tolist() == expected


@pytest.mark.parametrize("search", ["exact", "beam"])
def test_p_values_separate_signal_from_shuffled_labels(search):
    X, y = generate_cohort(5, 10, (50, 50))
    options = {"k": 3, "search": search, "n_permutations": 39, "random_state": 0}
    ranking = spm.rank_patterns(from_expression(X), y, **options)
    assert ranking[0].to_frame()["p_value"].tolist() == [0.05] * 3
    shuffled = spm.rank_patterns(from_expression(X), np.roll(y, 1), **options)
    assert min(patterns.p_values.min() for patterns in shuffled.values()) > 0.05
    assert spm.rank_patterns(from_expression(X), y)[0].p_values is None


@pytest.mark.parametrize("generate_case", GENERATORS)
def test_max_overlap_equals_greedy_selection(rng, generate_case, monkeypatch):
    case, labels = generate_labelled_case(rng, generate_case)
    monkeypatch.setattr(selection, "_MIN_PAGE_SIZE", 1)
    monkeypatch.setattr(selection, "_MAX_PAGE_SIZE", 1)
    bounds, max_overlap = draw_bounds(rng, case), rng.choice([0, 0.5, 0.7, 0.9])
    options = draw_options(rng) | bounds | {"k": rng.choice([2, 5]), "max_length": 4}
    expected = {}
    for label, entries in brute_force.rank_patterns(
        case.samples, labels, **options | {"k": 10**6}
    ).items():
        expected[label], selected_samples = [], []
        for entry in entries:
            if len(selected_samples) == options["k"]:
                break
            samples = {
                index
                for index, sample in enumerate(case.samples)
                if brute_force.is_supported(sample, entry[0], **bounds)
            }
            overlaps = [Fraction(len(samples & s), len(samples | s)) for s in selected_samples]
            if max(overlaps, default=0) <= Fraction(str(max_overlap)):
                expected[label].append(entry)
                selected_samples.append(samples)
    for n_jobs in (1, 3):
        ranking = spm.rank_patterns(
            case.db, labels, **options, max_overlap=max_overlap, n_jobs=n_jobs
        )
        assert list_entries(ranking) == expected


@pytest.mark.parametrize(("k", "max_overlap"), [(10, 0.6), (40, 0.35)])
def test_max_overlap_with_the_beam(k, max_overlap):
    X, y = generate_cohort(6, 40)
    db = from_expression(X)
    ranking = spm.rank_patterns(db, y, k=k, search="beam", max_overlap=max_overlap)
    assert_exact_scores(db, y, ranking)
    for patterns in ranking.values():
        is_supported = spm.contains(db, patterns).astype(int)
        intersections = is_supported.T @ is_supported
        unions = len(db) - (1 - is_supported).T @ (1 - is_supported)
        assert len(patterns) == k
        assert np.triu(intersections / unions, 1).max() <= max_overlap


@pytest.mark.parametrize("fill_work", [-1, 10**9])
def test_beam_with_max_overlap_omits_no_distinct_pattern(fill_work, monkeypatch):
    X, y = generate_cohort(6, 16)
    db = from_expression(X)
    monkeypatch.setattr(selection, "search_beam", partial(beam.search_beam, width=2))
    monkeypatch.setattr(selection, "_FILL_WORK", fill_work)
    ranking = spm.rank_patterns(db, y, k=500, search="beam", max_overlap=0.4)
    assert_exact_scores(db, y, ranking)
    assert all(len(patterns) < 500 for patterns in ranking.values())
    is_maximal = []
    for label, patterns in spm.rank_patterns(db, y, k=10**6).items():
        is_supported = spm.contains(db, patterns).astype(int)
        is_selected = spm.contains(db, ranking[label]).astype(int)
        unions = len(db) - (1 - is_supported).T @ (1 - is_selected)
        max_overlaps = (is_supported.T @ is_selected / unions).max(axis=1)
        is_maximal.append((max_overlaps > 0.4).all())
    # A search that exceeds its budget returns the beam's selection, and raises no error.
    assert all(is_maximal) == (fill_work > 1)


@pytest.mark.parametrize(
    "options",
    [
        {"search": "greedy"},
        {"n_permutations": -1},
        {"max_overlap": 1.5},
        {"random_state": "seed", "n_permutations": 1},
    ],
)
def test_invalid_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        spm.rank_patterns(from_expression(np.eye(2)), [0, 1], **options)


def test_collector_survives_pickling():
    collector = create_top_k_collector(2, [10, 10], [1, 1])
    collector.push_candidates(1, [(-0.5, 1, (3,), 6), (-0.7, 2, (1, 2), 8), (-0.1, 1, (0,), 2)])
    restored = pickle.loads(pickle.dumps(collector))
    assert sorted(restored.list_candidates(1)) == [(-0.7, 2, (1, 2), 8), (-0.5, 1, (3,), 6)]
    assert restored.get_cutoffs()[1] == (0.5, 1)


def test_join_on_a_cluster_equals_the_local_result(force_join):
    distributed = pytest.importorskip("distributed")
    X, y = generate_cohort(7, 40)
    db = from_expression(X, gap=0.1, group_size=25)
    expected = list_entries(spm.rank_patterns(db, y))
    local_joins = force_join(seed_width=2)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with (
        distributed.LocalCluster(
            n_workers=1, protocol="tcp://", worker_dashboard_address="127.0.0.1:0", **options
        ) as cluster,
        spm.cluster(cluster.scheduler_address),
    ):
        assert list_entries(spm.rank_patterns(db, y)) == expected
    assert not local_joins
