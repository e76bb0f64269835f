"""`search` and `evaluate`, for a model of any kind. They need no Spark."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import typer

from conf.loading import load_settings
from jobs.commands.common import Config, JsonFlag, Overrides, parse_time
from jobs.commands.training import Data
from jobs.core.progress import log
from sidmill.errors import InputError
from sidmill.training.folders import GDR_MODEL, ONEPIECE_MODEL, RETRIEVER_MODEL, Folder

app = typer.Typer()

# The options of `search` that only some kinds of model take.
OPTIONS = {
    RETRIEVER_MODEL: {"--beams"},
    GDR_MODEL: {"--beams", "--user", "--at", "--min-relevance"},
    ONEPIECE_MODEL: {"--user", "--ranker"},
}

Model = Annotated[
    str, typer.Option(metavar="DIR", help="The folder of `sidmill train retriever`, `gdr` or `onepiece`.")
]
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
    user: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE|ID", help="An attribute of the user, or for OnePiece their id. May be repeated."
        ),
    ] = None,
    ranker: Annotated[str | None, typer.Option(metavar="DIR", help="A OnePiece ranking model, to rerank with.")] = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="When the ads must run.", show_default="now")] = None,
    min_relevance: Annotated[float, typer.Option(min=0, max=1, help="Leave out ads of less relevance.")] = 0,
    as_json: JsonFlag = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Find available items for a query, or the ads that a user may see."""
    kind, settings = _kind_of(model), load_settings(config, overrides or [])
    given = {"--beams": beams, "--user": user, "--ranker": ranker, "--at": at, "--min-relevance": min_relevance}
    if unused := [option for option, value in given.items() if value and option not in OPTIONS[kind]]:
        raise InputError(f"{model} is a {kind}, which takes no {' or '.join(unused)}.")
    if kind != ONEPIECE_MODEL and not query.strip():
        raise InputError("The query is empty. Give some words to search for.")
    user_id, attributes = _user(user or [], takes_id=kind == ONEPIECE_MODEL)

    hits: Sequence[Any]
    if kind == GDR_MODEL:
        from sidmill.ads.search import BEAMS, AdRetriever

        time, ads = parse_time(at), AdRetriever(model, data)
        log.info(f"The index is as of {ads.as_of.isoformat()}. For a newer one, give --data an `export ad-index`.")
        hits = ads.search(query, attributes, at=time, top=top, beams=beams or BEAMS, min_relevance=min_relevance)
        lines = [_ad_line(hit) for hit in hits] or ["No running ad fits this user and query."]
    elif kind == ONEPIECE_MODEL:
        from sidmill.onepiece.search import Fusion, Searcher

        searcher = Searcher(model, ranker, data)
        if user_id and not searcher.knows(user_id):
            log.warning(f"Warning: the export has no user {user_id}, so the search is that of a new visitor.")
        hits = searcher.search(query, user_id, attributes, top=top, fusion=Fusion(**settings.fusion.model_dump()))
        lines = [f"{hit.score:9.5f}  {hit.item_id}  {hit.title or ''}" for hit in hits]
    else:
        from sidmill.retriever.search import Retriever

        (hits,) = Retriever(model, data).search([query], top, beams or 100)
        lines = [f"{hit.score:7.2f}  {hit.item_id}  {hit.title}" for hit in hits]
    print(json.dumps([hit._asdict() for hit in hits], indent=2, ensure_ascii=False) if as_json else "\n".join(lines))


@app.command("evaluate")
def evaluate_command(
    model: Model,
    data: Data,
    split: Annotated[Literal["test", "validation"], typer.Option(help="Which rows to score.")] = "test",
    beams: Beams = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a model on held-out queries, beside its baselines."""
    kind, width = _kind_of(model), {} if beams is None else {"beams": beams}
    if kind == ONEPIECE_MODEL:
        from sidmill.evaluation.onepiece import evaluate_onepiece

        systems = evaluate_onepiece(model, data, split)
    elif kind == GDR_MODEL:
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


def _kind_of(model: str) -> str:
    return Folder.open(model, *OPTIONS).manifest["kind"]


def _user(values: Sequence[str], *, takes_id: bool) -> tuple[str | None, dict[str, str]]:
    """The id and the attributes."""
    ids = [value for value in values if "=" not in value]
    attributes = dict(value.split("=", 1) for value in values if "=" in value)
    if len(ids) > takes_id or len(ids) + len(attributes) < len(values):
        raise InputError(
            "--user takes NAME=VALUE once for each attribute, as in --user gender=f, and for OnePiece one id."
        )
    return next(iter(ids), None), attributes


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
