"""Tables that could be read in a second, wrong way without any error."""

import openpyxl
import pytest

import spm

pytestmark = pytest.mark.filterwarnings("ignore::spm.ReadWarning")


@pytest.mark.parametrize("first", [(1520, 310, 77), (5, 5, 9), ("1.0", "2.0", "3.0")])
def test_counts_without_sample_ids_keep_their_first_gene(write_file, first):
    path = write_file("TP53,ESR1,class\n{},20,x\n{},4,y\n{},4,y\n".format(*first))
    X, _ = spm.read_cohort(path)
    assert X["TP53"].tolist() == [float(count) for count in first]
    assert spm.read_expression(path, genes_in="columns").equals(X)


@pytest.mark.parametrize("rows", ["7,20,x\n8,4,y\n", "8,2.5,x\n7,4,y\n"])
def test_numbers_unlike_the_values_are_sample_ids(write_file, rows):
    with pytest.warns(spm.ReadWarning, match="took 'Case' as the sample ids"):
        X, _ = spm.read_cohort(write_file(f"Case,ESR1,class\n{rows}"))
    assert sorted(X.index) == ["7", "8"]


def test_stray_quotes_that_enclose_rows_are_rejected(write_file):
    path = write_file('gene\tnote\tS1\nA\t"5 prime\t1\nB\tx\t3\nC\t3 prime"\t5\nD\ty\t7\n')
    with pytest.raises(ValueError, match="line 2: a quoted cell runs to line 4"):
        spm.read_expression(path)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("sample,A,B,label,class\ns1,1.5,2,x,0\ns2,3,4,y,1\n", None),
        ("gene,s1,s2\nstatus,x,y\ngrade,1,3\nA,1.5,3\nB,2,4\n", "status"),
    ],
)
def test_a_second_class_field_is_not_a_gene(write_file, text, label):
    X, y = spm.read_cohort(write_file(text), label=label)
    assert (X.columns.tolist(), y.tolist()) == (["A", "B"], ["x", "y"])


def test_the_long_table_error_names_both_columns(write_file):
    with pytest.raises(ValueError, match="long table, with a row for each 'gene' and 'sample'"):
        spm.read_expression(write_file("gene,sample,value\nA,s1,1.5\nA,s2,2\nB,s1,3\nB,s2,4\n"))


@pytest.mark.parametrize(
    "text",
    [
        "gene,S1,S2\nA,1,2\nB,3,4\nSource: GEO,,\n",
        "gene,S1,S2,Total\nA,1,2,3\nB,3,4,7\n",
        "Study 12, breast, 2024\n,S1,S2\nA,1,2\nB,3,4\n",
        "S1,S2,\nA,1,2\nB,3,4\n",
        "gene,gene_start,Gene end (bp),S1,S2\nA,10,20,1,2\nB,30,40,3,4\n",
        "gene,EffectiveLength,S1,S2\nA,10.5,1,2\nB,30.25,3,4\n",
        "gene,S1,S2,Mean,SD\nA,1,2,1.5,0.7\nB,3,4,3.5,0.7\n",
        "gene;S1;S2;Gesamtergebnis\nA;1;2;3\nB;3;4;7\nSumme;4;6;10\n",
        "gene,baseMean,log2FoldChange,padj,S1,S2\nA,1.5,1,0.1,1,2\nB,3.5,0.4,0.9,3,4\n",
        ",gene,S1,S2\n,A,1,2\n,B,3,4\n,Total,4,6\n",
        "gene,S1,S2\nA,1,2\nB,3,4\nNote:,log2 values,\n*,estimated,\n",
    ],
)
def test_notes_and_totals_are_not_values(write_file, text):
    X = spm.read_expression(write_file(text))
    assert X.to_dict() == {"A": {"S1": 1, "S2": 2}, "B": {"S1": 3, "S2": 4}}


@pytest.mark.parametrize("first", ["patient", "low"])
def test_a_multiword_header_is_not_a_title(write_file, first):
    samples = spm.read_samples(write_file(f"Array data file,Status\na1,{first}\na2,1\na3,1\n"))
    assert samples["Status"].to_dict() == {"a1": first, "a2": "1", "a3": "1"}


@pytest.mark.parametrize("ids", [("TCGA-A1-A0SB", "TCGA-BH-A0B3"), ("HeLa", "Jurkat")])
def test_labels_without_a_header_keep_their_first_sample(write_file, ids):
    matrix, labels = "gene,{},{}\nA,1,2\n".format(*ids), "{},N\n{},T\n".format(*ids)
    assert spm.read_cohort(write_file(matrix), write_file(labels))[1].to_dict() == {
        ids[0]: "N",
        ids[1]: "T",
    }


@pytest.mark.parametrize("genes", [("C2", "TP53"), ("c1", "t1")])
def test_genes_named_like_samples_do_not_transpose_the_table(write_file, genes):
    matrix = "gene,C1,C2,T1\n{},1,2,3\n{},4,5,6\n".format(*genes)
    X, _ = spm.read_cohort(write_file(matrix), write_file("sample,label\nC1,c\nC2,c\nT1,t\n"))
    assert X.index.tolist() == ["C1", "C2", "T1"]


