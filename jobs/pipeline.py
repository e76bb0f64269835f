"""The `run` command: `ingest`, then every job that has its inputs."""

from typing import Any

from pyspark.sql import SparkSession

from jobs.ads.backend import labeler_spec
from jobs.ads.history import running_ads
from jobs.ads.index import ad_index
from jobs.ads.intents import has_own_list, intents
from jobs.clusters import clusters
from jobs.core.job import Outcome
from jobs.core.options import RunOptions
from jobs.core.progress import log
from jobs.core.warehouse import Warehouse
from jobs.diagnostics import diagnostics
from jobs.embed import chosen_encoder, embed
from jobs.ingest import ingest
from jobs.registry import Registry
from jobs.sids import sids
from jobs.tokenizer import tokenizer
from jobs.training_tables import FAMILIES, training_tables
from schemas.ad_index import INTENT_VOCABULARY
from schemas.inputs import ADS, EVENTS, ITEMS

FILES = ("catalog", "changes", "queries", "ads", "events", "users")
CATALOG_JOBS = {"clusters": clusters, "embed": embed, "tokenizer": tokenizer, "sids": sids, "diagnostics": diagnostics}


def run(spark: SparkSession, options: RunOptions, **files: Any) -> dict[str, Outcome]:
    """Outcomes by job, and for `ingest` by table. `files` are its arguments; with no file, it is left out."""
    warehouse = Warehouse(spark, options.warehouse)
    given = {name for name in FILES if files.get(name) is not None}
    has_items = bool(given & {"catalog", "changes"} or warehouse.version(ITEMS))
    has_ads = bool("ads" in given or warehouse.version(ADS))
    if not (has_ads or "events" in given or warehouse.version(EVENTS) or has_items):
        warehouse.require(ITEMS)
    # A mistyped model should stop the run before it has changed anything.
    if has_items or has_ads:
        chosen_encoder(options.settings.embed, Registry.read(warehouse))
    if has_ads:
        labeler_spec(options.settings.labeler)

    outcomes = ingest(spark, options, **files) if given else {}
    if has_items:
        outcomes |= {name: job(spark, options) for name, job in CATALOG_JOBS.items()}
    if has_ads:
        # With every ad over, there is nothing to write intents for, but an older index must still be emptied.
        if not (has_own_list(warehouse) or running_ads(warehouse.read(ADS), options.at).isEmpty()):
            outcomes["intents"] = intents(spark, options)
        if warehouse.version(INTENT_VOCABULARY):
            outcomes["ad-index"] = ad_index(spark, options)
        else:
            log.warning("Warning: no ad runs at %s or later, so there is no ad index.", options.at.isoformat())
    if any(warehouse.version(table) for table in FAMILIES):
        outcomes["training-tables"] = training_tables(spark, options)
    return outcomes
