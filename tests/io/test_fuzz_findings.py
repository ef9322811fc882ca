"""Inputs that fuzzing turned up, and their near relatives."""

import pytest

import spm


def test_zero_with_a_large_exponent(write_file):
    assert spm.read_events(write_file("user,time,page\n:,0e999,b\n"))["time"].tolist() == [0]


@pytest.mark.parametrize("cell", ["4e492493924924", "1E2147483648", "1e4294967297"])
def test_an_overflowing_exponent_is_not_a_number(write_file, cell):
    with pytest.raises(ValueError, match=f"line 3, column 's1': '{cell}' is not a number"):
        spm.read_expression(write_file(f"gene,s1\nA,1.5\nB,{cell}\n"))
    assert spm.read_samples(write_file(f"sample,hash\ns1,{cell}\n"))["hash"].tolist() == [cell]


def test_repeated_genes_and_no_labels(write_file):
    with pytest.raises(ValueError, match="contains no labels"), pytest.warns(spm.ReadWarning):
        spm.read_cohort(write_file("gene,note,s1\nA,x,1\nA,y,2\n"))
