"""The bundled cohort: GSE7390, node-negative breast tumours of the TRANSBIG series.

The measurements, grades and follow-up are the work of Desmedt, Piette, Loi et al. (2007),
"Strong time dependence of the 76-gene prognostic signature for node-negative breast cancer
patients in the TRANSBIG multicenter independent validation series", Clin. Cancer Res. 13(11),
3207-14. They are public in GEO, and were converted from the copy in scikit-survival.
"""

from importlib.resources import as_file, files

import pandas as pd

__all__ = ["load_breast_clinical", "load_breast_grade"]

_CLINICAL_COLUMNS = ["grade", "age", "size_cm", "er", "days", "metastasis"]


def load_breast_grade(*, graded_only: bool = True) -> tuple[pd.DataFrame, pd.Series]:
    """Log2 expression of 76 Affymetrix probes in breast tumours, and their histological grade.

    Returns `X` (tumours x probes) and `y` (grades 1, 2 and 3: 30, 83 and 83 tumours). Values,
    row order and column order are those of scikit-survival's `load_breast_cancer()`. That copy
    has no sample ids, so tumours are named by row, from `tumour_001`.

    Parameters
    ----------
    graded_only : bool
        Whether to drop the two of the study's 198 tumours that have no grade. If False, they have
        NaN in `y`.
    """
    X, clinical = _read_cohort(graded_only)
    return X, clinical["grade"].copy()


def load_breast_clinical(*, graded_only: bool = True) -> pd.DataFrame:
    """The clinical record of each tumour of `load_breast_grade`, in the same order.

    Columns: `grade`, `age` in years, `size_cm`, `er` (oestrogen receptor status), `days` to
    distant metastasis or to the end of follow-up, and `metastasis` (False where censored).

    Parameters
    ----------
    graded_only : bool
        Whether to drop the two tumours that have no grade.
    """
    return _read_cohort(graded_only)[1]


def _read_cohort(graded_only: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    with as_file(files(__name__) / "gse7390.csv.gz") as path:
        clinical = pd.read_csv(path, index_col="sample", usecols=["sample", *_CLINICAL_COLUMNS])
        text = pd.read_csv(path, index_col="sample", dtype=object).drop(columns=_CLINICAL_COLUMNS)
    # Python converts the digits exactly; pandas' own parser can be off in the last bit.
    X = pd.DataFrame(text.to_numpy(float), clinical.index, text.columns)
    if not graded_only:
        return X, clinical
    has_grade = clinical["grade"].notna()
    return X[has_grade].copy(), clinical[has_grade].astype({"grade": "int64"})
