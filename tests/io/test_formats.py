import gzip
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import spm

pytestmark = pytest.mark.filterwarnings("ignore::spm.ReadWarning")

PREAMBLE = """!Series_title\t"A 5" biopsy"

!Sample_title\t"first"\t"second"
!Sample_geo_accession\t"GSM1"\t"GSM2"

!Sample_characteristics_ch1\t"er: pos"\t"size: 5"
!Sample_characteristics_ch1\t"size: 2"\t""
!Sample_characteristics_ch1\t"time: 10:30"\t"fresh"
!Sample_characteristics_ch1\t"drug: a"\t"drug: c"
!Sample_characteristics_ch1\t"drug: b"\t""
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"
"""
ROWS = '"007"\t1.5\tnull\n"p2"\t\t4\n'
END = "!series_matrix_table_end\n"
SERIES = PREAMBLE + ROWS + END
GCT = "#1.2\n2\t2\nName\tDescription\ts1\ts2\np1\tA\t1\t2\np2\tB\t3\t\n"
GCT_13 = "#1.3\n2\t2\t1\t1\nid\tsymbol\ts1\ts2\ntype\tna\tT\tN\np1\tA\t1\t2\np2\tA\t3\t0\n"
ARFF = """% a comment
@RELATION tumours
@attribute sample string
@attribute 'gene a' NUMERIC
@attribute B real
@attribute class {'T, late',N}
@data
% another
'it\\'s', 1.5, ?, 'T, late'
007,3,4,N
"""
PLATFORM = """^PLATFORM = GPL1
!platform_table_begin
ID\tGene Title\tGene Symbol
p1\t"odd 5' quote\tA
p2\t\tA /// B
p3\t\t---
p4
!platform_table_end
"""


def get_columns(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


@pytest.mark.parametrize("text", [SERIES, SERIES.replace("\t", ",").replace('5" b', "b")])
def test_series_matrix(write_file, text):
    path = write_file(gzip.compress(text.encode()))
    X = spm.read_expression(path)
    assert X.index.tolist() == ["GSM1", "GSM2"]
    assert get_columns(X) == {"007": [1.5, None], "p2": [None, 4]}
    assert get_columns(spm.read_samples(path)) == {
        "er": ["pos", None],
        "size": [2, 5],
        "time": ["10:30", None],
        "drug": ["a", "c"],
        "drug_2": ["b", None],
        "characteristics_ch1": [None, "fresh"],
        "title": ["first", "second"],
        "geo_accession": ["GSM1", "GSM2"],
    }
    assert spm.read_cohort(path, label="Size")[1].to_dict() == {"GSM1": 2, "GSM2": 5}


def test_an_empty_series_labels_a_supplementary_table_by_title(write_file):
    counts = write_file("gene,second,first\nA,1,2\n")
    with pytest.warns(spm.ReadWarning, match="sample ids from the field 'title'"):
        _, y = spm.read_cohort(counts, write_file(PREAMBLE + END), "drug")
    assert y.to_dict() == {"second": "c", "first": "a"}


def test_gct(write_file):
    assert get_columns(spm.read_expression(write_file(GCT))) == {"p1": [1, 2], "p2": [3, None]}
    X, y = spm.read_cohort(write_file(GCT_13), gene_column="symbol")
    assert (get_columns(X), y.to_dict()) == ({"A": [3, 2]}, {"s1": "T", "s2": "N"})


@pytest.mark.parametrize("labels", ["0 0 1", "1 1 2", "normal normal tumour", "0\t0\t1\t"])
def test_cls(write_file, labels):
    actual = spm.read_samples(write_file(f"3 2 1\r\n# normal tumour\r\n{labels}\r\n"))
    assert actual["label"].tolist() == ["normal", "normal", "tumour"]


def test_cls_labels_by_position(write_file):
    _, y = spm.read_cohort(write_file(GCT), write_file("2 2 1\n# N T\nT N\n"))
    assert y.to_dict() == {"s1": "T", "s2": "N"}
    with pytest.raises(ValueError, match=r"has 3 labels, but .* has 2 samples"):
        spm.read_cohort(write_file(GCT), write_file("3 2 1\n# N T\nT N N\n"))


def test_arff(write_file):
    X, y = spm.read_cohort(write_file(ARFF))
    assert get_columns(X) == {"gene a": [1.5, 3], "B": [None, 4]}
    assert y.to_dict() == {"it's": "T, late", "007": "N"}


def test_platform(write_file):
    genes = spm.read_annotation(write_file(PLATFORM))
    assert genes.to_dict() == {"p1": "A", "p2": "A /// B", "p3": None, "p4": None}
    assigned = "ID\tgene_assignment\tstrand\n1\tNM_1 // A // x /// NM_2 // A // y\t+\n"
    assert spm.read_annotation(write_file(assigned)).to_dict() == {"1": "A"}


def test_h5ad(tmp_path):
    anndata = pytest.importorskip("anndata")
    data = anndata.AnnData(
        sparse.csr_matrix(np.array([[0, 1.5], [2, 0], [3, 3]], np.float32)),
        obs=pd.DataFrame({"type": pd.Categorical(["T", "N", None])}, index=["007", "b", "c"]),
        var=pd.DataFrame(index=["A", "B"]),
    )
    data.write_h5ad(tmp_path / "x.h5ad")
    X, y = spm.read_cohort(tmp_path / "x.h5ad")
    assert (get_columns(X), y.to_dict()) == ({"A": [0, 2], "B": [1.5, 0]}, {"007": "T", "b": "N"})
    assert set(X.dtypes) == {np.dtype(np.float32)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PREAMBLE + END, "series matrix with no rows"),
        (PREAMBLE + ROWS, "truncated: it stops at line 14, before the end marker"),
        (PREAMBLE[:90], "before the begin marker"),
        (SERIES.replace('REF"\t"GSM1', 'REF"\t"GSM9'), "samples are not those"),
        (
            GCT.replace("2\t2", "2\t3"),
            "line 3: expected 3 samples, as line 2 declares, but found 2",
        ),
        (GCT.replace("2\t2", "3\t2"), "line 5: expected 3 rows of genes, .* but found 2"),
        (GCT.replace("#1.2", "#1.4"), "version '1.4'"),
        (GCT.replace("2\t2", "two"), "line 2: expected the numbers of rows and samples"),
        (ARFF + "{0 1}\n", "line 11: sparse ARFF"),
        (ARFF.replace("real", "relational"), "line 5: expected @data"),
        (ARFF + "x,1\n", "line 11: expected 4 cells"),
        (PLATFORM, "Pass it as the annotation"),
        ("2 2 1\n# N T\n0 1\n", "CLS format, which contains no expression values"),
        (b"\x89HDF\r\n\x1a\nbroken", "damaged|pip install"),
    ],
)
def test_invalid_matrices_are_rejected(write_file, text, cause):
    with pytest.raises(ValueError, match=cause):
        spm.read_expression(write_file(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("4 2 1\n# normal tumour\n1 1 0 0\n", "line 3: the labels are ambiguous.*Resolve it by"),
        ("4 2 1\n# tumour normal\nN N T T\n", "ambiguous"),
        ("4 2 1\n# a b\n0 0 1\n", "line 3: expected 4 labels, as line 1 declares, but found 3"),
        ("#numeric\n#dose\n1 2 3\n", "continuous CLS"),
    ],
)
def test_invalid_cls_is_rejected(write_file, text, cause):
    with pytest.raises(ValueError, match=cause):
        spm.read_samples(write_file(text))


