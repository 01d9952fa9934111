"""Lightning trains on ingot when asked for any GPU, and gets the CPU's weights."""

import pytest
import torch
from torch.utils.data import DataLoader

from helpers import on_stock
from torch_ingot._redirect.devices import INGOT

INPUTS = torch.linspace(-1, 1, 24).reshape(8, 3)
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


@pytest.fixture(params=["lightning.pytorch", "pytorch_lightning"])
def lightning(request):
    return pytest.importorskip(request.param)


def fit(lightning, **options):
    """Return the devices seen while training, since the trainer ends by moving to the CPU."""
    devices = set()

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 1)

        def training_step(self, batch):
            devices.update({self.device, self.layer.weight.device, batch.device})
            loss = self.layer(batch).square().mean()
            self.log("loss", loss, on_epoch=True)
            return loss

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), lr=0.1)

    lightning.seed_everything(0)
    model = Model()
    trainer = lightning.Trainer(max_epochs=2, **QUIET, **options)
    trainer.fit(model, DataLoader(INPUTS, batch_size=4))
    restored = Model.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    return devices, restored.layer.weight.cpu()


@pytest.mark.parametrize("accelerator", ["auto", "gpu", "cuda", "mps", "ingot"])
def test_trainer(lightning, accelerator):
    devices, weight = fit(lightning, accelerator=accelerator)
    cpu_devices, cpu_weight = fit(lightning, accelerator="cpu")
    assert (devices, cpu_devices) == ({INGOT}, {torch.device("cpu")})
    torch.testing.assert_close(weight, cpu_weight)


@pytest.mark.parametrize("kind", ["CUDAAccelerator", "MPSAccelerator"])
def test_trainer_with_an_accelerator_object(lightning, kind):
    assert fit(lightning, accelerator=getattr(lightning.accelerators, kind)())[0] == {INGOT}


@pytest.mark.parametrize("precision", ["16-mixed", "bf16-mixed", "64-true"])
def test_trainer_with_other_precision(lightning, precision):
    devices, weight = fit(lightning, precision=precision)
    assert devices == {INGOT}
    assert weight.isfinite().all()


def test_a_checkpoint_opens_without_ingot():
    _, weight = fit(pytest.importorskip("lightning.pytorch"))
    program = """
        import glob, torch
        from lightning.fabric.utilities.cloud_io import _load
        result = _load(*glob.glob("checkpoints/*"))["state_dict"]["layer.weight"]
    """
    torch.testing.assert_close(on_stock(program), weight)


def test_mps_serves_while_cuda_is_hidden(lightning, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert fit(lightning, accelerator="mps")[0] == {INGOT}


@pytest.mark.parametrize("package", ["lightning.fabric", "lightning_fabric"])
@pytest.mark.parametrize("accelerator", ["auto", "cuda", "mps", "cpu"])
def test_fabric(package, accelerator):
    fabric = pytest.importorskip(package).Fabric(accelerator=accelerator)
    model = torch.nn.Linear(3, 1)
    model, optimizer = fabric.setup(model, torch.optim.SGD(model.parameters(), lr=0.5))
    bias = model.bias.item()
    fabric.backward(model(fabric.to_device(INPUTS)).mean())
    optimizer.step()
    assert model.bias.device.type == ("cpu" if accelerator == "cpu" else "ingot")
    assert model.bias.item() == pytest.approx(bias - 0.5)
