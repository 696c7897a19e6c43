"""Errors whose message tells the user what to do."""

from typing import Any, get_args


class BertprobeError(Exception):
    """Base class. The command prints these without a traceback."""


class InputError(BertprobeError, ValueError):
    """A sentence, a setting or a user's file cannot be used as given."""


class LoadError(BertprobeError, OSError):
    """A model or a data file cannot be found, fetched or read."""


def excerpt(value: object, limit: int = 60) -> str:
    """`value` as a message quotes it: short, with invisible characters spelled out."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}…"


def check_choice(name: str, value: object, choices: Any) -> None:
    """Refuse a `value` that is not one of a `Literal` type's."""
    if value not in get_args(choices):
        raise InputError(f"{name}={value!r} is not one of {', '.join(map(repr, get_args(choices)))}.")