def test_format_is_detected_from_content(write_file):
    texts = {"series matrix": SERIES, "GCT": GCT, "ARFF": ARFF, "SOFT": PLATFORM}
    texts |= {"SPMF": "# note\n@ITEM=1=a\n1 2 -1 3 -1 -2\n", "table": "g s1 s2\n7 -1 -1.5\n"}
    for name, text in texts.items():
        assert spm.file_format(write_file(gzip.compress(text.encode()))) == name


@pytest.mark.parametrize(
    ("name", "shape", "n_missing"),
    [
        ("GSE42872_series_matrix.txt.gz", (6, 33297), 0),
        ("GSE51280_series_matrix.txt.gz", (24, 123), 29),
        ("GSE26471_series_matrix.txt.gz", (1, 54675), 0),
        ("all_aml_train.gct", (38, 7129), 0),
        ("02_SRBCT.arff", (83, 2308), 0),
    ],
)
def test_published_matrices(data_dir, name, shape, n_missing):
    X = spm.read_expression(data_dir / "formats" / name)
    assert (X.shape, X.isna().to_numpy().sum()) == (shape, n_missing)


@pytest.mark.parametrize(
    ("names", "label", "n_genes", "count"),
    [
        (["all_aml_train.gct", "all_aml_train.cls"], None, 7129, ("AML", 11)),
        (["test_p100.gct"], "pert_type", 96, ("ctrl_vehicle", 3)),
        (["gse2990BreastcancerOneGene.txt"], "grade", 4, (3, 12)),
        (
            ["data_expression_median.txt", "data_clinical_samples.txt"],
            "subtype",
            6,
            ("Luminal A", 232),
        ),
    ],
)
def test_published_cohorts(data_dir, names, label, n_genes, count):
    X, y = spm.read_cohort(*(data_dir / "formats" / name for name in names), label=label)
    assert (X.shape[1], (y == count[0]).sum()) == (n_genes, count[1])


