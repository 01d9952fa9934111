"""Ludwig, unmodified, finds "cuda" and trains on ingot, and stock agrees with what it saves."""

import pytest
import torch
from torch.testing import assert_close

from helpers import integers, noise, on_stock
from torch_ingot._redirect.devices import INGOT

api = pytest.importorskip("ludwig.api", reason="`make test-ludwig` installs Ludwig")
pd = pytest.importorskip("pandas")

ROWS = 300


def train(calibration=False, **trainer):
    number = noise(ROWS)
    words = [" ".join(f"w{i}" for i in row) for row in integers(20, ROWS, 5).tolist()]
    columns = {"number": number, "kind": integers(4, ROWS, key=1), "label": number > 0}
    table = pd.DataFrame({name: values.numpy() for name, values in columns.items()})
    table.assign(words=words).to_csv("table.csv", index=False)
    lstm = {"type": "rnn", "cell_type": "lstm", "embedding_size": 8, "state_size": 8}
    config = {
        "input_features": [
            {"name": "number", "type": "number"},
            {"name": "kind", "type": "category"},
            {"name": "words", "type": "sequence", "encoder": lstm},
        ],
        "output_features": [{"name": "label", "type": "binary", "calibration": calibration}],
        "combiner": {"type": "concat"},
        "trainer": {"epochs": 3, "batch_size": 32, "learning_rate": 0.03} | trainer,
    }
    model = api.LudwigModel(config, backend="local")
    losses = model.train(dataset="table.csv").train_stats.training["label"]["loss"]
    assert {parameter.device for parameter in model.model.parameters()} == {INGOT}
    assert losses[-1] < losses[0]
    return model


def probabilities(model):
    predictions, _ = model.predict("table.csv")
    return torch.tensor(predictions["label_probabilities_True"].tolist())


def test_a_saved_model_opens_with_and_without_ingot():
    model = train()
    model.save("saved")
    assert_close(probabilities(api.LudwigModel.load("saved")), probabilities(model))
    program = """
        from ludwig.api import LudwigModel
        result = LudwigModel.load("saved").predict("table.csv")[0]["label_probabilities_True"]
    """
    assert_close(on_stock(program), probabilities(model))


def test_mixed_precision_and_calibration():
    model = train(calibration=True, use_mixed_precision=True)
    temperature = model.model.output_features.get("label").calibration_module.temperature
    assert temperature.device == INGOT
    assert temperature.item() != 1


def test_a_saved_model_keeps_its_calibration():
    model = train(calibration=True)
    model.save("saved")
    assert_close(probabilities(api.LudwigModel.load("saved")), probabilities(model))
    program = """
        from ludwig.api import LudwigModel
        result = LudwigModel.load("saved").predict("table.csv")[0]["label_probabilities_True"]
    """
    assert_close(on_stock(program), probabilities(model))


def test_automatic_batch_size():
    assert train(batch_size="auto").config_obj.trainer.batch_size > 1


def test_a_pretrained_transformer_switches_between_training_and_evaluation():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=50, num_hidden_layers=1, **sizes)
    transformers.BertModel(config).save_pretrained("bert")
    model, tokens = transformers.BertModel.from_pretrained("bert"), integers(50, 2, 7)
    expected = model(tokens).last_hidden_state
    model = model.cuda().train().eval()
    assert_close(model(tokens.cuda()).last_hidden_state.cpu(), expected)
