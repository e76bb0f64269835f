"""One declaration for each table."""

from schemas.ad_index import AD_INDEX_TABLES
from schemas.ad_training import AD_TRAINING_TABLES
from schemas.clusters import CLUSTER_TABLES
from schemas.inputs import ADS, EVENTS, ITEMS, QUERY_LABELS, REJECTED_ROWS, USERS
from schemas.logs import QUALITY_RESULTS, RUNS
from schemas.onepiece import ONEPIECE_TABLES
from schemas.semantic_ids import ITEM_EMBEDDINGS, ITEM_SIDS, RETIRED_TOKENIZERS, SID_DIAGNOSTICS, TOKENIZERS
from schemas.training import TRAIN_PRODUCT2CODE, TRAIN_QUERY2CODE, TRAIN_TOKENIZER

TABLES = {
    table.name: table
    for table in (
        ITEMS,
        ADS,
        EVENTS,
        QUERY_LABELS,
        USERS,
        REJECTED_ROWS,
        *CLUSTER_TABLES,
        ITEM_EMBEDDINGS,
        TOKENIZERS,
        RETIRED_TOKENIZERS,
        ITEM_SIDS,
        SID_DIAGNOSTICS,
        *AD_INDEX_TABLES,
        TRAIN_TOKENIZER,
        TRAIN_PRODUCT2CODE,
        TRAIN_QUERY2CODE,
        *AD_TRAINING_TABLES,
        *ONEPIECE_TABLES,
        QUALITY_RESULTS,
        RUNS,
    )
}
