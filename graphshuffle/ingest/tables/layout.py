"""Finds a text table's separator, header and first row from its opening lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from graphshuffle.errors import InputError
from graphshuffle.ingest.options import WHITESPACE, Dialect
from graphshuffle.ingest.tables.base import folded
from graphshuffle.ingest.tables.streams import line_chunks
from graphshuffle.ingest.tables.tokens import COMMENT, DATA, MARKED, Rows, split_rows
from graphshuffle.ingest.tables.vocabulary import is_number, names_both_ends
from graphshuffle.ingest.workspace import shown

SEPARATOR_NAMES = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", WHITESPACE: "blanks"}
_SAMPLE_BYTES = 2**18
_SAMPLE_ROWS, _SAMPLE_CELLS = 1_000, 20_000
_MAX_TITLE_ROWS = 30
_EXCEL_HINT = re.compile(rb'(?:\xef\xbb\xbf)?"?sep=([^"\r\n\x80-\xff])"?[\r\n]')


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    first_line: int
    titles: list[str]  # What was passed over above the table.
    sample: list[list[str]]
    comments: list[str]


@dataclass(frozen=True)
class _Reading:
    """The opening lines as one separator would split them."""

    separator: str
    rows: list[list[str]]
    lines: list[int]
    marked: list[bool]
    comments: list[str]
    width: int  # The most common one.
    agreement: float  # The share of rows that have it.


def detect_layout(path: Path, dialect: Dialect, wanted: Sequence[str], is_sequel: bool) -> Layout | None:
    """`wanted` are names that the header should hold. None stands for a file without rows."""
    text = _opening(path, dialect)
    hint = _EXCEL_HINT.match(text)
    if hint:
        dialect = replace(dialect, separator=dialect.separator or hint[1].decode())
        text = text[hint.end() - 1 :]
    separators = [dialect.separator] if dialect.separator else list(SEPARATOR_NAMES)
    readings = [_read(split_rows(text, mark, dialect.comment)[0], mark) for mark in separators]
    if not all(reading.rows for reading in readings) and not _has_open_quote(text, dialect):
        return None
    readings = [reading for reading in readings if reading.rows]
    if not readings or (_has_open_quote(text, dialect) and len(readings) < len(separators)):
        raise InputError(f"{path}: a quote in the first row is never closed.")
    reading = _choose(path, readings, wanted)
    named = None if dialect.header is False else _named_header(reading, wanted)
    top = _first_full_row(reading) if named is None else named
    has_header = named is not None or dialect.header
    if has_header is None:
        has_header = bool(wanted and not is_sequel) or _guess_header(path, reading, top, is_sequel)
    elif named is not None and not wanted and dialect.header is None and _names_recur(reading, named):
        raise _doubtful_header(path, reading, named)
    _check_titles(path, reading, top, has_header)
    return _layout(reading, top, has_header)


def _opening(path: Path, dialect: Dialect) -> bytes:
    """Enough text to hold some rows, however long they or the comments above them are."""
    text = b""
    for chunk in line_chunks(path, dialect.encoding, _SAMPLE_BYTES):
        text += chunk
        kinds = split_rows(text, dialect.separator or ",", dialect.comment)[0].kinds
        if np.count_nonzero(kinds == DATA) > 2 or len(text) > 64 * _SAMPLE_BYTES:
            break
    return text


def _has_open_quote(text: bytes, dialect: Dialect) -> bool:
    return split_rows(text, dialect.separator or ",", dialect.comment)[1] < len(text)


def _read(rows: Rows, separator: str) -> _Reading:
    comments = [rows.texts(row)[0] for row in np.flatnonzero(rows.kinds == COMMENT)[:_MAX_TITLE_ROWS]]
    rows = rows.select((rows.kinds == DATA) | (rows.kinds == MARKED))
    rows = rows.select(slice(_SAMPLE_ROWS))
    rows = rows.select(slice(max(8, int(np.searchsorted(np.cumsum(rows.widths), _SAMPLE_CELLS)))))
    widths = rows.widths[rows.kinds == DATA] if DATA in rows.kinds else rows.widths
    # Titles stand first, so a tie goes to the width that is seen last.
    width, count = Counter(widths[::-1].tolist()).most_common(1)[0] if len(rows) else (0, 0)
    texts = [rows.texts(row) for row in range(len(rows))]
    marked = (rows.kinds == MARKED).tolist()
    return _Reading(separator, texts, rows.lines.tolist(), marked, comments, width, count / max(1, len(widths)))


def _choose(path: Path, readings: list[_Reading], wanted: Sequence[str]) -> _Reading:
    headed = [reading for reading in readings if _header_fits(reading, wanted)]
    if headed:
        return max(headed, key=lambda reading: (reading.separator != WHITESPACE, reading.width))
    blanks = next((reading for reading in readings if reading.separator == WHITESPACE), None)
    rivals = [each for each in readings if each is not blanks and each.width > 1 and each.agreement >= 0.5]
    if not rivals:
        return blanks if blanks and blanks.width > 1 else readings[0]
    best = max(reading.agreement for reading in rivals)
    rivals = [reading for reading in rivals if reading.agreement == best]
    if blanks and _prefers_blanks(blanks, rivals[0]):
        return blanks
    rivals = [each for each in rivals if not any(_is_padding(each, other) for other in rivals)] or rivals
    first = rivals[0]
    if len(rivals) == 1 or first.separator == "\t" or (len(rivals) == 2 and _commas_are_decimal(rivals)):
        return next(each for each in rivals if each.separator != "," or len(rivals) == 1)
    raise InputError(
        f"{path}: both {SEPARATOR_NAMES[first.separator]} and {SEPARATOR_NAMES[rivals[1].separator]} "
        "split every row evenly. Say which it is with --separator."
    )


def _prefers_blanks(blanks: _Reading, rival: _Reading) -> bool:
    """Blanks are often padding or part of a name, so they need more evidence than an even split."""
    if rival.separator == "\t" and rival.agreement >= blanks.agreement:
        return False
    body = blanks.rows[1:] or blanks.rows
    if all(len(row) > 1 and row[0].isdigit() and row[1].isdigit() for row in body):
        return True
    return blanks.width > 2 and blanks.agreement >= rival.agreement and _commas_are_decimal([blanks, rival])


def _is_padding(reading: _Reading, other: _Reading) -> bool:
    """Tabs that only follow another separator, as in `a,<tab>b`."""
    return reading.separator == "\t" and all(row[0].endswith(other.separator) for row in reading.rows)


def _commas_are_decimal(pair: list[_Reading]) -> bool:
    others = [reading for reading in pair if reading.separator != ","]
    if len(others) != 1:
        return False
    rows = others[0].rows
    return all("," not in row[0] and all(is_number(cell) for cell in row if "," in cell) for row in rows)


def _header_fits(reading: _Reading, wanted: Sequence[str]) -> bool:
    row = _named_header(reading, wanted)
    if row is None:
        return False
    below = Counter(len(cells) for cells in reading.rows[row + 1 :])
    return len(reading.rows[row]) > 1 or not below or below.most_common(1)[0][0] == 1


def _bare_names(reading: _Reading, row: int) -> list[str]:
    first, *rest = reading.rows[row]
    return [first[1:] if reading.marked[row] and len(first) > 1 else first, *rest]


def _named_header(reading: _Reading, wanted: Sequence[str]) -> int | None:
    """The row that holds the wanted names or, if none are wanted, the usual names of an edge's ends."""
    names = set(map(folded, wanted))
    found = [
        row
        for row, cells in enumerate(reading.rows[:_MAX_TITLE_ROWS])
        if (
            names <= {*map(folded, cells), *map(folded, _bare_names(reading, row))}
            if names
            else names_both_ends(cells) and not _follows_data(reading, row)
        )
    ]
    # A title such as "Edges from A to B" can hold the names too, but seldom has the table's width.
    fitting = (row for row in found if len(reading.rows[row]) == reading.width)
    return next(fitting, found[0] if found and reading.separator != WHITESPACE else None)


