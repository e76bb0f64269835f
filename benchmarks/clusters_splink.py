"""Splink on DuckDB, as the peer that the clusters benchmark prints. It needs `pip install splink`."""

import logging
import re
from collections import Counter

import pandas as pd
import pyarrow as pa

from benchmarks.clusters_data import pairwise_score

THRESHOLDS = (0.01, 0.2, 0.5, 0.9, 0.99, 0.999, 0.9999, 0.99999, 0.999999, 0.99999999)
_JACCARD = "len(list_intersect(words_l, words_r)) / len(list_distinct(list_concat(words_l, words_r)))"


def splink_scores(items: pd.DataFrame) -> dict[str, tuple[float, float, float]]:
    """Return precision, recall and F1 of Splink, trained without labels, at the threshold with the best F1."""
    import duckdb
    import splink

    database = splink.DuckDBAPI(duckdb.connect(config={"autoinstall_known_extensions": False}))
    records, sellers = _records(items), sorted(set(items["seller_id"].dropna()))
    one_to_one = len(sellers) == 2
    by_rare_word = splink.block_on("rare", arrays_to_explode=["rare"])
    settings = splink.SettingsCreator(
        link_type="link_and_dedupe" if one_to_one else "dedupe_only",
        unique_id_column_name="item_id",
        comparisons=title_comparisons(_JACCARD),
        blocking_rules_to_generate_predictions=[by_rare_word],
    )
    parts = {name: records[items["seller_id"] == name] for name in sellers} if one_to_one else {"offers": records}
    tables = [
        database.register(pa.Table.from_pandas(part, preserve_index=False), dataset_display_name=name)
        for name, part in parts.items()
    ]
    linker = splink.Linker(tables, settings, log_level=logging.ERROR)
    linker.training.estimate_probability_two_random_records_match([splink.block_on("rare[1]", "rare[2]")], recall=0.5)
    linker.training.estimate_u_using_random_sampling(max_pairs=5e6, seed=1)
    for column in ("rare[1]", "codes[1]"):
        linker.training.estimate_parameters_using_expectation_maximisation(splink.block_on(column))
    predictions = linker.inference.predict(threshold_match_probability=THRESHOLDS[0])

    products = dict(zip(items["item_id"], items["product_id"], strict=True))

    def best(cluster) -> tuple[float, float, float]:
        found = (
            cluster(threshold).as_pandas_dataframe().set_index("item_id")["cluster_id"] for threshold in THRESHOLDS
        )
        return max((pairwise_score(each.to_dict(), products) for each in found), key=lambda score: score[2])

    clustering = linker.clustering
    scores = {"Splink": best(lambda at: clustering.cluster_pairwise_predictions_at_threshold(predictions, at))}
    if one_to_one:
        scores["Splink, one-to-one"] = best(
            lambda at: clustering.cluster_using_single_best_links(predictions, sellers, at)
        )
    return scores


def title_comparisons(jaccard_sql: str) -> list[object]:
    """Return Splink's comparisons: the overlap of `words`, and the numbers of shared `codes` and `rare` words."""
    import splink.comparison_library as comparisons

    levels = [{"sql_condition": f"{jaccard_sql} >= {share}"} for share in (0.8, 0.65, 0.5, 0.35, 0.2)]
    return [
        comparisons.CustomComparison([*levels, {"sql_condition": "ELSE"}], output_column_name="words"),
        comparisons.ArrayIntersectAtSizes("codes", [2, 1]),
        comparisons.ArrayIntersectAtSizes("rare", [3, 2, 1]),
    ]


def _records(items: pd.DataFrame) -> pd.DataFrame:
    """Return each title's words, its four rarest words that another title has too, and its model numbers."""
    words = [sorted(set(re.findall(r"\w+", re.sub(r"[-/.]", "", title.lower())))) or [""] for title in items["title"]]
    counts = Counter(word for title in words for word in title)
    by_rarity = [sorted((word for word in title if counts[word] > 1), key=counts.__getitem__) for title in words]
    codes = [[word for word in title if len(word) > 3 and re.search(r"\d", word)] or None for title in by_rarity]
    rare = [title[:4] or None for title in by_rarity]
    return pd.DataFrame({"item_id": items["item_id"], "words": words, "codes": codes, "rare": rare})
