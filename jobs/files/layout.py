"""Works out a text file's layout from its first lines."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from jobs.files.fields import Part
from sidmill.errors import InputError
from udfs.text_rows import DelimitedLayout, JsonLinesLayout, column_key

SEPARATORS = ",\t;|"
ROWS_ABOVE_HEADER = 50


def delimited_layout(head: str, parts: Sequence[Part], file: str) -> DelimitedLayout:
    """The header is the first row, under any separator, that names the most of the required columns."""

    def promise(candidate: tuple[str, int, list[str]]) -> tuple[int, int, int]:
        _, line, cells = candidate
        keys = set(map(column_key, cells))
        found = [part for part in parts if keys.intersection(part.keys)]
        return sum(part.required for part in found), len(found) or min(len(cells), 2), -line

    candidates = [(separator, *row) for separator in SEPARATORS for row in _first_rows(head, separator)]
    if not candidates:
        raise InputError(f"{file} is empty. Give a file with a header and at least one row.")
    separator, line, header = max(candidates, key=lambda candidate: (*promise(candidate), len(candidate[2])))
    positions = [part.position_in(header, file) for part in parts]

    # Spreadsheets add empty cells at the end of the header, of the rows, or of both.
    named = max(at for at, name in enumerate(header, 1) if name.strip())
    first_row = next((cells for n, cells in _first_rows(head, separator) if n > line), header)
    widths = {*range(named, len(header) + 1), *([len(first_row)] if len(first_row) > len(header) else [])}
    return DelimitedLayout(separator, header, line, frozenset(widths), positions)


def json_lines_layout(head: str, parts: Sequence[Part], file: str) -> JsonLinesLayout:
    keys: dict[str, str] = {}
    for line in head.split("\n"):
        with suppress(AttributeError, RecursionError, ValueError):
            keys |= {column_key(key): key for key, _ in json.loads(line).items()}
    if not keys or head.lstrip().startswith("["):
        raise InputError(f"{file} is not JSON Lines. Save it with one JSON object on each line.")
    for part in parts:
        part.position_in(list(keys.values()), file)
    return JsonLinesLayout([part.keys for part in parts], [part.or_the_rest for part in parts])


def _first_rows(head: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Rows with content, each with the line that it ends on."""
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        yield from islice(
            ((reader.line_num, cells) for cells in reader if "".join(cells).strip()), ROWS_ABOVE_HEADER + 2
        )
