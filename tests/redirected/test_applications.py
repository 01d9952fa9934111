"""scvi-tools, PyKEEN and Whisper, unmodified, run on ingot and get the CPU's results."""

import functools

import pytest
import torch
from torch.testing import assert_close

from helpers import noise, on_stock
from torch_ingot._redirect.devices import INGOT

NEEDS_APPS = "`make test-apps` installs the applications"


def devices_of(module):
    return {parameter.device for parameter in module.parameters()}


@functools.cache
def train_scvi(accelerator, kind="SCVI", likelihood="zinb", dispersion="gene"):
    scvi = pytest.importorskip("scvi", reason=NEEDS_APPS)
    scvi.settings.seed = 0
    cells = scvi.data.synthetic_iid()
    model_class = getattr(scvi.model, kind)
    unlabelled = {"unlabeled_category": "label_0"} if kind == "SCANVI" else {}
    model_class.setup_anndata(cells, batch_key="batch", labels_key="labels", **unlabelled)
    model = model_class(cells, gene_likelihood=likelihood, dispersion=dispersion)
    model.train(max_epochs=2, accelerator=accelerator, enable_progress_bar=False)
    return model


@pytest.mark.parametrize(
    ("accelerator", "variant"),
    [
        ("mps", ()),
        ("auto", ("SCVI", "nb", "gene-label")),
        ("cuda", ("SCVI", "poisson", "gene-batch")),
        ("gpu", ("SCVI", "normal", "gene-cell")),
        ("cuda", ("SCANVI",)),
    ],
)
def test_scvi(accelerator, variant):
    model, stock = train_scvi(accelerator, *variant), train_scvi("cpu", *variant)
    assert model.trainer.strategy.root_device == INGOT
    assert devices_of(model.module) == {INGOT}
    assert devices_of(stock.module) == {torch.device("cpu")}
    losses = [list(each.history["elbo_train"].iloc[:, 0]) for each in (model, stock)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)

    totals = []
    for each in (model, stock):
        torch.manual_seed(0)
        totals.append(float(abs(each.posterior_predictive_sample()).sum()))
    assert totals[0] == pytest.approx(totals[1], rel=0.05)  # one flipped draw shifts the stream


def test_a_saved_scvi_model_opens_with_and_without_ingot():
    model = train_scvi("mps")
    latent = torch.from_numpy(model.get_latent_representation())
    model.save("saved", save_anndata=True)
    loaded = type(model).load("saved", accelerator="cuda")
    assert devices_of(loaded.module) == {INGOT}
    assert_close(torch.from_numpy(loaded.get_latent_representation()), latent)
    program = """
        import scvi
        result = scvi.model.SCVI.load("saved", accelerator="cpu").get_latent_representation()
    """
    assert_close(on_stock(program), latent)


@functools.cache
def train_pykeen(model, device, batch_size=256):
    pipeline = pytest.importorskip("pykeen.pipeline", reason=NEEDS_APPS).pipeline
    return pipeline(
        dataset="nations",  # ships with PyKEEN
        model=model,
        epochs=2,
        training_kwargs={"batch_size": batch_size},
        device=device,
        random_seed=0,
        use_tqdm=False,
    )


@pytest.mark.parametrize(
    ("model", "device"),
    [("DistMult", None), ("TransE", "mps"), ("ComplEx", "cuda"), ("RotatE", "gpu")],
)
def test_pykeen(model, device):
    result, stock = train_pykeen(model, device), train_pykeen(model, "cpu")
    assert devices_of(result.model) == {INGOT}
    assert stock.model.device == torch.device("cpu")
    assert result.losses == pytest.approx(stock.losses, rel=1e-3)
    ranks = [each.get_metric("arithmetic_mean_rank") for each in (result, stock)]
    assert ranks[0] == pytest.approx(ranks[1], rel=5e-3)


def test_pykeen_searches_for_a_batch_size(caplog):
    with caplog.at_level("INFO", logger="pykeen.training.training_loop"):
        result = train_pykeen("TransE", None, batch_size=None)
    assert devices_of(result.model) == {INGOT}
    assert "Concluded batch_size search" in caplog.text
    assert result.losses[1] < result.losses[0]


def test_a_saved_pykeen_model_opens_without_ingot():
    result = train_pykeen("RotatE", "gpu")
    result.save_to_directory("saved")
    program = """
        import torch
        model = torch.load("saved/trained_model.pkl", weights_only=False)
        result = model.predict_t(torch.tensor([[0, 1], [2, 3]]))
    """
    scores = result.model.predict_t(torch.tensor([[0, 1], [2, 3]]))
    assert_close(on_stock(program), scores.cpu())


def transcribe(device, fp16=False):
    """With a small model of random weights, which says nonsense, and the same on any device."""
    whisper = pytest.importorskip("whisper", reason=NEEDS_APPS)
    dims = {"n_mels": 80, "n_audio_ctx": 1500, "n_text_ctx": 448, "n_vocab": 51865}
    for part in ("audio", "text"):
        dims |= {f"n_{part}_state": 32, f"n_{part}_head": 2, f"n_{part}_layer": 2}
    torch.manual_seed(0)
    model = whisper.Whisper(whisper.ModelDimensions(**dims))
    torch.nn.init.normal_(model.decoder.positional_embedding, std=3)
    torch.save({"dims": dims, "model_state_dict": model.state_dict()}, "model.pt")
    model = whisper.load_model("model.pt", device=device)
    assert model.device.type == ("cpu" if device == "cpu" else "ingot")
    options = {"language": "en", "sample_len": 6, "without_timestamps": True, "beam_size": 2}
    result = model.transcribe(
        noise(16000).numpy(), temperature=0.0, word_timestamps=True, fp16=fp16, **options
    )
    return result["segments"][0]


def test_whisper():
    stock, single, half = transcribe("cpu"), transcribe("mps"), transcribe(None, fp16=True)
    assert single["tokens"] == half["tokens"] == stock["tokens"]
    assert single["avg_logprob"] == pytest.approx(stock["avg_logprob"], rel=1e-4)
    assert half["avg_logprob"] == pytest.approx(stock["avg_logprob"], rel=2e-2)
    assert stock["words"]
    for ours, theirs in zip(single["words"], stock["words"], strict=True):
        assert ours == theirs | {"probability": pytest.approx(theirs["probability"], rel=1e-3)}
