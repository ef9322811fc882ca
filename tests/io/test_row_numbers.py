"""Columns that number the rows look like Entrez ids, sample ids and counts."""

import pytest

import spm

pytestmark = pytest.mark.filterwarnings("ignore::spm.ReadWarning")

NUMBERED = "gene,1,2,3,4\nA,1.5,2,3,4\nB,3,4,5,6\n"


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("", "5", "1"),
        (",Unnamed: 0", "0,7", "1,3"),
        ('"","X"', "1,1", "2,2"),
        ("S.No.", "1", "2"),
        ("...1", "1", "2"),
        ("Rank", "1", "2"),
    ],
)
def test_row_numbers_are_neither_genes_nor_a_sample(write_file, header, first, second):
    X = spm.read_expression(write_file(f"{header},gene,s1,s2\n{first},A,1.5,2\n{second},B,3,4\n"))
    assert X.to_dict("index") == {"s1": {"A": 1.5, "B": 3}, "s2": {"A": 2, "B": 4}}


@pytest.mark.parametrize(
    "annotation",
    [
        '"","ENTREZID","SYMBOL"\n"1","7157","TP53"\n"2","1","A1BG"\n"3","2","A2M"\n',
        '"","SYMBOL","chromosome"\n"7157","TP53",17\n"1","A1BG",19\n"2","A2M",1\n',
        "hgnc_symbol,description,entrez\nTP53,tumour protein,7157\nA1BG,x,1\nA2M,y,2\n",
    ],
)
def test_the_probes_of_an_annotation_are_those_of_the_matrix(write_file, annotation):
    matrix = write_file("gene,s1\n1,1.5\n2,3\n7157,5\n")
    X = spm.read_expression(matrix, annotation=write_file(annotation))
    assert X.loc["s1"].to_dict() == {"A1BG": 1.5, "A2M": 3, "TP53": 5}


def test_row_numbers_are_not_a_gene_list(write_file):
    path = write_file('"","x"\n"1","7157"\n"2","672"\n"3","9"\n')
    assert spm.read_genes(path, ["1", "2", "3", "7157", "672"]) == ["7157", "672"]


@pytest.mark.parametrize(
    "sheet",
    [
        "No,Sample No,grade\n1,4,T\n2,3,T\n3,2,N\n4,1,N\n",
        ",batch,tumour_id,grade\n1,a,4,T\n2,a,3,T\n3,b,2,N\n4,b,1,N\n",
        ",RIN,grade\n4,7.1,T\n3,8.2,T\n2,6.5,N\n1,9.1,N\n",
        ",age,grade\n4,71,T\n3,82,T\n2,65,N\n1,91,N\n",
        "sample,grade\n4.0,T\n3.0,T\n002,N\n001,N\n",
    ],
)
def test_numbered_samples_get_their_own_labels(write_file, sheet):
    assert spm.read_cohort(write_file(NUMBERED), write_file(sheet), "grade")[1].tolist() == list(
        "NNTT"
    )


@pytest.mark.parametrize("other", ["run", "slide_id"])
def test_two_columns_of_matching_numbers_are_an_error(write_file, other):
    sheet = write_file(f",{other},grade\n1,4,T\n2,3,T\n3,2,N\n4,1,N\n")
    with pytest.raises(ValueError, match=rf"'{other}' may be the sample ids.*id_column"):
        spm.read_cohort(write_file(NUMBERED), sheet, "grade")


@pytest.mark.parametrize("other", ["biopsy_id", "age"])
def test_numbers_that_match_the_matrix_are_its_ids(write_file, other):
    sheet = write_file(f"No,{other},grade\n1,50,N\n2,61,N\n3,47,T\n4,58,T\n")
    assert spm.read_cohort(write_file(NUMBERED), sheet, "grade")[1].tolist() == list("NNTT")
    assert spm.read_samples(sheet).index.tolist() == list("1234")


def test_numbered_row_names_stay_the_ids(write_file):
    path = write_file(",patient,G1,G2\n105,P1,1.5,2\n101,P2,2.5,3\n103,P3,1,2\n")
    assert spm.read_expression(path, genes_in="columns").index.tolist() == ["105", "101", "103"]


def test_ids_may_have_fractions_but_row_names_outrank_a_measurement(write_file):
    assert spm.read_samples(write_file("id,site\n1.1,x\n1.2,y\n")).index.tolist() == ["1.1", "1.2"]
    assert spm.read_samples(write_file(",RIN\n101,7.1\n102,8.5\n")).index.tolist() == ["101", "102"]


def test_row_numbers_do_not_join_samples_to_entrez_genes(write_file):
    matrix = write_file("gene,T.1,T.2\n1,1.5,2\n2,3,4\n9,5,6\n")
    _, y = spm.read_cohort(matrix, write_file(",biopsy,grade\n1,T-1,a\n2,T-2,b\n"), "grade")
    assert y.to_dict() == {"T.1": "a", "T.2": "b"}
