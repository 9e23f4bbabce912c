"""Checks that the options of many commands share."""

import numbers
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from graphshuffle.errors import InputError

Entry = TypeVar("Entry")


def flag_of(field: str) -> str:
    return "--" + field.replace("_", "-")


def expect(holds: bool, flag: str, value: object, expected: str) -> None:
    if not holds:
        raise InputError(f"{flag} is {value!r}; expected {expected}.")


def check_choice(flag: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{flag} has the value {value!r}; expected one of {', '.join(choices)}.")


def check_range(flag: str, value: int, lowest: int, highest: int) -> None:
    expect(isinstance(value, numbers.Integral) and lowest <= value <= highest, flag, value, f"{lowest} to {highest}")


def in_order(values: str | Iterable[object]) -> tuple[str, ...]:
    """From a list or a comma list."""
    return tuple(str(value).strip() for value in (values.split(",") if isinstance(values, str) else values))


def listed(names: str | Collection[str]) -> tuple[str, ...]:
    """As `in_order`, where order and repeats do not matter."""
    return tuple(sorted(set(in_order(names)) - {""}))


def parsed(flag: str, values: str | Iterable[object], kind: Callable[[str], Entry], expected: str) -> tuple[Entry, ...]:
    """As `in_order`, for numbers."""
    try:
        return tuple(kind(word) for word in in_order(values) if word)
    except ValueError:
        raise InputError(f"{flag} is {values!r}; expected {expected}.") from None
