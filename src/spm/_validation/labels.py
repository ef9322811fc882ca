"""Joins labels to samples and encodes the classes as integers."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm._validation.frames import convert_to_pandas, get_sample_ids, is_pandas
from spm._validation.identifiers import resolve_identifiers
from spm._validation.matrix import Matrix, to_dense
from spm._validation.messages import format_values
from spm._validation.missing_values import is_missing_label

# Two alleles per locus, in lower case: aa, a/a, aabb.
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1[ ;]?)+")
# A Roman numeral and a karyotype that have the form of a genotype.
_NON_GENOTYPE_SPELLINGS = ({"II", "ii"}, {"XX", "xx"})
_MAX_INTEGER_DIGITS = 98
# More classes than this, with fewer than two samples each on average, are not classes.
_MAX_TINY_CLASS_COUNT = 5
# More numbers than this are measurements, unless they number the classes or the classes are large.
_MAX_NUMERIC_CLASS_COUNT = 12
_MIN_MEAN_CLASS_SIZE = 10


class Labels(NamedTuple):
    """`codes[i]` is the index of sample i's class in the sorted `classes`, or -1 if it has none."""

    classes: NDArray[Any]
    codes: NDArray[np.intp]


def check_labels(y: Any, samples: Sequence[Hashable] | None, n_samples: int) -> Labels:
    """Join and encode `y`, require at least two classes, and warn about unlabelled samples."""
    labels = encode_labels(join_by_id(y, samples, n_samples))
    if len(labels.classes) < 2:
        actual = f"one class only, {format_values(labels.classes)}" if labels.classes.size else ""
        raise ValueError(f"At least two classes are required, but y has {actual or 'none'}.")
    _check_labels_are_categorical(labels)
    if n_unlabelled := int((labels.codes < 0).sum()):
        message = f"{n_unlabelled} of {n_samples} samples have no label and are left out."
        warnings.warn(message, stacklevel=3)
    return labels


def check_target_not_in_matrix(y: Any, matrix: Matrix) -> None:
    """Raise if a named column of labels or outcomes is also a column of the matrix."""
    y = convert_to_pandas(y)
    columns = y.items() if is_pandas(y, "DataFrame") else [(get_label_name(y), y)]
    genes = matrix.genes or []
    for name, column in columns:
        if not isinstance(name, str) or column.dtype.kind not in "biuf" or name not in genes:
            continue
        targets = join_by_id(column.astype(float), matrix.samples, matrix.shape[0])
        values = to_dense(matrix.values[:, [genes.index(name)]])[:, 0]
        if np.allclose(values, targets, equal_nan=True):
            raise ValueError(
                f"Column {name!r} of X is y itself, so every result would be optimistic. Drop it "
                "from X."
            )


def check_row_order(
    y: Any, samples: Sequence[Hashable] | None, *, accept_row_numbers: bool = True
) -> None:
    """Raise if `y` has sample ids that disagree with `samples` by position.

    A transformer calls this in `fit_transform`, because the later steps of a scikit-learn pipeline
    pair its output with `y` by position. With `accept_row_numbers`, an index of row numbers on one
    side means that the rows are already paired.
    """
    if samples is None or (ids := get_sample_ids(y)) is None:
        return
    samples = list(samples)
    if ids == samples or len(ids) != len(samples):
        return
    rows = resolve_identifiers(samples, ids)
    is_misplaced = rows != np.arange(len(rows))
    # A splitter takes subsets of row numbers. Unrelated ids on both sides are an error.
    has_row_numbers = any(all(type(id_) is int for id_ in side) for side in (samples, ids))
    is_positional = has_row_numbers and bool((rows < 0).all())
    is_positional |= bool((rows < 0).any()) and _has_default_index(samples, ids)
    if is_misplaced.any() and not (is_positional and accept_row_numbers):
        row = int(is_misplaced.argmax())
        raise ValueError(
            f"y is not in the row order of X: row {row} is sample {samples[row]!r} in X and "
            f"{ids[row]!r} in y, and scikit-learn pairs rows by position. Pass y.loc[X.index], or "
            "y.loc[db.sample_ids] for a SequenceDatabase. If y is already in row order, or for "
            "permutation_test_score, append .to_numpy()."
        )


