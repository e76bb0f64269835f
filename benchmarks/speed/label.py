"""Times `ad-index` on 1,000 of Home Depot's products as ads, against transformers' `generate`."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.speed.timing import Bench, Figures, call, show, sidmill, took
from benchmarks.speed.warehouses import saved, stored, timed_job
from conf.settings import Settings
from jobs.ads.backend import labeler_spec
from sidmill.ads.keys import KeyTokens, title_spans
from sidmill.ads.labeler import Ad, filled

ADS = 1_000
# The peer labels only this many ads. All would take it about an hour, at the same cost for each batch.
PEER_ADS = 40
PEER_BATCH = 8


def measure(bench: Bench) -> None:
    offers = pd.read_csv(bench.data / "homedepot" / "DERIVED_offers.csv.gz", dtype=str).drop_duplicates("title")
    ads = saved(
        bench, "ads", offers.sample(ADS, random_state=0)[["item_id", "title"]].rename(columns={"item_id": "ad_id"})
    )

    def with_vocabulary(path: Path) -> None:
        sidmill("ingest", "--ads", ads, "--warehouse", path)
        sidmill("intents", "--warehouse", path)

    ready = bench.made("ads-unlabelled", with_vocabulary)
    ours = bench.medians("label", lambda: call(timed_job, "jobs.ads.index", "ad_index", bench.fresh("labelled", ready)))
    peer = bench.medians("label-peer", partial(call, label_with_peer, bench.work / "labelled"))
    ratio = (ours["texts_labelled"] / ours["seconds"]) / (peer["ads"] / peer["seconds"])
    method = (
        f"{took(ours)} for {ours['texts_labelled']:,.0f} ads, against {took(peer)} for {peer['ads']:.0f}; "
        f"the peer's intent is our first for {peer['same_first']:.0%} of those, and among ours for {peer['among']:.0%}"
    )
    show("Labelling, times as fast", ratio, method, at_least=3)


def label_with_peer(warehouse: str) -> Figures:
    """Label ads with `generate`, on our model, precision, prompt, beams and allowed keys. Only `generate` is timed."""
    import torch

    from sidmill.ads.local import MAX_TOKENS_PER_WORD, SPARE_BEAMS
    from sidmill.language.models import load_causal_model
    from sidmill.precision import fast_precision

    spec = labeler_spec(Settings().labeler)
    model, tokenizer = load_causal_model(spec.model, fast_precision(), spec.revision)
    tokens, listed = KeyTokens(tokenizer), stored(warehouse, "intent_vocabulary").to_pylist()
    intent_of = {spelling: row["intent"] for row in listed for spelling in [*row["spellings"], row["intent"]]}
    intent_by_path = dict(zip(map(tuple, tokens.intents(list(intent_of))), intent_of.values(), strict=True))
    after_intent_prefix = _next_tokens(intent_by_path)

    def allowed(start: int, spans: Sequence[dict], ad: int, ids: torch.Tensor) -> list[int]:
        written = tuple(ids[start:].tolist())
        if tokens.separator in written:
            return spans[ad].get(written[written.index(tokens.separator) + 1 :], [tokens.end])
        return after_intent_prefix.get(written, [tokens.end])

    titles = stored(warehouse, "ads").sort_by("ad_id")["title"].to_pylist()[:: ADS // PEER_ADS]
    seconds, found = 0.0, []
    for at in range(0, len(titles), PEER_BATCH):
        batch = titles[at : at + PEER_BATCH]
        prompts = [filled(spec.prompt, ad=Ad(title).text(spec.max_ad_chars)) for title in batch]
        inputs = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
        spans = [_next_tokens(tokens.abstracts(title_spans(title, spec.max_abstract_words))) for title in batch]
        start, started = inputs["input_ids"].shape[1], time.monotonic()
        written = model.generate(
            **inputs,
            prefix_allowed_tokens_fn=partial(allowed, start, spans),
            num_beams=spec.intents_per_ad + SPARE_BEAMS,
            max_new_tokens=MAX_TOKENS_PER_WORD * (spec.max_intent_words + spec.max_abstract_words),
            eos_token_id=tokens.end,
            length_penalty=0.0,
            do_sample=False,
        )
        seconds += time.monotonic() - started
        found += [intent_by_path[tuple(ids[: ids.index(tokens.separator) + 1])] for ids in written[:, start:].tolist()]

    ours = _intents_by_title(warehouse)
    pairs = [(intent, ours[title]) for intent, title in zip(found, titles, strict=True)]
    return {
        "seconds": seconds,
        "ads": len(titles),
        "same_first": sum(intent == own[0] for intent, own in pairs) / len(pairs),
        "among": sum(intent in own for intent, own in pairs) / len(pairs),
    }


def _next_tokens(paths: Iterable[Sequence[int]]) -> dict[tuple[int, ...], list[int]]:
    following = defaultdict(set)
    for path in paths:
        for depth, token in enumerate(path):
            following[tuple(path[:depth])].add(token)
    return {prefix: sorted(tokens) for prefix, tokens in following.items()}


def _intents_by_title(warehouse: str) -> dict[str, list[str]]:
    from jobs.ads.history import with_content_hash
    from jobs.core.session import start_spark
    from jobs.core.warehouse import Warehouse
    from schemas import TABLES

    read = Warehouse(start_spark(), warehouse).read
    labels = with_content_hash(read(TABLES["ads"])).join(read(TABLES["ad_labels"]), "content_hash")
    best_first = labels.select("title", "intent", "score").toPandas().sort_values("score", ascending=False)
    return best_first.groupby("title")["intent"].agg(list).to_dict()
