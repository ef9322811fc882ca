"""GenePattern's and GSEA's CLS labels."""

import pandas as pd

from spm._validation.messages import format_values
from spm.io._formats.gct import check_count, parse_counts
from spm.io._limits import check_shape
from spm.io._table import Table, clean_cell


def read_cls(lines: Table) -> pd.DataFrame:
    """Return the labels in the order of the matrix's samples, because CLS has no ids."""
    if lines.get_line(0).lstrip().startswith("#"):
        raise ValueError(
            f"{lines.path} is a continuous CLS file. Give each sample a class instead."
        )
    n_samples, n_classes, *_ = parse_counts(lines, 0, "samples and classes")
    check_shape(n_samples, 1, lines.locate_row(0))
    names = _split_words(lines.get_line(1).lstrip("# \t"), n_classes)
    labels = _split_words("\t".join(map(lines.get_line, range(2, len(lines)))), n_samples)
    check_count(lines, 0, 1, "class names", n_classes, len(names))
    check_count(lines, 0, 2, "labels", n_samples, len(labels))
    codes, folded_names = list(dict.fromkeys(labels)), {name.casefold(): name for name in names}
    name_of = {code: code if code in names else folded_names.get(code.casefold()) for code in codes}
    # Some tools take a code as an index into the names, and others assign them by first appearance.
    indices = [str(index) for index in range(len(names) + 1)]
    if None in name_of.values():
        is_ambiguous = codes not in (indices[:-1][: len(codes)], indices[1:])
        name_of = dict(zip(codes, names, strict=False))
    else:
        is_ambiguous = set(names) == set(indices[:-1]) and names not in (indices[:-1], codes)
    if is_ambiguous:
        raise ValueError(
            f"{lines.locate_row(2)}: the labels are ambiguous. They appear in the order "
            f"{format_values(codes)}, and tools disagree on whether {format_values(names)} follow "
            "that order or the numbers. Resolve it by writing the class names on this line."
        )
    return pd.DataFrame({"label": [name_of[label] for label in labels]}, dtype=object)


def _split_words(line: str, expected_count: int) -> list[str]:
    """Split at tabs, so that names may contain spaces, or else at spaces."""
    cells = [clean_cell(cell) for cell in line.split("\t") if cell.strip()]
    return cells if len(cells) == expected_count else " ".join(cells).split()
