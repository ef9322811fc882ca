"""Brute-force implementations of the mining definitions.

A sample is a list of sequences, a sequence or a pattern is a tuple of itemsets, and an itemset is a
sorted tuple of items. `bounds` are the keywords max_gap, min_time_gap, max_time_gap and
max_time_span.
"""

from fractions import Fraction
from itertools import combinations, product
from math import ceil, inf

BOUND_NAMES = ("max_gap", "min_time_gap", "max_time_gap", "max_time_span")


class TimedSequence(tuple):
    """A sequence with a time for each itemset."""

    def __new__(cls, itemsets, times):
        sequence = super().__new__(cls, itemsets)
        sequence.times = tuple(times)
        return sequence


def list_expression_sequences(values, gap, group_size=None):
    """Every sequence of a sample whose values are integers or None."""
    size = group_size or len(values)
    sequences = set()
    for start in range(0, len(values), size):
        genes = [g for g in range(start, min(start + size, len(values))) if values[g] is not None]
        levels = sorted({values[gene] for gene in genes})
        spans = [{level for level in levels if low <= level <= low + gap} for low in levels]
        windows = [span for span in spans if not any(span < other for other in spans)]
        choices = [[i for i, window in enumerate(windows) if level in window] for level in levels]
        for assignment in product(*choices):
            if list(assignment) == sorted(assignment):
                window_by_level = dict(zip(levels, assignment, strict=True))
                itemsets = (
                    tuple(gene for gene in genes if window_by_level[values[gene]] == index)
                    for index in range(len(windows))
                )
                sequences.add(tuple(itemset for itemset in itemsets if itemset))
    return sorted(sequences)


def list_next_positions(
    sequence, embedding, max_gap=None, min_time_gap=None, max_time_gap=None, max_time_span=None
):
    """The positions that can follow those in `embedding`."""
    if not embedding:
        return range(len(sequence))
    positions = range(embedding[-1] + 1, len(sequence))[:max_gap]
    if (min_time_gap, max_time_gap, max_time_span) == (None, None, None):
        return positions
    times = sequence.times
    return [
        position
        for position in positions
        if (min_time_gap is None or times[position] - times[embedding[-1]] >= min_time_gap)
        and (max_time_gap is None or times[position] - times[embedding[-1]] <= max_time_gap)
        and (max_time_span is None or times[position] - times[embedding[0]] <= max_time_span)
    ]


def iterate_embeddings(sequence, pattern, prefix=(), **bounds):
    """The valid embeddings of `pattern`, as tuples of positions in lexicographic order."""
    if len(prefix) == len(pattern):
        yield prefix
        return
    for position in list_next_positions(sequence, prefix, **bounds):
        if set(pattern[len(prefix)]) <= set(sequence[position]):
            yield from iterate_embeddings(sequence, pattern, (*prefix, position), **bounds)


def find_first_match(sample, pattern, **bounds):
    """(sequence index, embedding), or None if the sample does not support the pattern."""
    for index, sequence in enumerate(sample):
        for embedding in iterate_embeddings(sequence, pattern, **bounds):
            return index, embedding
    return None


def is_supported(sample, pattern, **bounds):
    return find_first_match(sample, pattern, **bounds) is not None


def count_items(pattern):
    return sum(map(len, pattern))


def iterate_extensions(sequence, prefix, **bounds):
    """The patterns in `sequence` that consist of `prefix` and one more item."""
    for embedding in iterate_embeddings(sequence, prefix, **bounds):
        for item in sequence[embedding[-1]] if prefix else ():
            if item > prefix[-1][-1]:
                yield (*prefix[:-1], (*prefix[-1], item))
        for position in list_next_positions(sequence, embedding, **bounds):
            yield from ((*prefix, (item,)) for item in sequence[position])


def find_frequent_patterns(samples, min_count, max_length=None, **bounds):
    """{pattern: indices of its supporting samples}, by length and then in lexicographic order."""
    patterns, level = {}, {(): range(len(samples))}
    while level and count_items(next(iter(level))) != max_length:
        supporters = {}
        for prefix, sample_indices in level.items():
            for index in sample_indices:
                children = {
                    child
                    for sequence in samples[index]
                    for child in iterate_extensions(sequence, prefix, **bounds)
                }
                for child in children:
                    supporters.setdefault(child, []).append(index)
        level = {
            p: indices for p, indices in sorted(supporters.items()) if len(indices) >= min_count
        }
        patterns |= level
    return patterns


