"""A job's declaration. Its command, its place in `run` and `status`, and its Airflow task all derive from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, get_type_hints

from pyspark.sql import SparkSession

from conf.loading import Values, is_under, values_of
from conf.settings import Settings
from conf.stored import why_unstored
from jobs.core.commands import as_command, recorded
from jobs.core.options import RunOptions
from jobs.core.results import Outcome, Result
from jobs.core.state import LastRun, job_key
from jobs.core.warehouse import Version, Warehouse
from schemas.table import Table
from sidmill.settings import Unstored

Cadence = Literal["hourly", "daily", "weekly"]
Function = TypeVar("Function", bound=Callable[..., Outcome])


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    work: Callable[..., Result]
    """It takes a `Run`. Its keyword parameters are the options of the command."""
    name: str
    scope: str = ""
    """It tells apart the jobs that one command runs."""
    reads: Sequence[Table] = ()
    may_read: Sequence[Table] = ()
    writes: Sequence[Table]
    """These are locked for the whole run. The main table comes last."""
    shares: Sequence[Table] = ()
    """Other jobs write these too, so they are locked only for the commit."""
    settings: Sequence[str] = ()
    """The sections and settings that shape the result. The warehouse remembers those that the user sets."""
    stores_by_scope: bool = False
    """Whether those settings are remembered for this scope alone, as a shop's column mapping is."""
    cadence: Cadence | Mapping[Cadence, Sequence[str]] = field(default_factory=dict)
    """The DAG that runs it, or for each DAG the options to pass. A job with none runs only when a user asks."""
    logic: int = 1
    """Raise it when a change to the code changes the result. Every warehouse then runs the job again."""
    parameters: Callable[..., Mapping[str, Any]] | None = None
    """It takes what `work` takes, and returns as JSON whatever else the result depends on."""
    is_wanted: Callable[[Warehouse, RunOptions], bool] = lambda *_: True
    """Whether `run` starts the job once its inputs exist."""
    preflight: Callable[[Warehouse, RunOptions], object] = lambda *_: None
    """`run` calls it before it changes anything, so that a mistyped model stops the run early."""
    keeps_result: bool = False
    """Once the job has run, only a request renews its result, so it is never stale."""
    always_runs: bool = False
    needs_as_of: Sequence[Table] = ()
    """These inputs keep no history, so one that is newer than `--at` stops the job."""
    takes_input: Callable[..., object] = lambda **_: False
    """Whether, with these options, the job is given something that would be lost if it did nothing."""
    records_skips: bool = False
    """Whether a skipped run still moves the job's time forward."""
    only_moves_forward: bool = True
    """Whether an `--at` older than its last changes nothing. Jobs that write hours or days, or append, may go back."""

    def __call__(self, spark: SparkSession, options: RunOptions, **arguments: Any) -> Outcome:
        from jobs.core.runner import run_job

        warehouse = Warehouse(spark, options.warehouse)
        with as_command(warehouse, options, self.name, arguments):
            return run_job(self, warehouse, options, arguments)

    @property
    def key(self) -> str:
        return job_key(self.name, self.scope)

    @property
    def inputs(self) -> list[Table]:
        return [*self.reads, *self.may_read]

    @property
    def schedule(self) -> Mapping[Cadence, Sequence[str]]:
        return {self.cadence: []} if isinstance(self.cadence, str) else self.cadence

    def is_ready(self, warehouse: Warehouse, options: RunOptions) -> bool:
        return all(map(warehouse.version, self.reads)) and self.is_wanted(warehouse, options)

    def result_of(self, last: LastRun) -> Result:
        return get_type_hints(self.work)["return"].model_validate(last.result)

    def values_used(self, settings: Settings) -> Values:
        used = {name: value for name, value in values_of(settings).items() if is_under(name, self.settings)}
        return {name: value for name, value in used.items() if why_unstored(name) is not Unstored.MACHINE}

    def why_stale(
        self, last: LastRun | None, inputs: Mapping[Table, Version | None], settings: Settings, given: Values
    ) -> str | None:
        """Say why the last run does not stand for these inputs and settings, or return None if it does."""
        if last is None:
            return "it has not run yet"
        if last.logic != self.logic:
            return "this release of sidmill computes it differently"
        changed = [table.name for table, version in inputs.items() if version != last.inputs.get(table.name)]
        # Leaving out a setting that is not stored, such as a file's encoding, is no change.
        changed += [
            name
            for name, value in self.values_used(settings).items()
            if value != last.values.get(name, value) and (name in given or not why_unstored(name))
        ]
        return f"{', '.join(changed)} changed since it ran" if changed else self.result_of(last).backlog


def job(*, name: str | None = None, **declared: Any) -> Callable[[Callable[..., Result]], Job]:
    """Declare a function as a job, with the fields of `Job`. It is then called as `function(spark, options)`."""
    return lambda work: Job(work=work, name=name or work.__name__.replace("_", "-"), **declared)


def command(function: Function) -> Function:
    """Mark a function of `(spark, options)` as the command of its name, where that has to choose among jobs."""
    function.is_command = True  # type: ignore[attr-defined]
    return recorded(function)
