"""`export KIND` writes the folders that trainers and `search` read without Spark, and returns each part's rows."""

from pkgutil import resolve_name

from jobs.training_sets.ads import export_ad_index
from jobs.training_sets.semantic_ids import export_retriever_set, export_tokenizer_set
from sidmill.kinds import model_kinds
from sidmill.training.folders import AD_INDEX

__all__ = ["EXPORTS", "export_retriever_set", "export_tokenizer_set"]

EXPORTS = {name: resolve_name(kind.export) for name, kind in model_kinds().items()} | {AD_INDEX: export_ad_index}
