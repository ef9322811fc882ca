import pytest
from matplotlib import image

from spm.plot import new_axis, render_svg, save_figure
from spm.plot._canvas import escape_text


def test_escaped_names_are_rendered_literally():
    ax = new_axis()
    for name in (r"$\nonsense{$", "_hidden", "<script>"):
        ax.plot([0, 1], label=escape_text(name))
    assert len(ax.legend().get_texts()) == 3
    svg = render_svg(ax)
    assert svg.startswith("<svg")
    assert r"$\nonsense{$" in svg
    assert "&lt;script&gt;" in svg


def test_a_failed_rendering_preserves_the_old_file(tmp_path):
    path = tmp_path / "figure.png"
    path.write_text("old")
    ax = new_axis()
    ax.set_title(r"$\nonsense{$")
    with pytest.raises(ValueError):
        save_figure(ax, path)
    path.chmod(0o444)
    with pytest.raises(PermissionError):
        save_figure(new_axis(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_the_default_is_png_at_300_dpi(tmp_path):
    save_figure(new_axis((2, 1)).figure, tmp_path / "figure")
    assert image.imread(tmp_path / "figure", "png").shape[:2] == (300, 600)
    with pytest.raises(ValueError, match=r"figure\.docx"):
        save_figure(new_axis(), tmp_path / "figure.docx")


def test_pdf_embeds_truetype_fonts(tmp_path):
    save_figure(new_axis(), tmp_path / "figure.pdf")
    content = (tmp_path / "figure.pdf").read_bytes()
    assert b"/FontFile2" in content
    assert b"/Type3" not in content