def join_by_id(
    y: Any, samples: Sequence[Hashable] | None, n_samples: int, name: str = "y"
) -> NDArray[Any]:
    """Return one value per sample: matched by id if both sides have ids, else by position."""
    y = convert_to_pandas(y)
    if is_pandas(y, "DataFrame") and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if samples is not None and get_sample_ids(y) is not None and y.ndim == 1:
        y = align_by_id(y, samples, name)
    # NumPy would convert a NaN among strings to "nan", and 1 to "1".
    has_mixed_types = isinstance(y, list | tuple) and len(set(map(type, y))) > 1
    dtype = getattr(y, "dtype", None)
    # It would also convert pandas' nullable integers to floats, and dates to numbers.
    if hasattr(y, "isna") and (not isinstance(dtype, np.dtype) or dtype.kind in "mM"):
        y = y.astype(object)
    values = np.asarray(y, dtype=object if has_mixed_types else None)
    if values.shape not in ((n_samples,), (n_samples, 1)):
        raise ValueError(
            f"{name} should be a 1d array with one value for each of the {n_samples} samples, but "
            f"has shape {values.shape}. Rows of X are samples and columns are genes."
        )
    return values.reshape(n_samples)


def get_label_name(y: Any) -> str | None:
    """Return the name of a series, or of a frame's only column, if it is text."""
    y = convert_to_pandas(y)
    is_single_column = is_pandas(y, "DataFrame") and y.shape[1] == 1
    name = y.columns[0] if is_single_column else getattr(y, "name", None)
    return name if isinstance(name, str) and name else None


def align_if_indexed(values: Any, samples: Sequence[Hashable] | None) -> Any:
    """Reorder weights or a mask if they are a Series that contains every id in `samples`."""
    if samples is None or not is_pandas(values, "Series") or not values.index.is_unique:
        return values
    rows = resolve_identifiers(samples, values.index.tolist())
    return values.iloc[rows] if (rows >= 0).all() else values


def align_by_id(table: Any, samples: Sequence[Hashable], name: str) -> Any:
    """Return the rows of a pandas Series or DataFrame in the order of `samples`."""
    samples, ids = list(samples), table.index.tolist()
    if ids == samples:
        return table
    rows = resolve_identifiers(samples, ids)
    unmatched = [samples[sample] for sample in np.flatnonzero(rows < 0)]
    if unmatched and _has_default_index(samples, ids):
        return table
    if unmatched:
        raise ValueError(
            f"{name} has no entry for samples {format_values(unmatched)}; its ids are "
            f"{format_values(ids)}. Use the same sample ids in X and {name}, or drop these samples "
            f"from X. Before a scikit-learn splitter, pass {name}.loc[X.index].to_numpy()."
        )
    if not table.index.is_unique:
        duplicates = format_values(table.index[table.index.duplicated()].unique())
        raise ValueError(f"Sample ids repeat in {name}: {duplicates}. Pass one value per sample.")
    return table.iloc[rows]


def encode_labels(values: NDArray[Any]) -> Labels:
    """Encode labels. Surrounding spaces, number format and letter case create no new class.

    Genotypes such as `Aa` and `aa` remain separate classes. A class is named by its shortest
    spelling, and then by its most frequent one.
    """
    if values.dtype.kind in "biu" and not any(map(is_missing_label, np.unique(values)[:1])):
        return Labels(*np.unique(values, return_inverse=True))
    labels = values.tolist()
    try:
        label_counts = Counter(labels)
    except TypeError as error:
        raise ValueError(f"Each label must be a single value: {error}.") from None
    keys = get_class_keys(label_counts)
    names: dict[Hashable, Any] = {}
    for label in sorted(keys, key=lambda x: (len(str(x).strip()), -label_counts[x], str(x))):
        if keys[label] is not None:
            names.setdefault(keys[label], label.strip() if isinstance(label, str) else label)
    _warn_about_ambiguous_spellings(keys)
    if any(isinstance(name, str | tuple) for name in names.values()):
        names = {key: str(name) for key, name in names.items()}
    sorted_keys = sorted(names, key=names.__getitem__)
    codes = {key: code for code, key in enumerate(sorted_keys)}
    classes = np.array([names[key] for key in sorted_keys])
    if values.dtype.kind == "O" and classes.dtype.kind == "U":
        classes = classes.astype(object)
    return Labels(classes, np.array([codes.get(keys[label], -1) for label in labels], np.intp))


def get_class_keys(labels: Iterable[Any]) -> dict[Any, Hashable]:
    """Map each label to a key that is equal within a class, or to None if it is missing."""
    keys = {label: _normalize_label(label) for label in labels}
    has_subclasses = has_numbered_subclasses(map(str, keys))
    for key, spellings in _group_spellings(keys).items():
        if (has_subclasses and isinstance(key, float)) or _are_genotypes(key, spellings):
            keys |= {label: str(label).strip() for label in keys if keys[label] == key}
    return keys


def has_numbered_subclasses(labels: Iterable[str]) -> bool:
    """Whether the labels count from 1.1 to 1.10, or likewise, and so are not decimal numbers."""
    texts = {label.strip() for label in labels}
    prefixes = (text.removesuffix("10") for text in texts if text.endswith(".10"))
    return any(texts.issuperset(f"{prefix}{n}" for n in range(1, 10)) for prefix in prefixes)


