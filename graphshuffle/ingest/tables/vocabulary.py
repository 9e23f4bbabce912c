"""The names that people give to the columns of an edge list."""

import re
from collections.abc import Sequence

_WORDS = {
    "source": "src source from head subject start origin",
    "destination": "dst dest destination target tgt to tail object end",
    "relation": "relation rel predicate",
}
_PATTERNS = {
    role: re.compile(f"(?:node)?(?:{words.replace(' ', '|')})(?:node|vertex|entity)?(?:id|idx|index|name|key)?")
    for role, words in _WORDS.items()
}
_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?")


def columns_for(role: str, names: Sequence[str]) -> list[int]:
    """The columns whose name, such as `FromNodeId` or `~from`, gives them this role."""
    bare = (re.sub(r"[\W_]", "", name.casefold()) for name in names)
    return [index for index, name in enumerate(bare) if _PATTERNS[role].fullmatch(name)]


def names_both_ends(names: Sequence[str]) -> bool:
    return bool(columns_for("source", names) and columns_for("destination", names))


def is_number(text: str) -> bool:
    return len(text) < 100 and bool(_NUMBER.fullmatch(text))
