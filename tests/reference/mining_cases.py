"""Random databases and constraints, for comparisons with `reference.mining`."""

import os
from typing import NamedTuple

import numpy as np
import pandas as pd
from reference import mining as brute_force

import spm

SEEDS = range(int(os.environ.get("SPM_TEST_SEEDS", 20)))


class Case(NamedTuple):
    db: spm.SequenceDatabase
    samples: list  # the same data for the brute-force functions
    allows_max_gap: bool = True
    has_times: bool = False


def generate_expression_case(rng):
    n_samples = rng.choice([1, 2, 3, 5, 9, 63, 64, 65, 130])
    n_genes = rng.randint(1, 7 if n_samples < 10 else 5)
    gap, spread = rng.choice([0, 0, 1, 2, 3]), rng.choice([1, 3, 6, 40])
    missing_fraction, group_size = rng.choice([0, 0, 0.2]), rng.choice([None, None, 3])
    levels = [rng.randint(0, 2 * spread) for _ in range(n_genes)]
    rows = [
        [
            None if rng.random() < missing_fraction else 70 + level + rng.randint(0, spread)
            for level in levels
        ]
        for _ in range(n_samples)
    ]
    X = (np.array(rows, float) / 10).astype(rng.choice([np.float32, np.float64]))
    samples = [brute_force.list_expression_sequences(row, gap, group_size) for row in rows]
    return Case(spm.SequenceDatabase.from_expression(X, gap / 10, group_size), samples, gap == 0)


def generate_sequence_case(rng):
    n_sequences = rng.choice([1, 2, 3, 6, 20, 63, 64, 65])
    n_items, sizes = rng.randint(2, 9), rng.choice([[1], [1], [0, 1, 1, 2], [1, 2, 3]])
    max_itemsets = 8 // max(sizes) + 1
    sequences = [
        tuple(
            tuple(sorted(rng.sample(range(n_items), min(n_items, rng.choice(sizes)))))
            for _ in range(rng.randint(0, max_itemsets))
        )
        for _ in range(n_sequences)
    ]
    sequences = [() if sequence == ((),) else sequence for sequence in sequences]
    if n_sequences < 9 and rng.random() < 0.7:  # enough frequent items to materialize projections
        sequences += [((item,),) for item in range(20, 140)] * 2
    shares_ids = rng.random() < 0.4
    ids = [rng.randint(0, n_sequences // 2) if shares_ids else i for i in range(n_sequences)]
    ids += range(n_sequences, len(sequences))
    samples = {}
    for sample_id, sequence in zip(ids, sequences, strict=True):
        samples.setdefault(sample_id, []).append(sequence)
    return Case(spm.SequenceDatabase.from_sequences(sequences, ids), list(samples.values()))


def generate_event_case(rng):
    """Events with integer times. With `session_timeout`, a sample has several sequences."""
    n_items, sizes = rng.randint(2, 6), rng.choice([[1], [1, 1, 2]])
    session_timeout = rng.choice([None, None, 6])
    events, samples = [], []
    for sample_id in range(rng.choice([1, 3, 9, 30, 65])):
        time, sessions = rng.randint(-5, 5), [[]]
        for _ in range(rng.randint(1, 9 // max(sizes) + 1)):
            interval = rng.choice([1, 1, 2, 3, 7])
            time += interval
            if session_timeout and interval > session_timeout and sessions[-1]:
                sessions.append([])
            itemset = tuple(sorted(rng.sample(range(n_items), rng.choice(sizes))))
            sessions[-1].append((itemset, time))
            events += [(sample_id, time, item) for item in itemset]
        samples.append([brute_force.TimedSequence(*zip(*s, strict=True)) for s in sessions])
    rng.shuffle(events)
    frame = pd.DataFrame(events, columns=["sample", "time", "item"])
    db = spm.SequenceDatabase.from_events(frame, session_timeout=session_timeout)
    return Case(db, samples, has_times=True)


def generate_sparse_case(rng, sizes):
    """Enough items and positions for occurrence lists, and for nested materialized projections."""
    n_items = 2000
    motifs = [[rng.randrange(n_items) for _ in range(4)] for _ in range(30)]
    samples = []
    for index in range(900 if len(sizes) == 1 else 600):
        samples.append([])
        for _ in range(rng.choice(sizes)):
            size = rng.randint(2, 16) if index % 200 else 130
            itemsets = [set(rng.sample(range(n_items), rng.choice(sizes))) for _ in range(size)]
            positions = sorted(rng.choices(range(size), k=4))
            for position, item in zip(positions, rng.choice(motifs), strict=True):
                itemsets[position] = {item} if len(sizes) == 1 else itemsets[position] | {item}
            samples[-1].append(tuple(tuple(sorted(itemset)) for itemset in itemsets))
    ids = [index for index, sample in enumerate(samples) for _ in sample]
    sequences = [sequence for sample in samples for sequence in sample]
    return Case(spm.SequenceDatabase.from_sequences(sequences, ids), samples)


def draw_min_count(rng, db):
    n_samples = 4 if len(db.items) > 100 else len(db)
    return rng.randint(1 + n_samples // 12, 1 + n_samples // 3)


def draw_bounds(rng, case):
    """A random subset of the bounds on embeddings that `case` supports."""
    bounds = {"max_gap": rng.choice([None, None, 1, 2, 3])} if case.allows_max_gap else {}
    if case.has_times:
        bounds["min_time_gap"] = rng.choice([None, None, 0, 2, 2.5])
        bounds["max_time_gap"] = rng.choice([None, None, 3, 4.5, 8])
        bounds["max_time_span"] = rng.choice([None, None, 0, 4, 9])
    return bounds


def draw_item_constraints(rng, db):
    """A random subset of the four item constraints."""
    items = list(db.items[:9])
    constraints = {
        name: rng.sample(items, min(len(items), rng.choice([1, 1, 2])))
        for name in ("required_items", "excluded_items", "starts_with", "ends_with")
        if items and rng.random() < 0.4
    }
    if set(constraints.get("required_items", ())) & set(constraints.get("excluded_items", ())):
        del constraints["excluded_items"]
    return constraints
