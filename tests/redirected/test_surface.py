"""Every public name of PyTorch's GPU modules works, or raises an error that names the way round.

A name that a new release adds is called too, so it fails here if it needs a driver.
"""

import contextlib
import importlib
import inspect
import pickle
import pkgutil
import re
from pathlib import Path

import pytest
import torch

from torch_ingot._redirect.devices import INGOT

pytestmark = pytest.mark.filterwarnings("ignore")

PACKAGES = "cuda mps backends.cuda backends.cudnn backends.mps accelerator"

# For each parameter that has no default.
ARGUMENTS = {
    "device": "cuda:1",
    "peer_device": 0,
    "device_index": 0,
    "seed": 1,
    "fraction": 1.0,
    "major": 13,
    "minor": 0,
    "res": 0,
    "code": 0,
    "enabled": True,
    "msg": "step",
    "fname": "capture",
    "fn": abs,
    "hook": print,
    "fwd": abs,
    "bwd": abs,
    "annotation": "step",
    "callables": abs,
    "getter": abs,
    "setter": abs,
    "tensor": torch.ones(1).cuda(),
    "obj": torch.ones(1).cuda(),
    "stream": torch.cuda.Stream(),
    "tensors": [torch.ones(1).cuda()],
    "inputs": [torch.ones(1).cuda()],
    "devices": [0, 1],
    "new_state": torch.cuda.get_rng_state(),
    "new_states": torch.cuda.get_rng_state_all(),
}
SPECIAL_CALLS = {
    "CudnnModule": lambda kind: kind(torch, "name"),
    "broadcast": lambda send: send(torch.ones(1), [0, 1]),
    "scatter": lambda send: send(torch.ones(2), [0, 1]),
    "reduce_add_coalesced": lambda add: add([[torch.ones(1).cuda()]]),
    "device": lambda make: make(1),
    "SDPAParams": lambda make: make(*[torch.ones(1, 1, 1, 8).cuda()] * 3, None, 0.0, False, False),
    "execute_on_streams": lambda run: run([torch.cuda.Stream()], abs, [-1]),
}


def modules():
    for name in PACKAGES.split():
        package = importlib.import_module(f"torch.{name}")
        yield package
        for inner in pkgutil.iter_modules(getattr(package, "__path__", [])):
            if not inner.name.startswith("_") and inner.name not in {"rnn", "sparse"}:
                yield importlib.import_module(f"{package.__name__}.{inner.name}")


def public_names(module):
    """Without __all__, those that the module defines."""
    members = vars(getattr(module, "m", module))  # cudnn's module wraps the real one
    defined = [
        name
        for name, value in members.items()
        if name[0] != "_" and getattr(value, "__module__", None) == module.__name__
    ]
    return members.get("__all__", defined)


def call(name, function):
    if name in SPECIAL_CALLS:
        return SPECIAL_CALLS[name](function)
    if name.endswith(("Tensor", "Storage")):
        return function(2)
    signature = inspect.signature(function)
    needed = [
        ARGUMENTS.get(parameter.name)
        for parameter in signature.parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind in {parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD}
        and parameter.name != "self"
    ]
    return function(*needed)


@pytest.mark.parametrize("module", list(modules()), ids=lambda module: module.__name__)
def test_every_public_name(module):
    failures = {}
    for name in public_names(module):
        value = getattr(module, name)
        is_error = isinstance(value, type) and issubclass(value, Exception)
        if not callable(value) or is_error:
            continue
        try:
            result = call(name, value)
            if isinstance(result, contextlib.AbstractContextManager):
                with result:
                    pass
        except NotImplementedError as error:
            if f".{name} is not available on ingot. " not in str(error):
                failures[name] = error
        except Exception as error:  # noqa: BLE001 (all are listed together)
            failures[name] = error
    assert not failures, "\n".join(f"{name}: {error!r}" for name, error in failures.items())


def test_the_flags_of_the_back_ends_can_be_read_and_set():
    cuda, cudnn = torch.backends.cuda, torch.backends.cudnn
    flags = {
        cudnn: "enabled benchmark benchmark_limit deterministic allow_tf32",
        cuda.matmul: "allow_tf32 allow_fp16_reduced_precision_reduction allow_fp16_accumulation",
        cuda.cufft_plan_cache[0]: "max_size",
    }
    for owner, names in flags.items():
        for name in names.split():
            value = getattr(owner, name)
            setattr(owner, name, value)
            assert getattr(owner, name) == value
    with cudnn.flags(enabled=False):
        assert not cudnn.enabled


