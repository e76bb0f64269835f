"""`export KIND`: the folders that trainers and `search` read without Spark. Each export gives its parts' rows."""

from jobs.training_sets.ads import export_ad_index, export_ad_labeler_set, export_gdr_set
from jobs.training_sets.onepiece import export_onepiece_set
from jobs.training_sets.semantic_ids import export_retriever_set, export_tokenizer_set

EXPORTS = {
    "tokenizer": export_tokenizer_set,
    "retriever": export_retriever_set,
    "ad-labeler": export_ad_labeler_set,
    "gdr": export_gdr_set,
    "ad-index": export_ad_index,
    "onepiece": export_onepiece_set,
}
