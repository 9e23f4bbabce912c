"""Checks that the options of many commands share."""

from collections.abc import Collection

from graphshuffle.errors import InputError


def expect(holds: bool, flag: str, value: object, expected: str) -> None:
    if not holds:
        raise InputError(f"{flag} is {value!r}; expected {expected}.")


def check_choice(flag: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{flag} has the value {value!r}; expected one of {', '.join(choices)}.")


def check_range(flag: str, value: int, lowest: int, highest: int) -> None:
    expect(lowest <= value <= highest, flag, value, f"{lowest} to {highest}")


def listed(names: str | Collection[str]) -> tuple[str, ...]:
    """From a list or a comma list. The order does not matter, so it is sorted."""
    return tuple(sorted({name.strip() for name in (names.split(",") if isinstance(names, str) else names)} - {""}))
