"""The flags that DGL's `dispatch_data.py` and `data_proc_pipeline.py` share."""

import argparse

_LOG_LEVELS = ("NOTSET", "DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
SWITCHES = {
    "use-graphbolt": "write GraphBolt parts",
    "store-eids": "in GraphBolt parts, store edge IDs",
    "store-inner-node": "in GraphBolt parts, mark owned nodes",
    "store-inner-edge": "in GraphBolt parts, mark owned edges",
}


def parser_with_shared_flags(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--graph-formats", default="coo", metavar="LIST", help="a comma list of coo, csc and csr")
    add("--log-level", default="INFO", type=str.upper, choices=_LOG_LEVELS, help="above INFO hides progress")
    add(
        "--process-group-timeout",
        default=1800,
        type=positive,
        metavar="SECONDS",
        help="how long the ranks wait for each other to start; a running rank is never timed out",
    )
    for name in ("--save-orig-nids", "--save-orig-eids"):
        add(name, action="store_true", help="accepted; original IDs are always saved")
    for name, meaning in SWITCHES.items():
        add(f"--{name}", action="store_true", help=meaning)
    return parser


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def port(text: str) -> int:
    if positive(text) >= 2**16:
        raise argparse.ArgumentTypeError(f"{text} is not a port; expected 1 to 65535")
    return int(text)


def path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty; write . for the current folder")
    return text


def shows_progress(flags: argparse.Namespace) -> bool:
    return _LOG_LEVELS.index(flags.log_level) <= _LOG_LEVELS.index("INFO")
