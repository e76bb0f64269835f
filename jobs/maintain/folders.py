"""What `maintain` removes besides rows: tokenizers and exports."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

from conf.maintain import MaintainSettings
from jobs.core.changes import Insert
from jobs.core.frames import from_rows
from jobs.core.run import Run
from jobs.files.writer import UNFINISHED_PREFIX
from jobs.registry import Registry
from schemas.semantic_ids import RETIRED_TOKENIZERS, TOKENIZERS
from sidmill.training.folders import MANIFEST

EXPORTS_FOLDER = "exports"


def due_versions(rows: Sequence[Mapping[str, Any]], at: datetime, settings: MaintainSettings) -> set[str]:
    """Return the versions that have been out of use for long enough, given the rows of `tokenizers`, oldest first."""
    promotions = [row for row in rows if row["promoted"]]
    kept = {row["tokenizer_version"] for row in (*promotions[-2:], *rows[-1:])}
    for periods, days in ((promotions, settings.promoted_days), (rows, settings.candidate_days)):
        kept |= {row["tokenizer_version"] for row, after in pairwise(periods) if after["at"] + timedelta(days) > at}
    return {row["tokenizer_version"] for row in rows} - kept


def retire_tokenizers(run: Run) -> set[str]:
    """Bar the versions that are due from promotion, before their first SID goes. Return all retired versions."""
    with run.warehouse.locked([TOKENIZERS]):
        registry = Registry.read(run.warehouse)
        retired = registry.retired()
        if due := due_versions(registry.rows, run.at, run.settings.maintain) - retired:
            rows = [{"tokenizer_version": version, "retired_at": run.at} for version in sorted(due)]
            run.publish(Insert(RETIRED_TOKENIZERS, from_rows(run.spark, RETIRED_TOKENIZERS, rows)))
    return retired | due


def expire_exports(run: Run) -> int:
    """Remove old exports, and what a killed one left, by the time of their newest file. Return how many."""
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
