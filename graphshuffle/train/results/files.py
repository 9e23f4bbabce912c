"""Writes the results. Each file appears whole, or not at all."""

import dataclasses
import io
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from graphshuffle.arrays import Array
from graphshuffle.errors import InputError
from graphshuffle.options import check_choice
from graphshuffle.train.results.plot import FORMATS, draw
from graphshuffle.train.results.summary import Trained
from graphshuffle.train.settings import Settings

METRICS_VERSION = 1
_SAVED = re.compile(r"weights(-\d+)?\.safetensors|predictions\.npy|probabilities\.npy")


def check_targets(settings: Settings) -> None:
    """Before training, so that hours of it never end at a mistyped path."""
    if settings.plot is not None:
        check_choice("The ending of --plot", Path(settings.plot).suffix.lower(), FORMATS)
    for path in (Path(each) for each in (settings.metrics, settings.plot) if each is not None):
        if path.is_dir():
            raise InputError(f"{path} is a folder. --metrics and --plot each name a file.")
        if path.resolve() == Path(settings.out, "metadata.json").resolve():
            raise InputError(f"{path} describes the parts. Name another file.")
        _check_writable(path.parent)
    for name in settings.strategy if settings.save is not None else ():
        _check_writable(folder := _folder_of(settings, name, settings.save))
        if _saved_in(folder) and not settings.overwrite:
            raise InputError(f"{folder} already holds a saved model. Replace it with --overwrite, or name another.")


def log_folder(settings: Settings, strategy: str) -> Path:
    if settings.log_dir is None and settings.save is not None:
        return _folder_of(settings, strategy, settings.save) / "logs"
    return _folder_of(settings, strategy, settings.log_dir or "gossip-logs")


def prepare_folder(folder: Path) -> Path:
    _check_writable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def save_model(settings: Settings, strategy: str, weights: Mapping[str, bytes], probabilities: Array | None) -> None:
    folder, contents = _folder_of(settings, strategy, settings.save), dict(weights)
    if probabilities is not None:
        contents |= {"predictions.npy": _npy(probabilities.argmax(axis=1)), "probabilities.npy": _npy(probabilities)}
    stale = [path for path in _saved_in(folder) if path.name not in contents]
    _write({folder / name: content for name, content in contents.items()})
    for path in stale:
        path.unlink()


def write_reports(settings: Settings, results: Sequence[Trained]) -> None:
    if settings.metrics is not None:
        runs = {result.strategy: dataclasses.asdict(result) for result in results}
        body = runs[results[0].strategy] if len(runs) == 1 else {"strategies": runs}
        text = json.dumps({"version": METRICS_VERSION, **body}, indent=1)
        _write({Path(settings.metrics): f"{text}\n".encode()})
    if settings.plot is not None:
        _write({Path(settings.plot): draw(results, Path(settings.plot).suffix.lower())})


def _folder_of(settings: Settings, strategy: str, root: str | None) -> Path:
    """Strategies that are compared get a folder each."""
    assert root is not None
    return Path(root, strategy.replace(":", "_")) if len(settings.strategy) > 1 else Path(root)


def _saved_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if _SAVED.fullmatch(path.name)]


def _check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write in {folder}, since {nearest} is not a writable folder. Name another place.")


def _npy(array: Array) -> bytes:
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def _write(contents: Mapping[Path, bytes]) -> None:
    drafts = {}
    try:
        for path, content in contents.items():
            if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
                path.write_bytes(content)
                continue
            target = path.resolve()
            drafts[target] = prepare_folder(target.parent) / f".{target.name}.{os.getpid()}"
            drafts[target].write_bytes(content)
        for target, draft in drafts.items():
            draft.replace(target)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
