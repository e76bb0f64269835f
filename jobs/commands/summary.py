"""What the commands print once their jobs are done."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from jobs.commands.inputs_summary import LABELS, Line, ingest_lines
from jobs.core.options import RunOptions
from jobs.core.progress import duration

if TYPE_CHECKING:
    from jobs.core.job import Outcome
    from jobs.report import WrittenReport

# A job, its count that says there is something to see, the table to look at, and the model to train.
_LEADS_TO = (
    ("sids", "items", "item_sids", "retriever"),
    ("ad-index", "keys", "int_abs_index", "gdr"),
    ("training-tables", "days_built", "preference_anchors", "onepiece"),
)


def print_summary(outcomes: Mapping[str, "Outcome"]) -> None:
    for name, outcome in outcomes.items():
        if outcome.status != "outdated":
            _print_lines(_DESCRIBERS[name](outcome.counts, outcome.status == "skipped"))


def print_metrics(metrics: Mapping[str, Any]) -> None:
    _print_lines(_diagnostics(metrics, False))


def print_report(written: "WrittenReport") -> None:
    _print_lines(iter([("Verdict", written.verdict), ("Report", written.page)]))


def print_status(status: Mapping[str, Any]) -> None:
    print(f"{'Table':<26}{'Rows':>14}  {'Age':<9}Last gate")
    for row in status["tables"]:
        gate = " ".join([row["gate"] or "", ", ".join(row["failed_checks"])])
        print(f"{row['table']:<26}{row['rows']:>14,}  {duration(row['age_seconds']):<9}{gate}".rstrip())
    print(f"\n{'Job':<34}State")
    for row in status["jobs"]:
        reason = f": {row['reason'].splitlines()[0][:200]}" if row["reason"] else ""
        print(f"{row['job'] + ' ' + row['scope']:<33} {row['state']}{reason}")


def print_next_steps(options: RunOptions, outcomes: Mapping[str, "Outcome"]) -> None:
    commands = []
    if any(outcome.counts.get("rows_rejected") for outcome in outcomes.values()):
        commands.append(options.command("export rejected_rows --to rejected_rows.csv"))
    for job, count, table, kind in _LEADS_TO:
        if job in outcomes and outcomes[job].counts.get(count):
            commands += [
                options.command(f"export {table} --to {table}.csv"),
                options.command(f"export {kind} --to {kind}-data"),
            ]
            commands.append(f"sidmill train {kind} --data {kind}-data --out {kind}-model")
    if commands:
        print("\nNext:", *(f"  {command}" for command in commands), sep="\n", end="\n\n")


def _print_lines(lines: Iterator[Line]) -> None:
    for label, text in lines:
        print(f"{label:<12}{text}")


def _tokenizer(counts: Mapping[str, Any], _: bool) -> Iterator[Line]:
    yield "Tokenizer", f"{counts['active']} is active"
    if "candidate" in counts:
        yield (
            "",
            f"{counts['candidate']} is a candidate: compare it with `sids` and `diagnostics`, then --promote it",
        )


def _sids(counts: Mapping[str, Any], is_unchanged: bool) -> Iterator[Line]:
    changes = ", ".join(f"{counts[change]:,} {change}" for change in ("assigned", "retired", "restored"))
    yield "SIDs", f"{counts['items']:,} live: {'unchanged' if is_unchanged else changes}"


def _diagnostics(metrics: Mapping[str, Any], _: bool) -> Iterator[Line]:
    levels, crossing, drift = metrics["levels"], metrics["cross_product_share"], metrics.get("drift", 0)
    within = "no cluster has two offers" if crossing is not None else "needs --clusters"
    if metrics["alsp"] is not None:
        within = f"{metrics['alsp']:.2f} of {len(levels)} within clusters"
    if metrics.get("alsp_held_out") is not None:
        within += f" ({metrics['alsp_held_out']:.2f} on held-out ones)"
    yield "ALSP", within + ("" if metrics["alsp_random"] is None else f"; {metrics['alsp_random']:.2f} by chance")
    buckets = "{items:,} items on {distinct_ids:,} codes, at most {largest_bucket:,} on one".format(**metrics)
    yield "Collisions", f"rate {metrics['collision_rate']:.1%}: {buckets}"
    harmful = "" if crossing is None else f", {crossing:.1%} with another product"
    yield "", f"{metrics['colliding_share']:.1%} of items share their codes{harmful}"
    used, perplexity = (", ".join(f"{row[name]:.0f}" for row in levels) for name in ("used", "perplexity"))
    yield "Codewords", f"used by level {used}; perplexity {perplexity}"
    if metrics.get("should_retrain"):
        yield "Drift", f"{drift:.2f}: the catalog has moved. Train a candidate with `sidmill tokenizer --retrain`."
    elif drift:
        yield "Drift", f"{drift:.2f}, too little to retrain for"
    if candidate := metrics.get("candidate"):
        yield "Candidate", candidate["tokenizer_version"]
        yield from _diagnostics(candidate, False)


def _training(counts: Mapping[str, Any], is_unchanged: bool) -> Iterator[Line]:
    tables = {name.removesuffix("_rows"): rows for name, rows in counts.items() if name.endswith("_rows")}
    for at, (name, rows) in enumerate(tables.items()):
        yield "" if at else "Training", f"{rows:,} rows in train_{name}"
    if unkeyed := counts.get("ad_events_without_keys"):
        yield "", f"ad events left out: {unkeyed:,} of ads that are unknown or have no labels"
    left_out = {
        "below min_relevance": counts.get("labels_below_min_relevance"),
        "of no live item": counts.get("labels_without_live_item"),
    }
    if any(left_out.values()):
        yield (
            "",
            "labels left out: " + ", ".join(f"{count:,} {why}" for why, count in left_out.items() if count),
        )
    if "days_built" in counts:
        unknown = counts.get("events_of_unknown_items")
        kept = f"; {unknown:,} of their events name an item that is not in the catalog, and are kept" if unknown else ""
        yield "OnePiece", f"{0 if is_unchanged else counts['days_built']:,} days built{kept}"
        yield from (("", cost) for cost in counts["left_out"])


def _intents(counts: Mapping[str, Any], _: bool) -> Iterator[Line]:
    origin = f"from {counts['ads_sampled']:,} ads" if "ads_sampled" in counts else "from your list"
    removed = f"; {counts['removed']:,} of the last version are gone" if counts["removed"] else ""
    yield "Intents", f"{counts['intents']:,} {origin}, as version {counts['version']}{removed}"


def _ad_index(counts: Mapping[str, Any], is_unchanged: bool) -> Iterator[Line]:
    yield "Ad index", "{indexed_ads:,} of {live_ads:,} live ads under {keys:,} keys, for {hour}".format(**counts)
    mended = f", {counts['repaired']:,} of them from invalid replies" if counts["repaired"] else ""
    yield "", "unchanged" if is_unchanged else f"{counts['texts_labelled']:,} texts labelled{mended}"
    if reasons := ", ".join(f"{reason} {count:,}" for reason, count in counts["reasons"].items()):
        yield "", f"listed in unlabelled_ads: {reasons}"


def _maintain(counts: Mapping[str, Any], _: bool) -> Iterator[Line]:
    yield "Maintained", "{tables:,} tables vacuumed, {files_compacted:,} small files merged".format(**counts)
    removed = [f"{rows:,} rows of {table}" for table, rows in counts["rows_removed"].items()]
    removed += [f"{counts['exports_removed']:,} exports"] if counts["exports_removed"] else []
    yield "Removed", ", ".join(removed) or "nothing"
    if counts["retired_tokenizers"]:
        yield "Retired", ", ".join(counts["retired_tokenizers"])


_DESCRIBERS: dict[str, Callable[[Mapping[str, Any], bool], Iterator[Line]]] = {
    **{table: partial(ingest_lines, label) for table, label in LABELS.items()},
    "maintain": _maintain,
    "intents": _intents,
    "ad-index": _ad_index,
    "clusters": lambda counts, _: iter([("Clusters", f"{counts['clusters']:,} for {counts['offers']:,} offers")]),
    "embed": lambda counts, is_unchanged: iter(
        [("Embedded", f"{0 if is_unchanged else counts['texts_embedded']:,} new texts")]
    ),
    "tokenizer": _tokenizer,
    "sids": _sids,
    "diagnostics": _diagnostics,
    "training-tables": _training,
}
