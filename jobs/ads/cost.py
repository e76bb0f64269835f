"""`ad-index --dry-run`: what an hour would ask of the model."""

from collections.abc import Iterator
from functools import partial

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from jobs.ads.backend import labeler_in_force
from jobs.ads.history import TEXT_COLUMNS, distinct_texts, labels_in_use, live_ads, vocabulary_at
from jobs.core.memory import settings_in_force
from jobs.core.options import RunOptions
from jobs.core.results import Line, Result
from jobs.core.shipping import shipped_labeler
from jobs.core.warehouse import Warehouse
from schemas.ad_index import AD_LABELS, INTENT_VOCABULARY
from schemas.inputs import ADS
from udfs.columns import over_batches
from udfs.label import count_tokens

# An endpoint's tokenizer is not known. English has about four bytes to a token, and Chinese three.
BYTES_PER_TOKEN = 4
TOKENS_PER_INTENT = 5


class HourCost(Result):
    live_ads: int
    ads_to_label: int
    texts_to_label: int
    input_tokens: int
    output_tokens: int
    model: str

    def lines(self, is_unchanged: bool) -> Iterator[Line]:
        yield "Ad index", f"{self.ads_to_label:,} of {self.live_ads:,} live ads need labels. Nothing was written."
        tokens = f"about {self.input_tokens:,} tokens in and {self.output_tokens:,} out"
        yield "", f"{self.model} would read {self.texts_to_label:,} texts: {tokens}."


def hour_cost(spark: SparkSession, options: RunOptions, *, relabel_all: bool = False) -> HourCost:
    """Write nothing, and call no model. Output tokens, and an endpoint's input tokens, are estimates."""
    warehouse = Warehouse(spark, options.warehouse)
    settings = settings_in_force(warehouse, options).labeler
    live = live_ads(warehouse.read_version(ADS, warehouse.require(ADS)), options.at)
    spec = labeler_in_force(warehouse, options)
    version, vocabulary = vocabulary_at(warehouse.read(INTENT_VOCABULARY), options.at)
    only_version = version if relabel_all else None
    labels = labels_in_use(
        warehouse.read(AD_LABELS), vocabulary, labeler=spec.id, at=options.at, only_version=only_version
    )
    stale = live.join(labels.where("is_current"), "content_hash", "left_anti")

    if spec.choice_prompt:
        choices = min(settings.shortlist, vocabulary.count() or settings.shortlist)
        text = F.left(F.concat_ws(" - ", *TEXT_COLUMNS), F.lit(spec.max_ad_chars))
        # The choices are in the prompt and again in the schema.
        tokens = (F.octet_length(text) + len(spec.choice_prompt)) / BYTES_PER_TOKEN + 2 * TOKENS_PER_INTENT * choices
    else:
        tokens = over_batches(partial(count_tokens, spec, shipped_labeler(spark, spec)), "bigint")(*TEXT_COLUMNS)
    texts, input_tokens = distinct_texts(stale).agg(F.count("*"), F.sum(tokens)).collect()[0]
    return HourCost(
        live_ads=live.count(),
        ads_to_label=stale.count(),
        texts_to_label=texts,
        input_tokens=round(input_tokens or 0),
        output_tokens=texts * TOKENS_PER_INTENT * (spec.intents_per_ad + 1),
        model=spec.model,
    )
