"""What the families of training tables share: how they publish, and how they count their rows."""

from collections.abc import Iterator, Mapping
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from jobs.core.changes import Replace
from jobs.core.results import Line, Result
from jobs.core.run import Run
from schemas.table import Table


class TrainingRows(Result):
    """A field called `NAME_rows` counts the rows of `train_NAME`."""

    def lines(self, is_unchanged: bool) -> Iterator[Line]:
        tables = {name.removesuffix("_rows"): rows for name, rows in self.counts.items() if name.endswith("_rows")}
        for at, (name, rows) in enumerate(tables.items()):
            yield "" if at else "Training", f"{rows:,} rows in train_{name}"


def publish_examples(run: Run, tables: Mapping[Table, DataFrame]) -> dict[str, Any]:
    """Replace the tables, stamped with the versions of the inputs, and return their `NAME_rows` counts."""
    built_from = {f"{name}_version": F.lit(number) for name, number in run.input_numbers.items()}
    row_counts = run.publish(*(Replace(table, rows.withColumns(built_from)) for table, rows in tables.items()))
    return {f"{table.name.removeprefix('train_')}_rows": rows for table, rows in zip(tables, row_counts, strict=True)}
