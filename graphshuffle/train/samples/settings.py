"""What to export."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from graphshuffle.errors import InputError

STAGES = ("train", "valid", "test")
ALL_EDGES = -1
_ROUNDING = 1e-9
Value = TypeVar("Value")


@dataclass(frozen=True)
class Settings:
    fanouts: tuple[int, ...] | None
    type: str | None
    label: str | None
    features: tuple[str, ...] | None
    split: tuple[float, ...] | None
    seed: int

    def __post_init__(self) -> None:
        if self.fanouts is not None and not all(ALL_EDGES <= fanout < 2**31 for fanout in self.fanouts):
            raise InputError(f"--fanouts is {_joined(self.fanouts)}; expected a count for each hop, or -1 for all.")
        if self.split is not None and not _are_shares(self.split):
            raise InputError(
                f"--split is {_joined(self.split)}; expected three shares that add up to 1 or less, like 0.8,0.1,0.1."
            )
        if not 0 <= self.seed < 2**64:
            raise InputError(f"--seed is {self.seed}; expected 0 or more, and below 2**64.")


def listed(values: str | Sequence[Any] | None, kind: Callable[[str], Value], flag: str) -> tuple[Value, ...] | None:
    """From a sequence, or a comma list."""
    if values is None:
        return None
    words = [word.strip() for word in values.split(",")] if isinstance(values, str) else map(str, values)
    try:
        return tuple(kind(word) for word in words if word)
    except ValueError:
        raise InputError(f"{flag} is {values!r}; expected a comma list of {'whole ' * (kind is int)}numbers.") from None


def _are_shares(split: tuple[float, ...]) -> bool:
    return len(split) == len(STAGES) and all(share >= 0 for share in split) and 0 < sum(split) <= 1 + _ROUNDING


def _joined(values: Sequence[float]) -> str:
    return ",".join(f"{value:g}" for value in values)