@pytest.mark.parametrize(
    ("name", "probe", "gene"),
    [
        ("GPL97.annot.gz", "200000_s_at", "PRPF8"),
        ("GPL96_family.soft.gz", "117_at", "HSPA6"),
        ("GPL4133.txt", "1", None),
        ("GSE51280_family.soft.gz", "1", "POS_A(128)"),
    ],
)
def test_published_platforms(data_dir, name, probe, gene):
    assert spm.read_annotation(data_dir / "formats" / name)[probe] == gene


def make_series(*lines):
    fields = "".join(f"!Sample_characteristics_ch1\t{line}\n" for line in lines)
    return f'!Series_title\t"x"\n{fields}!series_matrix_table_begin\nID_REF\ta\tb\tc\n{END}'


def test_geo_keys_ignore_letter_case(write_file):
    text = make_series('"Grade: 1"\t"grade: 3"\t"GRADE : 2"', '"er: No"\t"ER: no"\t"er: no"')
    assert get_columns(spm.read_samples(write_file(text))) == {"Grade": [1, 3, 2], "er": ["no"] * 3}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('"size: 2""\t"size: 3""\t"size: 4"', ['2"', '3"', "4"]),
        ('"size: 2\t"size: 3"\t"size: 4"', [2, 3, 4]),
        ('"size: "big" one"\t"size: 3"\tsize: 4', ['"big" one', "3", "4"]),
    ],
)
def test_stray_quotes_in_geo_lines_shift_no_values(write_file, line, expected):
    assert get_columns(spm.read_samples(write_file(make_series(line)))) == {"size": expected}


def test_missing_value_codes_are_not_classes_or_genes(write_file):
    path = write_file(GCT_13.replace("T\tN", "T\t-666").replace("p2\tA", "p2\t-666"))
    X, y = spm.read_cohort(path, gene_column="symbol")
    assert (get_columns(X), y.to_dict()) == ({"A": [1]}, {"s1": "T"})
    text = (
        "sample,stage,age\na,[Not Evaluated],[Completed]\nb,II,50\nnull,I,6\nNULL,I,7\nNA,ii,60\n"
    )
    samples = spm.read_samples(write_file(text))
    assert samples.index.tolist() == ["a", "b", "NA"]
    assert get_columns(samples) == {"stage": [None, "ii", "ii"], "age": [None, 50, 60]}


def test_genotypes_stay_separate_and_are_reported(write_file):
    with pytest.warns(spm.ReadWarning, match="'aa', 'Aa'|'Aa', 'aa'"):
        samples = spm.read_samples(write_file("sample,genotype\na,Aa\nb,aa\n"))
    assert samples["genotype"].tolist() == ["Aa", "aa"]


def test_arff_rejects_undeclared_nominal_values(write_file):
    with pytest.raises(ValueError, match="line 11: 'n' is not a declared value of 'class'"):
        spm.read_cohort(write_file(ARFF + "x,1,2,n\n"))


@pytest.mark.parametrize("comment", [" % seen twice", "% seen, twice", "\t%"])
def test_arff_ignores_trailing_comments(write_file, comment):
    text = ARFF.replace("N}", "N}" + comment + " {a}").replace("4,N", "4,N" + comment)
    assert spm.read_cohort(write_file(text))[1].tolist() == ["T, late", "N"]


@pytest.mark.parametrize(
    "text",
    [
        "^DATABASE = Geo\n^DATASET = GDS1\n!dataset_table_begin\nID_REF\tx\n!dataset_table_end\n",
        "^SAMPLE = GSM1\n!sample_table_begin\nID_REF\tVALUE\n!sample_table_end\n",
        "^SERIES = GSE1\n!Series_title = x\n^PLATFORM = GPL1\n!Platform_data_row_count = 0\n",
    ],
)
def test_a_complete_soft_file_without_a_platform_is_named(write_file, text):
    with pytest.raises(ValueError, match="no platform table"):
        spm.read_annotation(write_file(text))
    with pytest.raises(ValueError, match="truncated"):
        spm.read_annotation(write_file(PLATFORM[:-20]))


def test_workbooks_on_threads_leave_warning_filters_unchanged(tmp_path):
    path = tmp_path / "table.xlsx"
    pd.DataFrame({"gene": [7157, 672], "s1": [1.234, 987]}).to_excel(path, index=False)
    expected = spm.read_expression(path)
    assert get_columns(expected) == {"7157": [1.234], "672": [987]}
    filters = list(warnings.filters)
    with ThreadPoolExecutor(8) as pool:
        assert all(X.equals(expected) for X in pool.map(spm.read_expression, [path] * 32))
    assert warnings.filters == filters


def test_a_survival_table_is_not_an_event_log(write_file):
    assert spm.file_kind(write_file("sample,time,event\na,1.5,1\nb,2.5,0\n")) == "samples"
    assert spm.file_kind(write_file("sample,time,event\na,1,open\na,2,pay\n")) == "events"
