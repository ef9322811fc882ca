"""A table that still contains its labels or outcomes would leak them into every result."""

from functools import partial

import pytest

import spm

X, y = spm.datasets.load_breast_grade()
OUTCOME = spm.datasets.load_breast_clinical()[["days", "metastasis"]].astype(float)


@pytest.mark.parametrize(
    ("function", "target"),
    [
        (spm.find_markers, y),
        (spm.InformationGainFilter().fit, y),
        (spm.SignatureClassifier().fit, y[::-1]),
        (partial(spm.evaluate, spm.PatternClassifier()), y),
        (spm.SurvivalSignature().fit, OUTCOME),
    ],
)
def test_target_among_the_genes_raises(function, target):
    with pytest.raises(ValueError, match=r"Column '(grade|days)' of X is y itself"):
        function(X.join(target), target)


def test_labels_that_are_named_after_a_gene_are_accepted():
    gene = X.columns[0]
    assert spm.information_gain(X, X[gene] > X[gene].median())[gene] == pytest.approx(1)
