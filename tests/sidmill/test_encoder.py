import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from sidmill.encoder import Encoder, EncoderSpec
from sidmill.errors import InputError
from sidmill.hub import pin
from sidmill.simulator import simulate
from tests.support import ENCODER

TEXTS = ["Electric kettle 1.7 L", "Cordless drill 18 V with two batteries and a case"]


def spec_of(model, **values):
    name, revision = pin(str(model))
    return EncoderSpec(model=name, revision=revision, columns=("title",), max_tokens=64, **values)


def pooled(model, texts, pool):
    """Plain transformers, one text at a time."""
    tokenizer, network = AutoTokenizer.from_pretrained(model), AutoModel.from_pretrained(model)
    with torch.no_grad():
        states = [network(**tokenizer(text, return_tensors="pt")).last_hidden_state[0] for text in texts]
    return torch.nn.functional.normalize(torch.stack([pool(state) for state in states])).numpy()


def test_e5_gets_the_prefixes_of_its_model_card():
    model = "intfloat/e5-small-v2"
    encoder = Encoder(spec_of(model), "float32")
    for encode, prefix in ((encoder.encode_items, "passage: "), (encoder.encode_queries, "query: ")):
        expected = pooled(model, [prefix + text for text in TEXTS], lambda state: state.mean(0))
        np.testing.assert_allclose(encode(TEXTS), expected, atol=1e-5)


def test_a_folder_brings_its_own_pooling_and_prefix_and_may_not_change_unseen(tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    SentenceTransformer(modules=[Transformer(ENCODER), Pooling(384, "cls")], prompts={"document": "item: "}).save(
        str(tmp_path)
    )
    spec = spec_of(tmp_path)
    expected = pooled(ENCODER, [f"item: {text}" for text in TEXTS], lambda state: state[0])
    np.testing.assert_allclose(Encoder(spec, "float32").encode_items(TEXTS), expected, atol=1e-5)

    (tmp_path / "config.json").write_text((tmp_path / "config.json").read_text() + " ")
    assert spec_of(tmp_path).id != spec.id
    with pytest.raises(InputError, match="not those that the tokenizer was trained on"):
        Encoder(spec)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_each_text_keeps_its_vector_in_any_precision_and_batch(precision):
    texts = [offer.title for offer in simulate(12).offers]
    expected, encoder = pooled(ENCODER, texts, lambda state: state.mean(0)), Encoder(spec_of(ENCODER), precision)
    assert encoder.precision == precision
    for batch_size in (3, 64):
        assert (encoder.encode_items(texts, batch_size) * expected).sum(1).min() > 0.99


def test_a_model_that_int8_spoils_runs_in_float32(tmp_path):
    network = AutoModel.from_pretrained(ENCODER)
    # One huge activation that the layer ignores, and that leaves int8 no room for the others.
    layer = network.encoder.layer[-1]
    layer.intermediate.dense.bias.data[0], layer.output.dense.weight.data[:, 0] = 1e4, 0
    network.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(ENCODER).save_pretrained(tmp_path)
    encoder = Encoder(spec_of(tmp_path), "int8")
    assert encoder.precision == "float32"
    np.testing.assert_allclose(encoder.encode_items(TEXTS), pooled(tmp_path, TEXTS, lambda s: s.mean(0)), atol=1e-5)


def test_pickled_weights_are_refused(tmp_path):
    network = AutoModel.from_pretrained(ENCODER)
    network.config.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(ENCODER).save_pretrained(tmp_path)
    torch.save(network.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        Encoder(spec_of(tmp_path))


def test_the_default_encoder_matches_titles_across_languages():
    from conf.settings import Settings

    encoder = Encoder(spec_of(Settings().embed.model))
    english = encoder.encode_items(["running shoes", "wireless headphones", "leather wallet"])
    for titles in (
        ["Schuhe zum Laufen", "kabellose Kopfhörer", "Geldbörse aus Leder"],
        ["кроссовки для бега", "беспроводные наушники", "кожаный кошелёк"],
        ["跑步鞋", "无线耳机", "真皮钱包"],
    ):
        assert (encoder.encode_items(titles) @ english.T).argmax(axis=1).tolist() == [0, 1, 2]
