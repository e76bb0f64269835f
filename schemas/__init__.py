"""One declaration for each table."""

from schemas.clusters import CLUSTER_TABLES
from schemas.inputs import ITEMS, QUERY_LABELS, REJECTED_ROWS
from schemas.logs import QUALITY_RESULTS, RUNS
from schemas.semantic_ids import ITEM_EMBEDDINGS, ITEM_SIDS, SID_DIAGNOSTICS, TOKENIZERS
from schemas.training import TRAIN_PRODUCT2CODE, TRAIN_QUERY2CODE, TRAIN_TOKENIZER

TABLES = {
    table.name: table
    for table in (
        ITEMS,
        QUERY_LABELS,
        REJECTED_ROWS,
        *CLUSTER_TABLES,
        ITEM_EMBEDDINGS,
        TOKENIZERS,
        ITEM_SIDS,
        SID_DIAGNOSTICS,
        TRAIN_TOKENIZER,
        TRAIN_PRODUCT2CODE,
        TRAIN_QUERY2CODE,
        QUALITY_RESULTS,
        RUNS,
    )
}
