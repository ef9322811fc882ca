import pickle

import numpy as np
import pytest

import spm
from spm._validation.errors import Parameter
from spm._validation.parameters import check_choice, check_integer, check_real


@pytest.mark.parametrize("value", [5, 5.0, np.int8(5), np.float32(5)])
def test_integers_of_any_type_are_accepted(value):
    result = check_integer("k", value)
    assert (result, type(result)) == (5, int)


@pytest.mark.parametrize("value", [True, np.True_, 0, 1.5, "5", None, np.nan, np.inf, [5]])
def test_other_values_are_not_integers(value):
    with pytest.raises(spm.InputError, match="must be an integer of at least 1") as caught:
        check_integer("k", value)
    assert caught.value.parameter == "k"
    assert caught.value.value is value


def test_a_float32_is_read_as_its_decimal_digits():
    assert check_real("gap", np.float32(0.1)) == 0.1


def test_an_unhashable_choice_is_rejected():
    with pytest.raises(ValueError, match=r"kind=\[\] must be one of 'a', 'b'"):
        check_choice("kind", [], {"a": 1, "b": 2})


def test_a_nested_error_keeps_its_parameter_through_pickling():
    cause = spm.InputError(t"{Parameter('cv', 5)} exceeds {4000:,} {'x'!r}.")
    error = pickle.loads(pickle.dumps(spm.InputError(t"Round 1: {cause}")))
    assert (str(error), error.parameter, error.value) == (
        "Round 1: cv=5 exceeds 4,000 'x'.",
        "cv",
        5,
    )
