"""Refuses a setting, in the same words wherever it comes from."""

from collections.abc import Collection

from graphshuffle.errors import InputError


def expect(holds: bool, name: str, value: object, expected: str) -> None:
    if not holds:
        raise InputError(f"{name} is {value!r}; expected {expected}.")


def one_of(name: str, value: object, choices: Collection[str]) -> None:
    expect(value in choices, name, value, f"one of {', '.join(choices)}")
