"""AnnData files. Only the requested matrix is loaded, and a sparse one stays sparse."""

import io
import threading
import warnings
from typing import Any

import numpy as np
import pandas as pd

from spm._validation.errors import InputError, Parameter
from spm._validation.matrix import convert_to_matrix, get_log1p_scale
from spm._validation.messages import format_values
from spm.io._limits import check_shape, check_size
from spm.io._matrix import AnnotatedMatrix, build_axis
from spm.io._source import Source
from spm.io._table import clean_cell

# Overlapping uses of `catch_warnings` on several threads would leave a filter installed.
_WARNING_FILTER_LOCK = threading.Lock()


def read_h5ad(source: Source, layer: str | None, read_values: bool = True) -> AnnotatedMatrix:
    path, key = source.path, "X" if layer is None else f"layers/{layer}"
    try:
        import h5py
        from anndata import OldFormatWarning
        from anndata.io import read_elem
    except ImportError:
        raise ValueError(
            f"{path} is an HDF5 file. To read .h5ad files, run this in spm's source directory: "
            'pip install ".[h5ad]"'
        ) from None
    try:
        with (
            _WARNING_FILTER_LOCK,
            warnings.catch_warnings(action="ignore", category=OldFormatWarning),
            h5py.File(io.BytesIO(source.content) if source.content else path, "r") as file,
        ):
            if read_values and key not in file:
                layers = format_values(file.get("layers", ()), 20) or "none"
                raise InputError(
                    t"{path} has no matrix {key!r}. Set {Parameter('layer')} to one of its layers: "
                    t"{layers}."
                )
            _check_declared_size(file, key, source)
            axes = [_convert_to_axis(read_elem(file[name])) for name in ("obs", "var")]
            if not read_values:
                return AnnotatedMatrix(None, axes[0], axes[1], "columns")
            values: Any = read_elem(file[key])
            if hasattr(values, "check_format"):
                values.check_format(full_check=True)  # SciPy's kernels trust the indices
            values = convert_to_matrix(values).values
            has_scale = layer is None and "uns/log1p" in file
            scale = get_log1p_scale({"log1p": read_elem(file["uns/log1p"])}) if has_scale else None
    except MemoryError, InputError:
        raise
    except Exception as error:  # h5py and anndata raise many types on a damaged file
        raise ValueError(
            f"{path} is damaged, or is not from anndata 0.7 or later: {error}"
        ) from None
    if 0 in values.shape or values.shape != (len(axes[0]), len(axes[1])):
        raise ValueError(f"{path}: {key!r} is empty, or its shape is not that of obs and var.")
    return AnnotatedMatrix(values, axes[0], axes[1], "columns", scale=scale)


def _check_declared_size(file: Any, key: str, source: Source) -> None:
    sizes: list[int] = []
    prefixes = (f"{key}/", "obs/", "var/", "uns/log1p/")
    file.visititems(
        lambda name, item: sizes.append(
            getattr(item, "nbytes", 0) * f"{name}/".startswith(prefixes)
        )
    )
    if shape := getattr(file.get(key), "shape", None):  # a dense matrix
        check_shape(shape[0], int(np.prod(shape[1:])), source.path)
    check_size(sum(sizes), source.path, file.id.get_filesize())


def _convert_to_axis(frame: Any) -> pd.DataFrame:
    def convert_to_text(values: Any) -> Any:
        codes, distinct = pd.factorize(values)
        return np.array([*(clean_cell(str(value)) for value in distinct), ""], object)[codes]

    fields = [(str(name), convert_to_text(values)) for name, values in frame.items()]
    return build_axis(convert_to_text(frame.index), fields)
