"""What every kind of input does: it reads its rows, judges them, and plans the change to its table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from conf.ingest import IngestSettings
from jobs.core.changes import Change, Merge
from jobs.ingest import verdicts
from jobs.ingest.reading import Reader, Reading
from jobs.ingest.result import Ingested
from schemas.table import Check, Table


@dataclass(frozen=True)
class Target:
    """The table as an input finds it."""

    rows: DataFrame
    exists: bool
    at: datetime
    keep: Callable[[DataFrame], DataFrame]
    """It computes rows once, for several uses."""


@dataclass(frozen=True)
class Plan:
    change: Change
    gates: Sequence[tuple[DataFrame, Check]] = ()
    """The checks to pass first, each with the rows that it is made on."""
    deleted: DataFrame | None = None
    changed: DataFrame | None = None
    """The rows that count as added or changed, where those are not the change's own."""


@dataclass(frozen=True, kw_only=True)
class Input(ABC):
    table: ClassVar[Table]
    settings_used: ClassVar[Sequence[str]]
    """The settings under `ingest` that only this kind of input uses."""
    path: str
    source: str
    settings: IngestSettings

    @property
    def is_snapshot(self) -> bool:
        return False

    @property
    def mode(self) -> list[object]:
        """The options, besides the file and the settings, that shape the result."""
        return [self.is_snapshot]

    @abstractmethod
    def read(self, reader: Reader, last: Ingested | None) -> Reading:
        """Read the rows as text. `last` is the result of this source's last ingest of the same kind."""

    @abstractmethod
    def judge(self, rows: DataFrame, stored: DataFrame) -> DataFrame:
        """Give each row the table's values, a `verdict`, and the `reason` for a rejection."""

    def plan(self, judged: DataFrame, target: Target) -> Plan:
        """By default a table adds up from file to file, and only a row that `is_deleted` removes one."""
        kept = judged.where(F.col("verdict") == "kept")
        deleted_keys = kept.where(F.col("is_deleted")).join(target.rows, list(self.table.key), "left_semi")
        changed = verdicts.changed_rows(kept.where(~F.col("is_deleted")), target.rows, self.table)
        return Plan(Merge(self.table, changed, deleted_keys))
