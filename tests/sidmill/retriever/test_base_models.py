import json
import shutil
from itertools import repeat

import pytest
import safetensors.torch
import torch
import transformers

from sidmill.errors import InputError
from sidmill.kinds import TrainerSettings
from sidmill.kinds.retriever import RetrieverSettings
from sidmill.prompts import query_prompt
from sidmill.retriever.generation import LiveSids
from sidmill.retriever.search import Retriever
from sidmill.retriever.train import train_retriever
from sidmill.training.loop import Trainer, Validation
from tests.sidmill.language.families import saved_tiny_model


@pytest.fixture
def train(export, tmp_path):
    data = export(unavailable=["blue-chair"])

    def trained(name, tied=False, **values):
        base = saved_tiny_model(tmp_path / "base", tie_word_embeddings=tied)
        usual = {"base_model": base, "batch_size": 16, "steps": 3, "encoder_steps": 0, "learning_rate": 0.01}
        train_retriever(data, tmp_path / name, RetrieverSettings(**usual | values))
        return tmp_path / name

    return trained


def weights(folder):
    return safetensors.torch.load_file(folder / "model.safetensors")


def figures(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("tied", [False, True])
def test_lora_trains_the_new_tokens_rows_and_saves_a_plain_model(train, tmp_path, monkeypatch, tied):
    monkeypatch.setattr("sidmill.language.tuning.fast_precision", lambda: "float32")
    model = train("model", tied, lora_rank=4, steps=60)
    before, after = weights(tmp_path / "base"), weights(model)
    assert before.keys() == after.keys()
    for name, old in before.items():
        is_adapted = name.endswith("_proj.weight")
        assert torch.equal(old, after[name][: len(old)]) != is_adapted, name
    assert Retriever(model).search(["green kettle"], 1, system="model")[0][0].item_id == "green-kettle"


def test_passes_and_checkpointing_change_no_result(train, monkeypatch):
    monkeypatch.setattr("sidmill.training.loop.fast_precision", lambda: "float32")
    whole, cut = train("whole"), train("cut", accumulation=3, gradient_checkpointing=True)
    assert figures(cut)[-2]["query2code"] == pytest.approx(figures(whole)[-2]["query2code"], abs=1e-3)
    torch.testing.assert_close(weights(cut), weights(whole), atol=2e-3, rtol=0)


def test_a_batch_is_cut_to_fit_and_a_model_that_cannot_fit_is_refused(train):
    roomy = figures(train("roomy", batch_size=128))[0]
    tight = figures(train("tight", batch_size=128, memory_gb=roomy["estimated_gb"] / 5))[0]
    assert roomy["passes"] == 1 < tight["passes"] and tight["estimated_gb"] <= roomy["estimated_gb"] / 5
    with pytest.raises(InputError, match=r"needs about .* set lora_rank=16, or set fsdp=true"):
        train("refused", memory_gb=1e-4)


def test_a_plain_hugging_face_folder_is_searched_and_generates_only_live_sids(train, tmp_path):
    ours, theirs = train("model"), tmp_path / "theirs"
    shutil.copytree(ours, theirs, ignore=shutil.ignore_patterns("manifest.json", "sids", "index", "catalog-encoder"))
    with pytest.raises(InputError, match="Give --data the export"):
        Retriever(theirs)
    with pytest.raises(InputError, match=r"lacks \d+ SID tokens"):
        Retriever(tmp_path / "base", tmp_path / "data").search(["kettle"])
    (hits,) = Retriever(theirs, tmp_path / "data").search(["red chair"], 15, system="model")
    assert [hits] == Retriever(ours).search(["red chair"], 15, system="model")

    model = transformers.AutoModelForCausalLM.from_pretrained(theirs)
    tokenizer = transformers.AutoTokenizer.from_pretrained(theirs)
    prompt = tokenizer(query_prompt("red chair", 99), return_tensors="pt")["input_ids"]
    beams = {"num_beams": 15, "num_return_sequences": 15, "length_penalty": 0, "max_new_tokens": 5}
    generated = model.generate(prompt, logits_processor=[LiveSids(tmp_path / "data", tokenizer)], **beams)
    sids = tokenizer.batch_decode(generated[:, prompt.shape[1] :], skip_special_tokens=True)
    assert sids == [hit.sid for hit in hits]


class Climber(torch.nn.Linear):
    def forward(self):
        return {"loss": -self.weight.sum()}


def climb(out, score, rows=50, **settings):
    model, heights = Climber(1, 1), []
    trainer = Trainer(out, TrainerSettings(**settings), data=None, init_from=None)
    validation = Validation("score", lambda: heights.append(model.weight.item()) or score(len(heights)), rows)
    trainer.fit(model, [torch.optim.SGD(model.parameters(), 1)], lambda _: repeat({}), 8, validation=validation)
    trainer.finish(lambda folder: (folder / "manifest.json").write_text("{}"))
    return heights.index(model.weight.item())


@pytest.mark.parametrize(
    ("scores", "rows", "kept"), [([1, 3, 2, 2], 50, 1), ([1, 3, 2, 2], 2, 3), ([1, 2.01, 1, 2], 50, 3)]
)
def test_the_best_checkpoint_is_kept_if_it_is_clearly_better(tmp_path, scores, rows, kept):
    assert climb(tmp_path, lambda turn: scores[turn - 1], rows) == kept
    assert {row["step"]: row["score"] for row in figures(tmp_path) if "score" in row} == dict(
        zip([2, 4, 6, 8], scores, strict=True)
    )


@pytest.mark.slow
def test_figures_reach_tensorboard_and_mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    import mlflow
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for name in ("tensorboard", "mlflow"):
        climb(tmp_path / f"to-{name}", float, log_to=name)
    events = EventAccumulator(str(tmp_path / "tensorboard" / "to-tensorboard")).Reload().Scalars("score")
    history = mlflow.MlflowClient().get_metric_history(mlflow.last_active_run().info.run_id, "score")
    assert [[(each.step, each.value) for each in found] for found in (events, history)] == [
        [(2, 1), (4, 2), (6, 3), (8, 4)]
    ] * 2


def test_the_estimate_of_memory_covers_the_first_stage(train):
    def estimate(name, share):
        only_queries = {"product_share": 0, "title_query_share": 0, "steps": 4}
        return figures(train(name, first_stage_share=share, **only_queries))[0]["estimated_gb"]

    # Its prompts are items' texts, which are longer than queries.
    assert estimate("both", 0.5) > estimate("second", 0)
