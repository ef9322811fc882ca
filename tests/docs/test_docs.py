"""The manual's examples run, and print what it shows."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

import spm

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DOCTEST_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
# A python block, and the text block directly after it, if there is one.
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n*```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)


def make_parameters(paths):
    return [pytest.param(path, id=path.name) for path in paths]


def read_page(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "page", make_parameters(page for page in PAGES if BLOCK.search(read_page(page)))
)
def test_python_blocks_run_and_print_what_is_shown(page, capsys):
    text, namespace = read_page(page), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        code, expected = block.groups()
        line = text.count("\n", 0, block.start(1))
        exec(compile("\n" * line + code, str(page), "exec"), namespace)
        output = capsys.readouterr().out
        assert expected is None or doctest.OutputChecker().check_output(
            expected, output, DOCTEST_FLAGS
        ), f"{page.name}, line {line}, prints:\n{output}"


@pytest.mark.parametrize("page", make_parameters(PAGES))
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", read_page(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_docstring_examples():
    for module_info in pkgutil.walk_packages(spm.__path__, "spm."):
        # Importing a native module for another instruction set would be an illegal instruction.
        if not module_info.name.endswith(("__main__", "_avx2", "_avx512")):
            module = importlib.import_module(module_info.name)
            result = doctest.testmod(module, extraglobs={"spm": spm}, optionflags=DOCTEST_FLAGS)
            assert not result.failed, module_info.name
