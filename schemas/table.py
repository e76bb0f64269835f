"""What a table's declaration is made of. The Delta schema, the gate and the reference all derive from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """In Spark SQL's spelling."""
    description: str
    required: bool = False
    """Never null. Key columns are always required."""


@dataclass(frozen=True)
class Check:
    """A SQL condition that each row meets. As in a CHECK constraint, null passes."""

    name: str
    condition: str
    tolerance: float = 0.0
    """The share of rows that may fail."""
    severity: Literal["critical", "warning"] = "critical"
    advice: str = ""
    """What the user can do when it fails."""


@dataclass(frozen=True)
class Unique:
    """No two rows that meet `where` agree on `columns`, unless they also agree on `owner`."""

    name: str
    columns: Sequence[str]
    where: str = "true"
    owner: str | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Table:
    name: str
    description: str
    made_by: str
    """The command that writes it, for a user who needs it and has not run that yet."""
    columns: Sequence[Column]
    key: Sequence[str] = ()
    partition_by: Sequence[str] = ()
    checks: Sequence[Check] = ()
    unique: Sequence[Unique] = ()
    may_be_empty: bool = False

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def ddl(self) -> str:
        return ", ".join(f"`{column.name}` {column.type}" for column in self.columns)

    @property
    def row_checks(self) -> list[Check]:
        """The declared checks, and one for each column that may not be null."""
        required = [column.name for column in self.columns if column.required or column.name in self.key]
        return [*(Check(f"has_{name}", f"`{name}` IS NOT NULL") for name in required), *self.checks]
