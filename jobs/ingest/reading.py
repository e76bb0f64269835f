"""Reads the files of one input."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame

from conf.ingest import IngestSettings
from jobs.core.frames import cached
from jobs.core.progress import log
from jobs.core.warehouse import Warehouse
from jobs.files.fields import Part, chosen_columns
from jobs.files.locate import Format, Source, bytes_digest, locate
from jobs.files.reader import rows_of
from jobs.files.shapes import Shape, shapes_of
from udfs.files.rows import shown_path


@dataclass(frozen=True)
class Reading:
    name: str
    """The input's full path, which names it in `rejected_rows`."""
    rows: DataFrame
    columns: dict[str, list[str]]
    """The file's columns that go into each field."""

    def with_rows(self, rows: DataFrame, **changes: Any) -> "Reading":
        return replace(self, rows=rows, **changes)


class Reader:
    """Its rows stay cached for as long as `held` is open."""

    def __init__(self, warehouse: Warehouse, path: str, settings: IngestSettings, held: ExitStack) -> None:
        self.path, self.settings = path, settings
        self._spark, self._files, self._held = warehouse.spark, warehouse.files, held

    @cached_property
    def _sources(self) -> list[Source]:
        return locate(self._spark, self.path)

    def bytes_digest(self) -> str | None:
        return bytes_digest(self._spark, self._sources)

    def shapes(self, parts: Sequence[Part]) -> list[Shape]:
        log.info("ingest: reading %s", shown_path(self.path))
        return shapes_of(self._spark, self._sources, parts, self.settings.encoding, self.settings.sheet)

    def read(self, parts: Sequence[Part], shapes: Sequence[Shape] = (), *, may_be_empty: bool = False) -> Reading:
        shapes = shapes or self.shapes(parts)
        rows = self._held.enter_context(rows_of(self._spark, self.path, shapes, parts, may_be_empty=may_be_empty))
        columns: dict[str, list[str]] = {}
        for shape in shapes:
            for name, found in chosen_columns(parts, shape.columns, shape.file).items():
                columns[name] = list(dict.fromkeys([*columns.get(name, []), *found]))
        is_table = shapes[0].source.format is Format.TABLE
        return Reading(shapes[0].file if is_table else shown_path(self._files.qualified(self.path)), rows, columns)

    def cached(self, rows: DataFrame) -> DataFrame:
        return self._held.enter_context(cached(rows))
