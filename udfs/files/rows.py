"""What every parser yields, and the limits that they share."""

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
# In place of a column's position: all the columns that were not asked for, as JSON.
THE_REST = -1


class Row(NamedTuple):
    line: int
    """Where the format has no lines, the record's number."""
    raw_row: str
    problem: str | None
    cells: list[str | None]
    """One for each wanted column: None if the file lacks it, empty if it is blank. A guess if there is a problem."""
    realigned: list[str | None] | None = None
    """For a row of the wrong width, the cells counted from its end."""


class Wanted(NamedTuple):
    """A column to read."""

    position: int | None
    keys: Sequence[str]
    """What a record may call it, in order of preference."""


class Layout(Protocol):
    @property
    def columns(self) -> Sequence[str]:
        """As far as the start of the file shows them."""

    def rows(self, content: BinaryIO, wanted: Sequence[Wanted]) -> Iterator[Row]: ...


class UnreadableError(Exception):
    """Refuses a whole file. The message follows the file's name."""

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
    """`Item ID`, `item_id` and `itemId` name one column. So do `g:id` and `id`."""
    return re.sub(r"[\W_]+", "", name.casefold().removeprefix("g:")) or name.strip()


def picked(header: Sequence[str], cells: Sequence[str], wanted: Sequence[Wanted], shift: int = 0) -> list[str | None]:
    """The wanted ones among a table row's cells."""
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
    """A local file without its scheme, which Hadoop and Spark spell differently."""
    return "/" + qualified.removeprefix("file:").lstrip("/") if urlsplit(qualified).scheme == "file" else qualified
