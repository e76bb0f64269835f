"""The migration from format 1, in which a warehouse had no state but its log of runs."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F

from conf.loading import Values, is_under, setting_fields
from conf.stored import EVERYWHERE
from jobs.core.frames import to_rows
from jobs.core.state import Failure, LastRun, State, job_key
from jobs.core.warehouse import Version, Warehouse
from schemas import TABLES
from schemas.logs import RUNS

# Format 1 logged every setting's value. Those that differ from its defaults are the ones that the user set.
_DEFAULTS = json.loads(Path(__file__).with_name("format_1_defaults.json").read_bytes())
_SECTIONS = {name.partition(".")[0] for name in _DEFAULTS} - {"labeler"} | {"embed"}
_SETTINGS_OF_INPUT = {
    "items": ["ingest.catalog"],
    "query_labels": ["ingest.queries"],
    "ads": ["ingest.ads", "ingest.timezone"],
    "events": ["ingest.events", "ingest.event_names", "ingest.timezone"],
    "users": ["ingest.users"],
}


def state_from_runs(warehouse: Warehouse) -> State:
    state = State()
    # Where the tokenizer and the training tables disagree on the split, the tables' settings win.
    runs = _last_runs(warehouse.spark, warehouse.root, warehouse.version(RUNS))
    for run in sorted(runs, key=lambda run: run["job"] != "tokenizer"):
        key = job_key(run["job"], run["scope"])
        if run["is_good"]:
            state.failures.pop(key, None)
            state.last_runs[key] = _last_run(warehouse, run)
            _remember_settings(state, run, state.last_runs[key])
        else:
            state.failures[key] = Failure(**run | {"message": run["message"] or ""})
    return state


@lru_cache(maxsize=1)
def _last_runs(spark: SparkSession, root: str, version: Version | None) -> list[dict[str, Any]]:
    """Return each job's last good run and last failure, and every run of `tokenizer`, oldest first."""
    runs = Warehouse(spark, root).read_version(RUNS, version)
    newest_first = Window.partitionBy("job", "scope", "is_good").orderBy(F.desc("finished_at"))
    ranked = runs.withColumn("is_good", F.col("status").isin("done", "skipped")).withColumn(
        "age", F.row_number().over(newest_first)
    )
    return to_rows(ranked.where("age = 1 OR job = 'tokenizer'").orderBy("finished_at"))


def _last_run(warehouse: Warehouse, run: dict[str, Any]) -> LastRun:
    def versions(numbers: str) -> dict[str, Version | None]:
        """The log has only the numbers. A table that has moved on since gets a version that matches nothing."""
        found: dict[str, Version | None] = {}
        for name, number in json.loads(numbers).items():
            current = warehouse.version(TABLES[name])
            found[name] = current if current and current.number == number else Version(number, 0, number)
        return found

    logged = json.loads(run["settings"])
    values = {name: _value_at(logged, name) for name in setting_fields() if is_under(name, _SECTIONS & logged.keys())}
    if "max_ad_chars" in logged:
        values["labeler.max_ad_chars"] = logged.pop("max_ad_chars")
    return LastRun(
        at=run["at"],
        seconds=run["seconds"],
        logic=1,
        inputs=versions(run["inputs"]),
        outputs=versions(run["outputs"]),
        values={name: value for name, value in values.items() if name in _DEFAULTS or value is not None},
        parameters={name: value for name, value in logged.items() if name not in _SECTIONS},
        result=json.loads(run["counts"]),
        # The log names the labeller only by a hash, from which its settings cannot be recovered.
        memo={"unstored_labeler": logged["labeler"]} if "labeler" in logged else {},
    )


def _remember_settings(state: State, run: dict[str, Any], last: LastRun) -> None:
    given: Values = {name: value for name, value in last.values.items() if value != _DEFAULTS.get(name)}
    if run["job"] == "ingest":
        state.settings.scopes[run["scope"]] = {}
        state.settings.remember(given, _SETTINGS_OF_INPUT[run["scope"].partition("/")[0]], run["scope"])
        return
    if last.parameters.get("trains"):
        trained = last.result.get("candidate") or last.result["active"]
        state.settings.remember(given, ["tokenizer"], f"tokenizer/{trained}")
    # The encoder needs no setting, since the active tokenizer names it.
    used = [name for name in last.values if not is_under(name, ["tokenizer", "embed"])]
    state.settings.forget(used, [EVERYWHERE])
    state.settings.remember(given, used)


def _value_at(tree: Any, name: str) -> Any:
    for key in name.split("."):
        tree = (tree or {}).get(key)
    return tree
