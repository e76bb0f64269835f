"""The rows that every parser yields, and the limits that all parsers share."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple, Protocol
from urllib.parse import urlsplit

from sidmill.errors import InputError

MAX_CELL_CHARS = 1_000_000
MAX_ROW_CHARS = 10_000_000
MAX_COLUMNS = 2_000
MAX_DEPTH = 32
# As a column's position, this stands for all the columns that were not asked for, as JSON.
THE_REST = -1


class Row(NamedTuple):
    line: int
    """The row's line number, or its record number if the format has no lines."""
    raw_row: str
    problem: str | None
    cells: list[str | None]
    """The cell of each wanted column: None if the file lacks the column, and empty if the cell is blank.

    If the row has a problem, the cells are a guess.
    """
    realigned: list[str | None] | None = None
    """The wanted cells counted from the row's end, if the row has the wrong width."""


class Wanted(NamedTuple):
    """A column to read."""

    position: int | None
    keys: Sequence[str]
    """The names that a record may give the column, in order of preference."""


class Layout(Protocol):
    @property
    def columns(self) -> Sequence[str]:
        """The file's column names, as far as its start shows them."""

    def rows(self, content: BinaryIO, wanted: Sequence[Wanted]) -> Iterator[Row]: ...


class UnreadableError(Exception):
    """An error that refuses a whole file. Its message is worded to follow the file's name."""

    def of(self, file: str) -> InputError:
        return InputError(f"{file} {self}")


def past_limit(what: str, limit: int) -> UnreadableError:
    return UnreadableError(f"is past a limit: it has {what.format(f'more than {limit:,}')}. Check the export.")


def wrong_encoding(encoding: str) -> UnreadableError:
    return UnreadableError(
        f"is not {encoding} text throughout. Save it as UTF-8, or name its encoding, "
        "such as --set ingest.encoding=cp1252 (or cp1251, gb18030, utf-16)."
    )


def column_key(name: str) -> str:
    """Return the key by which column names are compared.

    `Item ID`, `item_id` and `itemId` have one key, and so do `g:id` and `id`.
    """
    return re.sub(r"[\W_]+", "", name.casefold().removeprefix("g:")) or name.strip()


def picked(header: Sequence[str], cells: Sequence[str], wanted: Sequence[Wanted], shift: int = 0) -> list[str | None]:
    """Return the cells of the `wanted` columns in a table's row."""
    if sum(map(len, cells)) > MAX_CELL_CHARS and max(map(len, cells)) > MAX_CELL_CHARS:
        raise past_limit("a field of {} characters", MAX_CELL_CHARS)
    found = [cells[at + shift] if at is not None and 0 <= at + shift < len(cells) else None for at, _ in wanted]
    positions = [at for at, _ in wanted]
    if THE_REST in positions:
        rest = (pair for at, pair in enumerate(zip(header, cells, strict=False)) if at not in positions)
        found[positions.index(THE_REST)] = as_text(dict(rest))
    return found


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # JSON can spell half of a surrogate pair, which Arrow cannot hold.
    return text.encode(errors="replace").decode()


def shown_path(qualified: str) -> str:
    """Return the path without its scheme if it is local, since Hadoop and Spark spell `file:` differently."""
    return "/" + qualified.removeprefix("file:").lstrip("/") if urlsplit(qualified).scheme == "file" else qualified
