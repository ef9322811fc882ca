"""Errors and warnings whose messages refer to parameters as objects.

A message is a template string. Python renders a `Parameter` in it as a keyword argument, and the
command line renders it as an option:

>>> error = InputError(t"{Parameter('cv', 5)} exceeds the size of the largest class ({4}).")
>>> str(error), error.parameter, error.value
('cv=5 exceeds the size of the largest class (4).', 'cv', 5)
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Any

from spm._validation.messages import to_python_scalar


@dataclass(frozen=True)
class Parameter:
    """A parameter in a message, with its received or suggested value; `...` shows no value."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        return self.name if self.value is ... else f"{self.name}={to_python_scalar(self.value)!r}"


@dataclass(frozen=True)
class InterfaceText:
    """Part of a message that differs between the Python interface and the command line."""

    python: str
    command: str = ""

    def __str__(self) -> str:
        return self.python


type MessagePart = str | Parameter | InterfaceText


class StructuredMessage(Exception):
    """The base of `InputError` and `InputWarning`."""

    def __init__(self, message: str | Template = "") -> None:
        self.parts = list(_flatten_message(message))
        super().__init__(self.format_message(str))

    @property
    def parameter(self) -> str | None:
        """The name of the first parameter in the message, or None."""
        return next((part.name for part in self.parts if isinstance(part, Parameter)), None)

    @property
    def value(self) -> Any:
        """The value that the message shows for `parameter`, or None."""
        value = next((part.value for part in self.parts if isinstance(part, Parameter)), None)
        return None if value is ... else value

    def format_message(self, format_part: Callable[[Parameter | InterfaceText], str]) -> str:
        return "".join(part if isinstance(part, str) else format_part(part) for part in self.parts)


class InputError(StructuredMessage, ValueError):
    """An invalid argument or input file. `parameter` and `value` identify the argument."""


class InputWarning(StructuredMessage, UserWarning):
    """A report of how valid input was interpreted, such as samples that were dropped."""


def _flatten_message(message: str | Template) -> Iterator[MessagePart]:
    """Format ordinary interpolations; preserve the parts of nested templates and errors."""
    for part in message if isinstance(message, Template) else [str(message)]:
        if isinstance(part, str):
            yield part
        elif isinstance(part.value, Parameter | InterfaceText):
            yield part.value
        elif isinstance(part.value, Template):
            yield from _flatten_message(part.value)
        elif isinstance(part.value, StructuredMessage):
            yield from part.value.parts
        else:
            yield format(convert(part.value, part.conversion), part.format_spec)
