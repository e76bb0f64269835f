"""Parses delimited text and JSON Lines so that a broken row costs that row alone.

Spark's CSV reader binds a folder's files by position, and lets one stray quote swallow the rows after it.
"""

import csv
import io
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from sidmill.errors import InputError

MAX_CELL_CHARS = 1_000_000
MAX_LINES_IN_A_ROW = 5_000
ROWS_PER_BATCH = 5_000
# In place of a column's position: all the columns that were not asked for, as JSON.
THE_REST = -1

ROWS_DDL = "file string, line bigint, raw_row string, problem string, cells array<string>, realigned array<string>"
_ROWS_SCHEMA = pa.schema(
    {"file": pa.string(), "line": pa.int64(), "raw_row": pa.string(), "problem": pa.string()}
    | dict.fromkeys(["cells", "realigned"], pa.list_(pa.string()))
)


class Row(NamedTuple):
    line: int
    raw_row: str
    problem: str | None
    cells: list[str | None]
    """One for each wanted column: None if the file lacks it, empty if it is blank. A guess if there is a problem."""
    realigned: list[str | None] | None = None
    """For a row of the wrong width, the cells counted from its end."""


def column_key(name: str) -> str:
    """`Item ID`, `item_id` and `itemId` name one column."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name.strip()


@dataclass(frozen=True)
class DelimitedLayout:
    separator: str
    header: Sequence[str]
    header_ends_on_line: int
    widths: frozenset[int]
    """How many cells a sound row may have."""
    positions: Sequence[int | None]
    """Of each wanted column."""

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        """Every row below the header, but for empty ones and the header's repeats."""
        numbered = islice(enumerate(lines, 1), self.header_ends_on_line, None)
        for line, text, cells, problem in self._records(numbered):
            if cells == self.header or not "".join(cells).strip():
                continue
            raw_row, surplus = text.rstrip("\r\n"), len(cells) - len(self.header)
            if len(cells) not in self.widths or "".join(cells[len(self.header) :]).strip():
                yield Row(line, raw_row, "wrong_number_of_cells", self._pick(cells, 0), self._pick(cells, surplus))
            else:
                yield Row(line, raw_row, problem, self._pick(cells, 0))

    def _pick(self, cells: list[str], shift: int) -> list[str | None]:
        picked = [
            cells[at + shift] if at is not None and 0 <= at + shift < len(cells) else None for at in self.positions
        ]
        if THE_REST in self.positions:
            rest = (pair for at, pair in enumerate(zip(self.header, cells, strict=False)) if at not in self.positions)
            picked[self.positions.index(THE_REST)] = _json_text(dict(rest))
        return picked

    def _records(self, numbered: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str, list[str], str | None]]:
        returned: deque[tuple[int, str]] = deque()

        def continuing(taken: list[tuple[int, str]]) -> Iterator[str]:
            yield taken[0][1]
            while len(taken) < MAX_LINES_IN_A_ROW and (
                more := returned.popleft() if returned else next(numbered, None)
            ):
                taken.append(more)
                yield more[1]

        while first := returned.popleft() if returned else next(numbered, None):
            line, text = first
            if '"' not in text:
                yield line, text, text.rstrip("\r\n").split(self.separator), None
                continue
            taken = [first]
            cells = self._quoted_cells(continuing(taken))
            # `"Big TV` on one line and `TV 32"` on a later one are valid as one cell, and also as two rows.
            could_be_rows = len(taken) > 1 and all(len(self._cells_alone(t)) in self.widths for _, t in taken)
            if cells is not None and not could_be_rows:
                yield line, "".join(t for _, t in taken), cells, None
            elif cells is not None and self.separator != "\t":
                yield from ((n, t, self._cells_alone(t), "stray_quote") for n, t in taken)
            else:
                returned.extendleft(reversed(taken[1:]))
                yield line, text, self._cells_alone(text), None

    def _quoted_cells(self, lines: Iterable[str], escape: str | None = None) -> list[str] | None:
        """The first record under strict quoting, if it has a sound width."""
        with suppress(csv.Error):
            cells = next(
                csv.reader(lines, delimiter=self.separator, strict=True, skipinitialspace=True, escapechar=escape)
            )
            if len(cells) in self.widths:
                return cells
        return None

    def _cells_alone(self, text: str) -> list[str]:
        """One line's cells. Where its quoting is broken, a quote is text unless it wraps a cell."""
        # Spark's own writer escapes a quote with a backslash.
        if cells := self._quoted_cells([text]) or ('\\"' in text and self._quoted_cells([text], escape="\\")):
            return cells
        parts = text.rstrip("\r\n").split(self.separator)
        return [re.sub(r'^\s*"(.*)"\s*$', r"\1", part) for part in parts]


