"""Prints a command's warnings and errors, with library parameters shown as options."""

import atexit
import gc
import io
import os
import shlex
import sys
import warnings
from contextlib import suppress
from typing import Any, TextIO

import click

from spm._validation.errors import InterfaceText, Parameter, StructuredMessage

_NOTES_KEY = "spm.notes"
_INTERRUPTED_STATUS = 130
_GC_THRESHOLD = 100_000
# The library parameters whose option has another name in click.
_OPTION_NAMES = {
    "X_reference": "reference",
    "address": "scheduler",
    "cohorts": "cohort",
    "random_state": "seed",
}


class CommandGroup(click.Group):
    """Converts warnings to notes, and expected exceptions to one message and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in workflow order, not sorted

    def invoke(self, ctx: click.Context) -> Any:
        os.environ["MPLBACKEND"] = "Agg"
        # Traversing the objects of imported libraries, while importing and at exit, would take a
        # sixth of a short command's time.
        gc.set_threshold(_GC_THRESHOLD)
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        try:
            with warnings.catch_warnings(action="always", category=UserWarning):
                warnings.showwarning = lambda message, *_, **__: add_note(format_message(message))
                super().invoke(ctx)
            if sys.stdout is not None:
                sys.stdout.flush()
        except BrokenPipeError:
            _redirect_to_null(sys.stdout)
        except KeyboardInterrupt:
            print_stderr("Interrupted.")
            ctx.exit(_INTERRUPTED_STATUS)
        except MemoryError:
            message = "Out of memory. Use fewer genes or a higher support."
            raise click.ClickException(message) from None
        except OSError as error:
            if error.filename is None:
                _redirect_to_null(sys.stdout)  # a full disk would fail again in the flush at exit
            prefix = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{prefix}{error.strerror or error}") from None
        except (ValueError, ImportError) as error:
            raise click.ClickException(format_message(error)) from None


def get_stdout() -> TextIO:
    """Return standard output, for a result that is written nowhere else."""
    if sys.stdout is None:
        raise click.ClickException("Standard output is closed. Pass --output to write to a file.")
    return sys.stdout


def add_note(message: str) -> None:
    """Print a note once on standard error, and keep it for the run record and the report."""
    if message not in get_notes():
        get_notes().append(message)
        print_stderr(f"Note: {message}")


def get_notes() -> list[str]:
    return click.get_current_context().meta.setdefault(_NOTES_KEY, [])


def print_stderr(message: str) -> None:
    """Write to standard error. A closed pipe there does not stop the command."""
    try:
        click.echo(message, err=True)
    except BrokenPipeError:
        _redirect_to_null(sys.stderr)


def _redirect_to_null(stream: TextIO | None) -> None:
    if stream is not None:
        with suppress(OSError):  # an in-memory stream has no file descriptor
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def format_message(message: object) -> str:
    """Format an error or warning, showing its parameters as the running command's options."""
    if not isinstance(message, StructuredMessage):
        return str(message)
    root = click.get_current_context().find_root()
    assert isinstance(root.command, click.Group)
    command = root.command.commands[root.invoked_subcommand or ""]
    options = {option.name: option for option in command.params if isinstance(option, click.Option)}

    def format_part(part: Parameter | InterfaceText) -> str:
        if isinstance(part, InterfaceText):
            return part.command
        option = options.get(_OPTION_NAMES.get(part.name, part.name))
        return str(part) if option is None else _format_option(option, part.value)

    return message.format_message(format_part)


def _format_option(option: click.Option, value: Any) -> str:
    if value is False and option.secondary_opts:
        return option.secondary_opts[0]
    flag = max(option.opts, key=len)
    if value is ... or value is None or option.is_flag:
        return flag
    values = value if isinstance(value, list | tuple) else [value]
    if option.multiple and "," not in (option.metavar or ""):
        return " ".join(f"{flag} {shlex.quote(str(value))}" for value in values)
    return f"{flag} {shlex.quote(','.join(map(str, values)))}"
