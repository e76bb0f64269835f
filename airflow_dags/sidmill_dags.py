"""sidmill's three Airflow DAGs, built from sidmill.yaml. Each task is one call of spark-submit."""

import os
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, BaseSensorOperator, CronDataIntervalTimetable, Param
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException
from croniter import croniter
from pydantic import BaseModel, Field, model_validator

BAD_INPUT, REFUSED, NOT_READY = 2, 3, 75
SCHEDULES = {"hourly": "0 * * * *", "daily": "0 0 * * *", "weekly": "0 12 * * 0"}
WAIT_MINUTES = {"hourly": 45, "daily": 360, "weekly": 720}
TABLE_OF_SOURCE = {"catalog": "items", "changes": "items", "queries": "query_labels"}
# By the input that they need: the tables of `training-tables`, and the exports.
TRAINING_TABLES = {
    ("items",): ["train_tokenizer", "train_product2code"],
    ("items", "query_labels"): ["train_query2code"],
    ("items", "events"): ["train_query2code"],
    ("ads",): ["train_ad_sft"],
    ("ads", "events"): ["train_gdr", "train_dpo"],
    ("events",): ["preference_anchors", "train_onepiece_retrieval", "train_onepiece_ranking"],
}
EXPORTS = {"retriever": "items", "gdr": "ads", "onepiece": "events"}

Source = Literal["catalog", "changes", "queries", "ads", "events", "users"]
Export = Literal["tokenizer", "retriever", "ad-labeler", "gdr", "ad-index", "onepiece"]


class Cadence(BaseModel, extra="forbid"):
    schedule: str | None = None
    sources: dict[Source, str] = Field(default_factory=dict)
    wait_minutes: float | None = None


class Config(BaseModel, extra="forbid"):
    """docs/airflow.md describes each field."""

    name: str = "sidmill"
    warehouse: str
    application: str
    settings: str | None = None
    connection: str = "spark_default"
    start_date: date
    spark_submit: dict[str, Any] = Field(default_factory=dict)
    hourly: Cadence = Cadence()
    daily: Cadence = Cadence()
    weekly: Cadence = Cadence()
    source: str = "default"
    event_type: str | None = None
    late_hours: float = Field(6, ge=0)
    exports: list[Export] | None = None
    retries: int = 2
    retry_minutes: float = 5
    poll_minutes: float = 5

    @model_validator(mode="after")
    def _catalog_is_daily(self) -> Self:
        if {*self.hourly.sources, *self.weekly.sources} & {"catalog", "changes", "queries"}:
            raise ValueError("catalog, changes and queries belong under daily, whose tasks need them to hold still")
        return self

    @property
    def inputs(self) -> set[str]:
        cadences = (self.hourly, self.daily, self.weekly)
        return {TABLE_OF_SOURCE.get(name, name) for cadence in cadences for name in cadence.sources}


class SidmillOperator(BaseSensorOperator):
    """Runs a job. While its input is missing, it holds neither a slot nor the cluster, and tries again later."""

    def __init__(self, *, config: Config, schedule: str, command: Sequence[str], **arguments: Any) -> None:
        super().__init__(mode="reschedule", poke_interval=60 * config.poll_minutes, **arguments)
        self._config, self._schedule, self._command = config, schedule, command
        self._hook: SparkSubmitHook | None = None

    def poke(self, context: Any) -> bool:
        config, (start, end) = self._config, self._interval(context["dag_run"])
        times = {"start": start, "end": end, "late_start": start - timedelta(hours=config.late_hours)}
        command = [_filled(word, times) for word in self._command]
        if command[0] == "ingest" and context["params"]["allow_deletions"]:
            command.append("--allow-deletions")
        common = ["--warehouse", config.warehouse, "--at", end.isoformat(), "--retry-later"]
        code = self._submit([*command, *common, *(["--config", config.settings] if config.settings else [])])
        if command[0] == "export":
            if code == NOT_READY:
                raise AirflowSkipException("There is nothing to export yet.")
            context["outlet_events"][self.outlets[0]].extra = {"path": command[-1]}
        return code != NOT_READY

    def on_kill(self) -> None:
        if self._hook:
            self._hook.on_kill()

    def _submit(self, arguments: list[str]) -> int:
        config = self._config
        # Without its connection the hook would submit to YARN. This raises.
        SparkSubmitHook.get_connection(config.connection)
        # Only in client mode is spark-submit's exit code the job's own.
        given = {"name": f"{self.dag_id}.{self.task_id}", **config.spark_submit, "deploy_mode": "client"}
        self._hook = SparkSubmitHook(conn_id=config.connection, application_args=arguments, **given)
        try:
            self._hook.submit(config.application)
        except AirflowException as error:
            found = re.search(r"Error code is: (\d+)", str(error))
            code = int(found[1]) if found else None
            if code in (BAD_INPUT, REFUSED):
                raise AirflowFailException(f"A retry would end the same way. {error}") from None
            if code != NOT_READY:
                raise
            return NOT_READY
        return 0

    def _interval(self, run: Any) -> tuple[datetime, datetime]:
        start, end, asked = run.data_interval_start, run.data_interval_end, run.logical_date or run.run_after
        # A run that is triggered by hand has no interval, or today's whatever date it was given.
        if start is None or asked < start:
            ticks = croniter(self._schedule, asked.astimezone(UTC) + timedelta(seconds=1))
            end, start = ticks.get_prev(datetime), ticks.get_prev(datetime)
        return start.astimezone(UTC), end.astimezone(UTC)


