"""The commands that train models. They need no Spark."""

import shlex
from typing import Annotated, Any

import typer

from conf.loading import load_settings
from conf.settings import Settings
from jobs.commands.common import Config, Overrides

app = typer.Typer()
train = typer.Typer(help="Train a model from an export, without Spark. Also under torchrun.", no_args_is_help=True)
app.add_typer(train, name="train")

Data = Annotated[str, typer.Option(metavar="DIR", help="The folder that `sidmill export` wrote.")]
Out = Annotated[str, typer.Option(metavar="DIR", help="A new folder, or that of an interrupted run, which resumes.")]
BaseModel = Annotated[str | None, typer.Option(metavar="NAME", help="The Hugging Face causal model to start from.")]
InitFrom = Annotated[str | None, typer.Option(metavar="MODEL", help="Go on from an earlier model's weights.")]
Steps = Annotated[int | None, typer.Option(help="How many steps to train. By default it follows the data's size.")]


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
    base_model: BaseModel = None,
    steps: Steps = None,
    init_from: InitFrom = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Train a model that answers a query with SIDs. By default a small one, from scratch."""
    settings = _settings(config, overrides, "retriever", base_model=base_model, steps=steps).retriever
    from sidmill.retriever.train import RetrieverRecipe, train_retriever

    train_retriever(data, out, RetrieverRecipe(**settings.model_dump()), init_from)
    print(f"The model is in {out}. Next: sidmill search QUERY --model {shlex.quote(out)}")


@train.command("ad-labeler")
def train_ad_labeler_command(
    data: Data,
    out: Out,
    base_model: BaseModel = None,
    steps: Steps = None,
    init_from: InitFrom = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Train a small model to label ads as the index's labeller did."""
    settings = _settings(config, overrides, "ad_labeler", base_model=base_model, steps=steps).ad_labeler
    from sidmill.ads.distil import AdLabelerRecipe, train_ad_labeler

    train_ad_labeler(data, out, AdLabelerRecipe(**settings.model_dump()), init_from)
    print(f"The model is in {out}. Next: sidmill ad-index --set labeler.model={shlex.quote(out)}")


@train.command("gdr")
def train_gdr_command(
    data: Data,
    out: Out,
    base_model: BaseModel = None,
    steps: Steps = None,
    init_from: InitFrom = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Train a model that answers a query with ads' keys. By default a small one, from scratch."""
    settings = _settings(config, overrides, "gdr", base_model=base_model, steps=steps).gdr
    from sidmill.ads.train import GdrRecipe, train_gdr

    train_gdr(data, out, GdrRecipe(**settings.model_dump()), init_from)
    print(f"The model is in {out}. Next: sidmill search QUERY --model {shlex.quote(out)} --user NAME=VALUE")


@train.command("onepiece")
def train_onepiece_command(
    data: Data,
    out: Out,
    mode: Annotated[str | None, typer.Option(help="retrieval, which is the default, or ranking.")] = None,
    steps: Steps = None,
    init_from: InitFrom = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Train a model that retrieves or ranks items for a query and a user."""
    settings = _settings(config, overrides, "onepiece", mode=mode, steps=steps).onepiece
    from sidmill.onepiece.recipe import OnePieceRecipe
    from sidmill.onepiece.train import train_onepiece

    train_onepiece(data, out, OnePieceRecipe(**settings.model_dump()), init_from)
    print(f"The model is in {out}. Next: sidmill evaluate --model {shlex.quote(out)} --data {shlex.quote(data)}")
