"""The commands that train and use models. They need no Spark."""

import json
import shlex
from typing import Annotated, Any, Literal

import typer

from conf.loading import load_settings
from conf.settings import Settings
from jobs.commands.common import Config, JsonFlag, Overrides
from sidmill.errors import InputError

app = typer.Typer()
train = typer.Typer(help="Train a model from an export, without Spark. Also under torchrun.", no_args_is_help=True)
app.add_typer(train, name="train")

Data = Annotated[str, typer.Option(metavar="DIR", help="The folder that `sidmill export` wrote.")]
Out = Annotated[str, typer.Option(metavar="DIR", help="A new folder, or that of an interrupted run, which resumes.")]
Model = Annotated[str, typer.Option(metavar="DIR", help="The folder that `sidmill train retriever` wrote.")]
InitFrom = Annotated[str | None, typer.Option(metavar="MODEL", help="Go on from an earlier model's weights.")]
Steps = Annotated[int | None, typer.Option(help="How many steps to train. By default it follows the data's size.")]
Beams = Annotated[int, typer.Option(min=1, help="The beam's width, and at least the number of results.")]


def _settings(config: str | None, overrides: list[str] | None, section: str, **shortcuts: Any) -> Settings:
    given = [f"{section}.{name}={value}" for name, value in shortcuts.items() if value is not None]
    return load_settings(config, [*(overrides or []), *given])


@train.command("tokenizer")
def train_tokenizer_command(
    data: Data,
    out: Out,
    kind: Annotated[str | None, typer.Option(help="joint, rq-vae, rq-kmeans or hierarchical.")] = None,
    steps: Steps = None,
    init_from: InitFrom = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Train a tokenizer, for `sidmill tokenizer --from` to register."""
    settings = _settings(config, overrides, "tokenizer", kind=kind, steps=steps).tokenizer
    from sidmill.tokenizers.recipe import TokenizerRecipe
    from sidmill.tokenizers.train import train_tokenizer

    trained = train_tokenizer(data, out, TokenizerRecipe(**settings.model_dump()), init_from)
    print(f"{trained.version} is in {out}. Next: sidmill tokenizer --from {shlex.quote(out)}")


@train.command("retriever")
def train_retriever_command(
    data: Data,
    out: Out,
    base_model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A Hugging Face causal model. By default a small one from scratch."),
    ] = None,
    steps: Steps = None,
    init_from: InitFrom = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Train a model that answers a query with SIDs."""
    settings = _settings(config, overrides, "retriever", base_model=base_model, steps=steps).retriever
    from sidmill.retriever.train import RetrieverRecipe, train_retriever

    train_retriever(data, out, RetrieverRecipe(**settings.model_dump()), init_from)
    print(f"The model is in {out}. Next: sidmill search QUERY --model {shlex.quote(out)}")


@app.command("search")
def search_command(
    query: Annotated[str, typer.Argument(help="What a shopper would type.")],
    model: Model,
    data: Annotated[str | None, typer.Option(metavar="DIR", help="Search the SIDs of this newer export.")] = None,
    top: Annotated[int, typer.Option(min=1, help="How many items to show.")] = 10,
    beams: Beams = 100,
    as_json: JsonFlag = False,
) -> None:
    """Find live, available items for a query."""
    if not query.strip():
        raise InputError("The query is empty. Give some words to search for.")
    from sidmill.retriever.search import Retriever

    (hits,) = Retriever(model, data).search([query], top, beams)
    if as_json:
        print(json.dumps([hit._asdict() for hit in hits], indent=2, ensure_ascii=False))
    else:
        print(*(f"{hit.score:7.2f}  {hit.item_id}  {hit.title}" for hit in hits), sep="\n")


@app.command("evaluate")
def evaluate_command(
    model: Model,
    data: Data,
    split: Annotated[Literal["test", "validation"], typer.Option(help="Whose queries to score.")] = "test",
    beams: Beams = 100,
    as_json: JsonFlag = False,
) -> None:
    """Score a retriever on held-out queries, beside BM25 and dense retrieval."""
    from sidmill.evaluation.evaluate import evaluate

    systems = evaluate(model, data, split, beams)
    if as_json:
        print(json.dumps(systems, indent=2))
        return
    metrics = [name for name in systems["model"] if "@" in name]
    for segment in (None, *systems["model"].get("segments", ())):
        rows = {name: scores if segment is None else scores["segments"][segment] for name, scores in systems.items()}
        print(f"{segment or 'All'}: {rows['model']['queries']:,} {split} queries")
        print(" " * 8, *(f"{metric:>11}" for metric in metrics))
        for name, scores in rows.items():
            print(f"  {name:<6}", *(f"{scores[metric]:11.3f}" for metric in metrics))
