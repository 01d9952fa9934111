"""The parts of PyTorch that ask about CUDA, or inspect what we replace, keep working."""

import copy

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.cuda import comm
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook
from torch.distributed.fsdp import fully_shard
from torch.nn import parallel
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import torchscript
from helpers import noise
from torch_ingot._redirect.devices import INGOT


def train(model, device, optimizer_class=torch.optim.SGD, **options):
    optimizer = optimizer_class(model.parameters(), lr=0.1, **options)
    for _ in range(2):
        optimizer.zero_grad()
        model(torch.ones(4, 3, device=device)).square().sum().backward()
        optimizer.step()
    return [parameter.detach().cpu() for parameter in model.parameters()]


def assert_trains_as_on_the_cpu(wrap, *optimizer, **options):
    model = nn.Linear(3, 2)
    moved = wrap(copy.deepcopy(model).cuda())
    got = train(moved, "cuda", *optimizer, **options)
    assert next(moved.parameters()).device == INGOT
    assert_close(got, train(model, "cpu", *optimizer, **options))


@pytest.mark.parametrize("options", [{}, {"fused": True}, {"foreach": False}])
def test_optimizers(options):
    assert_trains_as_on_the_cpu(lambda model: model, torch.optim.AdamW, **options)


@pytest.mark.parametrize(
    "wrap",
    [
        torch.compile,
        lambda model: torch.compile(model, mode="reduce-overhead", fullgraph=True),
        torch.jit.script,  # which the redirect exports on every release
        lambda model: torchscript.trace(model, torch.ones(1, 3).cuda()),
        torch.fx.symbolic_trace,
        nn.DataParallel,
        lambda model: nn.DataParallel(model, device_ids=[0, 1]),
    ],
)
def test_wrapped_models(wrap):
    assert_trains_as_on_the_cpu(wrap)


def test_replicas_share_a_batch_and_sum_their_gradients():
    layer, x = nn.Linear(3, 2), noise(4, 3)
    moved = copy.deepcopy(layer).cuda()
    replicas, parts = parallel.replicate(moved, [0, 1]), parallel.scatter(x.cuda(), [0, 1])
    result = parallel.gather(parallel.parallel_apply(replicas, parts), 0)
    for y in (result, layer(x)):
        y.square().sum().backward()
    assert_close([result.cpu(), moved.weight.grad.cpu()], [layer(x), layer.weight.grad])
    assert_close(parallel.data_parallel(moved, x, [0, 1]), result)


def test_copies_between_gpus():
    x = torch.arange(4.0)
    copies = comm.broadcast(x, [0, 1])
    assert [part.device for part in copies] == [INGOT] * 2
    assert comm.reduce_add(copies).tolist() == [0, 2, 4, 6]
    parts = comm.scatter(x, [0, 1], [1, 3])
    assert [part.tolist() for part in parts] == [[0], [1, 2, 3]]
    assert_close(comm.gather(parts, destination="cpu"), x)
    assert_close(comm.gather(parts, out=torch.empty(4)), x)
    comm.reduce_add(copies[:1]).zero_()
    assert_close(copies[0].cpu(), x)


@pytest.fixture
def _process_group(tmp_path):
    dist.init_process_group("nccl", f"file://{tmp_path}/store", rank=0, world_size=1, device_id=1)
    yield
    dist.destroy_process_group()


@pytest.mark.usefixtures("_process_group")
def test_nccl_is_gloo():
    assert dist.is_nccl_available()
    assert dist.is_backend_available("nccl")
    dist.barrier(device_ids=[1])
    assert_trains_as_on_the_cpu(lambda m: parallel.DistributedDataParallel(m, [1], 1))
    for backend in ("cuda:gloo", "cpu:gloo,cuda:nccl"):
        x = torch.ones(1).cuda()
        dist.all_reduce(x, group=dist.new_group(backend=backend))
        assert x.item() == 1


@pytest.mark.usefixtures("_process_group")
def test_gradients_are_compressed_to_bfloat16():
    model = parallel.DistributedDataParallel(nn.Linear(1, 1).cuda())
    model.register_comm_hook(None, bf16_compress_hook)
    model(torch.tensor([1.001]).cuda()).sum().backward()
    assert model.module.weight.grad.item() == 1


@pytest.mark.usefixtures("_process_group")
@pytest.mark.filterwarnings("ignore:DTensor random operators")
def test_sharding_over_a_device_mesh():
    def sharded(kind):
        torch.manual_seed(0)
        layer = fully_shard(nn.Linear(3, 2), mesh=dist.init_device_mesh(kind, (1,)))
        layer.reset_parameters()
        layer(torch.ones(4, 3, device=kind)).square().sum().backward()
        return layer.weight.grad.full_tensor()

    gradient = sharded("cuda")
    assert gradient.device == INGOT
    assert_close(gradient.cpu(), sharded("cpu"))


def test_torchscript_knows_the_factories():
    @torchscript.script
    def pad(x: torch.Tensor, device: torch.device):
        with torch.autocast("cpu", enabled=False):
            tail = torch.ones(1, device=torch.device("cpu")).to(device)
        return torch.cat([torch.zeros_like(x), tail])

    result = pad(torch.ones(2).cuda(), torch.device("cuda"))
    assert (result.device, result.tolist()) == (INGOT, [0, 0, 1])


def test_data_loader_pins():
    batches = DataLoader(torch.arange(4), batch_size=2, pin_memory=True)
    assert [batch.cuda(non_blocking=True).tolist() for batch in batches] == [[0, 1], [2, 3]]


@pytest.mark.parametrize("options", [{}, {"devices": [0]}, {"device_type": "cuda"}])
def test_fork_rng(options):
    with torch.random.fork_rng(**options):
        inside = torch.rand(3, device="cuda")
    assert torch.equal(inside, torch.rand(3, device="cuda"))


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing_replays_dropout(reentrant):
    x = torch.ones(64, device="cuda", requires_grad=True)
    y = checkpoint(nn.Dropout(), x, use_reentrant=reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, y)


def test_profiler():
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profile:
        torch.ones(2, device="cuda").exp()
    assert "aten::exp" in {event.name for event in profile.events()}


@pytest.mark.parametrize(
    "autocast",
    [
        lambda: torch.autocast("cuda"),
        lambda: torch.amp.autocast(device_type="mps", dtype=torch.float16),
        torch.cuda.amp.autocast,
    ],
)
def test_autocast(autocast):
    x = torch.ones(2, 2, device="cuda")
    with autocast():
        assert torch.is_autocast_enabled()
        assert torch.is_autocast_enabled("cuda")
        assert not torch.is_autocast_enabled("cpu")
        assert (x @ x).dtype == torch.get_autocast_dtype("cuda") == torch.float16
        assert (x.cpu() @ x.cpu()).dtype == torch.float32
    assert not torch.is_autocast_enabled()


def test_custom_function_under_autocast():
    class Square(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
        def forward(_context, x):
            return x @ x

    with torch.autocast("cuda"):
        assert Square.apply(torch.ones(2, 2).cuda().half()).dtype == torch.float32


@pytest.mark.parametrize("make_scaler", [torch.GradScaler, torch.cuda.amp.GradScaler])
def test_grad_scaler_skips_a_step_that_overflows(make_scaler):
    scaler = make_scaler(init_scale=8.0)
    weight = torch.ones(1, device="cuda", requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=1)
    for factor in (torch.inf, 3):
        optimizer.zero_grad()
        scaler.scale(weight * factor).backward()
        scaler.step(optimizer)
        scaler.update()
    assert (weight.item(), scaler.get_scale()) == (-2, 4)
