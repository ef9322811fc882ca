"""Tools such as Jupyter and mock.create_autospec evaluate the annotations of public functions."""

import inspect

import pytest

import spm


@pytest.mark.parametrize("function", [spm.matches, spm.mine_rules, spm.PatternSet.to_frame])
def test_signatures_that_name_lazily_imported_types_can_be_inspected(function):
    assert inspect.signature(function).return_annotation == "pd.DataFrame"
