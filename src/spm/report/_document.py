"""Assembles the sections of a report, and renders them as one HTML file."""

import base64
import platform
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import spm
from spm._runtime.atomic_write import StrPath, write_atomically
from spm._validation.errors import InputError, Parameter
from spm._validation.frames import convert_to_pandas
from spm.evaluation._calls import convert_calls
from spm.evaluation._pipelines import FittedPipeline
from spm.report import _validation_sections
from spm.report._content import Content, FigureSpec, Section
from spm.report._marker_section import MarkerSection
from spm.report._model_sections import CallsSection, ModelSection

_SECTION_TYPES: dict[type, Callable[[Any], Section]] = {
    spm.Evaluation: _validation_sections.EvaluationSection,
    spm.SurvivalEvaluation: _validation_sections.SurvivalEvaluationSection,
    spm.Comparison: _validation_sections.ComparisonSection,
    spm.SurvivalAnalysis: _validation_sections.SurvivalSection,
    spm.Markers: MarkerSection,
}
_LIBRARY_NAMES = {
    "numpy": "NumPy",
    "scipy": "SciPy",
    "pandas": "pandas",
    "sklearn": "scikit-learn",
    "statsmodels": "statsmodels",
}
_CSS_PIXELS_PER_INCH = 96


class _Entry(NamedTuple):
    """A section, with the user's heading above it and its figures under unique names."""

    heading: str
    section: Section
    figures: dict[str, FigureSpec]


class _Image(NamedTuple):
    caption: str
    uri: str
    width: int | None = None  # in CSS pixels; an SVG has its own


class _TextSection(Section):
    title = ""

    def __init__(self, text: str) -> None:
        self._text = text

    def build_content(self) -> Content:
        return Content(paragraphs=[self._text])


def list_figures(result: Any, *, X: Any = None, y: Any = None) -> dict[str, Callable[[], Any]]:
    """Return the figures of a report by name, each as a function that draws it.

    Save them as files and pass the paths to `write_report`, so that each is rendered once.

    Parameters
    ----------
    result, X, y
        As in `write_report`.
    """
    entries = _build_entries(result, X, y)
    return {name: spec.draw for entry in entries for name, spec in entry.figures.items()}


