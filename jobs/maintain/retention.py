"""What `maintain` removes. Each rule decides while it holds the lock of the job that would need the rows."""

import json
from collections.abc import Mapping, Sequence, Set
from datetime import datetime, timedelta
from functools import reduce
from itertools import pairwise
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from conf.maintain import MaintainSettings
from jobs.ads.history import last_hour, with_content_hash
from jobs.core.changes import Insert, expire
from jobs.core.frames import from_rows
from jobs.core.history import last_good_run
from jobs.core.run import Run
from jobs.embed import recipe_name, with_content
from jobs.files.writer import UNFINISHED_PREFIX
from jobs.registry import Registry, folder_of
from schemas.ad_index import AD_INDEX_HOURS, AD_LABELS, INT_ABS_INDEX, INTENT_PROPOSALS, UNLABELLED_ADS
from schemas.inputs import ADS, ITEMS
from schemas.semantic_ids import ITEM_EMBEDDINGS, ITEM_SIDS, RETIRED_TOKENIZERS, TOKENIZERS
from sidmill.training.folders import MANIFEST

EXPORTS_FOLDER = "exports"

# Rows removed, by table.
Removed = dict[str, int]


def due_versions(rows: Sequence[Mapping[str, Any]], at: datetime, settings: MaintainSettings) -> set[str]:
    """From the rows of `tokenizers`, oldest first: the versions that have been out of use for long enough."""
    promotions = [row for row in rows if row["promoted"]]
    kept = {row["tokenizer_version"] for row in (*promotions[-2:], *rows[-1:])}
    for reigns, days in ((promotions, settings.promoted_days), (rows, settings.candidate_days)):
        kept |= {row["tokenizer_version"] for row, after in pairwise(reigns) if after["at"] + timedelta(days) > at}
    return {row["tokenizer_version"] for row in rows} - kept


def retire_tokenizers(run: Run) -> tuple[set[str], Removed]:
    """All retired versions. Each is barred from promotion before its first SID goes."""
    warehouse = run.warehouse
    with warehouse.locked([TOKENIZERS]):
        registry = Registry.read(warehouse)
        retired = registry.retired()
        if due := due_versions(registry.rows, run.at, run.settings.maintain) - retired:
            rows = [{"tokenizer_version": version, "retired_at": run.at} for version in sorted(due)]
            run.publish(Insert(RETIRED_TOKENIZERS, from_rows(run.spark, RETIRED_TOKENIZERS, rows)))
    if not (retired := retired | due):
        return retired, {}
    with warehouse.locked([ITEM_SIDS]):
        removed = expire(warehouse, ITEM_SIDS, F.col("tokenizer_version").isin(sorted(retired)))
        for version in retired:
            warehouse.files.delete(warehouse.path(folder_of(version)))
    return retired, {ITEM_SIDS.name: removed}


def expire_hours(run: Run) -> Removed:
    warehouse = run.warehouse
    # The list of hours comes first, so that it never names one whose index is gone.
    tables = [AD_INDEX_HOURS, INT_ABS_INDEX, UNLABELLED_ADS]
    with warehouse.locked(tables):
        newest = warehouse.version(AD_INDEX_HOURS) and last_hour(warehouse.read(AD_INDEX_HOURS), None)
        if not newest:
            return {}
        is_old = F.col("hour") < F.lit(min(newest["hour"], run.at - timedelta(run.settings.maintain.hour_days)))
        return {table.name: expire(warehouse, table, is_old) for table in tables}


def expire_labels(run: Run) -> Removed:
    warehouse, removed = run.warehouse, {}
    since = F.lit(run.at - timedelta(run.settings.maintain.label_days))
    for table in filter(warehouse.version, (AD_LABELS, INTENT_PROPOSALS)):
        with warehouse.locked([table]):
            recent = with_content_hash(warehouse.read(ADS).where(F.isnull("valid_to") | (F.col("valid_to") > since)))
            unused = warehouse.read(table).select("content_hash").distinct().join(recent, "content_hash", "left_anti")
            removed[table.name] = expire(warehouse, table, unused)
    return removed


def expire_embeddings(run: Run, retired: Set[str]) -> Removed:
    """Of the tokenizers' encoders, the vectors that no live item needs under a version that can be promoted."""
    warehouse = run.warehouse
    with warehouse.locked([ITEM_EMBEDDINGS]):
        registry = Registry.read(warehouse)
        encoders = [registry.load(version).encoder for version in registry.versions if version not in retired]
        recipes = {recipe_name(encoder): encoder for encoder in encoders}
        last = last_good_run(warehouse, "embed", "")
        # Vectors for other settings than any tokenizer's await one that is still to be trained.
        if not (recipes and last and recipes.keys() >= set(json.loads(last["settings"])["encoders"])):
            return {}
        needed = (
            with_content(warehouse.read(ITEMS), encoder).select(F.lit(encoder.id).alias("model"), "content_hash")
            for encoder in recipes.values()
        )
        key = list(ITEM_EMBEDDINGS.key)
        known = warehouse.read(ITEM_EMBEDDINGS).where(F.col("model").isin([row["encoder"] for row in registry.rows]))
        unused = known.select(*key).join(reduce(DataFrame.union, needed), key, "left_anti")
        return {ITEM_EMBEDDINGS.name: expire(warehouse, ITEM_EMBEDDINGS, run.keep(unused))}


def expire_exports(run: Run) -> int:
    """Exports, and what a killed one left, by the time of their newest file."""
    files, folder = run.warehouse.files, run.warehouse.path(EXPORTS_FOLDER)
    cutoff_ms = 1000 * (run.at - timedelta(run.settings.maintain.export_days)).timestamp()
    removed = 0
    for kind in files.children(folder) if files.exists(folder) else []:
        entries = files.children(kind.path)
        whole = [entry for entry in entries if entry.is_folder and files.exists(f"{entry.path}/{MANIFEST}")]
        unfinished = [entry for entry in entries if entry.name.startswith(UNFINISHED_PREFIX)]
        for entry in {*[entry for entry in whole if entry not in unfinished][:-1], *unfinished}:
            if max((file.modified_ms for file in files.walk(entry)), default=cutoff_ms) < cutoff_ms:
                files.delete(entry.path)
                removed += 1
    return removed
