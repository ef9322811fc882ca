import pytest

import spm

pytestmark = pytest.mark.filterwarnings("ignore::spm.ReadWarning")

MATRIX = "gene,s2,s1,s3\nA,1,2,3\nB,4,5,6\n"
TRANSPOSED = "sample,A,B\ns2,1,4\ns1,2,5\ns3,3,6\n"
LABELS = "sample,label\ns1,T\ns2,N\ns3,T\n"


def assert_expected_cohort(X, y):
    assert X.index.tolist() == y.index.tolist() == ["s2", "s1", "s3"]
    assert (X.to_dict("list"), y.tolist()) == ({"A": [1, 2, 3], "B": [4, 5, 6]}, ["N", "T", "T"])


@pytest.mark.parametrize("matrix", [MATRIX, TRANSPOSED])
@pytest.mark.parametrize(
    "labels",
    [
        LABELS,
        "Clinical data\n\nExported,2024\n" + LABELS,
        "#Patient\tSample\tClass\n#1\t1\t1\nPATIENT_ID\tSAMPLE_ID\tCLASS\np\ts1\tT\np\ts2\tN\nq\ts3\tT\n",
        '"label"\n"s1" "T"\n"s2" "N"\n"s3" "T"\n',
        '"label" "age"\n"s1" "T" 50\n"s2" "N" 60\n"s3" "T" 70\n',
        '"","tumour","label"\n"1","s1","T"\n"2","s2","N"\n"3","s3","T"\n',
        "Label;Sample ID\nT;s1\nN;s2\nT ; s3\n",
        "#" + LABELS,
        LABELS.removeprefix("sample,label\n"),
        LABELS.replace("s3", "sample,label\ns3"),
        "Sample:,Label:\ns1,T\ns2,N\ns3,T\n",
        "Title of study\ntumour,kind\ns1,T\ns2,N\ns3,T\n",
        "array,patient,label\ns1,p,T\ns2,p,N\ns3,q,T\n",
        "tumour,label,group,\ns1,T,patient,\ns2,N,patient,\ns3,T,case,see this\n",
        LABELS + "s1,T\n",
        LABELS.upper(),
    ],
)
def test_sample_ids_determine_the_orientation(write_file, matrix, labels):
    assert_expected_cohort(*spm.read_cohort(write_file(matrix), write_file(labels)))


@pytest.mark.parametrize(
    "text",
    [
        "sample,A,type,B\ns2,1,N,4\ns1,2,T,5\ns3,3,T,6\n",
        MATRIX.replace("\nA", "\ntype,N,T,T\nA"),
        MATRIX + "Type,N,T,T\n",
    ],
)
def test_labels_within_the_table(write_file, text):
    assert_expected_cohort(*spm.read_cohort(write_file(text), label="type"))


def test_a_table_without_ids(write_file):
    X, y = spm.read_cohort(write_file("A,B,class\n1.5,2,1\n3,4,0\n"))
    assert (X.columns.tolist(), y.to_dict()) == (["A", "B"], {"1": 1, "2": 0})


def test_a_numeric_label_is_never_a_gene(write_file):
    path = write_file("sample,A,grade\ns1,5.5,1\ns2,6,3\n")
    for samples in (None, path):
        X, y = spm.read_cohort(path, samples, "grade")
        assert "grade" not in X
        assert y.tolist() == [1, 3]
    X, _ = spm.read_cohort(write_file("gene,s1,s2\nPGR,5,6\n"), write_file("id,PGR\ns1,1\ns2,0\n"))
    assert X.columns.tolist() == ["PGR"]


def test_unmatched_and_unlabelled_samples_are_listed(write_file):
    paths = write_file(MATRIX), write_file("sample,label\ns1,T\ns2,NA\ns9,N\n")
    with pytest.warns(spm.ReadWarning) as caught:
        X, y = spm.read_cohort(*paths)
    messages = " ".join(str(warning.message) for warning in caught)
    assert f"1 sample not in {paths[0]}: 's9'" in messages
    assert "2 samples with no 'label': 's2', 's3'" in messages
    assert (X.index.tolist(), y.tolist()) == (["s1"], ["T"])
    X, y = spm.read_cohort(*paths, keep_unlabelled=True)
    assert (len(X), y.isna().tolist()) == (3, [True, False, True])


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["Tumor ", "Tumor", "tumor"], ["Tumor"] * 3),
        (["3.0", "3", "1"], [3, 3, 1]),
        (["3.0", "3", "high"], ["3", "3", "high"]),
        (["", "[Not Available]", "2.0"], [2]),
        (["Aa", "aa", "-"], ["Aa", "aa", "-"]),
    ],
)
def test_label_variants_form_one_class(write_file, cells, classes):
    rows = "".join(f"{id_},{cell}\n" for id_, cell in zip(["s2", "s1", "s3"], cells, strict=True))
    y = spm.read_cohort(write_file(MATRIX), write_file("sample,label\n" + rows))[1].tolist()
    assert list(map(repr, y)) == list(map(repr, classes))


