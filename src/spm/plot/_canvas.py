"""What all figures share: axes, colors, legends, text escaping and saving."""

import io
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.textpath import text_to_path

from spm._runtime.atomic_write import StrPath, write_atomically
from spm._validation.parameters import check_real

# Okabe and Ito's colorblind-safe palette, extended with four of Paul Tol's muted colors.
_COLORS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"),
    *("#332288", "#999933", "#882255", "#000000", "#44AA99", "#F0E442"),
)
_DEFAULT_SIZE = (6.4, 4.4)
# Text remains searchable and editable: SVG text elements, and TrueType instead of Type 3 fonts.
_FONT_SETTINGS: Any = {"svg.fonttype": "none", "pdf.fonttype": 42, "ps.fonttype": 42}
_RC_LOCK = threading.Lock()  # rc_context changes process-wide settings
_is_detached = ContextVar("is_detached", default=False)


def get_color(index: int) -> str:
    """Return the color of the class or curve at `index`."""
    return _COLORS[index % len(_COLORS)]


def escape_text(text: object) -> str:
    """Escape a user's text, so that matplotlib renders it literally."""
    if isinstance(text, float) and text.is_integer():  # integer classes beside a missing label
        text = int(text)
    escaped = str(text).replace("$", r"\$")
    # A legend omits labels that start with an underscore, so a zero-width space is prepended.
    return f"\u200b{escaped}" if escaped.startswith("_") else escaped


@contextmanager
def detached_figures() -> Iterator[None]:
    """Create the figures of this block without pyplot, so that they need no closing."""
    token = _is_detached.set(True)
    try:
        yield
    finally:
        _is_detached.reset(token)


def get_or_create_axes(ax: Axes | None, size: tuple[float, float] = _DEFAULT_SIZE) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure of `size` inches, which notebooks display."""
    if ax is not None:
        return ax
    if _is_detached.get():
        return new_axis(size)
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def add_legend(ax: Axes, **options: Any) -> Legend:
    """Add a legend to the right of the axes, where it cannot cover data."""
    defaults: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "small"}
    return ax.legend(frameon=False, **defaults | options)


def get_tick_rotation(is_crowded: bool) -> dict[str, Any]:
    """Return the text properties of x tick labels: rotated if they would overlap."""
    return {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}


def measure_text_width(texts: Iterable[str], font_size: float) -> float:
    """Return the width of the widest of `texts`, in inches."""
    font = FontProperties(size=font_size)
    widths = [text_to_path.get_text_width_height_descent(text, font, False)[0] for text in texts]
    return max(widths, default=0) / 72


def format_data_kind(data: str) -> str:
    """Describe the samples in a title. Only known training or validation data is named so."""
    return f"{data} data" if data in ("training", "validation") else "overlap with training unknown"


def new_axis(size: tuple[float, float] = _DEFAULT_SIZE) -> Axes:
    """Create axes on a figure that needs no display and no closing, for use in scripts.

    Parameters
    ----------
    size : (float, float)
        The width and height of the figure, in inches.
    """
    return Figure(figsize=size, layout="constrained").subplots()


def save_figure(figure: Figure | Axes, path: StrPath, dpi: int = 300) -> None:
    """Write a figure atomically. Text remains editable in PDF and SVG.

    Parameters
    ----------
    figure : Figure or Axes
        The figure, or any of its axes.
    path : path
        The suffix selects the format, such as ``.png``, ``.pdf`` or ``.svg``. The default is PNG.
    dpi : int
        The resolution of raster output, in dots per inch.
    """
    check_real("dpi", dpi, 1)
    root = _get_root_figure(figure)
    file_format = Path(path).suffix.lstrip(".").lower() or "png"
    if file_format not in root.canvas.get_supported_filetypes():
        raise ValueError(f"Cannot save a figure as {path}. Use the suffix .png, .pdf or .svg.")
    with write_atomically(path) as temporary_path, _RC_LOCK, mpl.rc_context(_FONT_SETTINGS):
        root.savefig(temporary_path, format=file_format, dpi=dpi)


def render_svg(figure: Figure | Axes) -> str:
    """Return a figure as a self-contained ``<svg>`` element, for embedding in HTML.

    Parameters
    ----------
    figure : Figure or Axes
        The figure, or any of its axes.
    """
    buffer = io.StringIO()
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with _RC_LOCK, mpl.rc_context(_FONT_SETTINGS):
        _get_root_figure(figure).savefig(buffer, format="svg", dpi=200, metadata=metadata)
    document = buffer.getvalue()
    return document[document.index("<svg") :]


def _get_root_figure(figure: Figure | Axes) -> Figure:
    root = figure.get_figure(root=True) if hasattr(figure, "get_figure") else None
    if not isinstance(root, Figure):
        raise ValueError(f"figure must be a Figure or Axes, not {type(figure).__name__}.")
    return root