def test_a_gene_list_may_have_several_genes_per_line(write_file):
    genes = ["ESR1", "MKI67", "TP53", "AURKA"]
    assert spm.read_genes(write_file("ESR1, MKI67,\nTP53, AURKA\n"), genes) == genes
    assert spm.read_genes(write_file("symbol,target\nESR1,MKI67\nTP53,x\n"), genes) == [
        "ESR1",
        "TP53",
    ]


def test_formulas_that_were_never_computed_are_reported(tmp_path):
    book = openpyxl.Workbook()
    for row in [["gene", "S1", "S2"], ["A", 1, "=B2*2"], ["B", 3, 4]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.warns(spm.ReadWarning, match="formulas with no saved value"):
        spm.read_expression(tmp_path / "t.xlsx")


def test_arff_comments_and_numeric_ids(write_file):
    head = "@relation r\n@attribute ID numeric\n@attribute A real\n@attribute class {a,'5 %'}\n"
    X, y = spm.read_cohort(write_file(head + "@data\n101,3,a % checked\n102,4,'5 %'\n"))
    assert (X.to_dict(), y.tolist()) == ({"A": {"101": 3, "102": 4}}, ["a", "5 %"])


@pytest.mark.parametrize("rest", ["# N Tum\t\n0 0\t1", "# N Tum\nn n TUM"])
def test_cls_tolerates_tabs_and_letter_case(write_file, rest):
    assert spm.read_samples(write_file(f"3 2 1\n{rest}\n"))["label"].tolist() == ["N", "N", "Tum"]


def test_cls_names_that_may_be_positions_are_ambiguous(write_file):
    with pytest.raises(ValueError, match="ambiguous"):
        spm.read_samples(write_file("4 2 1\n# 1 0\n0 0 1 1\n"))


def test_a_short_header_over_an_empty_last_sample(write_file):
    X = spm.read_expression(write_file("s1\ts2\ts3\nA\t1.5\t2.5\t\nB\t3.5\t4.5\t\n"))
    assert X["A"].dropna().to_dict() == {"s1": 1.5, "s2": 2.5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene,baseMean,log2FoldChange,padj\nA,1.5,1,0.1\nB,3.5,0.4,0.9\n", "test statistics"),
        ("gene,variable,value\nA,x,1\nA,y,2\nB,x,3\nB,y,4\n", "long table"),
        ("gene\ts1\ts2\nA\t1.234\t512\nB\t987\t45.678\n", "Set decimal"),
    ],
)
def test_other_numeric_tables_are_rejected(write_file, text, message):
    with pytest.raises(ValueError, match=message):
        spm.read_expression(write_file(text))


@pytest.mark.parametrize("date", ["01-mars", "01. Mär", "1-mrt", "3月1日", "44986"])
def test_symbols_converted_to_dates_are_not_merged(write_file, date):
    rows = "".join(f"{gene}\t1\n" for gene in [date, date, *(f"G{i}" for i in range(30))])
    assert spm.read_expression(write_file(f"gene\ts1\n{rows}")).shape == (1, 32)


@pytest.mark.parametrize(
    "variants",
    [("G1", "g1"), ("Luminal A", "Luminal  A"), ("3", "3,0"), ("-", "\u2013"), ("T", "T\u200b")],
)
def test_label_variants_form_one_class(write_file, variants):
    labels = [variants[0], *variants, "other", "#NV", "[Discrepancy]"]
    rows = "".join(f"s{i}\t{label}\n" for i, label in enumerate(labels))
    read = spm.read_samples(write_file(f"sample\tlabel\n{rows}"))["label"]
    assert read.dropna().tolist() == [variants[0]] * 3 + ["other"]


@pytest.mark.parametrize("names", ["WKY,SHR,SD", "Total,Cyto,Nuc,Mem,Poly,Mono", "A,B,F,logFC"])
def test_samples_may_be_named_like_summaries(write_file, names):
    values = ",".join("1" for _ in names.split(","))
    X = spm.read_expression(write_file(f"gene,{names}\nG1,{values}\nG2,{values}\n"))
    assert X.index.tolist() == names.removesuffix(",logFC").split(",")


def test_a_last_class_called_sd_is_kept(write_file):
    samples = spm.read_samples(write_file("response,sample\nPD,s1\nPR,s2\nSD,s3\nSD,s4\n"))
    assert samples["response"].tolist() == ["PD", "PR", "SD", "SD"]


def test_duplicate_spots_are_not_a_long_table(write_file):
    path = write_file("gene,spot,s1,s2\nA,r1,1,2\nA,r2,3,1\nB,r1,5,6\nB,r2,4,7\n")
    assert spm.read_expression(path).to_numpy().tolist() == [[3, 5], [2, 7]]


def test_trailing_delimiters_shift_no_columns(write_file):
    X = spm.read_expression(write_file("V1,V2,V3,\nTP53,2.5,3.5,\nESR1,1,2,\n"))
    assert X["TP53"].to_dict() == {"V2": 2.5, "V3": 3.5}
