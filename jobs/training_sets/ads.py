"""`export ad-labeler`, `export gdr` and `export ad-index`."""

from os import PathLike

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from jobs.ads.published import PublishedHour
from jobs.core.options import RunOptions
from jobs.core.warehouse import Warehouse
from jobs.training_sets.folder import NewFolder, new_folder, provenance, tables_of_last_run
from jobs.training_tables.ads import ad_events, ad_tables
from jobs.training_tables.labels import is_choice
from schemas.ad_training import TRAIN_AD_SFT, TRAIN_DPO, TRAIN_GDR
from schemas.inputs import EVENTS, USERS
from sidmill.kinds.ad_labeler import AD_LABELER
from sidmill.kinds.gdr import GDR
from sidmill.training.folders import AD_INDEX, SPLITS


def export_ad_index(spark: SparkSession, options: RunOptions, to: str | PathLike[str]) -> dict[str, int]:
    """Export the latest hour, or the one of `--at`, for a model that is already trained."""
    warehouse = Warehouse(spark, options.warehouse)
    hour = PublishedHour.at(warehouse, options.given_at)
    with new_folder(warehouse.files, str(to), AD_INDEX) as folder:
        folder.manifest = dict(**_add_index(folder, hour))
    return folder.rows


def export_ad_labeler_set(spark: SparkSession, options: RunOptions, to: str | PathLike[str]) -> dict[str, int]:
    warehouse = Warehouse(spark, options.warehouse)
    tables, run = tables_of_last_run(warehouse, options, ad_tables, TRAIN_AD_SFT)
    with new_folder(warehouse.files, str(to), AD_LABELER.data) as folder:
        rows = tables[TRAIN_AD_SFT].select("prompt", "completion", "weight", "content_hash", "split")
        folder.add_splits("ad_sft", rows, ["content_hash", "completion"])
        folder.manifest = dict(**provenance(run))
    return folder.rows


def export_gdr_set(spark: SparkSession, options: RunOptions, to: str | PathLike[str]) -> dict[str, int]:
    """With no log, the export holds the index alone, from whose titles a model can still learn."""
    warehouse = Warehouse(spark, options.warehouse)
    tables, run = tables_of_last_run(warehouse, options, ad_tables, TRAIN_AD_SFT)
    gdr, hour = tables[TRAIN_GDR], PublishedHour.at(warehouse, options.given_at)
    with new_folder(warehouse.files, str(to), GDR.data) as folder:
        folder.add_splits("gdr", gdr, ["query"])
        for split in SPLITS:
            pairs = tables[TRAIN_DPO].where(F.col("split") == split).select("prompt", "chosen", "rejected")
            folder.add("dpo", split, pairs, pairs.columns)
        clicks = ad_events(warehouse.read(EVENTS), run.at).where(is_choice()).select("query", "user_id", "ad_id")
        held_out = clicks.distinct().join(gdr.where(F.col("split") != "train").select("query", "split"), "query")
        requests = held_out.join(warehouse.read(USERS), "user_id", "left").select(
            "split", "query", "attributes", "ad_id"
        )
        folder.add("requests", "requests", requests, ["query", "ad_id"])
        folder.manifest = dict(
            **_add_index(folder, hour),
            max_prompt_chars=run.settings.training.max_prompt_chars,
            **provenance(run),
        )
    return folder.rows


def _add_index(folder: NewFolder, hour: PublishedHour) -> dict[str, str]:
    folder.add("index", "postings", hour.postings(), ["ad_id", "intent", "abstract"])
    return {name: hour.row[name].isoformat() for name in ("hour", "as_of")}
