"""Generates docs/api.md from the docstrings of the public names. With --check, only compares.

It fails if a public name has no docstring, or if a docstring omits a parameter.
"""

import annotationlib
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import spm

PAGE_PATH = Path(__file__).resolve().parent.parent / "docs" / "api.md"
SECTION_BY_PACKAGE = {
    "mining": "Mining",
    "classify": "Models",
    "evaluation": "Evaluation",
    "report": "Evaluation",
    "filters": "Marker genes",
    "io": "Files",
    "datasets": "Data sets",
    "plot": "Figures",
    "_native": "Runtime and errors",
    "_runtime": "Runtime and errors",
    "_validation": "Runtime and errors",
}
HEADER = "# API reference\n\nGenerated from the docstrings by `make format`."
SECTION_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
LIST_SECTIONS = {
    "Parameters",
    "Other Parameters",
    "Attributes",
    "Returns",
    "Yields",
    "Raises",
    "Warns",
}
# An unindented "name : type" line, and the indented description below it.
LIST_ENTRY = re.compile(r"^(\S.*?)(?: : (.*))?$((?:\n+ +.*)*)", re.MULTILINE)


def iterate_public_names(module: object = spm) -> Iterator[tuple[str, object]]:
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from iterate_public_names(value)
        elif callable(value) and (module is spm or name not in spm.__all__):
            yield f"{module.__name__}.{name}", value


def iterate_members(cls: type) -> Iterator[tuple[str, object]]:
    """Yield the documented public methods and properties that spm defines."""
    attributes = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("spm."):
            attributes |= vars(base)
    for name, value in attributes.items():
        is_routine = inspect.isroutine(value) or isinstance(value, property)
        if is_routine and value.__doc__ and not re.match(r"_|set_\w+_request", name):
            yield name, getattr(cls, name)


def get_parameters(value: object) -> list[inspect.Parameter] | None:
    """Return None for a property, and for a class that users do not instantiate."""
    if not callable(value) or (inspect.isclass(value) and not hasattr(value, "get_params")):
        return None
    signature = inspect.signature(value, annotation_format=annotationlib.Format.STRING)
    return [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]


def format_signature(name: str, value: object) -> str:
    parameters = get_parameters(value)
    return name if parameters is None else f"{name}{inspect.Signature(parameters)}"


def split_sections(value: object) -> list[tuple[str, str]]:
    """Split a NumPy-style docstring into (heading, text); the first heading is empty."""
    parts = ["", *SECTION_HEADING.split(inspect.getdoc(value) or "")]
    return list(zip(parts[::2], parts[1::2], strict=True))


def find_documentation_faults(name: str, value: object) -> Iterator[str]:
    if not inspect.getdoc(value):
        yield f"{name} has no docstring."
    described = {
        parameter_name
        for heading, text in split_sections(value)
        if heading.endswith("Parameters")
        for entry in LIST_ENTRY.finditer(text)
        for parameter_name in re.findall(r"\w+", entry[1])
    }
    if omitted := [p.name for p in get_parameters(value) or () if p.name not in described]:
        yield f"{name} does not describe {', '.join(omitted)}."


def format_docstring(value: object) -> Iterator[str]:
    """Yield Markdown blocks: list sections become lists, and examples are fenced."""
    for heading, text in split_sections(value):
        if heading:
            yield f"**{heading}**"
        text, prompt, example = (
            text.partition(">>>") if heading in LIST_SECTIONS else (text, "", "")
        )
        if heading in LIST_SECTIONS:
            yield "\n".join(map(format_list_entry, LIST_ENTRY.finditer(text)))
            text = prompt + example
        for block in filter(None, text.strip().split("\n\n")):
            is_example = block.lstrip().startswith(">>>")
            yield f"```pycon\n{inspect.cleandoc('\n' + block)}\n```" if is_example else block


def format_list_entry(entry: re.Match) -> str:
    name, type_name, description = entry[1], entry[2], " ".join(entry[3].split())
    return f"- `{name}`{f' ({type_name})' if type_name else ''}{description and ': '}{description}"


def format_entry(name: str, value: object) -> Iterator[str]:
    yield f"### {name}"
    if (signature := format_signature(name, value)) != name:
        yield f"`{signature}`"
    yield from format_docstring(value)
    for member_name, member in iterate_members(value) if inspect.isclass(value) else ():
        yield f"#### `{format_signature(f'{value.__name__}.{member_name}', member)}`"
        yield from format_docstring(member)


def format_page(public_names: dict[str, object]) -> str:
    contents, body = ["| Topic | Names |", "|---|---|"], []
    for title in dict.fromkeys(SECTION_BY_PACKAGE.values()):
        names = [
            name
            for name in sorted(public_names, key=str.lower)
            if SECTION_BY_PACKAGE[public_names[name].__module__.split(".")[1]] == title
        ]
        links = (f"[{n.removeprefix('spm.')}](#{n.replace('.', '').lower()})" for n in names)
        contents.append(f"| {title} | {', '.join(links)} |")
        body.append(f"## {title}")
        for name in names:
            body += format_entry(name, public_names[name])
    return "\n\n".join([HEADER, "\n".join(contents), *body]) + "\n"


def main() -> None:
    public_names = dict(iterate_public_names())
    faults = []
    for name, value in public_names.items():
        faults += find_documentation_faults(name, value)
        for member_name, member in iterate_members(value) if inspect.isclass(value) else ():
            faults += find_documentation_faults(f"{name}.{member_name}", member)
    page = format_page(public_names)
    if sys.argv[1:] != ["--check"]:
        PAGE_PATH.write_text(page, encoding="utf-8")
    elif PAGE_PATH.read_text(encoding="utf-8") != page:
        faults.append("docs/api.md is out of date: run `make format`.")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
