"""The program of a rank that `--ranks N` started. Rank 0 does all the talking."""

import os
import pkgutil
import sys
import traceback
from typing import Any, NoReturn

from graphshuffle.errors import GraphShuffleError
from graphshuffle.runtime import allocator, signals


def main(order: dict[str, Any]) -> NoReturn:
    allocator.tune()
    signals.stop_on_sigterm()
    signals.stop_when_stdin_closes(unwind=False)  # Rank 0 closes it when done, while this rank may be cleaning up.
    status = 1
    try:
        _work(order)
        status = 0
    except GraphShuffleError as error:
        status = error.exit_status
    except KeyboardInterrupt:
        pass
    except Exception:
        traceback.print_exc()
    sys.stderr.flush()
    os._exit(status)


def _work(order: dict[str, Any]) -> None:
    from graphshuffle.runtime.launch import run_rank
    from graphshuffle.runtime.launchers import Placement
    from graphshuffle.runtime.resources import Resources

    task, settings_type = pkgutil.resolve_name(order["task"]), pkgutil.resolve_name(order["settings_type"])
    fields = {name: tuple(value) if isinstance(value, list) else value for name, value in order["settings"].items()}
    run_rank(task, settings_type(**fields), Resources(**order["resources"]), Placement(**order["placement"]))
