"""Assigns the roles of an event log's columns, for files and data frames alike.

A role comes from an explicit parameter, a known header or the content of the only remaining column,
never from a column's position.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from string.templatelib import Template
from typing import Any

from spm._validation.errors import InputError, Parameter
from spm._validation.headers import find_columns, normalize_header
from spm._validation.messages import format_values

# Regular expressions on `normalize_header`, in descending order of priority. `case:concept:name`,
# `concept:name` and `time:timestamp` are the attribute names of the XES standard.
_ACTOR_HEADER = r"(user|customer|client|visitor|account|member)(id|name)?|uid|userpseudoid"
_PATIENT_HEADER = r"(patient|subject|person)(id|name)?|case"
_SESSION_HEADER = r"caseconceptname|session(id)?|(case|trace)id"
ROLE_HEADERS = {
    "sample": [
        rf"{_SESSION_HEADER}|sample(id)?|(sequence|seq)id|sid",
        rf"{_ACTOR_HEADER}|{_PATIENT_HEADER}",
        r"sequence|seq",
        r"id",
    ],
    "time": [
        r"(event)?(time|timestamp|datetime|ts)|timetimestamp",
        r"(event)?(time|timestamp|datetime)(utc|s|ms|us|ns)",
        r"(event)?date|datum|fecha|day",
        r"(?!\w*birth)\w*date",
        r"step|position|order|t|eid|(seq|sequence)(no|num|number)?",
        r"\w*(timestamp|datetime)|(created|occurred)(at|on)"
        r"|(start|local|log|order|visit|click|chart|transaction)time",
    ],
    "item": [
        r"item(id|name|s|set)?|conceptname",
        r"(event|page|product|activity|action)(name|type)?|url|productid|sku|stockcode",
    ],
}
# These may number or classify the rows of each user, unlike a case, which several users can handle.
_SUBSAMPLE_HEADER = r"(session|sample|sequence|seq)(id)?|sid"
_MAX_PATIENT_LOG_COLUMNS = 6  # a wider table of patients and dates may be a gene matrix
DATE_OR_TIMESTAMP = r"(\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-]\d\d(\d\d)?)([ T,].*)?"
_MAX_LISTED_COLUMNS = 30


def has_event_headers(column_names: Iterable[Hashable], has_unique_ids: bool = False) -> bool:
    """Whether these are the headers of an event log, which must not be read as a gene matrix.

    Either an item column accompanies a sample or time column, or a time column accompanies a user,
    session or case column. The `time` and `event` columns of a survival table have the same names,
    so a caller that accepts survival tables must also examine the values. A narrow table of
    patients and dates is an event log too, unless it has one row per patient (`has_unique_ids`).

    >>> has_event_headers(["userId", "movieId", "rating", "timestamp"])
    True
    >>> has_event_headers(["sample", "T", "PAGE1", "ESR1"])
    False
    """
    names = [name for name in column_names if isinstance(name, str)]
    has_item = bool(find_columns(names, ROLE_HEADERS["item"]))
    if has_item and find_columns(names, ROLE_HEADERS["sample"]):
        return True
    is_narrow = len(names) <= _MAX_PATIENT_LOG_COLUMNS
    if is_narrow and not has_unique_ids and find_columns(names, [_PATIENT_HEADER]):
        has_item |= bool(find_columns(names, [r"(event|visit)?(date|day|datetime|timestamp)"]))
    has_actor = bool(find_columns(names, [f"{_ACTOR_HEADER}|{_SESSION_HEADER}"]))
    return (has_item or has_actor) and bool(find_columns(names, ROLE_HEADERS["time"]))


def assign_roles(
    names: Sequence[Hashable],
    requested: dict[str, Any],
    row_order_option: Parameter,
    warn: Callable[[Template], None],
    get_head: Callable[[], Any],
) -> dict[str, list[Hashable]]:
    """Return the columns of each role. `requested` maps a role to a name, a list of names or None.

    `row_order_option` is the caller's option for a log without times, which errors suggest.
    `warn` is called if several known headers could be the sample or the item. `get_head` returns
    a pandas frame of the first rows as text.
    """
    columns = {
        role: [_require_column(names, name, role) for name in _to_list(value, names)]
        for role, value in requested.items()
        if value is not None
    }
    used = [name for role_columns in columns.values() for name in role_columns]
    if len(set(used)) < len(used) or not all(columns.values()):
        sample, time, item = map(Parameter, ROLE_HEADERS)
        raise InputError(t"{sample}, {time} and {item} must name different columns.")
    if len(columns.get("item", ())) > 1:
        raise InputError(t"{Parameter('item', columns['item'])} must name exactly one column.")
    inferred_roles = [role for role in requested if role not in columns]
    for role in inferred_roles:
        candidates = find_columns((name for name in names if name not in used), ROLE_HEADERS[role])
        # Two time columns would order the events differently, so neither is preferred.
        if len(candidates) == 1 or (candidates and role != "time"):
            columns[role] = candidates[:1]
            used += candidates[:1]
    missing_roles = [role for role in requested if role not in columns]
    unused_names = [name for name in names if name not in used]
    is_last_role = len(missing_roles) == len(unused_names) == 1 and "time" in requested
    if is_last_role and _fits_role(get_head()[unused_names[0]], missing_roles[0]):
        columns[last_role := missing_roles.pop()] = unused_names
        used += unused_names
        if last_role != "time":
            warn(t"took {unused_names[0]!r}, the only remaining column, as the {last_role}.")
    if missing_roles:
        raise _make_missing_role_error(missing_roles, names, row_order_option)
    for role in inferred_roles:
        unused = (name for name in names if name not in used)
        if role != "time" and (alternatives := find_columns(unused, ROLE_HEADERS[role][:2])):
            warn(
                t"took {columns[role][0]!r} as the {role}. Set {Parameter(role)} to use "
                t"{format_values(alternatives)}."
            )
    return columns


def check_inferred_sample(name: Hashable, head: Any, sample_count: int, event_count: int) -> None:
    """Reject a column with a sample header that numbers the events, or each user's sessions.

    `head` is a pandas frame of the first rows of all columns.
    """
    key = normalize_header(name)
    if key in ("id", "seq", "sequence") and sample_count > max(1, 0.9 * event_count):
        raise InputError(
            t"Column {name!r} has {sample_count:,} distinct values in {event_count:,} rows, so it "
            t"identifies events, not samples. Set {Parameter('sample')} to one of "
            t"{format_values(head.columns, _MAX_LISTED_COLUMNS)}."
        )
    actors = find_columns(head.columns, [_ACTOR_HEADER, _PATIENT_HEADER])
    if actors and re.fullmatch(_SUBSAMPLE_HEADER, key) and _is_shared(head, name, actors[0]):
        raise InputError(
            t"The same {name!r} occurs with several values of {actors[0]!r}. Set "
            t"{Parameter('sample', [actors[0], name])} for a sample per pair of values, or "
            t"{Parameter('sample', actors[0])}."
        )


def _is_shared(head: Any, name: Hashable, actor: Hashable) -> bool:
    """Whether several actors use one value of the column `name`, as with session 1 or "morning".

    A long id may be shared by chance, if two users log in during one session.
    """
    rows = head[(head[actor] != "") & (head[name] != "")]
    is_shared = rows.groupby(name)[actor].nunique() > 1
    if rows[name].astype(str).str.fullmatch(r"\D{0,8}\d{1,3}").all():
        return bool(is_shared.any())
    return bool(is_shared.mean() >= 0.5 and len(is_shared) <= rows[actor].nunique())


def _fits_role(cells: Any, role: str) -> bool:
    """Whether the only remaining column can have the only remaining role. A cost can have none."""
    key, texts = normalize_header(cells.name), [cell for cell in cells.tolist() if cell]
    if 2 * sum(bool(re.fullmatch(DATE_OR_TIMESTAMP, text)) for text in texts) > len(texts):
        return role == "time" and not re.search("birth|dob", key)
    if role == "time" or not texts:
        return False
    if re.fullmatch(r"\w*(id|code)", key):
        return True
    return 2 * sum(bool(re.match(r"[\W_]*[^\W\d_]", text)) for text in texts) > len(texts)


def _to_list(value: Any, names: Sequence[Hashable]) -> list[Hashable]:
    is_list = isinstance(value, list) or (isinstance(value, tuple) and value not in names)
    return list(value) if is_list else [value]


def _require_column(names: Sequence[Hashable], requested: Hashable, role: str) -> Hashable:
    """Return the column with this name, or else with the same normalized header."""
    key = normalize_header(requested)
    matches = [name for name in names if name == requested]
    matches = matches or [name for name in names if key and normalize_header(name) == key]
    if len(matches) != 1:
        raise InputError(
            t"{Parameter(role, requested)} must name exactly one column. The columns are "
            t"{format_values(names, _MAX_LISTED_COLUMNS)}."
        )
    return matches[0]


def _make_missing_role_error(
    roles: list[str], names: Sequence[Hashable], row_order_option: Parameter
) -> InputError:
    parameters = t"{Parameter(roles[0])}"
    for role in roles[1:]:
        parameters += t" and {Parameter(role)}"
    advice = t" If the rows are in order, set {row_order_option}." if "time" in roles else ""
    return InputError(
        t"Cannot tell which column is the {' or the '.join(roles)}. Set {parameters}; the columns "
        t"are {format_values(names, _MAX_LISTED_COLUMNS)}.{advice}"
    )
