"""Runs a job: locks its tables, pins its inputs, skips it if nothing changed, and records what happened."""

import hashlib
import json
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version as installed_version
from typing import Any, Literal

from pyspark.errors import PythonException
from pyspark.sql import SparkSession

from jobs.core import history
from jobs.core.options import RunOptions
from jobs.core.progress import log
from jobs.core.run import Run
from jobs.core.warehouse import Warehouse
from schemas.table import Table
from sidmill.errors import GateError, InputError

# A job's own figures, as JSON can hold them. The first, if a count, gives the rate in the progress line.
Counts = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    status: Literal["done", "skipped", "outdated"]
    counts: Counts
    """Those of the last run, if this one did nothing."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """What a job touches."""

    name: str
    reads: Sequence[Table] = ()
    may_read: Sequence[Table] = ()
    writes: Sequence[Table]
    """Locked for the whole run. The main table comes last."""
    shares: Sequence[Table] = ()
    """Written by other jobs too, and so locked only for the commit."""
    sections: Sequence[str] = ()
    """The sections of the settings that shape the result."""
    needs_as_of: Sequence[Table] = ()
    """Inputs with no history. The result claims to be as of `--at`, so one from a later time stops the job too."""
    records_skips: bool = False
    """A skipped run still moves the job's time forward."""
    only_moves_forward: bool = True
    """An `--at` older than its last changes nothing. Jobs that write hours or days, or append, may go back."""
    backlog: str | None = None
    """The count that says how much work a run left over. While there is some, the job is not skipped."""

    def run(
        self,
        spark: SparkSession,
        options: RunOptions,
        work: Callable[[Run], Counts],
        *,
        scope: str = "",
        parameters: Mapping[str, Any] | None = None,
        always: bool = False,
        request: str | None = None,
    ) -> Outcome:
        """Call `work`, unless the tables, the settings and `parameters` are as the last run of `scope` left them.

        Where `parameters` are costly to work out, `request` stands for all that they follow from.
        """
        warehouse = Warehouse(spark, options.warehouse)
        for table in self.reads:
            warehouse.require(table)
        settings = self._settings(options, parameters or {})

        with warehouse.locked(self.writes):
            started = time.monotonic()
            run = self._pinned(warehouse, options, scope)
            last = history.last_good_run(warehouse, self.name, scope)
            last_counts = json.loads(last["counts"]) if last else {}
            label = f"{self.name} {scope}".strip()

            def record(status: str, counts: Counts, message: str | None = None) -> None:
                row = self._run_row(run, settings) | {"scope": scope, "status": status, "message": message}
                row |= {"counts": json.dumps(counts), "seconds": time.monotonic() - started}
                if request:
                    row["settings"] = json.dumps(settings | {"request": request})
                history.record(warehouse, row, run.results, run.note)

            newest = self._newest_time(run, last, scope) if self.only_moves_forward else None
            if newest and options.at < newest:
                log.warning(
                    f"{label}: nothing changed, as --at {options.at.isoformat()} is older than "
                    f"{newest.isoformat()}, which the warehouse has already reached"
                )
                return Outcome("outdated", last_counts)
            must_run = always or last_counts.get(self.backlog)
            if last and not must_run and last["fingerprint"] == self._fingerprint(run, settings):
                # Without a record, `status` would go on showing a failure that is over.
                if last["has_failed_since"] or (self.records_skips and options.at > last["at"]):
                    record("skipped", last_counts)
                log.info("%s: up to date", label)
                return Outcome("skipped", last_counts)

            log.info("%s: started", label)
            try:
                with _scratch_space(run), input_errors_from_executors():
                    counts = work(run)
            except InputError:
                raise
            except Exception as error:
                record("refused" if isinstance(error, GateError) else "failed", {}, str(error)[:4000])
                raise
            record("done", counts)
            log.info("%s: %s", label, _rate(counts, time.monotonic() - started))
            return Outcome("done", counts)

    def parameters_if_fresh(
        self, warehouse: Warehouse, options: RunOptions, scope: str, request: str
    ) -> dict[str, Any] | None:
        """Those of its last run, if that had this `request` and nothing has changed since. It takes no lock."""
        last = history.last_good_run(warehouse, self.name, scope)
        recorded = json.loads(last["settings"]) if last else {}
        if last is None or recorded.pop("request", None) != request:
            return None
        parameters = {name: value for name, value in recorded.items() if name not in self.sections}
        fingerprint = self._fingerprint(self._pinned(warehouse, options, scope), self._settings(options, parameters))
        return parameters if fingerprint == last["fingerprint"] else None

    def _settings(self, options: RunOptions, parameters: Mapping[str, Any]) -> dict[str, Any]:
        return options.settings.model_dump(mode="json", include=set(self.sections)) | dict(parameters)

    def _pinned(self, warehouse: Warehouse, options: RunOptions, scope: str) -> Run:
        inputs = {table: warehouse.version(table) for table in (*self.reads, *self.may_read)}
        return Run(warehouse, options, scope=scope, inputs=inputs, writes=self.writes, shares=self.shares)

    def _newest_time(self, run: Run, last: history.RunRow | None, scope: str) -> datetime | None:
        main = self.writes[-1]
        times = [
            last["at"] if last else None,
            history.committed_at(run.warehouse, main, run.version(main), scope),
        ]
        times += [history.committed_at(run.warehouse, table, run.inputs[table]) for table in self.needs_as_of]
        return max(filter(None, times), default=None)

    def _fingerprint(self, run: Run, settings: Mapping[str, Any]) -> str:
        versions = {table.name: repr(run.version(table)) for table in (*run.inputs, *self.writes)}
        state = json.dumps([installed_version("sidmill"), versions, settings], sort_keys=True)
        return hashlib.sha256(state.encode()).hexdigest()[:32]

    def _run_row(self, run: Run, settings: Mapping[str, Any]) -> history.RunRow:
        def numbers(tables: Sequence[Table]) -> str:
            return json.dumps({table.name: found.number for table in tables if (found := run.version(table))})

        return {
            "run_id": uuid.uuid4().hex,
            "job": self.name,
            "at": run.at,
            "finished_at": datetime.now(UTC),
            "inputs": numbers(list(run.inputs)),
            "outputs": numbers(run.committed),
            "settings": json.dumps(settings),
            "fingerprint": self._fingerprint(run, settings),
        }


@contextmanager
def input_errors_from_executors() -> Iterator[None]:
    """An InputError in a UDF reaches the driver as a traceback in text. Raise it again as itself."""
    try:
        yield
    except PythonException as error:
        if found := re.search(rf"^{InputError.__module__}\.InputError: (.*)", str(error), re.MULTILINE):
            raise InputError(found[1]) from None
        raise


@contextmanager
def _scratch_space(run: Run) -> Iterator[None]:
    run.warehouse.files.delete(run.scratch)
    try:
        yield
    finally:
        run.warehouse.files.delete(run.scratch)


def _rate(counts: Counts, seconds: float) -> str:
    name, amount = next(iter(counts.items()), ("", None))
    if type(amount) is not int:
        return f"done in {seconds:.1f} s"
    return f"{amount:,} {name.replace('_', ' ')} in {seconds:.1f} s ({amount / seconds:,.0f}/s)"
