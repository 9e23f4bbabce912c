"""`graphshuffle inspect`"""


def inspect() -> None:
    """Not built yet."""
    raise NotImplementedError
