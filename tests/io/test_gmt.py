import gzip

import pytest

import spm

CLEAN = "Set one, β\thttp://x\tA\tHLA-DRA\tNA\n007\t\t1e3\ta b\n"
SETS = {"Set one, β": ["A", "HLA-DRA", "NA"], "007": ["1e3", "a b"]}


@pytest.fixture
def read_gmt_text(tmp_path):
    def read_gmt_text(content):
        path = tmp_path / "sets.gmt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return spm.read_gmt(path)

    return read_gmt_text


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\t\t\r\n"),
        CLEAN.replace("\tA\t", "\t A \t\tA\t"),
        CLEAN.replace("\n", "\n\t\t\n\n"),
        CLEAN.replace("Set one, β", '"Set one, β"'),
        CLEAN.replace("http://x", '"an open quote'),
        CLEAN.replace("\t", ";"),
        CLEAN.replace("\t", ",").replace("Set one, β", '"Set one, β"'),
        "My gene sets\t\t\n# a comment\n" + CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_reads_as_the_clean_file(read_gmt_text, content):
    assert read_gmt_text(content) == SETS


def test_a_set_may_be_empty(read_gmt_text):
    assert read_gmt_text(CLEAN + "empty\tna\n") == SETS | {"empty": []}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\n007\tna\tZ\n", "line 4: the set '007' is also on line 2"),
        (CLEAN + "spaces na A B\n", "line 3 is not a gene set"),
        (CLEAN + "\tna\tA\n", "line 3 is not a gene set"),
        (CLEAN + "s\tna\t1-Mar\t7-Sep\n", "line 3: '1-Mar', '7-Sep' .* spreadsheet"),
        ("gene\ts1\ts2\ts3\nA\t1.5\t-2.5\t7.1\n", "line 2 contains measurements"),
        ("", "contains no gene set"),
        ("spaces na A B\n", "contains no gene set.*tabs"),
    ],
)
def test_errors_name_the_line(read_gmt_text, content, message):
    with pytest.raises(ValueError, match=f"sets.gmt.*{message}"):
        read_gmt_text(content)


def test_real_collections(data_dir):
    hallmark = spm.read_gmt(data_dir / "gene_sets" / "h.all.v7.0.symbols.gmt")
    assert (len(hallmark), len(hallmark["HALLMARK_HYPOXIA"])) == (50, 200)
    assert len(spm.read_gmt(data_dir / "gene_sets" / "ReactomePathways.gmt")) == 2504


def test_weights_are_removed(tmp_path):
    (tmp_path / "sets.gmt").write_text("set\t\tESR1,1.0\tTP53,0.25\t\n")
    assert spm.read_gmt(tmp_path / "sets.gmt") == {"set": ["ESR1", "TP53"]}


def test_genes_in_one_cell_are_split_at_commas(tmp_path):
    (path := tmp_path / "sets.gmt").write_text("S1\tna\tA,B, C\n")
    assert spm.read_gmt(path) == {"S1": ["A", "B", "C"]}


def test_sets_in_columns_are_rejected(tmp_path):
    (path := tmp_path / "sets.gmx").write_text("S1\tS2\tS3\nna\tna\tna\nA\tB\tC\n")
    with pytest.raises(ValueError, match="GMX"):
        spm.read_gmt(path)


@pytest.mark.parametrize(
    "genes", ["ESR1,1\tTP53,2", "ESR1,1.0\tTP53", "ESR1:0.5\tTP53:-1.5", "ESR1,1e-3\tTP53,.5"]
)
def test_weights_in_other_formats_are_removed(read_gmt_text, genes):
    assert read_gmt_text(f"set\tna\t{genes}\n") == {"set": ["ESR1", "TP53"]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("HGNC:5\tHGNC:7", ["HGNC:5", "HGNC:7"]),
        ("7157,672", ["7157", "672"]),
        ("7157,1.0\t672,0.5", ["7157", "672"]),
        ("ESR1,1.0", ["ESR1"]),
    ],
)
def test_ids_are_distinguished_from_weights(read_gmt_text, cells, expected):
    assert read_gmt_text(f"set\tna\t{cells}\n") == {"set": expected}


@pytest.mark.parametrize(
    "genes",
    [("ESR1", "PGR", "TP53", "MKI67"), ("Esr1", "Pgr", "Trp53", "Mki67"), ("20", "52", "71", "42")],
)
def test_sets_without_descriptions_keep_their_first_gene(read_gmt_text, genes):
    first, second, third, fourth = genes
    expected = {"hormone": [first, second, third], "growth": [third, fourth, first]}
    text = "".join("\t".join([name, *members]) + "\n" for name, members in expected.items())
    with pytest.warns(spm.ReadWarning, match="no descriptions"):
        assert read_gmt_text(text) == expected


def test_ambiguous_descriptions_need_a_parameter(write_file):
    path = write_file("hormone\tESR1\tPGR\ngrowth\tTP53\tMKI67\n")
    with pytest.raises(spm.InputError, match=r"descriptions or genes.*has_descriptions"):
        spm.read_gmt(path)
    assert spm.read_gmt(path, has_descriptions=False)["growth"] == ["TP53", "MKI67"]
    assert spm.read_gmt(path, has_descriptions=True)["growth"] == ["MKI67"]


@pytest.mark.parametrize(
    "descriptions",
    [("R-HSA-1", "R-HSA-2"), ("GO:1", "GO:2"), ("KEGG", "KEGG"), ("hsa04110", "hsa04115")],
)
def test_accessions_and_sources_are_descriptions(read_gmt_text, descriptions):
    text = "one\t{}\tESR1\tPGR\ntwo\t{}\tTP53\n".format(*descriptions)
    assert read_gmt_text(text) == {"one": ["ESR1", "PGR"], "two": ["TP53"]}


@pytest.mark.parametrize(
    "descriptions",
    ["first set\tsecond set\tthird set", "http://a\thttp://b\thttp://c", "\t\t", "a\tb\tc"],
)
def test_gmx_is_rejected_whatever_its_name_and_descriptions(read_gmt_text, descriptions):
    with pytest.raises(ValueError, match="GMX"):
        read_gmt_text(
            f"one\ttwo\tthree\n{descriptions}\nESR1\tTP53\tPGR\nMKI67\tESR1\tBRCA1\nEGFR\tMYC\t\n"
        )
