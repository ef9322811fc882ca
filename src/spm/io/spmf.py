"""Reads sequence databases in SPMF's text format."""

import re
from collections import Counter
from collections.abc import Hashable

import numpy as np

from spm._native.sequences.spmf_parser import ParseError, SpmfParser
from spm._runtime.atomic_write import StrPath
from spm._validation.messages import format_values
from spm.io._source import read_utf8
from spm.mining._encoding.tokens import TokenStream
from spm.mining._times import encode_times
from spm.mining.database import SequenceDatabase

_ITEM_HEADER = re.compile(r"@ITEM\s*=\s*(\d{1,18})\s*=(.*)", re.IGNORECASE)


def read_spmf(path: StrPath) -> SequenceDatabase:
    """Read one sequence from each line of a file in SPMF's format.

    Items are integers, ``-1`` ends an itemset and ``-2`` a sequence. If every itemset starts with
    an integer timestamp such as ``<5>``, the database has times. A line ``@ITEM=1=name`` names
    item 1. Other lines that start with ``@``, ``#`` or ``%`` are comments.

    Parameters
    ----------
    path : str or path-like
        A plain or gzipped text file.
    """
    parser = _parse_file(path)
    if not len(parser.tokens):
        raise ValueError(f"{path} contains no sequences.")
    if not parser.has_separators:
        raise ValueError(
            f"{path} has no -1 or -2, so it may contain transactions, not sequences. In SPMF's "
            "sequence format, -1 follows each itemset."
        )
    try:
        times = parser.copy_times() if parser.n_timestamps else bytearray()
    except ValueError as error:
        raise ValueError(f"{path}: {error}. Every itemset or none must have one.") from None
    ticks, time_scale = encode_times(np.frombuffer(times, np.int64))
    numbers = np.array(parser.items, np.int64)
    order = numbers.argsort()
    items = _apply_item_names(numbers[order].tolist(), parser.headers, path)
    stream = TokenStream.from_raw_tokens(parser.tokens, order, ticks)
    return SequenceDatabase(stream, items, None, time_scale)


def _parse_file(path: StrPath) -> SpmfParser:
    content = read_utf8(path)
    parser = SpmfParser()
    try:
        parser.parse_text(content if content.endswith(b"\n") else content + b"\n")
    except ParseError as error:
        text = content[error.args[0] :].partition(b"\n")[0].decode(errors="replace")
        reason = _describe_invalid_word(text.split(" ", 1)[0][:30])
        raise ValueError(f"{path}, line {parser.line_number}: {reason}") from None
    return parser


def _describe_invalid_word(word: str) -> str:
    if word.startswith("<"):
        return (
            f"{word!r} is not a valid timestamp. An itemset starts with one non-negative integer "
            "of up to 18 digits, such as <5>, and times must not decrease within a sequence."
        )
    if re.match(r"\d+[\[(]|SUtility", word):
        return f"{word!r} is a utility or a value. That dialect is not supported; remove them."
    if word.startswith("#SUP"):
        return "this is a file of mined patterns, not of sequences."
    return (
        f"{word!r} is not an item. Items are integers of up to 18 digits, separated by spaces; "
        "-1 ends an itemset and -2 a sequence."
    )


def _apply_item_names(
    numbers: list[int], headers: list[tuple[int, bytes]], path: StrPath
) -> list[Hashable]:
    names: dict[int, str] = {}
    for line_number, line in headers:
        match = _ITEM_HEADER.match(line.decode())
        name = match[2].strip() if match else ""
        if match and name and names.setdefault(int(match[1]), name) != name:
            raise ValueError(f"{path}, line {line_number}: item {match[1]} has a name already.")
    items: list[Hashable] = [names.get(number, number) for number in numbers]
    if names and (duplicates := [item for item, count in Counter(items).items() if count > 1]):
        raise ValueError(
            f"{path} gives several items the name {format_values(duplicates)}. Rename them."
        )
    return items
