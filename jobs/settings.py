"""The `settings` command, which shows the settings in force for a warehouse, and resets stored ones."""

from collections.abc import Iterable, Sequence
from typing import Any

from pyspark.sql import SparkSession

from conf.loading import is_under, setting_fields, unknown_setting, values_of
from conf.stored import EVERYWHERE
from jobs.core.commands import as_command
from jobs.core.memory import changing_state, recall, settings_in_force
from jobs.core.options import RunOptions
from jobs.core.progress import log
from jobs.core.warehouse import Warehouse
from jobs.core.without_spark import SparkOnDemand, for_reading
from jobs.registry import Registry
from jobs.tokenizer.versions import scope_of, settings_of
from schemas.inputs import ITEMS


def settings(spark: SparkOnDemand, options: RunOptions, overridden: Iterable[str] = ()) -> list[dict[str, Any]]:
    """Return each setting's `name`, `value` and `origin`, and the `scope` of one that an input or a tokenizer keeps.

    `overridden` names the given settings that came from `--set`. Spark's properties may hold secrets, and stay out.
    """
    warehouse, given = for_reading(spark, options.warehouse), options.given
    stored, registry = recall(warehouse).settings, Registry.read(warehouse)
    active, kept = registry.active(), stored.beneath(given)
    scoped = {scope: stored.of(scope) for scope in stored.scopes if scope and not scope.startswith(scope_of(""))}
    of_encoder = {}
    if active:
        scoped[scope_of(active)], encoder = settings_of(registry, active), registry.encoders_of(active).main
        if not encoder.is_catalog and (kept | given).get("embed.model", encoder.model) == encoder.model:
            of_encoder = {f"embed.{name}": value for name, value in vars(encoder).items()}

    in_force, rows = values_of(settings_in_force(warehouse, options)), []
    for name in setting_fields():
        value, origin = in_force[name], "default"
        if name in given:
            origin = "--set" if name in overridden else "--config"
        elif name in kept:
            origin = "stored"
        elif name in of_encoder:
            value, origin = of_encoder[name], "tokenizer"
        own = [
            (values[name], "stored", scope) for scope, values in scoped.items() if name in values and name not in given
        ]
        rows += [
            {"name": name, "value": v, "origin": o, "scope": s} for v, o, s in own or [(value, origin, EVERYWHERE)]
        ]
    return rows


def reset_settings(spark: SparkSession, options: RunOptions, keys: Sequence[str], source: str | None = None) -> None:
    """Forget these settings or whole sections. With `source`, forget only those of that source's inputs."""
    names = [key.lower().replace("-", "_") for key in keys]
    for name in names:
        if not any(is_under(known, [name]) for known in setting_fields()):
            raise unknown_setting(name)
    warehouse = Warehouse(spark, options.warehouse)
    if not warehouse.format_version():
        warehouse.require(ITEMS)
    registry = Registry.read(warehouse)
    of_active = {scope_of(active): settings_of(registry, active)} if (active := registry.active()) else {}
    described = {"reset": " ".join(names), "source": source}
    with as_command(warehouse, options, "settings", described), changing_state(warehouse) as state:
        state.settings.scopes |= of_active
        before = state.settings.model_copy(deep=True)
        scopes = [scope for scope in before.scopes if source is None or scope.endswith(f"/{source}")]
        state.settings.forget(
            names, [scope for scope in scopes if scope in of_active or not scope.startswith(scope_of(""))]
        )
    if not state.settings.changes_since(before):
        log.info(f"settings: nothing was stored under {', '.join(names)}.")
