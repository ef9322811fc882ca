import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import spm

X = pd.DataFrame(
    [[1, 5, 3, 9, 9, 9, 2], [6, 2, np.nan, 9, 9, 9, 4]], columns=[f"p{i}" for i in range(7)]
)
GENES = {"p0": "A", "p1": "A", "p2": "A /// A", "p3": "A /// B", "p4": "---", "p6": "B"}


@pytest.mark.parametrize(("how", "values"), [("max", [5, 6]), ("mean", [3, 4]), ("median", [3, 4])])
def test_probes_collapse_within_each_sample_and_losses_are_counted(how, values):
    with pytest.warns(spm.ReadWarning) as caught:
        genes = spm.collapse_probes(X, GENES, how)
        alone = spm.collapse_probes(X.iloc[[1]], GENES, how)
    assert genes.to_dict("list") == {"A": values, "B": [2, 4]}
    assert alone.iloc[0].tolist() == genes.iloc[1].tolist()
    assert [str(warning.message) for warning in caught[:4]] == [
        "X: dropped 1 probe that the annotation lacks: 'p5'.",
        "X: dropped 1 probe of no gene: 'p4'.",
        "X: dropped 1 probe of several genes: 'p3'.",
        f"X: collapsed 3 probes into 1 gene, by their {how} within each sample: 'A'.",
    ]


def test_the_wrong_platform_shows_both_kinds_of_id():
    with pytest.raises(ValueError, match=r"such as 'p0'.* annotation has '117_at'"):
        spm.collapse_probes(X, {"117_at": "HSPA6"})


def test_repeated_rows_collapse_but_dates_never_do(write_file):
    ids = ["1-Mar", "A", "1-Mar", "7-Sep", "A", "---", "NA", "NA", "A /// B"]
    text = "gene,s1\n" + "".join(f"{gene},{i}\n" for i, gene in enumerate(ids))
    with pytest.warns(spm.ReadWarning) as caught:
        actual = spm.read_expression(write_file(text))
    assert actual.loc["s1"].to_dict() == {"1-Mar #1": 0, "A": 4, "1-Mar #2": 2, "7-Sep": 3}
    assert any("'1-Mar', '7-Sep' look like gene symbols" in str(w.message) for w in caught)


def test_annotation_from_a_file(write_file):
    matrix = write_file("probe,s1\np0,1\np1,2\n")
    genes = write_file("symbol,entrez,probe\nA,7,p0\nB,8,p1\n")
    assert spm.read_expression(matrix, annotation=genes).columns.tolist() == ["A", "B"]
    by_number = spm.read_expression(matrix, annotation=genes, gene_column="entrez")
    assert by_number.columns.tolist() == ["7", "8"]
    with pytest.raises(ValueError, match="contains values"):
        spm.read_annotation(write_file("gene,s1\nA,1.5\n"))


@pytest.mark.parametrize(
    "text",
    ["B\na b\nZ\nB\n", "gene\nb\nA B\nZ\n", "B, a b, Z", "probe\tsymbol\n1\tB\n2\ta b\n3\tZ\n"],
)
def test_gene_lists(write_file, text):
    with pytest.warns(spm.ReadWarning, match="1 gene with no measurements: 'Z'"):
        assert spm.read_genes(write_file(text), ["a b", "B", "C"]) == ["B", "a b"]
    with pytest.raises(ValueError, match=r"None of the genes .* \('117_at'\)"):
        spm.read_genes(write_file(text), ["117_at"])


@pytest.mark.filterwarnings("ignore::spm.ReadWarning")
@pytest.mark.parametrize(
    ("probes", "annotation", "expected"),
    [
        ("abc", pd.Series([7157, np.nan, 2099], list("abc")), {"7157": 1, "2099": 3}),
        (
            "abcd",
            {"a": "AA1", "b": "AA1;AA1", "c": "BB1;CC1", "d": "DD1 // EE1"},
            {"AA1": 9},
        ),
        ("abc", {"a": "A1 // B1 // C1", "b": "A1, B1", "c": ["C1"]}, {"C1": 3}),
        ("abc", {"a": "-666", "b": "[Not Available]", "c": "C"}, {"C": 3}),
        (["ENSG00000000003.6", "x"], {"ENSG00000000003.5": "TSPAN6"}, {"TSPAN6": 1}),
        (["X1007_s_at", "AFFX.BioB"], {"1007_s_at": "A", "AFFX-BioB": "B"}, {"A": 1, "B": 9}),
        (["7157", "672"], {7157.0: "TP53", 672.0: "BRCA1"}, {"TP53": 1, "BRCA1": 9}),
    ],
)
def test_annotation_ids_and_cells_use_the_shared_resolver(probes, annotation, expected):
    values = pd.DataFrame([[1.0, 9, 3, 4][: len(probes)]], columns=list(probes))
    assert spm.collapse_probes(values, annotation).iloc[0].to_dict() == expected


@pytest.mark.filterwarnings("ignore::spm.ReadWarning")
@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_frames_of_any_library_are_accepted(make_frame):
    values = make_frame({"p1": [1.0, 5.0], "p2": [2.0, 3.0], "p3": [7.0, 8.0]})
    annotation = make_frame({"symbol": ["B", "A", "A", None], "probe": ["p3", "p2", "p1", "p4"]})
    assert spm.collapse_probes(values, annotation).to_dict("list") == {"A": [2, 5], "B": [7, 8]}


def test_a_series_without_probe_ids_is_rejected():
    with pytest.raises(spm.InputError, match="annotation of type Series has no probe ids"):
        spm.collapse_probes(X, pl.Series(["A"] * 7))


def test_annotation_file_matches_versioned_ids_in_any_column(write_file):
    matrix = write_file("gene,s1\nENSG00000000003.6,1\nENSG00000000005.2,2\n")
    annotation = write_file(
        "type,symbol,stable_id\nx,TSPAN6,ENSG00000000003\ny,TNMD,ENSG00000000005\n"
    )
    assert spm.read_expression(matrix, annotation=annotation).columns.tolist() == ["TSPAN6", "TNMD"]


def test_an_empty_annotation_column_is_named(write_file):
    with pytest.raises(ValueError, match="the gene column 'symbol' is empty"):
        spm.read_annotation(write_file("probe,symbol,title\np1,,x\np2,,y\n"))


def test_gene_lists_use_the_shared_resolver(write_file):
    measured = pl.Series(["HLA.A", "C1ORF3", "ENSG00000000003.6", "7157"])
    path = write_file("C1orf3\nENSG00000000003.5\nHLA-A\n7157.0\n")
    assert spm.read_genes(path, measured) == ["C1ORF3", "ENSG00000000003.6", "HLA.A", "7157"]
