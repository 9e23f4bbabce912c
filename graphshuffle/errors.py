"""The errors that graphshuffle raises on purpose. Their messages are written for the person at the terminal."""


class GraphShuffleError(Exception):
    """The job could not finish, for a reason that needs no traceback."""

    exit_status = 1


class InputError(GraphShuffleError, ValueError):
    """The input or the options are wrong. The message names the file, the place and the fix."""

    exit_status = 2


class RankError(GraphShuffleError):
    """Another rank failed, was killed or became unreachable."""
