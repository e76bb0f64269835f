"""Labels Home Depot's products as ads, and compares ways to retrieve them under one model and budget.

    python -m benchmarks.ads DATA/homedepot --work ads-homedepot

The judgments are real. Bids, targeting, users, and the log with its spend are simulated from them. The ads are the
relevant products of test queries, and a fifth of them arrive after the models were trained.
"""

import argparse
import json
import logging
import random
import shutil
import time
import zlib
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from conf.loading import load_settings
from jobs.ads.index import ad_index
from jobs.ads.intents import intents
from jobs.core.options import RunOptions
from jobs.core.session import QUICK_START, start_spark
from jobs.export import current_rows
from jobs.ingest import ingest
from jobs.training_sets.ads import export_gdr_set
from jobs.training_tables import training_tables
from sidmill.ads.keys import key_text
from sidmill.ads.train import train_gdr
from sidmill.encoder import Encoder, EncoderSpec
from sidmill.evaluation.ads import HeldOutRequests, score_ads
from sidmill.hub import pin
from sidmill.prompts import key_prompt, split_of
from sidmill.simulator.ads import random_targeting
from sidmill.simulator.shoppers import ATTRIBUTES
from sidmill.tokenizers import Tokenizer
from sidmill.tokenizers.rq_kmeans import train as train_rq_kmeans
from sidmill.training.folders import list_files

