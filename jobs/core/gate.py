"""Checks rows with Great Expectations.

Each check becomes a column that is 1 on the rows that fail it, and an expectation on that column's mean.
Great Expectations computes all such aggregates in one pass, where its row-wise expectations take several each.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from schemas.table import Check

EXAMPLE_ROWS = 5
EXAMPLE_CHARS = 200


@dataclass(frozen=True)
class CheckResult:
    table_name: str
    check: Check
    passed: bool
    rows_checked: int
    rows_failed: int
    examples: Sequence[str] = ()

    @property
    def refuses(self) -> bool:
        return not self.passed and self.check.severity == "critical"

    def __str__(self) -> str:
        heading = f"{self.table_name} failed the check {self.check.name}"
        if self.rows_checked:
            allowed = f"; {self.check.tolerance:.0%} may" if self.check.tolerance else ""
            share = self.rows_failed / self.rows_checked
            heading += f": {self.rows_failed:,} of {self.rows_checked:,} rows fail ({share:.1%}{allowed})"
        lines = [f"{heading}.", *(f"  {example}" for example in self.examples), self.check.advice]
        return "\n".join(filter(None, lines))


def validate(
    table_name: str, rows: DataFrame, checks: Sequence[Check], *, may_be_empty: bool, hidden: Sequence[str] = ()
) -> list[CheckResult]:
    """Return the outcome of `has_rows`, then of each check.

    The `hidden` columns, and those that start with `_`, stay out of the examples.
    """
    fails = {check.name: ~F.coalesce(F.expr(check.condition), F.lit(True)) for check in checks}
    flags = rows.select(*(failed.cast("int").alias(name) for name, failed in fails.items()))
    (has_rows, row_count), *outcomes = _run_expectations(flags, checks, min_rows=0 if may_be_empty else 1)

    results = [CheckResult(table_name, Check("has_rows", "true"), has_rows, row_count, 0)]
    if row_count:
        for check, (passed, failed_share) in zip(checks, outcomes, strict=True):
            passed = passed or round(failed_share * row_count) <= check.spared_rows
            examples = [] if passed else _examples(rows.where(fails[check.name]).drop(*hidden))
            results.append(CheckResult(table_name, check, passed, row_count, round(failed_share * row_count), examples))
    return results


def _run_expectations(flags: DataFrame, checks: Sequence[Check], min_rows: int) -> list[tuple[bool, Any]]:
    """Return success and the observed value, for the row count, then for each check."""
    gx, batches = great_expectations(), _batches(flags.sparkSession)
    expectations = [gx.expectations.ExpectTableRowCountToBeBetween(min_value=min_rows)] + [
        gx.expectations.ExpectColumnMeanToBeBetween(
            column=check.name, max_value=check.tolerance, severity=check.severity
        )
        for check in checks
    ]
    suite = gx.ExpectationSuite(name="gate", expectations=expectations)
    outcomes = {}
    for result in batches.get_batch({"dataframe": flags}).validate(suite).results:
        # An expectation that crashes does not raise. It only lacks its value.
        if "observed_value" not in result.result:
            raise RuntimeError(f"A check could not be run: {result.exception_info}")
        outcomes[result.expectation_config.kwargs.get("column")] = (
            bool(result.success),
            result.result["observed_value"],
        )
    return [outcomes[None], *(outcomes[check.name] for check in checks)]


def great_expectations() -> Any:
    """Import the module, which takes seconds to import."""
    # Newer releases send no analytics. Older ones do by default.
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations as gx

    return gx


@cache
def _batches(_session: object) -> Any:
    """Return a batch definition. It holds on to the session, so there is one for each."""
    context = great_expectations().get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    asset = context.data_sources.add_spark("sidmill", persist=False).add_dataframe_asset("rows")
    return asset.add_batch_definition_whole_dataframe("all")


def _examples(failing: DataFrame) -> list[str]:
    shown = [name for name in failing.columns if not name.startswith("_")]
    as_json = F.to_json(
        F.struct(*(F.left(F.col(name).cast("string"), F.lit(EXAMPLE_CHARS)).alias(name) for name in shown))
    )
    return [row[0] for row in failing.select(as_json.alias("row")).orderBy("row").limit(EXAMPLE_ROWS).collect()]
