"""Object storage, through `pyarrow.fs`."""

import functools
import posixpath
from typing import Any

SCHEME = "s3://"


@functools.cache
def filesystem() -> Any:
    import pyarrow.fs

    return pyarrow.fs.S3FileSystem()


def key(url: str) -> str:
    return url.removeprefix(SCHEME).rstrip("/")


def join(folder: str, name: str) -> str:
    return SCHEME + posixpath.normpath(posixpath.join(key(folder), name))


def file_info(url: str) -> Any:
    return filesystem().get_file_info(key(url))


def names_in(url: str) -> set[str]:
    import pyarrow.fs

    selector = pyarrow.fs.FileSelector(key(url), allow_not_found=True)
    return {info.base_name for info in filesystem().get_file_info(selector)}


def open_input(url: str) -> Any:
    return filesystem().open_input_file(key(url))
