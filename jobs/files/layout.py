"""Works out a file's layout from its start."""

import codecs
import csv
import io
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from clevercsv import Detector

from jobs.files.fields import Part
from udfs.files.delimited import DelimitedLayout
from udfs.files.records import XML_ROWS, RecordLayout, first_fields, json_array, json_lines, xml_feed
from udfs.files.rows import MAX_COLUMNS, UnreadableError, column_key, past_limit, wrong_encoding
from udfs.files.workbook import SheetLayout, opened_workbook, sheet_rows

SEPARATORS = ",\t;|"
ROWS_ABOVE_HEADER = 50
DIALECT_SAMPLE_CHARS = 5_000
_EMPTY = "is empty. Give a file with a header and at least one row."

NumberedRow = tuple[int, list[str]]


def delimited_layout(head: bytes, encoding: str, parts: Sequence[Part]) -> DelimitedLayout:
    lines = io.StringIO(decoded(head, encoding), newline="").readlines()
    rough = (
        (at, re.split(f"[{SEPARATORS}]", line)) for at, line in enumerate(lines) if line.strip(f'{SEPARATORS}" \r\n')
    )
    candidates = list(islice(rough, ROWS_ABOVE_HEADER + 2))
    if not candidates:
        raise UnreadableError(_EMPTY)
    start, _ = max(candidates, key=lambda row: _header_score(row, parts))
    separator = _separator(lines[start:])

    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    try:
        header, line = next(reader), start + reader.line_num
    except csv.Error:
        raise past_limit("a column name of {} characters", csv.field_size_limit()) from None
    first_row = header
    with suppress(csv.Error):
        first_row = next((cells for cells in reader if "".join(cells).strip()), header)
    # Spreadsheets add empty cells at the end of the header, of the rows, or of both.
    widths = {
        *range(_named_width(header), len(header) + 1),
        *([len(first_row)] if len(first_row) > len(header) else []),
    }
    return DelimitedLayout(encoding, separator, header, line, frozenset(widths))


def json_layout(head: bytes, encoding: str, parts: Sequence[Part], *, is_whole: bool) -> RecordLayout:
    """Return the layout of a JSON file, which is either one document or JSON Lines.

    It is one document if it opens with an array, spreads an object over lines, or is one object around its rows.
    """
    first, _, rest = decoded(head, encoding).strip().partition("\n")
    is_document = first.startswith("[") or first.rstrip().endswith(("{", "["))
    if not (is_document or rest) and re.search(r":\s*\[\s*\{", first):
        is_document = True
        with suppress(RecursionError, ValueError):
            is_document = _header_score((0, list(json.loads(first))), parts)[0] < sum(part.required for part in parts)
    parse = json_array if is_document else json_lines
    columns = first_fields(parse, head, encoding, is_whole=is_whole)
    if not columns:
        raise UnreadableError("has no JSON objects. Save it as an array of objects, or with one on each line.")
    return RecordLayout(parse, encoding, columns)


def xml_layout(head: bytes, *, is_whole: bool) -> RecordLayout:
    columns = first_fields(xml_feed, head, "", is_whole=is_whole)
    if not columns:
        raise UnreadableError(f"has no rows. In XML, a row is an element called one of: {', '.join(XML_ROWS)}.")
    return RecordLayout(xml_feed, "", columns)


def sheet_layout(content: bytes, parts: Sequence[Part], name: str | None) -> SheetLayout:
    """Return the layout of the sheet with that `name`, or else of the one visible sheet with the required columns."""
    headers = {}
    with opened_workbook(content) as workbook:
        names = [sheet.title for sheet in workbook.worksheets]
        for sheet in workbook.worksheets:
            if sheet.title.casefold() == name.casefold() if name else sheet.sheet_state == "visible":
                filled = (row for row in sheet_rows(sheet) if "".join(row[1]).strip())
                if first_rows := list(islice(filled, ROWS_ABOVE_HEADER + 2)):
                    headers[sheet.title] = max(first_rows, key=lambda row: _header_score(row, parts))
    if not headers:
        raise UnreadableError(f"has no sheet {name} with rows. Its sheets are: {', '.join(names)}." if name else _EMPTY)
    required = sum(part.required for part in parts)
    fitting = [title for title, header in headers.items() if _header_score(header, parts)[0] == required]
    if len(fitting) > 1:
        raise UnreadableError(
            f"has several sheets that could be meant: {', '.join(fitting)}. Name one with --set ingest.sheet=NAME."
        )
    title = max(headers, key=lambda title: _header_score(headers[title], parts))
    line, header = headers[title]
    return SheetLayout(title, header[: _named_width(header)], line)


def decoded(head: bytes, encoding: str) -> str:
    try:
        return codecs.getincrementaldecoder(encoding)().decode(head).removeprefix("\ufeff")
    except UnicodeError:
        raise wrong_encoding(encoding) from None


def _header_score(row: NumberedRow, parts: Sequence[Part]) -> tuple[int, int, int]:
    """Score a row as a header. The highest score goes to the first row that names the most required columns."""
    number, cells = row
    keys = set(map(column_key, cells[: MAX_COLUMNS + 1]))
    found = [part for part in parts if keys.intersection(part.keys)]
    return sum(part.required for part in found), len(found) or min(len(list(filter(str.strip, cells))), 2), -number


def _separator(lines: Sequence[str]) -> str:
    """Detect the separator from the file's lines, which start at the header."""
    unquoted = re.sub(r'"[^"]*"', "", lines[0])
    possible = [separator for separator in SEPARATORS if separator in unquoted] or [","]
    sample = "".join(lines[:20])[: len(lines[0]) + DIALECT_SAMPLE_CHARS]
    dialect = Detector().detect(sample, delimiters=possible) if len(possible) > 1 else None
    return (dialect and dialect.delimiter) or max(possible, key=unquoted.count)


def _named_width(header: Sequence[str]) -> int:
    width = max((at for at, name in enumerate(header, 1) if name.strip()), default=0)
    if width > MAX_COLUMNS:
        raise past_limit("{} columns", MAX_COLUMNS)
    return width
