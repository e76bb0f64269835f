"""`export tokenizer` and `export retriever`."""

import json
from dataclasses import asdict, dataclass
from os import PathLike

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from jobs.core.options import RunOptions
from jobs.core.state import LastRun
from jobs.core.warehouse import Warehouse
from jobs.embed import encoders_in_force, require_vectors, with_own_vectors
from jobs.registry import Registry
from jobs.sids import live_sids
from jobs.training_sets.folder import NewFolder, new_folder, pinned_after, provenance
from jobs.training_tables.semantic_ids import sid_tables
from jobs.training_tables.tokenizer import clustered_items, query_vectors, with_vectors
from schemas.clusters import PRODUCT_CLUSTERS
from schemas.inputs import ITEM_VECTORS, ITEMS
from schemas.semantic_ids import ITEM_EMBEDDINGS, ITEM_SIDS
from schemas.table import Table
from schemas.training import TRAIN_PRODUCT2CODE, TRAIN_QUERY2CODE, TRAIN_TOKENIZER
from sidmill.encoder import Encoders, EncoderSpec
from sidmill.errors import NotReadyError
from sidmill.kinds.retriever import RETRIEVER
from sidmill.kinds.tokenizer import TOKENIZER
from sidmill.search.filters import FILTER_COLUMNS
from sidmill.training.folders import SPLITS

EXAMPLE_COLUMNS = ["prompt", "completion", "item_id", "query", "segment", "weight"]


def export_tokenizer_set(spark: SparkSession, options: RunOptions, to: str | PathLike[str]) -> dict[str, int]:
    """The encoders are those of the settings. A catalog encoder is yet to be trained, so it has no vectors."""
    built = _Built.open(spark, options, TRAIN_TOKENIZER)
    encoders = encoders_in_force(built.warehouse, options)
    rows, items = built.read(TRAIN_TOKENIZER), built.items_with_vectors(encoders.main, encoders.pretrained)
    if built.warehouse.version(ITEM_VECTORS):
        items = with_own_vectors(items, built.warehouse.read(ITEM_VECTORS))
    with new_folder(built.warehouse.files, str(to), TOKENIZER.data) as folder:
        folder.add_splits("rows", rows, ["query", "item_id"])
        folder.add("items", "items", items, ["item_id"])
        queries = query_vectors(rows.where(F.col("split") == "train"), encoders.pretrained, options.settings.embed)
        folder.add("queries", "queries", queries, None)
        folder.manifest = _described(encoders, folder) | provenance(built.run)
    return folder.rows


def export_retriever_set(spark: SparkSession, options: RunOptions, to: str | PathLike[str]) -> dict[str, int]:
    built = _Built.open(spark, options, TRAIN_PRODUCT2CODE)
    registry = Registry.read(built.warehouse)
    version = registry.in_use[0]
    tokenizer = registry.load(version)
    no_text = F.lit(None).cast("string")
    products = built.read(TRAIN_PRODUCT2CODE).withColumns({"query": no_text, "segment": no_text, "weight": F.lit(1.0)})
    queries = built.read(TRAIN_QUERY2CODE)
    sids = live_sids(built.read(ITEM_SIDS), version).select("item_id", "sid", "codes", "collision_code")
    facts = built.read(ITEMS).select("item_id", "title", "available", *FILTER_COLUMNS)
    clustered = clustered_items(built.read(ITEMS), built.read(PRODUCT_CLUSTERS), tokenizer.encoder)
    clusters = clustered.select("item_id", "cluster_id")

    with new_folder(built.warehouse.files, str(to), RETRIEVER.data) as folder:
        folder.add("train", "product2code", products.select(*EXAMPLE_COLUMNS), ["item_id"])
        for split in SPLITS:
            folder.add(
                split,
                "query2code",
                queries.where(F.col("split") == split).select(*EXAMPLE_COLUMNS),
                ["query", "item_id"],
            )
        folder.add("sids", "sids", sids.join(facts, "item_id").join(clusters, "item_id"), ["item_id"])
        # The trainer takes a catalog encoder further, and has no use for its old vectors.
        items = built.items_with_vectors(tokenizer.encoder, tokenizer.encoders.pretrained)
        folder.add("items", "items", items, ["item_id"])
        folder.write("tokens.txt", tokenizer.spelling.token_list())
        columns = {"prompt": "prompt", "query": None, "response": "completion"}
        for_llama_factory = {
            f"sidmill_{split}": {"file_name": split, "columns": columns} for split in SPLITS if folder.rows[split]
        }
        folder.write("dataset_info.json", json.dumps(for_llama_factory, indent=2).encode())
        folder.manifest = dict(
            tokenizer_version=version,
            spelling=asdict(tokenizer.spelling),
            **_described(tokenizer.encoders, folder),
            max_prompt_chars=built.run.settings.training.max_prompt_chars,
            **provenance(built.run),
        )
    return folder.rows


def _described(encoders: Encoders, folder: NewFolder) -> dict[str, object]:
    """Describe the encoders for the manifest. Weights that were trained with a tokenizer go with the export."""
    for spec in encoders:
        if spec.folder:
            folder.upload(spec.subfolder, spec.folder)
    return encoders.to_json()


@dataclass(frozen=True)
class _Built:
    """The training tables, and the tables that they were built from, pinned to agree with each other."""

    warehouse: Warehouse
    options: RunOptions
    tables: dict[Table, DataFrame]
    run: LastRun

    @classmethod
    def open(cls, spark: SparkSession, options: RunOptions, needed: Table) -> "_Built":
        warehouse = Warehouse(spark, options.warehouse)
        warehouse.require(needed)
        # A log that has grown since, or a new candidate tokenizer, leaves the tables in agreement.
        inputs = sid_tables.needs_as_of
        pinned, last = pinned_after(warehouse, sid_tables, [*inputs, *sid_tables.writes, ITEM_EMBEDDINGS])
        if (
            last is None
            or last.result["tokenizer_version"] != Registry.read(warehouse).active()
            or any(pinned[table] != last.inputs.get(table.name) for table in inputs)
        ):
            raise NotReadyError(
                f"The training tables are older than their inputs. Run `{options.command('run')}` first."
            )
        tables = {table: warehouse.read_version(table, version) for table, version in pinned.items()}
        return cls(warehouse, options, tables, last)

    def read(self, table: Table) -> DataFrame:
        return self.tables[table]

    def items_with_vectors(self, reader: EncoderSpec, encoder: EncoderSpec | None) -> DataFrame:
        """Return the items with the text that `reader` reads, and with the vectors of `encoder`."""
        items = clustered_items(self.read(ITEMS), self.read(PRODUCT_CLUSTERS), reader)
        if encoder:
            require_vectors(self.options, items, self.read(ITEM_EMBEDDINGS), encoder)
        return with_vectors(items, self.read(ITEM_EMBEDDINGS), encoder)