def order_classes(y: Any, classes: NDArray[Any]) -> NDArray[np.intp]:
    """Return the indices of `classes` in the order that the user means, reference class first.

    This is the category order of a categorical `y`. Otherwise it is sorted order, in which numbers
    inside text compare by value: "2" precedes "10", and "G2" precedes "G10".
    """
    y = convert_to_pandas(y)
    if is_pandas(y, "DataFrame"):
        y = y.iloc[:, 0]
    dtype = getattr(y, "dtype", None)
    categories: Any = getattr(dtype, "categories", None)
    if categories is not None and (dtype.ordered or not categories.is_monotonic_increasing):  # type: ignore[union-attr]
        keys = get_class_keys([*categories, *classes.tolist()])
        category_keys = [keys[category] for category in categories]
        return np.argsort([category_keys.index(keys[name]) for name in classes.tolist()])
    if classes.dtype.kind not in "OU":
        return np.arange(len(classes))
    sort_keys = [_get_natural_sort_key(name) for name in classes.tolist()]
    return np.array(sorted(range(len(classes)), key=sort_keys.__getitem__), np.intp)


def _has_default_index(samples: list[Hashable], ids: list[Hashable]) -> bool:
    """Whether one side has only row numbers, which the other side does not use as ids."""
    has_row_numbers = len(samples) == len(ids) and list(range(len(samples))) in (ids, samples)
    return has_row_numbers and set(ids).isdisjoint(samples)


def _check_labels_are_categorical(labels: Labels) -> None:
    """Raise for measurements and sample ids, with which every gene would appear informative."""
    class_sizes = np.bincount(labels.codes[labels.codes >= 0])
    class_count, sample_count = len(class_sizes), int(class_sizes.sum())
    is_continuous = class_count > max(_MAX_TINY_CLASS_COUNT, sample_count / 2)
    keys: list[Any] = list(map(_normalize_label, labels.classes.tolist()))
    if not is_continuous and all(isinstance(key, int | float) for key in keys):
        has_fractions = any(key % 1 for key in keys)
        is_numbering = not has_fractions and min(keys) <= 1 and max(keys) < 1.5 * class_count
        has_small_classes = bool(
            class_sizes.min() == 1 or class_sizes.mean() < _MIN_MEAN_CLASS_SIZE
        )
        is_continuous = (
            class_count > _MAX_NUMERIC_CLASS_COUNT and has_small_classes and not is_numbering
        )
    if is_continuous:
        # scikit-learn's estimator checks match "Unknown label type".
        raise ValueError(
            f"Unknown label type: y has {class_count:,} classes for {sample_count:,} samples, such "
            f"as {format_values(labels.classes, 3)}, so it appears to contain continuous "
            "measurements or sample ids. Pass each sample's class; bin a measurement first."
        )


def _get_natural_sort_key(label: Any) -> list[Any]:
    """Alternating text and numbers, starting with text."""
    if isinstance(number := _normalize_label(label), int | float):
        return ["", number]
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", str(label))
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def _normalize_label(label: Any) -> Hashable:
    if is_missing_label(label):
        return None
    text = str(label).strip()
    try:
        number = int(text) if text.isdigit() and len(text) <= _MAX_INTEGER_DIGITS else float(text)
    except ValueError:
        number = math.nan
    # float() also parses "1_2" and "inf", which as labels are text.
    is_number = math.isfinite(number) and "_" not in text
    return number if is_number else " ".join(text.casefold().split())


def _group_spellings(keys: dict[Any, Hashable]) -> dict[Hashable, set[str]]:
    """The keys that have several spellings, each with those spellings."""
    spellings: dict[Hashable, set[str]] = {}
    for label, key in keys.items():
        spellings.setdefault(key, set()).add(str(label).strip())
    return {key: texts for key, texts in spellings.items() if len(texts) > 1}


def _are_genotypes(key: Hashable, spellings: set[str]) -> bool:
    has_genotype_form = isinstance(key, str) and _GENOTYPE.fullmatch(key) is not None
    return has_genotype_form and spellings not in _NON_GENOTYPE_SPELLINGS


def _warn_about_ambiguous_spellings(keys: dict[Any, Hashable]) -> None:
    for key, spellings in _group_spellings({x: _normalize_label(x) for x in keys}).items():
        labels = format_values(sorted(spellings))
        if _are_genotypes(key, spellings):
            message = (
                f"Labels {labels} differ only in letter case, and are separate classes because "
                "they have the form of genotypes. To merge them, use one spelling."
            )
        elif isinstance(key, float) and key % 1 and key in keys.values():
            # 0.5 and 0.50 are one dose, but 1.1 and 1.10 may be two clusters.
            message = (
                f"Labels {labels} are equal as numbers, and are read as one class. "
                "To separate them, add a letter to each."
            )
        else:
            continue
        warnings.warn(message, stacklevel=2)