def iterate_deletions(pattern):
    """The subpatterns with one item fewer."""
    for index, itemset in enumerate(pattern):
        for subset in combinations(itemset, len(itemset) - 1):
            yield (*pattern[:index], *([subset] if subset else []), *pattern[index + 1 :])


def satisfies_item_constraints(
    pattern, required_items=None, excluded_items=None, starts_with=None, ends_with=None
):
    items = {item for itemset in pattern for item in itemset}
    return (
        items.issuperset(required_items or ())
        and items.isdisjoint(excluded_items or ())
        and (starts_with is None or not set(pattern[0]).isdisjoint(starts_with))
        and (ends_with is None or not set(pattern[-1]).isdisjoint(ends_with))
    )


def split_constraints(constraints):
    """Return the bounds on embeddings, and the item constraints."""
    bounds = {name: value for name, value in constraints.items() if name in BOUND_NAMES}
    return bounds, {name: value for name, value in constraints.items() if name not in bounds}


def mine_patterns(
    samples, min_count, kind="frequent", min_length=1, max_length=None, top_k=None, **constraints
):
    """[(pattern, count)], in the order of spm.mine."""
    bounds, item_constraints = split_constraints(constraints)
    frequent = {
        pattern: indices
        for pattern, indices in find_frequent_patterns(
            samples, min_count, max_length, **bounds
        ).items()
        if satisfies_item_constraints(pattern, excluded_items=constraints.get("excluded_items"))
    }
    subsumed = {
        subpattern
        for pattern, indices in (frequent.items() if kind != "frequent" else ())
        for subpattern in iterate_deletions(pattern)
        if kind == "maximal" or frequent.get(subpattern) == indices
    }
    results = [
        (pattern, len(indices))
        for pattern, indices in frequent.items()
        if pattern not in subsumed
        and min_length <= count_items(pattern) <= (max_length or inf)
        and satisfies_item_constraints(pattern, **item_constraints)
    ]
    return results if top_k is None else sorted(results, key=lambda entry: -entry[1])[:top_k]


def mine_rules(samples, min_count, min_confidence, **options):
    """[(antecedent, consequent, count, support, confidence, lift)], as in spm.mine_rules."""
    bounds, _ = split_constraints(options)
    frequent = find_frequent_patterns(samples, min_count, options.get("max_length"), **bounds)
    rules = []
    for pattern, count in mine_patterns(samples, min_count, **options):
        if len(pattern) > 1:
            confidence = Fraction(count, len(frequent[pattern[:-1]]))
            lift = confidence / Fraction(len(frequent[pattern[-1:]]), len(samples))
            if confidence >= Fraction(str(min_confidence)):
                measures = count / len(samples), float(confidence), float(lift)
                rules.append((pattern[:-1], pattern[-1], count, *measures))
    return rules


def rank_patterns(samples, labels, k, min_support, max_length=None, **constraints):
    """{class: [(pattern, count, score)]}, best first."""
    bounds, item_constraints = split_constraints(constraints)
    ranking = {label: [] for label in sorted(set(labels))}
    threshold = Fraction(str(min_support))
    min_count = ceil(threshold * min(map(labels.count, ranking)))
    for pattern, indices in find_frequent_patterns(
        samples, min_count, max_length, **bounds
    ).items():
        counts = {label: sum(labels[index] == label for index in indices) for label in ranking}
        supports = {label: Fraction(counts[label], labels.count(label)) for label in ranking}
        best, second = sorted(ranking, key=supports.get, reverse=True)[:2]
        score = supports[best] - supports[second]
        is_valid = satisfies_item_constraints(pattern, **item_constraints)
        if score > 0 and supports[best] >= threshold and is_valid:
            ranking[best].append((pattern, counts[best], float(score)))
    return {
        label: sorted(entries, key=lambda entry: -entry[2])[:k]
        for label, entries in ranking.items()
    }
