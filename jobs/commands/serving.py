"""`search` and `evaluate`, for a model of any kind. They need no Spark."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import typer

from jobs.commands.common import JsonFlag, parse_time
from jobs.commands.training import Data
from jobs.core.progress import log
from sidmill.errors import InputError

app = typer.Typer()

Model = Annotated[str, typer.Option(metavar="DIR", help="The folder of `sidmill train retriever` or `gdr`.")]
Beams = Annotated[int | None, typer.Option(min=1, help="The beam's width.", show_default="100, and 64 for ads")]


@app.command("search")
def search_command(
    query: Annotated[str, typer.Argument(help="What a shopper would type.")],
    model: Model,
    data: Annotated[
        str | None, typer.Option(metavar="DIR", help="Search the items or ads of this newer export.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many results to show.")] = 10,
    beams: Beams = None,
    attributes: Annotated[
        list[str] | None,
        typer.Option(
            "--user", "--attribute", metavar="NAME=VALUE", help="One of the user's attributes. May be repeated."
        ),
    ] = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="When the ads must run.", show_default="now")] = None,
    min_relevance: Annotated[float, typer.Option(min=0, max=1, help="Leave out ads of less relevance.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Find available items for a query, or the ads that a user may see."""
    from sidmill.training.folders import GDR_MODEL, RETRIEVER_MODEL, Folder

    if not query.strip():
        raise InputError("The query is empty. Give some words to search for.")
    hits: Sequence[Any]
    if Folder.open(model, RETRIEVER_MODEL, GDR_MODEL).manifest["kind"] == GDR_MODEL:
        from sidmill.ads.search import BEAMS, AdRetriever

        user, time = _user(attributes or []), parse_time(at)
        ads = AdRetriever(model, data)
        log.info(
            "The index is as of %s. For a newer one, give --data the folder of `export ad-index`.",
            ads.as_of.isoformat(),
        )
        hits = ads.search(query, user, at=time, top=top, beams=beams or BEAMS, min_relevance=min_relevance)
        lines = [_ad_line(hit) for hit in hits] or ["No running ad fits this user and query."]
    else:
        from sidmill.retriever.search import Retriever

        if attributes or at or min_relevance:
            raise InputError(f"{model} retrieves items by query alone. It takes no --user, --at or --min-relevance.")
        (hits,) = Retriever(model, data).search([query], top, beams or 100)
        lines = [f"{hit.score:7.2f}  {hit.item_id}  {hit.title}" for hit in hits]
    print(json.dumps([hit._asdict() for hit in hits], indent=2, ensure_ascii=False) if as_json else "\n".join(lines))


@app.command("evaluate")
def evaluate_command(
    model: Model,
    data: Data,
    split: Annotated[Literal["test", "validation"], typer.Option(help="Whose queries to score.")] = "test",
    beams: Beams = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a model on held-out queries, beside its baselines."""
    from sidmill.training.folders import GDR_MODEL, RETRIEVER_MODEL, Folder

    width = {} if beams is None else {"beams": beams}
    if Folder.open(model, RETRIEVER_MODEL, GDR_MODEL).manifest["kind"] == GDR_MODEL:
        from sidmill.evaluation.ads import evaluate_ads

        systems = evaluate_ads(model, data, split, **width)
    else:
        from sidmill.evaluation.evaluate import evaluate

        systems = evaluate(model, data, split, **width)
    if as_json:
        print(json.dumps(systems, indent=2))
        return
    _print_scores("All", split, systems)
    for segment in systems["model"].get("segments", ()):
        _print_scores(segment, split, {name: scores["segments"][segment] for name, scores in systems.items()})


def _user(attributes: Sequence[str]) -> dict[str, str]:
    pairs = [attribute.partition("=") for attribute in attributes]
    user = {name: value for name, equals, value in pairs if equals and name.strip()}
    if len(user) < len(pairs):
        raise InputError("--user takes NAME=VALUE, once for each attribute, as in --user gender=f --user region=north.")
    return user


def _ad_line(hit: Any) -> str:
    relevance = "" if hit.relevance is None else f"{hit.relevance:.2f}  "
    return f"{hit.score:7.2f}  {relevance}{hit.ad_id}  [{hit.intent} | {hit.abstract}]  {hit.title}"


def _print_scores(heading: str, split: str, systems: Mapping[str, Mapping[str, Any]]) -> None:
    ours = systems["model"]
    unit = "queries" if "queries" in ours else "requests"
    metrics = [name for name, value in ours.items() if isinstance(value, float)]
    print(f"{heading}: {ours[unit]:,} {split} {unit}")
    print(" " * 10, *(f"{metric:>13}" for metric in metrics))
    for name, scores in systems.items():
        print(f"  {name:<8}", *(f"{scores[metric]:13.3f}" for metric in metrics))
