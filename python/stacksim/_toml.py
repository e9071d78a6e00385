"""Writes Python values as TOML. Libraries write only whole documents, and `--set` takes a value on one line."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence

from ._errors import InputError


def document(table: Mapping[str, object]) -> str:
    """A line for each key, so that an error can quote the one at fault."""
    return "".join(_lines(table, ""))


def _lines(table: Mapping[str, object], prefix: str) -> Iterator[str]:
    for name, item in table.items():
        path = prefix + _key(name)
        if isinstance(item, Mapping) and item:
            yield from _lines(item, f"{path}.")
        else:
            yield f"{path} = {value(item, path)}\n"


def value(item: object, path: str) -> str:
    """`path` names the value in an error."""
    if hasattr(item, "tolist"):  # NumPy's and pandas' numbers and arrays
        item = item.tolist()
    if isinstance(item, bool):
        return str(item).lower()
    if isinstance(item, int | float):
        return str(item)
    if isinstance(item, str | os.PathLike):
        return _text(os.fspath(item))
    if isinstance(item, Mapping):
        return "{" + ", ".join(f"{_key(key)} = {value(inner, f'{path}.{key}')}" for key, inner in item.items()) + "}"
    if isinstance(item, Sequence) and not isinstance(item, bytes):
        return "[" + ", ".join(value(inner, path) for inner in item) + "]"
    raise InputError(
        f"{path}: {item!r} is not a number, text, a boolean, a path, a list or a dict. "
        "Nor is it a policy, which has a method named evict, admits, place, choose or rank"
    )


def _key(name: object) -> str:
    return str(name) if re.fullmatch(r"[A-Za-z0-9_-]+", str(name)) else _text(str(name))


def _text(text: str) -> str:
    # JSON escapes all that TOML must, but for DEL.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")
