"""The projections for ordinary sequences, on inputs that reach each of their layouts."""

import pickle
import random

import numpy as np
import pytest
from reference import mining as reference

import spm
from spm.mining._encoding.tokens import TokenStream
from spm.mining._times import encode_times


def create_timed_database(samples):
    """Encode lists of reference.TimedSequence."""
    events = [
        (sample_index, sequence_index, time, item)
        for sample_index, sample in enumerate(samples)
        for sequence_index, sequence in enumerate(sample)
        for itemset, time in zip(sequence, sequence.times, strict=True)
        for item in itemset
    ]
    sample_indices, sequence_indices, times, items = np.array(events).T
    ticks, time_scale = encode_times(times)
    n_items = int(items.max()) + 1
    stream = TokenStream.from_events(
        sample_indices, items, n_items, ticks, sequence_indices=sequence_indices
    )
    return spm.SequenceDatabase(stream, range(n_items), None, time_scale)


def generate_timed_samples(rng, n_samples, lengths, item_weights, itemset_sizes, sequence_counts):
    def generate_sequence():
        length = rng.choice(lengths)
        itemsets = [
            tuple(sorted(set(rng.choices(range(len(item_weights)), item_weights, k=size))))
            for size in rng.choices(itemset_sizes, k=length)
        ]
        times = np.cumsum(rng.choices([1, 1, 2, 3, 7], k=length)).tolist()
        return reference.TimedSequence(itemsets, times)

    return [
        [generate_sequence() for _ in range(rng.choice(sequence_counts))] for _ in range(n_samples)
    ]


def list_entries(patterns):
    return [(pattern.itemsets, pattern.count) for pattern in patterns]