def write_report(
    result: Any,
    path: StrPath,
    *,
    X: Any = None,
    y: Any = None,
    title: str | None = None,
    notes: Iterable[str] = (),
    parameters: Mapping[str, Any] | None = None,
    figures: Mapping[str, Any] | None = None,
) -> None:
    """Write results as one HTML file, with figures, tables and a methods section.

    The file has no scripts and loads nothing from the network. It is written atomically.

    Parameters
    ----------
    result : result, list or dict
        The result of `evaluate`, `score_calls`, `compare_predictions`, `analyze_survival` or
        `find_markers`; a fitted model; or the table from ``model.calls(X)``. Pass a list for
        several, or ``{heading: result or list}``. In a list, text is a paragraph and None is
        skipped.
    path : path
        The file to write.
    X : array, data frame, sparse matrix or AnnData, optional
        Samples x genes, for a model's heat map of rules and for their drift.
    y : array-like or str, optional
        The labels of `X`, or the name of an `obs` column. They group the heat map's samples.
    title : str, optional
        The title of the page.
    notes : list of str
        Remarks on the input, such as samples and genes that were dropped.
    parameters : dict, optional
        Names and values to list in the methods section, such as input files.
    figures : dict, optional
        Figures to embed instead of drawing them, under the names of `spm.report.list_figures`:
        each a PNG or SVG file, or a matplotlib figure or axes. Others are omitted.
    """
    import jinja2

    if not isinstance(path, str | PathLike):
        raise InputError(t"{Parameter('path')} must be a file path, not {type(path).__name__}.")
    entries = _build_entries(result, X, y)
    chapters: dict[str, list[dict[str, Any]]] = {}
    for heading, section, specs in entries:
        images = list(_embed_figures(specs, figures))
        part = {"section": section, "content": section.build_content(), "images": images}
        chapters.setdefault(heading, []).append(part)
    contents: list[Content] = [part["content"] for parts in chapters.values() for part in parts]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("spm.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        title=title or _get_default_title(entries),
        chapters=chapters,
        notes=list(dict.fromkeys([notes] if isinstance(notes, str) else map(str, notes))),
        methods=list(dict.fromkeys(content.method for content in contents if content.method)),
        parameters={name: _format_parameter(value) for name, value in (parameters or {}).items()},
        versions=_format_versions(),
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(page.encode("utf-8", "backslashreplace"))


def _build_entries(result: Any, X: Any, y: Any) -> list[_Entry]:
    entries = []
    figure_names: set[str] = set()
    for heading, results in (result if isinstance(result, Mapping) else {"": result}).items():
        results = results if isinstance(results, list | tuple) else [results]
        results = [convert_to_pandas(x) for x in results if x is not None]
        has_calls = any(isinstance(x, pd.DataFrame) for x in results)
        prefix = re.sub(r"\W+", "_", str(heading).lower())[:30].strip("_")
        for section in (_create_section(x, X, y, has_calls) for x in results):
            figures = {}
            for name, spec in section.list_figures().items():
                name = f"{prefix}_{name}" if prefix else name
                name += f"_{len(figure_names) + 1}" if name in figure_names else ""
                figure_names.add(name)
                figures[name] = spec
            entries.append(_Entry(str(heading), section, figures))
    if all(isinstance(entry.section, _TextSection) for entry in entries):
        raise InputError(t"{Parameter('result')} contains no result to report: {result!r:.60}.")
    return entries


def _create_section(result: Any, X: Any, y: Any, has_calls: bool) -> Section:
    if isinstance(result, str):
        return _TextSection(result)
    if type(result) in _SECTION_TYPES:
        return _SECTION_TYPES[type(result)](result)
    if isinstance(result, pd.DataFrame) and {"call", "risk_score"} & set(result.columns):
        return CallsSection(convert_calls(result)[0])
    if FittedPipeline.from_model(result).has_rules:
        return ModelSection(result, X, y, has_calls)
    raise InputError(
        t"{Parameter('result')} must be an evaluation, a comparison, a survival analysis, markers, "
        t"a fitted spm model or its calls table, not this {type(result).__name__}."
    )


def _embed_figures(
    specs: dict[str, FigureSpec], figures: Mapping[str, Any] | None
) -> Iterator[_Image]:
    for name, (caption, draw) in specs.items():
        if figures is None:
            from spm.plot._canvas import detached_figures

            with detached_figures():
                figure = draw()
            yield _embed_figure(caption, figure)
        elif name in figures:
            yield _embed_figure(caption, figures[name])


def _embed_figure(caption: str, figure: Any) -> _Image:
    """Encode as a data URI. A browser runs no script in an SVG that is loaded as an image."""
    if not isinstance(figure, str | PathLike):
        return _Image(caption, _encode_uri("svg+xml", spm.plot.render_svg(figure).encode()))
    path = Path(figure)
    if path.suffix.lower() == ".svg":
        return _Image(caption, _encode_uri("svg+xml", path.read_bytes()))
    if path.suffix.lower() != ".png":
        raise InputError(t"{Parameter('figures')} accepts PNG and SVG files, not {str(path)!r}.")
    from PIL import Image

    with Image.open(path) as image:
        inches = image.width / image.info.get("dpi", [_CSS_PIXELS_PER_INCH])[0]
    return _Image(
        caption, _encode_uri("png", path.read_bytes()), round(inches * _CSS_PIXELS_PER_INCH)
    )


def _encode_uri(subtype: str, content: bytes) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(content).decode()}"


def _get_default_title(entries: list[_Entry]) -> str:
    titles = list(dict.fromkeys(entry.section.title for entry in entries if entry.section.title))
    if entries[0].heading:
        return "Gene expression analysis"
    titles = titles if len(titles) <= 2 else [title for title in titles if title != "Model"][:3]
    text = " and ".join(filter(None, [", ".join(titles[:-1]), titles[-1]]))
    return text.capitalize()


def _format_parameter(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _format_versions() -> str:
    libraries = [
        f"{title} {sys.modules[name].__version__}"
        for name, title in _LIBRARY_NAMES.items()
        if name in sys.modules
    ]
    return f"spm {spm.__version__} (Python {platform.python_version()}, {', '.join(libraries)})"
