"""Saves and loads fitted models as versioned JSON. docs/model-files.md describes the format."""

import json
from typing import Annotated, Any

import msgspec
import numpy as np

import spm
from spm._runtime.atomic_write import StrPath, write_atomically
from spm._validation.messages import format_values
from spm.classify._document import Document, decode_fields, require
from spm.classify._model import RuleModel
from spm.classify.pattern import PatternClassifier
from spm.classify.signature import SignatureClassifier
from spm.classify.survival import SurvivalSignature

FORMAT = "spm-model"
VERSION = 2
MAX_BYTES = 256 * 2**20

_MODEL_TYPES: dict[str, type[RuleModel]] = {
    model_type.__name__: model_type
    for model_type in (PatternClassifier, SignatureClassifier, SurvivalSignature)
}
# Version 1 files lack these parameters, which take their defaults.
_PARAMETERS_SINCE_VERSION_2 = {"layer", "search"}


class _Header(msgspec.Struct):
    version: Annotated[int, msgspec.Meta(ge=1)]
    classifier: str
    parameters: dict[str, Any]


def save_model(model: RuleModel, path: StrPath) -> None:
    """Write a fitted model as JSON, atomically.

    Parameters
    ----------
    model : SignatureClassifier, PatternClassifier or SurvivalSignature
        A fitted model.
    path : str or path
        The file to write. An existing file is replaced.
    """
    type_names = [name for name, each in _MODEL_TYPES.items() if isinstance(model, each)]
    if not type_names:
        raise ValueError(
            f"A {type(model).__name__} cannot be saved; the supported types are "
            f"{', '.join(_MODEL_TYPES)}. Save a search's best_estimator_, or a pipeline's last "
            'step: after set_output(transform="pandas") that step matches its genes by name.'
        )
    fields = model._export_fields()
    parameters = {name: _encode_parameter(each) for name, each in fields.pop("parameters").items()}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"spm {spm.__version__}",
        "classifier": type_names[0],
        "parameters": parameters,
        **fields,
    }
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(_format_document(document).encode("utf-8", "backslashreplace"))


def load_model(path: StrPath) -> Any:
    """Read a model that `save_model` wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path
        A model file of any released format version.
    """
    with open(path, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path} exceeds the size limit of a model file, {MAX_BYTES >> 20} MiB.")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is damaged or is not a model file: it is not valid JSON ({error}). "
            "Copy it again, or save the model again."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'{path} is not an spm model file: it lacks "format": "{FORMAT}".')
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, and spm {spm.__version__} reads versions up to "
            f"{VERSION}. Upgrade spm."
        )
    try:
        return _decode_model(document)
    except ValueError as error:
        raise ValueError(
            f"{path} is a damaged model file: {str(error).rstrip('.')}. "
            "Copy it again, or save the model again."
        ) from None


def _decode_model(document: Document) -> RuleModel:
    header = decode_fields(document, _Header)
    require(
        header.classifier in _MODEL_TYPES,
        f'"classifier" must be one of {format_values(_MODEL_TYPES)}',
    )
    model = _MODEL_TYPES[header.classifier]()
    invalid_names = header.parameters.keys() ^ model.get_params().keys()
    if header.version == 1:
        invalid_names -= _PARAMETERS_SINCE_VERSION_2
    require(
        not invalid_names,
        f'"parameters" has missing or unknown entries: {format_values(sorted(invalid_names))}',
    )
    model.set_params(**header.parameters)._import_document(document)
    return model


def _encode_parameter(value: Any) -> Any:
    """Encode a parameter as the search reads it: the float32 0.1 is 0.1, and infinity is None."""
    if isinstance(value, float | np.floating):
        return None if value == np.inf else float(str(value))
    return value


def _format_document(document: Document) -> str:
    """One line for each field and each rule, so that files can be read and compared."""
    lines = []
    for key, value in document.items():
        if key == "rules":
            text = "[" + ",".join(f"\n  {_format_value(rule)}" for rule in value) + "\n]"
        else:
            text = _format_value(value)
        lines.append(f'"{key}": {text}')
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _format_value(value: Any) -> str:
    return json.dumps(
        value,
        ensure_ascii=False,
        allow_nan=False,
        default=lambda other: other.tolist() if hasattr(other, "tolist") else float(other),
    )