def assert_matches_reference(samples, min_count, max_length, bounds, backend_configurations):
    db = create_timed_database(samples)
    expected = reference.mine_patterns(samples, min_count, max_length=max_length, **bounds)
    assert any(len(itemsets) > 1 for itemsets, _ in expected)
    for n_jobs in backend_configurations():
        patterns = spm.mine(db, min_count=min_count, max_length=max_length, n_jobs=n_jobs, **bounds)
        assert list_entries(patterns) == expected
        assert spm.contains(db, patterns).sum(axis=0).tolist() == patterns.counts.tolist()
    for itemsets, _ in expected[:: 1 + len(expected) // 6]:
        first_matches = [reference.find_first_match(s, itemsets, **bounds) for s in samples]
        actual = spm.matches(db, itemsets, **bounds)[["sequence", "positions"]]
        assert list(actual.itertuples(index=False)) == [match for match in first_matches if match]


TIME_BOUNDS = [
    {"max_time_gap": 4},
    {"max_time_span": 9},
    {"min_time_gap": 3, "max_time_gap": 6},
    {"min_time_gap": 2, "max_time_gap": 7, "max_time_span": 11, "max_gap": 3},
]


@pytest.mark.parametrize("bounds", TIME_BOUNDS, ids=str)
@pytest.mark.parametrize("has_itemsets", [False, True])
def test_time_constraints_in_copied_bitmaps(bounds, has_itemsets, backend_configurations):
    sizes = [1, 1, 2] if has_itemsets else [1]
    weights = [1 / rank for rank in range(1, 41)]
    samples = generate_timed_samples(random.Random(1), 60, [1, 5, 20, 70], weights, sizes, sizes)
    assert_matches_reference(samples, 10, 4, bounds, backend_configurations)


@pytest.mark.parametrize("bounds", TIME_BOUNDS[1::2], ids=str)
def test_time_constraints_in_occurrence_lists(bounds, backend_configurations):
    weights = [200, 100, 50] + [1] * 1500
    samples = generate_timed_samples(random.Random(2), 700, [3, 14], weights, [1, 1, 2], [1])
    assert_matches_reference(samples, 3, 4, bounds, backend_configurations)


@pytest.mark.parametrize(
    "bounds",
    [
        {"min_time_gap": 200},
        {"min_time_gap": 190, "max_time_gap": 260},
        {"min_time_gap": 150, "max_time_span": 400},
        {"max_time_gap": 400, "max_time_span": 450},
    ],
    ids=str,
)
def test_time_windows_that_span_several_words(bounds, backend_configurations):
    weights = [40] * 8 + [1] * 5000
    samples = generate_timed_samples(
        random.Random(3), 8, [127, 128, 129, 250], weights, [1], [1, 2]
    )
    assert_matches_reference(samples, 3, 3, bounds, backend_configurations)


def test_time_constraints_with_classes(backend_configurations):
    weights = [1 / rank for rank in range(1, 31)]
    samples = generate_timed_samples(random.Random(4), 50, [2, 9, 30], weights, [1, 1, 2], [1, 2])
    labels = [index % 3 for index in range(len(samples))]
    options = {"k": 30, "min_support": 0.3, "max_length": 4, **TIME_BOUNDS[-1]}
    expected = reference.rank_patterns(samples, labels, **options)
    db = create_timed_database(samples)
    for n_jobs in backend_configurations():
        ranking = spm.rank_patterns(db, labels, n_jobs=n_jobs, **options)
        for label, entries in expected.items():
            assert list_entries(ranking[label]) == [entry[:2] for entry in entries]


def test_times_survive_selection_exclusion_and_pickling():
    samples = generate_timed_samples(random.Random(5), 20, [1, 8], [1] * 5, [1, 2], [1, 2])
    indices = [7, 3, 3, 19, 0, 11]
    db = pickle.loads(pickle.dumps(create_timed_database(samples).take(indices)))
    options = {"max_time_span": 6, "max_gap": 2, "excluded_items": [1]}
    expected = reference.mine_patterns([samples[index] for index in indices], 2, **options)
    assert list_entries(spm.mine(db, min_count=2, **options)) == expected


def test_long_pattern_under_max_time_span():
    sequence = reference.TimedSequence([(0,)] * 3000, range(3000))
    patterns = spm.mine(create_timed_database([[sequence]]), min_count=1, max_time_span=1999)
    assert patterns.lengths.tolist() == list(range(1, 2001))


def generate_item_lists(seed, n_samples, lengths, n_items, skew):
    rng = random.Random(seed)
    weights = [rank**-skew for rank in range(1, n_items + 1)]
    rng.shuffle(weights)
    return [rng.choices(range(n_items), weights, k=rng.choice(lengths)) for _ in range(n_samples)]


def assert_item_lists_match_reference(sequences, backend_configurations, **options):
    db = spm.SequenceDatabase.from_sequences(sequences)
    samples = [[tuple((item,) for item in sequence)] for sequence in sequences]
    expected = reference.mine_patterns(samples, **options)
    top_patterns = sorted(expected, key=lambda entry: -entry[1])[: len(expected) // 2]
    assert any(len(itemsets) > 1 for itemsets, _ in expected)
    for n_jobs in backend_configurations():
        assert list_entries(spm.mine(db, n_jobs=n_jobs, **options)) == expected
        actual = spm.mine(db, top_k=len(top_patterns), n_jobs=n_jobs, **options)
        assert list_entries(actual) == top_patterns


@pytest.mark.parametrize(
    ("n_samples", "lengths", "n_items", "skew", "min_count"),
    [
        (4500, [0, 2, 6], 5, 0.5, 150),  # several blocks of chunks
        (1000, [5, 9], 70, 0.8, 25),  # compacted tables
        (40, [2, 31, 32, 33, 70], 33, 0.0, 12),  # one chunk, with many repeats
        (60, [50], 270, 0.2, 7),  # a table whose first level is counted by suffix lists
        (500, [0, 3, 15, 16, 17], 3000, 0.9, 4),  # nested suffix lists
    ],
)
def test_single_item_layouts(n_samples, lengths, n_items, skew, min_count, backend_configurations):
    sequences = generate_item_lists(n_items, n_samples, lengths, n_items, skew)
    options = {"min_count": min_count, "max_length": 3 if max(lengths) > 9 else 5}
    assert_item_lists_match_reference(sequences, backend_configurations, **options)


@pytest.mark.parametrize("length", [255, 256, 65_279, 65_280])
def test_sequence_length_at_the_limit_of_a_lane(length, backend_configurations):
    """Only the first and last positions of the long sequence give it the patterns of 5 and 6."""
    short_sequences = [[5, 6]] * 4 + generate_item_lists(0, 150, [0, 3, 6], 5, 0.8)
    sequences = [*short_sequences, [5, *[0] * (length - 2), 6]]
    samples = [[tuple((item,) for item in sequence)] for sequence in short_sequences]
    samples.append([((5,), *[(0,)] * 6, (6,))])  # no other sample supports more repeats
    expected = reference.mine_patterns(samples, 4)
    db = spm.SequenceDatabase.from_sequences(sequences)
    for n_jobs in backend_configurations():
        assert list_entries(spm.mine(db, min_count=4, n_jobs=n_jobs)) == expected


def test_items_with_hundreds_of_repeats(backend_configurations):
    rng = random.Random(7)
    run_lengths = [(rng.choice([2, 300, 500]) + index, rng.randrange(3)) for index in range(80)]
    db = spm.SequenceDatabase.from_sequences([[0] * a + [1] * b for a, b in run_lengths])
    counts = {
        ((0,),) * i + ((1,),) * j: sum(a >= i and b >= j for a, b in run_lengths)
        for i in range(580)
        for j in range(3)
    }
    expected = {itemsets: count for itemsets, count in counts.items() if itemsets and count >= 3}
    for n_jobs in backend_configurations():
        assert dict(list_entries(spm.mine(db, min_count=3, n_jobs=n_jobs))) == expected


def test_runs_that_make_a_table_too_sparse():
    sequences = [[index % 250] * 60 + [250, 251] + list(range(12)) for index in range(2000)]
    patterns = spm.mine(spm.SequenceDatabase.from_sequences(sequences), min_count=8, max_length=2)
    samples = [[tuple((item,) for item in sequence[58:])] for sequence in sequences[:250]]
    expected = reference.mine_patterns(samples, 1, max_length=2)
    assert list_entries(patterns) == [(itemsets, 8 * count) for itemsets, count in expected]


@pytest.mark.parametrize(("n_items", "min_count"), [(40, 14), (3000, 4)])
def test_itemset_candidates_from_siblings_and_uncles(n_items, min_count, backend_configurations):
    weights = [1 / rank for rank in range(1, n_items + 1)]
    random.Random(6).shuffle(weights)
    samples = generate_timed_samples(random.Random(6), 150, [1, 3, 6], weights, [1, 2, 4], [1, 2])
    assert_matches_reference(samples, min_count, 4, {}, backend_configurations)


def test_spmf_items_of_each_length(tmp_path):
    items = [int("123456789012345678"[:length]) for length in range(1, 19)] + [0]
    line = " -1 ".join(f"{item}  00{item % 10}" for item in items)
    (tmp_path / "db").write_text(f"{line} -1 -2\n" * 2 + line)
    db = spm.read_spmf(tmp_path / "db")
    expected = [tuple(tuple(sorted({item, item % 10})) for item in items)]
    assert [list(db.sequences(index)) for index in range(len(db))] == [expected] * 3


@pytest.mark.parametrize("n_items", [255, 256, 700])
def test_single_item_search_beyond_its_stack_limit(n_items):
    """The first path of the search has every item, and its suffixes barely shrink."""
    db = spm.SequenceDatabase.from_sequences([range(n_items)] * 3 + [range(n_items // 2)])
    patterns = spm.mine(db, min_count=3, min_length=n_items // 2, top_k=1)
    assert list_entries(patterns) == [(tuple((item,) for item in range(n_items // 2)), 4)]


def test_closure_checks_count_toward_the_work_limit():
    sequences = generate_item_lists(0, 2000, [30], 12, 0.0)
    db = spm.SequenceDatabase.from_sequences([*sequences, [(0, 1)]])  # bitmaps for both kinds
    options = {"min_count": 800, "work_limit": 10**7}
    assert spm.count(db, **options) > 1000
    with pytest.raises(spm.LimitError):
        spm.count(db, kind="maximal", **options)


def test_spmf_timestamps_are_exact(tmp_path):
    start = 10**17
    lines = [f"<{start}> 2 1 -1 <{start + 1}> 3 -1 -2", "-2", "<0> 1 -1 <2> 3 -1 -2"]
    (tmp_path / "db").write_text("\n".join(lines))
    db = spm.read_spmf(tmp_path / "db")
    assert list(db.sequences(0)) == [((1, 2), (3,))]
    assert spm.contains(db, [[1, 3]], max_time_gap=1).ravel().tolist() == [True, False, False]
    assert spm.contains(db, [[1, 3]], min_time_gap=2).ravel().tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<5> 1 -1 <4> 2 -1 -2", "line 1: '<4>'.*must not decrease"),
        ("<5> <6> 1 -1 -2", "'<6>' is not a valid timestamp"),
        ("<5> 1 <6> 2 -1 -2", "'<6>' is not a valid timestamp"),
        ("<1.5> 1 -1 -2", "'<1.5>' is not a valid timestamp"),
        ("<" + "1" * 19 + "> 1 -1 -2", "18 digits"),
        ("<0> 1 -1 -2\n<0> 1 -1 2 -1 -2", "sequence 2 has an itemset with no timestamp"),
        ("<0> 1 -1 <1> -2", "timestamp has no itemset"),
    ],
)
def test_invalid_spmf_timestamps_raise(text, message, tmp_path):
    (tmp_path / "db").write_text(text)
    with pytest.raises(ValueError, match=message):
        spm.read_spmf(tmp_path / "db")