START = datetime(2026, 3, 1, tzinfo=UTC)
GENERATION_ONLY = ["gdr.discrimination_weight=0", "gdr.dpo_weight=0"]
SID_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def simulate_inputs(data: Path, size: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return simulated ads, events and users. Each query has one user, who clicks the products judged 2 or more."""
    judged = pd.read_csv(data / "DERIVED_queries.csv.gz", dtype={"item_id": str}, keep_default_na=False)
    judged["split"] = judged["query"].map(lambda query: split_of(query, 0.1, 0.1))
    wanted = judged[(judged.split == "test") & (judged.relevance >= 2)]
    ids = wanted.sort_values(
        "query", key=lambda texts: texts.map(lambda text: zlib.crc32(text[::-1].encode())), kind="stable"
    ).item_id
    offers = pd.read_csv(data / "DERIVED_offers.csv.gz", dtype=str)
    ads = offers[offers.item_id.isin(ids.unique()[:size])][["item_id", "title"]].rename(columns={"item_id": "ad_id"})

    rng = random.Random(0)
    ads["bid"] = [round(rng.lognormvariate(-0.7, 0.5), 2) for _ in ads.index]
    ads["targeting"] = [json.dumps(random_targeting(rng)) for _ in ads.index]
    ads["is_added"] = [rng.random() < 0.2 for _ in ads.index]
    events = judged.rename(columns={"item_id": "ad_id"}).merge(ads[["ad_id", "bid", "is_added"]])
    events["event_type"] = np.where(events.relevance >= 2, "click", "impression")
    events["spend"] = events.bid.where(events.event_type == "click")
    events = events.assign(user_id=events["query"], event_time=(START - timedelta(1)).isoformat())
    users = [{"user_id": user} | {k: rng.choice(v) for k, v in ATTRIBUTES.items()} for user in events.user_id.unique()]
    return ads, events, pd.DataFrame(users)


def build_index(arguments: argparse.Namespace, ads: pd.DataFrame, events: pd.DataFrame, users: pd.DataFrame) -> None:
    """Index three hours: one without the added ads, one with them, and one with 1% of the titles changed."""
    work, spark = arguments.work, start_spark(QUICK_START)
    work.mkdir(parents=True, exist_ok=True)
    events.to_csv(work / "events.csv")
    users.to_csv(work / "users.csv", index=False)
    edited = ads.assign(title=ads.title.where(np.arange(len(ads)) % 100 > 0, "New " + ads.title))
    for hour, (snapshot, export) in enumerate([(ads[~ads.is_added], "first"), (ads, "later"), (edited, None)]):
        options = RunOptions(work / "warehouse", START + timedelta(hours=hour), load_settings(None, arguments.set))
        snapshot.to_csv(work / "ads.csv", index=False)
        logs = {} if hour else {"events": work / "events.csv", "users": work / "users.csv"}
        ingest(spark, options, ads=work / "ads.csv", **logs)
        for job in (ad_index,) if hour else (intents, ad_index):
            started = time.monotonic()
            print(f"hour {hour}, {job.__name__}: {job(spark, options).counts} in {time.monotonic() - started:.0f} s")
        if export:
            training_tables(spark, options)
            export_gdr_set(spark, options, work / export)

    labels = current_rows(spark, options, "ad_labels").toPandas().merge(edited[["ad_id", "title"]])
    vocabulary = current_rows(spark, options, "intent_vocabulary").toPandas().intent
    spans = [abstract in title for abstract, title in zip(labels.abstract, labels.title, strict=True)]
    print(f"intents in the vocabulary: {labels.intent.isin(vocabulary).mean():.1%}")
    print(f"abstracts in their title: {np.mean(spans):.1%}")
    labels[["ad_id", "title", "intent", "abstract", "score"]].to_csv(work / "labels.csv", index=False)
    spark.stop()


def write_sid_exports(work: Path, ads: pd.DataFrame, events: pd.DataFrame) -> None:
    """Copy the exports, with each ad's SID as its only key. Each code is a made-up word, and so one token."""
    settings = load_settings(None, ["tokenizer.kind=rq-kmeans", "tokenizer.levels=3"]).tokenizer
    model, revision = pin(SID_ENCODER)
    spec = EncoderSpec(model=model, revision=revision, columns=("title",), max_tokens=64)
    ads = ads.sort_values(["is_added", "ad_id"])
    vectors = Encoder(spec).encode_items(ads.title.tolist())
    weights = train_rq_kmeans(vectors[~ads.is_added], levels=settings.levels, codewords=settings.codewords, seed=0)
    codes = pd.DataFrame(Tokenizer.trained(settings, spec, weights, len(ads)).quantize(vectors)[0])
    codes["collision"] = codes.groupby(list(codes.columns)).cumcount()
    spelled = [
        [
            "q" + ascii_lowercase[level] + "".join(ascii_lowercase[d] for d in divmod(code, 26))
            for level, code in enumerate(row)
        ]
        for row in codes.to_numpy().tolist()
    ]
    keys = {ad: (words[0], " ".join(words[1:])) for ad, words in zip(ads.ad_id, spelled, strict=True)}

    for name in ("first", "later"):
        folder = work / f"{name}-sids"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(work / name, folder, ignore=shutil.ignore_patterns("postings-*", "gdr-*"))
        postings = pq.read_table(work / name / "index")
        by_ad = {
            row["ad_id"]: row | dict(zip(("intent", "abstract"), keys[row["ad_id"]], strict=True))
            for row in postings.to_pylist()
        }
        pq.write_table(
            pa.Table.from_pylist(list(by_ad.values()), postings.schema), folder / "index" / "postings-0.parquet"
        )
    clicks = events[(events.split == "train") & (events.event_type == "click") & ~events.is_added]
    rows = [
        {"prompt": key_prompt(query, 256), "keys": [key_text(*keys[ad]) for ad in ids]}
        | dict.fromkeys(["labels", "generation_mask"], [1] * len(ids))
        for query, ids in clicks.groupby("query").ad_id
    ]
    pq.write_table(pa.Table.from_pylist(rows), work / "first-sids" / "train" / "gdr-0.parquet")
    for name in ("first", "later"):
        list_files(work / f"{name}-sids")


def print_row(name: str, held_out: HeldOutRequests, rankings: list[list[str]], added: set[str]) -> None:
    """Print one system's metrics as a table row.

    HR@50 is given apart for the ads that training saw and for the added ones, with a 95% bootstrap interval.
    """
    cells = []
    for is_added in (False, True):
        wanted = ({ad for ad in request.relevant if (ad in added) == is_added} for request in held_out.requests)
        ratios = np.array(
            [score_ads(ranked, ads)["hr@50"] for ranked, ads in zip(rankings, wanted, strict=True) if ads]
        )
        means = np.random.default_rng(0).choice(ratios, (2_000, len(ratios))).mean(1)
        cells.append("{:.3f} ({:.3f}–{:.3f})".format(ratios.mean(), *np.quantile(means, [0.025, 0.975])))
    scores = held_out.summarise(rankings)
    cells += [f"{scores[metric]:.3f}" for metric in ("hr@10", "hr@100", "map", "acr", "ads_retrieved")]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--ads", type=int, default=5_000)
    parser.add_argument("--steps", type=int, default=1_000, help="every model's budget")
    parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE")
    arguments = parser.parse_args()
    logging.getLogger("sidmill").addHandler(logging.StreamHandler())
    logging.getLogger("sidmill").setLevel(logging.INFO)

    work = arguments.work
    ads, events, users = simulate_inputs(arguments.data, arguments.ads)
    if not (work / "labels.csv").exists():
        build_index(arguments, ads, events, users)
    torch.set_num_threads(1)
    write_sid_exports(work, ads, events)
    held_out, added = HeldOutRequests.read(work / "later"), set(ads[ads.is_added].ad_id)
    print(f"{len(held_out.requests):,} requests; bids, targeting and spend are simulated\n")
    print("| | HR@50, seen | HR@50, added | HR@10 | HR@100 | MAP | ACR | Ads retrieved |\n|" + " --- |" * 8)
    print_row("BM25", held_out, held_out.rank_with_bm25(), added)
    for name, suffix, overrides in (
        ("SIDs", "-sids", GENERATION_ONLY),
        ("Text keys", "", GENERATION_ONLY),
        ("GDR", "", []),
    ):
        settings = load_settings(None, [*arguments.set, *overrides, f"gdr.steps={arguments.steps}"])
        shutil.rmtree(model := work / "models" / name, ignore_errors=True)
        train_gdr(work / f"first{suffix}", model, settings.gdr)
        on_keys = replace(held_out, export=replace(held_out.export, path=work / f"later{suffix}"))
        print_row(name, held_out, on_keys.rank_with_model(model), added)
    print_row("GDR, filtered afterwards", held_out, held_out.rank_with_model(model, prunes=False), added)


if __name__ == "__main__":
    main()
