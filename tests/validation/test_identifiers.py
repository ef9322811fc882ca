import pytest

from spm._validation.identifiers import parse_gene_cell, resolve_identifiers


@pytest.mark.parametrize(
    ("requested", "available", "expected"),
    [
        (["C1orf3", "G1", "G2"], ["G2", "G1", "C1ORF3"], [2, 1, 0]),
        (["ENSG00000000003.5", "NM_000546.5"], ["NM_000546", "ENSG00000000003.6"], [1, 0]),
        (["ENSG00000182378.14"], ["ENSG00000182378.15_PAR_Y", "ENSG00000182378.15"], [1]),
        (["HLA-A", "1007_s_at", "a b"], ["a.b", "X1007_s_at", "HLA.A"], [2, 1, 0]),
        (["HLA.A", "X12"], [12, "hla-a"], [1, 0]),
        ([7157.0, "2099", " G1 "], ["G1", 2099, "7157"], [2, 1, 0]),
        # An exact match wins, and its column is not available to another gene.
        (["Dl", "dl"], ["dl", "Dl"], [1, 0]),
        (["Dl", "dl"], ["dl"], [-1, 0]),
        # A normalized match must be unique.
        (["DL"], ["dl", "Dl"], [-1]),
        (["ENSG00000000003"], ["ENSG00000000003.5", "ENSG00000000003.6"], [-1]),
        (["CD4+", "CD4-"], ["CD4."], [-1, -1]),
        # These are different identifiers.
        (["CD4+", "007", "AC004556.1", "S1.1"], ["CD4-", 7, "AC004556.2", "S1"], [-1] * 4),
    ],
)
def test_resolve_identifiers(requested, available, expected):
    assert resolve_identifiers(requested, available).tolist() == expected


def test_a_lookup_matches_several_spellings_of_one_gene():
    indices = resolve_identifiers(["EGFR", "Egfr"], ["TP53", "EGFR"], one_to_one=False)
    assert indices.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("AA1;AA1", "AA1"),
        ("A /// A", "A"),
        ("A /// ---", "A"),
        (7157.0, "7157"),
        ("A1BG|1", "A1BG"),
        ("PIP2;1", "PIP2;1"),
        ("BB1;CC1", None),
        ("DD1 // EE1", None),
        ("1|2", None),
        ("-666", None),
        ("[Not Available]", None),
        (float("nan"), None),
    ],
)
def test_parse_gene_cell(cell, expected):
    assert parse_gene_cell(cell) == expected
