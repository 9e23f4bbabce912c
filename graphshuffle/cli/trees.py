"""`graphshuffle trees`"""


def trees() -> None:
    """Not built yet."""
    raise NotImplementedError
