"""Checks an output's files against its manifest, which needs no input."""

from typing import Any

from graphshuffle.errors import VerificationError
from graphshuffle.io import regions, storage
from graphshuffle.partition.output import documents, files
from graphshuffle.partition.verification.stored import part_file
from graphshuffle.runtime.job import Job
from graphshuffle.runtime.pump import for_each

_THREADS = 4


def check_files(job: Job, out: str, parts: int, own_parts: list[int]) -> int:
    """Returns the size of all parts."""
    manifest, path = documents.read_manifest(out), storage.join(out, files.MANIFEST)
    try:
        expected = [(storage.join(out, files.METADATA), _entry(manifest["metadata"]))]
        listed = [{name: _entry(part["files"][name]) for name in files.PART_FILES} for part in manifest["parts"]]
    except (KeyError, TypeError, ValueError):
        raise VerificationError(f"{path}: the list of files is damaged.") from None
    if len(listed) != parts:
        raise VerificationError(f"{path}: lists {len(listed)} parts, but {files.METADATA} has {parts}.")
    size_bytes = sum(size for part in listed for size, _ in part.values())
    with job.monitor.stage("check files", size_bytes, "bytes"):
        expected += [(part_file(out, part, name), entry) for part in own_parts for name, entry in listed[part].items()]
        for_each(job.comm, expected, lambda file: _check_file(job, file[0], *file[1]), _THREADS)
    return size_bytes


def _entry(listed: dict[str, Any]) -> tuple[int, int]:
    return int(listed["bytes"]), int(listed["crc32"])


def _check_file(job: Job, path: str, size_bytes: int, crc32: int) -> None:
    found = storage.status(path)
    if not found or found.size_bytes != size_bytes:
        raise VerificationError(
            f"{path}: has {found.size_bytes if found else 0} bytes, but was written with {size_bytes}."
        )
    if (actual := regions.read_crc32(path, 0, size_bytes)) != crc32:
        raise VerificationError(
            f"{path}: has changed since it was written. Its CRC-32 is {actual:08x}, not {crc32:08x}."
        )
    job.monitor.advance(size_bytes)