def test_a_device_has_every_property_that_pytorch_declares():
    stubs = Path(torch.__file__).with_name("_C").joinpath("__init__.pyi").read_text()
    declared = stubs.partition("class _CudaDeviceProperties:")[2].partition("\n\n")[0]
    names = re.findall(r"^    (\w+):", declared, re.MULTILINE)
    assert "major" in names
    assert [name for name in names if not hasattr(torch.cuda.get_device_properties(0), name)] == []


def test_the_old_flags():
    assert torch.has_cuda
    assert torch.has_cudnn
    assert torch.has_mps
    torch.set_autocast_gpu_dtype(torch.bfloat16)
    try:
        assert torch.get_autocast_dtype("cuda") == torch.bfloat16
    finally:
        torch.set_autocast_gpu_dtype(torch.float16)


def test_a_refusal_names_the_way_round():
    with pytest.raises(NotImplementedError, match=r"CUDAGraph is not .* ingot. Run the step"):
        torch.cuda.CUDAGraph()
    with pytest.raises(NotImplementedError, match=r"cudaMalloc is not available on ingot"):
        torch.cuda.cudart().cudaMalloc(8)
    torch.cuda.check_error(torch.cuda.cudart().cudaProfilerStart())


def test_versions_can_be_compared():
    assert tuple(map(int, torch.version.cuda.split("."))) >= (11, 0)
    assert torch.backends.cudnn.version() >= 8000
    assert torch.cuda.nccl.version() >= (2, 10)
    told = eval("torch.version.cuda", {"__name__": "triton", "torch": torch})
    assert told == vars(torch.version)["cuda"]


def test_reports_on_memory_agree_with_the_statistics():
    held = torch.ones(1 << 16, device="cuda")
    torch.cuda.synchronize()
    used = torch.cuda.memory_allocated()
    assert used >= held.nbytes
    assert sum(segment["allocated_size"] for segment in torch.cuda.memory_snapshot()) == used
    assert torch.cuda.memory_stats_as_nested_dict(1)["allocated_bytes"]["all"]["current"] == used
    assert "Allocated memory" in torch.cuda.memory_summary(held.device)
    torch.cuda.memory._record_memory_history(max_entries=10)
    torch.cuda.memory._dump_snapshot("snapshot.pickle")
    with open("snapshot.pickle", "rb") as file:  # noqa: PTH123
        assert pickle.load(file)["segments"] == torch.cuda.memory_snapshot()


@pytest.mark.parametrize("gpu", ["cuda", "mps:0", 1])
def test_storages(gpu):
    host = torch.arange(4, dtype=torch.uint8).untyped_storage()
    moved = [host.cuda(), host.to(device=gpu), torch.UntypedStorage([0, 1, 2, 3], device=gpu)]
    moved += [torch.cuda.ByteStorage([0, 1, 2, 3]), torch.ByteStorage([0, 1, 2, 3]).cuda()]
    moved += [host.mps(), torch.TypedStorage([0, 1, 2, 3], dtype=torch.uint8, device=gpu)]
    assert [(storage.device, storage.tolist()) for storage in moved] == [(INGOT, [0, 1, 2, 3])] * 7
    assert isinstance(torch.ones(1).cuda().storage(), torch.cuda.FloatStorage)
    assert host.pin_memory(gpu).is_pinned(gpu)


def test_sparse_tensor_types():
    made = torch.cuda.sparse.FloatTensor(torch.tensor([[1]]).cuda(), torch.ones(1).cuda(), (2,))
    for x in (made, made.cpu().double().type("torch.cuda.sparse.FloatTensor")):
        assert (x.device, x.dtype, x.to_dense().tolist()) == (INGOT, torch.float32, [0, 1])


@pytest.mark.parametrize("gpu", ["cuda", "mps", "cuda:1"])
def test_streams_and_events_of_any_gpu(gpu):
    stream, event = torch.Stream(gpu), torch.Event(device=gpu)
    event.record(stream)
    torch.accelerator.synchronize(gpu)
    assert stream == torch.accelerator.current_stream(1)
    assert isinstance(torch.cuda.Event(), torch.cuda.Event)
    assert isinstance(torch.cuda.Stream(), torch.Stream)