@dataclass(frozen=True)
class JsonLinesLayout:
    names: Sequence[Sequence[str]]
    """For each wanted column, the keys that it may have, in order of preference."""
    or_the_rest: Sequence[bool]

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        for line, text in enumerate(lines, 1):
            if raw_row := text.strip():
                try:
                    yield Row(line, raw_row, None, self._pick(json.loads(raw_row).items()))
                except (AttributeError, RecursionError, ValueError):
                    legible = re.findall(r'"([^"\\]+)"\s*:\s*(?:"([^"\\]*)"|([\w.-]+))', raw_row)
                    yield Row(line, raw_row, "bad_json", self._pick((k, a or b) for k, a, b in legible))

    def _pick(self, pairs: Iterable[tuple[str, Any]]) -> list[str | None]:
        given = dict(pairs)
        keys = {column_key(key): key for key in given}
        found = [next((keys[name] for name in names if name in keys), None) for names in self.names]
        rest = {key: value for key, value in given.items() if key not in found}
        return [
            _json_text(given[key]) if key is not None else _json_text(rest) if takes_rest else None
            for key, takes_rest in zip(found, self.or_the_rest, strict=True)
        ]


Layout = DelimitedLayout | JsonLinesLayout


def parse_files(
    batches: Iterator[pa.RecordBatch], layouts: Mapping[str, Layout], encoding: str
) -> Iterator[pa.RecordBatch]:
    """Rows of `ROWS_DDL` from (uri, piece): the bytes between a file's line feeds, in order."""
    csv.field_size_limit(MAX_CELL_CHARS)
    pieces = (pair for batch in batches for pair in zip(*(column.to_pylist() for column in batch), strict=True))
    for uri, of_file in groupby(pieces, key=lambda pair: pair[0]):
        file = shown_path(unquote(uri))
        stream = io.BufferedReader(_Rejoined(piece for _, piece in of_file))
        rows = layouts[file].rows(io.TextIOWrapper(stream, encoding, newline=""))
        try:
            while chunk := list(islice(rows, ROWS_PER_BATCH)):
                yield pa.record_batch([[file] * len(chunk), *map(list, zip(*chunk, strict=True))], _ROWS_SCHEMA)
        except UnicodeError:
            raise wrong_encoding(file, encoding) from None


def shown_path(qualified: str) -> str:
    """A local file without its scheme, which Hadoop and Spark spell differently."""
    return "/" + qualified.removeprefix("file:").lstrip("/") if urlsplit(qualified).scheme == "file" else qualified


def wrong_encoding(file: str, encoding: str) -> InputError:
    return InputError(
        f"{file} is not {encoding} text. Save it as UTF-8, or name its encoding, "
        "such as --set ingest.encoding=cp1252 (or cp1251, gb18030, utf-16)."
    )


def _json_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # JSON can spell half of a surrogate pair, which Arrow cannot hold.
    return text.encode(errors="replace").decode()


class _Rejoined(io.RawIOBase):
    """The file that `pieces` were cut from."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._unread = memoryview(next(pieces))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            self._unread = memoryview(b"\n".join([b"", *islice(self._pieces, 1000)]))
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size