def _follows_data(reading: _Reading, row: int) -> bool:
    """Whether the rows above look like edges, as in a graph of words that has the edge `from,to`."""
    above = [cells for cells in reading.rows[:row] if len(cells) == reading.width and all(cells[:2])]
    below = {cell for cells in reading.rows[row:] for cell in cells[:2]}
    return any(below.intersection(cells[:2]) or all(map(is_number, cells[:2])) for cells in above)


def _first_full_row(reading: _Reading) -> int:
    for row, cells in enumerate(reading.rows[:_MAX_TITLE_ROWS]):
        is_padded_title = reading.width > 1 and not any(cells[1:])
        is_wide_enough = len(cells) == reading.width or (
            reading.separator != WHITESPACE and len(cells) > 1 and _trimmed(cells) >= _usual_fill(reading)
        )
        if is_wide_enough and not is_padded_title:
            return row
    return 0


def _trimmed(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _usual_fill(reading: _Reading) -> int:
    return Counter(map(_trimmed, reading.rows[::-1])).most_common(1)[0][0]


def _guess_header(path: Path, reading: _Reading, top: int, is_sequel: bool) -> bool:
    first = reading.rows[top]
    body = [row for row in reading.rows[top + 1 :] if len(row) == len(first) and row != first]
    columns = [[row[index] for row in body if row[index]] for index in range(len(first))]
    if first[:3] == ["", "0", "1"] and body and body[0][0] == "0":
        return True  # A pandas frame without names, saved with its index.
    if any(map(is_number, first)):
        return False
    numeric = [bool(name and cells) and all(map(is_number, cells)) for name, cells in zip(first, columns, strict=True)]
    if any(numeric[2:]):
        return True
    if {cell for cells in columns[:3] for cell in cells}.intersection(first[:2]):
        return False
    if all(numeric[:2]):
        return True
    shapes = [{_shape(cell) for cell in cells} for cells in columns[:2]]
    if any(not _is_wordy(name) and _shape(name) in seen for name, seen in zip(first, shapes, strict=False)):
        return False
    if body and all(map(_is_wordy, first)) and any(cells and not any(map(_is_wordy, cells)) for cells in columns):
        return True
    if any(re.search(r"(?:^|[_ ])(?i:id|key|name)$|[a-z]I[dD]$", name) for name in first[:2]):
        return True
    if is_sequel or any(re.search(r"[/@]", name) for name in first[:2]):
        return False
    raise _doubtful_header(path, reading, top)


def _names_recur(reading: _Reading, top: int) -> bool:
    """`start,end` may be an edge like the others."""
    names = reading.rows[top]
    return set(names[:2]) <= {cell for row in reading.rows[top + 1 :] if row != names for cell in row[:2]}


def _doubtful_header(path: Path, reading: _Reading, top: int) -> InputError:
    return InputError(
        f"{path}, line {reading.lines[top] + 1}: {shown(reading.separator.join(reading.rows[top]))} could be "
        "column names or the first row. Pass --header or --no-header."
    )


def _is_wordy(text: str) -> bool:
    return not re.search(r"[\d/@:.]", text)


def _shape(text: str) -> str:
    """`user_12` and `user_7` have one shape, as do any two hashes."""
    return "hash" if re.fullmatch(r"[0-9a-fA-F-]{8,}", text) else re.sub(r"\d+", "0", text)


def _check_titles(path: Path, reading: _Reading, top: int, has_header: bool) -> None:
    """Without a header to mark the table's start, only a phrase is safe to pass over."""
    for row, cells in enumerate(reading.rows[:top]):
        text = " ".join(cells).strip()
        is_phrase = " " in text and not any(map(is_number, cells[:2]))
        if not (has_header or is_phrase or reading.marked[row]):
            raise InputError(
                f"{path}, line {reading.lines[row] + 1}: {shown(text)} does not have the {reading.width} "
                "cells of the rows below. Mend it, or start it with '# ' if it is a title."
            )


def _layout(reading: _Reading, top: int, has_header: bool) -> Layout:
    names = _bare_names(reading, top) if has_header else [""] * reading.width
    sample = [row for row in reading.rows[top + has_header :] if len(row) >= _trimmed(names)]
    sample = [(row + [""] * len(names))[: len(names)] for row in sample]
    titles = [" ".join(row).strip() for row in reading.rows[:top]]
    first_line = reading.lines[top] + 1 + has_header
    return Layout(reading.separator, names, first_line, titles, sample, reading.comments)