def test_ids_renamed_by_r_are_matched(write_file):
    matrix, labels = write_file("TCGA.A1,X12\nA,1,2\n"), write_file("id,label\n12,N\nTCGA-A1,T\n")
    with pytest.warns(spm.ReadWarning, match="matched 2 ids ignoring"):
        assert spm.read_cohort(matrix, labels)[1].to_dict() == {"TCGA.A1": "T", "X12": "N"}


@pytest.mark.parametrize(
    ("labels", "label", "cause"),
    [
        ("sample,label\nx,T\ny,N\n", None, r"No sample id .*'x', 'y'.* 's2', 's1', 's3' or 'A'"),
        ("sample,label\ns1,T\nA,N\n", None, "match both the columns .* Set genes_in"),
        (LABELS + "s1,N\n", None, "ids repeat with different fields: 's1'"),
        (LABELS, "grade", "no field 'grade'. It has 'label'"),
        ("sample,er,age\ns1,1,50\n", None, "Set label to one of 'er', 'age'"),
        ("sample,label\ns1,NA\n", None, "no sample with values has a 'label'"),
        (None, "grade", "contains no field 'grade'. Pass a samples file"),
    ],
)
def test_errors_name_the_cause(write_file, labels, label, cause):
    with pytest.raises(ValueError, match=cause):
        spm.read_cohort(write_file(MATRIX), labels and write_file(labels), label)


def test_sample_fields_are_typed_and_ids_are_not(write_file):
    text = "id;age;size;code;stage\n007;50;1,5;01;<5\n1e3;60;NA;02;7\nNA;70;2\n"
    table = spm.read_samples(write_file(text))
    assert table.index.tolist() == ["007", "1e3", "NA"]
    assert table.loc["007"].tolist() == [50, 1.5, "01", "<5"]
    assert table.isna().sum().tolist() == [0, 1, 1, 1]


CLINICAL = "sample,grade,OS time,dead\ns1,1,10.5,0\ns2,NA,3,1\ns3,3,,1\n"


def test_fields_are_joined_under_their_requested_names(write_file):
    X, table = spm.read_cohort(write_file(MATRIX), write_file(CLINICAL), fields=["os_time", "dead"])
    assert table.index.equals(X.index)
    assert table.fillna(-1).to_dict("list") == {"os_time": [3, 10.5, -1], "dead": [1, 0, 1]}
    _, table = spm.read_cohort(write_file(MATRIX), write_file(CLINICAL), fields=True)
    assert table.columns.tolist() == ["grade", "OS time", "dead"]


@pytest.mark.parametrize("label", [True, "Grade"])
def test_the_label_precedes_the_other_fields(write_file, label):
    X, table = spm.read_cohort(write_file(MATRIX), write_file(CLINICAL), label, fields=["dead"])
    assert X.index.tolist() == ["s1", "s3"]
    assert table.to_dict("list") == {"grade": [1, 3], "dead": [0, 1]}
    assert table["grade"].dtype == int


@pytest.mark.parametrize(
    "text",
    ["sample,time,A,dead\ns1,10.5,1,0\ns2,3,2,1\n", "gene,s1,s2\nA,1,2\nTime,10.5,3\ndead,0,1\n"],
)
def test_fields_in_the_matrix_file_are_not_genes(write_file, text):
    X, table = spm.read_cohort(write_file(text), fields=["time", "dead"])
    assert X.to_dict("list") == {"A": [1, 2]}
    assert table.to_dict("list") == {"time": [10.5, 3], "dead": [0, 1]}


def test_group_names_above_a_narrow_header_are_skipped(write_file):
    samples = spm.read_samples(write_file("Details,\ntumour,kind\ns1,T\ns2,N\ns3,N\n"))
    assert samples.to_dict() == {"kind": {"s1": "T", "s2": "N", "s3": "N"}}


def test_an_unknown_id_column_is_not_guessed(write_file):
    path = write_file("group,biopsy\nT,s1\nN,s2\nT,s3\n")
    with pytest.raises(spm.InputError, match="id_column"):
        spm.read_samples(path)
    assert_expected_cohort(*spm.read_cohort(write_file(MATRIX), path))
    with pytest.raises(spm.InputError, match="'sample' has no ids"):
        spm.read_samples(write_file("sample,label\n,T\n,N\n"))