def _filled(word: str, times: Mapping[str, datetime]) -> str:
    """Other braces stay, since Hadoop's globs have them."""
    slot = rf"\{{({'|'.join(times)})(?::([^}}]*))?\}}"
    return re.sub(slot, lambda found: times[found[1]].strftime(found[2] or "%Y-%m-%dT%H:%M:%SZ"), word)


class Builder:
    def __init__(self, config: Config, name: str) -> None:
        self.config, self._cadence = config, getattr(config, name)
        self._schedule = self._cadence.schedule or SCHEDULES[name]
        self._wait_seconds = 60 * (
            WAIT_MINUTES[name] if self._cadence.wait_minutes is None else self._cadence.wait_minutes
        )
        confirm = "Accept a snapshot that deletes an unusual share of the items or ads, in this run alone."
        self.dag = DAG(
            f"{config.name}_{name}",
            schedule=CronDataIntervalTimetable(self._schedule, timezone="UTC"),
            start_date=datetime.combine(config.start_date, datetime.min.time(), UTC),
            catchup=False,
            max_active_runs=1,
            params={"allow_deletions": Param(False, type="boolean", description=confirm)},
            default_args={"retries": config.retries, "retry_delay": timedelta(minutes=config.retry_minutes)},
            tags=["sidmill"],
        )

    def job(self, *command: str, writes: Sequence[str] = (), after: Sequence[Any] = (), **more: Any) -> SidmillOperator:
        task = SidmillOperator(
            dag=self.dag,
            config=self.config,
            schedule=self._schedule,
            command=command,
            timeout=self._wait_seconds,
            outlets=[Asset(f"{self.config.name}/{name}") for name in dict.fromkeys(writes)],
            **{"task_id": command[0], **more},
        )
        task.set_upstream(after)
        return task

    def ingests(self) -> dict[str, SidmillOperator]:
        """By source. Each has a task of its own, so that a late log does not hold up the ads."""
        tasks = {}
        for name, location in self._cadence.sources.items():
            command = ["ingest", f"--{name}", location, "--source", self.config.source]
            if name == "events" and self.config.event_type:
                command += ["--event-type", self.config.event_type]
            if name == "events" and not re.search(r"\{(start|end)[:}]", location):
                command += ["--since", "{late_start}", "--until", "{end}"]
            tasks[name] = self.job(*command, writes=[TABLE_OF_SOURCE.get(name, name)], task_id=f"ingest-{name}")
        if "changes" in tasks:
            tasks["changes"].set_upstream(_those(tasks, "catalog"))
        return tasks


def _those(tasks: Mapping[str, Any], *names: str) -> list[Any]:
    return [tasks[name] for name in names if name in tasks]


def hourly(build: Builder) -> None:
    ingested = build.ingests()
    if "ads" in build.config.inputs:
        writes = ["ad_labels", "int_abs_index"]
        build.job("ad-index", "--first-intents", writes=writes, after=_those(ingested, "ads"))


def daily(build: Builder) -> None:
    config, ingested = build.config, build.ingests()
    if not (config.inputs & {"items", "ads", "events"}):
        return
    needed, ends = list(ingested.values()), []
    if "items" in config.inputs:
        catalog = _those(ingested, "catalog", "changes")
        clusters = build.job("clusters", writes=["product_clusters"], after=catalog)
        embed = build.job("embed", writes=["item_embeddings"], after=catalog)
        labels = _those(ingested, "queries", "events")
        tokenizer = build.job("tokenizer", writes=["tokenizers"], after=[clusters, embed, *labels])
        needed.append(sids := build.job("sids", writes=["item_sids"], after=[tokenizer]))
        ends.append(build.job("diagnostics", writes=["sid_diagnostics"], after=[sids]))
    written = [name for inputs, names in TRAINING_TABLES.items() if config.inputs >= set(inputs) for name in names]
    ends.append(tables := build.job("training-tables", writes=written, after=needed))
    usual = [kind for kind, table in EXPORTS.items() if table in config.inputs]
    for kind in usual if config.exports is None else config.exports:
        to = f"{config.warehouse.rstrip('/')}/exports/{kind}/{{end:%Y-%m-%dT%H%M}}"
        ends.append(
            build.job("export", kind, "--to", to, writes=[f"exports/{kind}"], after=[tables], task_id=f"export-{kind}")
        )
    # The report is needed most after a refusal. As a last task it would also make such a run a success.
    report = build.job("report", writes=["report"], after=ends, trigger_rule="all_done")
    EmptyOperator(dag=build.dag, task_id="done", trigger_rule="none_failed").set_upstream([*ends, report])


def weekly(build: Builder) -> None:
    ingested, inputs = list(build.ingests().values()), build.config.inputs
    if "ads" in inputs:
        build.job("intents", "--keep-own", writes=["intent_vocabulary"], after=ingested)
    if "items" in inputs:
        build.job("tokenizer", "--retrain", writes=["tokenizers"], after=ingested)
    build.job("maintain")


def build_dags(config: Config) -> dict[str, DAG]:
    """Those that have something to do."""
    dags = []
    for add_tasks in (hourly, daily, weekly):
        add_tasks(build := Builder(config, add_tasks.__name__))
        dags.append(build.dag)
    return {dag.dag_id: dag for dag in dags if dag.tasks}


_config_file = Path(os.environ.get("SIDMILL_DAGS_CONFIG") or Path(__file__).with_name("sidmill.yaml"))
globals().update(build_dags(Config.model_validate(yaml.safe_load(_config_file.read_bytes()))))
