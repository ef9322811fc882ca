import pickle
import re

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.stats import false_discovery_control, mannwhitneyu, spearmanr

import spm

SYMBOLS = {f"G{i}": f"S{max(i, 1)}" for i in range(39)}  # G0 and G1 share one; G39 has none
SETS = {"broad": [f"S{i}" for i in range(3, 30)], "raised in B": ["S3", "S4", "S5"], "no": ["S38"]}


def find_markers(cohort, **options):
    return spm.find_markers(*cohort, symbols=SYMBOLS, gene_sets=SETS, **options)


def test_each_pair_equals_the_single_calls(cohort):
    X, y = cohort
    markers = find_markers(cohort, n_query=6)
    assert list(markers) == [("A", "B"), ("A", "C"), ("B", "C")]
    assert markers.scale == "log2"
    for (reference, comparison), pair in markers.pairs.items():
        gains = spm.information_gain(X[y.isin([reference, comparison])], y)
        scores = spm.bmi(X, y, reference, comparison)
        assert_array_equal(pair.scores["information_gain"], gains)
        assert_array_equal(pair.scores["bmi"], scores)
        assert_array_equal(pair.scores["gain_tier"], spm.tiers(gains, "fraction").labels)
        assert_array_equal(pair.scores["bmi_tier"], spm.tiers(scores).labels)
        best = spm.tiers(scores).genes("tertiary")[:6]
        assert_frame_equal(pair.pathways["bmi"], spm.enrich(best, SETS, X.columns, symbols=SYMBOLS))


def test_tables(cohort):
    X, y = cohort
    markers = find_markers((X.assign(flat=8.0), y), n_top=6)
    tables = {
        name: table.query("reference == 'A' and comparison == 'B'")
        for name, table in markers.tables().items()
    }
    assert tables["scores"]["gene"].tolist() == [*X.columns, "flat"]
    assert tables["counts"].iloc[:, 3:].sum(axis=1).tolist() == [41, 41]
    assert tables["counts"]["no_score"].tolist() == [0, 1]
    assert tables["cutoffs"]["secondary"].iloc[0] == spm.class_entropy(y[y != "C"]) / 2
    top = tables["top_genes"].query("filter == 'information_gain'").set_index("gene")
    assert top["bmi"].abs().is_monotonic_decreasing  # all six separate the classes perfectly
    columns = ["symbol", "direction", "tier", "pathways"]
    fdr = markers["A", "B"].directional_pathways["information_gain"]["up"]["fdr"]
    pathways = f"raised in B (FDR {fdr['raised in B']:.2g}); broad (FDR {fdr['broad']:.2g})"
    assert top.loc["G3", columns].tolist() == ["S3", "up", "primary", pathways]
    assert top.loc["G0", columns].tolist() == ["S1", "down", "primary", ""]
    best_pathway = tables["pathways"].iloc[0][["gene_set", "direction", "genes"]]
    assert best_pathway.tolist() == ["raised in B", "up", "S3; S4; S5"]
    assert all(word in str(markers) for word in ("log2", "Cut-offs", "+S3", "raised in B"))


def test_agreement(cohort):
    markers = spm.find_markers(*cohort, classes=["A", "B"], n_query=4)
    [row], pair = markers.agreement.itertuples(), markers["A", "B"]
    by_gain, by_bmi = (set(tiers.genes("tertiary")) for tiers in pair.tiers.values())
    assert (row.both, row.gain_only, row.bmi_only) == tuple(
        map(len, (by_gain & by_bmi, by_gain - by_bmi, by_bmi - by_gain))
    )
    expected = spearmanr(pair.scores["information_gain"], pair.scores["bmi"].abs()).statistic
    assert row.spearman == pytest.approx(expected)
    assert (row.top_size, row.top_shared) == (4, 1)


def test_choosing_pairs(cohort):
    assert list(find_markers(cohort, reference="B").pairs) == [("B", "A"), ("B", "C")]
    markers = find_markers(cohort, classes=["C", "A"], highest_gain=1, bmi_tiers="fraction")
    assert markers["C", "A"].sizes == (10, 16)
    assert markers.cutoffs["primary"].tolist() == [0.67, 0.67 * markers.scores["bmi"].abs().max()]
    with pytest.raises(KeyError, match=r"The pairs are \('C', 'A'\)"):
        markers["A", "C"]


def test_a_class_of_one_sample_is_left_out_unless_asked_for(cohort):
    cohort[1].iloc[0] = "rare"
    with pytest.warns(UserWarning, match="dropped: 'rare'"):
        assert len(find_markers(cohort).pairs) == 3
    with pytest.raises(ValueError, match="only 1 sample of 'rare'"):
        find_markers(cohort, classes=["A", "rare"])


@pytest.mark.filterwarnings("error")
def test_nothing_informative():
    markers = spm.find_markers(np.ones((6, 3)), [1, 1, 1, 2, 2, 2], gene_sets={"s": [0]})
    assert markers.top_genes.empty
    assert markers.pathways.empty
    assert "None." in str(markers)


