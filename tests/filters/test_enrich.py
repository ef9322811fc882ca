import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import filters as brute_force
from scipy.stats import hypergeom

import spm

GENES = [f"G{i}" for i in range(100)]
COUNTS = ["overlap", "set_size", "query_size", "background_size"]


def test_p_value_and_counts():
    row = spm.enrich(["G2", "G0", "G1", "G9"], {"s": [*GENES[:5], "other"]}, GENES[:20]).loc["s"]
    assert row["p_value"] == pytest.approx(155 / 4845)
    assert row[COUNTS].tolist() == [3, 5, 4, 20]
    assert (row["fold"], row["genes"]) == (3, ("G0", "G1", "G2"))


def test_sets_without_overlap_count_in_the_fdr_and_unmeasured_sets_do_not():
    sets = {f"s{i}": GENES[5 * i : 5 * i + 5] for i in range(20)} | {"unmeasured": ["X"]}
    table = spm.enrich(["G11", "G12"], sets, GENES)
    assert (table.index[0], len(table)) == ("s2", 20)
    assert table["fdr"].iloc[0] == pytest.approx(0.0404, abs=1e-4)


@settings(max_examples=30)
@given(st.data())
def test_equals_the_definition(data):
    subsets = st.lists(st.sampled_from(GENES[:25]), min_size=1, max_size=30)
    query, sets = data.draw(subsets), dict(enumerate(data.draw(st.lists(subsets, min_size=1))))
    table = spm.enrich(query, sets, GENES[:25])
    assert table["p_value"].is_monotonic_increasing
    for name, genes in sets.items():
        counts = [len(set(genes) & set(query)), len(set(genes)), len(set(query)), 25]
        assert table.loc[name, COUNTS].tolist() == counts
        assert table.loc[name, "p_value"] == pytest.approx(brute_force.compute_upper_tail(*counts))
        assert set(table.loc[name, "genes"]) == set(genes) & set(query)


def test_equals_scipy_on_a_whole_genome():
    sets = {(start, n): range(start, start + n) for start in (0, 950, 999) for n in (1, 60, 3000)}
    table = spm.enrich(range(1000), sets, range(30_000))
    expected = hypergeom.sf(table["overlap"] - 1, 30_000, table["set_size"], 1000)
    assert table["p_value"].tolist() == pytest.approx(expected, rel=1e-9, abs=1e-300)


def test_size_limits_count_measured_genes():
    sets = {"small": ["G0", "X", "Y"], "fits": GENES[:3], "large": GENES[:9]}
    assert spm.enrich(["G0"], sets, GENES, min_size=2, max_size=5).index.tolist() == ["fits"]
    with pytest.raises(ValueError, match="contain 1 to 9 measured genes"):
        spm.enrich(["G0"], sets, GENES, min_size=10)


@pytest.mark.parametrize("measured", ["Egfr", "EGFR"])
def test_letter_case_is_ignored(measured):
    table = spm.enrich(["Egfr"], {"s": ["EGFR"]}, [measured, "B"])
    assert table.loc["s", "genes"] == (measured,)


def test_background_genes_that_differ_only_in_case_are_distinct():
    table = spm.enrich(["dl"], {"s": ["Dl"]}, ["dl", "Dl", "N"])
    assert table.loc["s", COUNTS].tolist() == [0, 1, 1, 3]


def test_match_case_rejects_other_letter_cases():
    table = spm.enrich(["dl"], {"s": ["Dl", "N", "a-b"]}, ["dl", "N", "a.b"], match_case=True)
    assert table.loc["s", COUNTS].tolist() == [0, 2, 1, 3]


@pytest.mark.parametrize(
    ("measured_format", "set_format"),
    [("HLA.{}", "HLA-{}"), ("ENSG{:011}.6", "ENSG{:011}.5"), ("{}.0", "{}"), ("A{0};A{0}", "a{}")],
)
def test_other_spellings_of_a_gene_are_matched(measured_format, set_format):
    background = [*map(measured_format.format, range(3)), *GENES[:17]]
    members = [*map(set_format.format, range(3)), "G10", "G11"]
    row = spm.enrich(background[:4], {"s": members}, background).loc["s"]
    assert row[COUNTS].tolist() == [3, 5, 4, 20]
    assert row["p_value"] == pytest.approx(155 / 4845)


def test_probes_are_matched_across_versions_and_cells_of_several_genes_are_dropped():
    probes = [f"ENSG{index:011}" for index in range(4)]
    symbols = dict(
        zip([f"{probe}.5" for probe in probes], ["A;A", "B;C", "D // E", "F"], strict=True)
    )
    table = spm.enrich(probes[:3], {"s": list("ABDF")}, probes, symbols=symbols)
    assert table.loc["s", COUNTS].tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize("kind", [dict, pd.Series, lambda d: pd.Series(d).to_frame()])
def test_probes_of_one_gene_count_once(kind):
    symbols = {1: "A", 2: "A ", 3: "B /// B", 4: "C", 5: "---", 6: "D /// E", 7: np.nan}
    sets = {"s": ["A", "B", "D"]}
    table = spm.enrich([1, 2, 5, 6], sets, range(1, 9), symbols=kind(symbols))
    assert table.loc["s", COUNTS].tolist() == [1, 2, 1, 3]


def test_a_probe_listed_for_two_genes_is_left_out():
    symbols = pd.Series(["A", "A", "B", "C", "D"], ["p", "p", "q", "q", "r"])
    table = spm.enrich(["p", "q"], {"s": ["A", "B", "C"]}, ["p", "q", "r"], symbols=symbols)
    assert table.loc["s", COUNTS].tolist() == [1, 1, 1, 2]


def test_numeric_ids_match_their_text():
    table = spm.enrich([7157], {"s": ["7157"]}, pd.Series([7157, 1956, np.nan]))
    assert table.loc["s", COUNTS].tolist() == [1, 1, 1, 2]


def test_unmeasured_genes_are_reported():
    with pytest.warns(UserWarning, match="1 of 2 genes are not in the background.*'X'"):
        assert spm.enrich(["G0", "X"], {"s": ["G0"]}, GENES).loc["s", "query_size"] == 1


def test_no_genes_are_enriched_in_nothing():
    assert spm.enrich([], {"s": ["G0"]}, GENES).loc["s", "p_value"] == 1


@pytest.mark.parametrize(
    ("genes", "sets", "background", "message"),
    [
        ("G0", {"s": ["G0"]}, GENES, "genes must be a list"),
        (["G0"], {"s": "G0"}, GENES, "'s' must be a list"),
        (["G0"], "sets.gmt", GENES, "read_gmt"),
        (["G0"], {}, GENES, "one or more sets"),
        (["G0"], {"s": ["G0"]}, 20000, "background must be a list"),
        (pd.Series({"G0": 0.5}), {"s": ["G0"]}, GENES, "Series of scores"),
        (spm.tiers({"G0": 0.5}), {"s": ["G0"]}, GENES, "tiers.genes"),
        (["G0"], {"s": ["G0"]}, [], "background has no gene"),
        (["G0"], {"s": ["G0"]}, np.ones((3, 2)), "background must contain gene names"),
        ([["G0"]], {"s": ["G0"]}, GENES, "must contain gene names"),
        (["1_at"], {"s": ["G0"]}, GENES, "'1_at'.*'G0'"),
        (["1_at"], {"s": ["G0"]}, ["1_at"], "'G0'.*'1_at'.*symbols"),
    ],
)
def test_invalid_input_raises(genes, sets, background, message):
    with pytest.raises(ValueError, match=message):
        spm.enrich(genes, sets, background)
