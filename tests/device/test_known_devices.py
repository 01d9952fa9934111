"""PyTorch and Lightning keep lists of the devices that they know. These need no redirect."""

import pickle

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close

from helpers import noise

pytestmark = pytest.mark.filterwarnings("ignore")

FUSED = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION]


@pytest.mark.parametrize("backend", FUSED, ids=str)
@pytest.mark.parametrize("shape", [(2, 2, 4, 8), (4, 8)], ids=["fused", "plain"])
def test_attention_under_a_hint_for_cuda(device, backend, shape):
    q = noise(*shape)
    with sdpa_kernel(backend):
        result = F.scaled_dot_product_attention(*[q.to(device)] * 3)
        assert not torch.backends.cuda.math_sdp_enabled()
    assert_close(result.cpu(), F.scaled_dot_product_attention(q, q, q))


def test_attention_can_still_be_made_twice_differentiable(device):
    q = noise(1, 1, 4, 8).to(device).requires_grad_()
    with sdpa_kernel(SDPBackend.MATH):
        result = F.scaled_dot_product_attention(q, q, q)
    torch.autograd.grad(result.square().sum(), q, create_graph=True)[0].sum().backward()
    assert q.grad.isfinite().all()


@pytest.mark.usefixtures("device")
def test_emptying_the_host_cache_keeps_pinned_tensors():
    pinned = torch.ones(2).pin_memory()
    torch.accelerator.empty_host_cache()
    assert pinned.is_pinned()


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
def test_lightning_trains_on_the_accelerator(package):
    lightning, seen = pytest.importorskip(package), []

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 1)

        def training_step(self, batch):
            result = self.layer(batch)
            seen.append((result.device.type, result.dtype))
            return result.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.5)

    model = Model()
    bias = model.layer.bias.item()
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_checkpointing"], False)
    trainer = lightning.Trainer(accelerator="ingot", precision="bf16-mixed", max_epochs=1, **quiet)
    trainer.fit(model, torch.utils.data.DataLoader(torch.ones(1, 3)))
    assert seen == [("ingot", torch.bfloat16)]
    assert model.layer.bias.item() == pytest.approx(bias - 0.5)
    assert type(pickle.loads(pickle.dumps(trainer.accelerator))) is type(trainer.accelerator)
    assert lightning.Trainer(**quiet).strategy.root_device.type != "ingot"


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("package", ["lightning.fabric", "lightning_fabric"])
@pytest.mark.parametrize("devices", ["auto", 1, "1", [0], -1], ids=str)
def test_fabric_knows_the_accelerator(package, devices):
    fabric = pytest.importorskip(package).Fabric(accelerator="ingot", devices=devices)
    assert fabric.setup(torch.nn.Linear(3, 1)).weight.device.type == "ingot"