def test_too_many_pairs_raise():
    with pytest.raises(ValueError, match="exceed the limit"):
        spm.find_markers(np.ones((400, 2)), np.arange(400) // 2)


def test_worker_processes_give_the_same_tables(cohort, capsys):
    expected = find_markers(cohort).tables()
    with joblib.parallel_config("loky", n_jobs=2, verbose=1):
        distributed = pickle.loads(pickle.dumps(find_markers(cohort)))
    assert re.search(r"Done +3 out of +3", capsys.readouterr().err)
    for name, table in distributed.tables().items():
        assert_frame_equal(table, expected[name])


def test_keratins_mark_squamous_lung_tumours(lung, data_dir):
    genes = pd.read_csv(data_dir / "cohorts/lung_bhattacharjee/genes.tsv", sep="\t", index_col=0)
    top = spm.find_markers(*lung, classes=["AD", "SQ"], symbols=genes).top_genes
    assert set(top.query("symbol == 'KRT5' and direction == 'up'")["filter"]) == {
        "information_gain",
        "bmi",
    }


@pytest.mark.parametrize("sizes", [(2, 2), (3, 5), (8, 40), (9, 9), (30, 21)])
def test_p_values_equal_scipys(sizes, monkeypatch):
    rng = np.random.default_rng(sizes)
    y = rng.permutation(np.repeat([0, 1], sizes))
    X = rng.normal(8, 1, (len(y), 24)) + np.outer(y, rng.normal(0, 2, 24))
    X[:, ::3] = X[:, ::3].round()
    X[0, ::4] = np.nan
    results = [mannwhitneyu(x[y == 0], x[y == 1], nan_policy="omit") for x in X.T]
    expected = np.array([result.pvalue for result in results])
    for name in spm.instruction_sets():
        monkeypatch.setenv("SPM_INSTRUCTION_SET", name)
        scores = spm.find_markers(X, y).scores
        assert_allclose(scores["p_value"], expected, rtol=1e-9)
        assert_allclose(scores["fdr"], false_discovery_control(expected), rtol=1e-9)


def test_fold_changes_are_finite_for_a_gene_that_is_off_in_one_class():
    X = pd.DataFrame(
        {
            "raised": [190, 200, 210, 700, 800, 900],
            "off": [0, 0, 0, 6, 8, 10],
            "negative": [-5, -4, 1, 4, 5, 6],
            "zero": 0,
            "unmeasured": [np.nan] * 3 + [1, 2, 3],
        }
    )
    scores = spm.find_markers(X, [0, 0, 0, 1, 1, 1]).scores
    assert_allclose(scores["log2_fold_change"], [2, 3, np.nan, np.nan, np.nan])
    assert scores["p_value"].tolist()[3:] == pytest.approx([1, np.nan], nan_ok=True)


def test_raised_and_lowered_genes_are_tested_separately(cohort):
    X, y = cohort
    sets = {"raised": ["G3", "G4", "G5"], "lowered": ["G0", "G1", "G2"]}
    markers = spm.find_markers(X, y, classes=["A", "B"], gene_sets=sets, n_query=3)
    table = markers.pathways.query("filter == 'information_gain'")
    assert table[["direction", "gene_set"]].to_numpy().tolist() == [
        ["up", "raised"],
        ["down", "lowered"],
    ]
    assert_allclose(table["p_value"], 1 / 9880)  # 40 choose 3


def test_significant_genes_are_counted_in_the_direction_of_the_test():
    values = np.concatenate([np.linspace(200, 300, 20), np.linspace(100, 150, 19), [50_000]])
    markers = spm.find_markers(values[:, None], np.repeat(["a", "b"], 20))
    scores = markers["a", "b"].scores.iloc[0]
    assert scores["auc"] == mannwhitneyu(values[20:], values[:20]).statistic / 400 == 0.05
    assert scores["log2_fold_change"] > 1
    assert re.search(r"up +down\n +a +b +0 +1\n", str(markers))
    legend = spm.plot.volcano(markers, ax=spm.plot.new_axis()).get_legend()
    assert "raised (0)" in [text.get_text() for text in legend.get_texts()]


def test_constant_genes_do_not_inflate_enrichment(cohort):
    X, y = cohort
    X = X.rename(columns=lambda gene: gene.replace("G", "S"))
    unexpressed = pd.DataFrame(4.0, X.index, [f"off{index}" for index in range(40)])
    expected = spm.find_markers(X, y, gene_sets=SETS).pathways
    assert_frame_equal(spm.find_markers(X.join(unexpressed), y, gene_sets=SETS).pathways, expected)


def test_copies_of_samples_add_no_evidence(cohort):
    X, y = cohort
    copies = X[::2].rename(index="copy of {}".format)
    with pytest.warns(UserWarning, match="exact copies"):
        markers = spm.find_markers(pd.concat([X, copies]), [*y, *y[::2]])
    assert_frame_equal(markers.scores, spm.find_markers(X, y).scores)
