"""Every way to name a GPU gives ingot, in every place that takes a device."""

import copy
import pickle

import pytest
import torch
from torch import nn

from torch_ingot._redirect.devices import INGOT, Device

NAMES = ["cuda", "cuda:0", "cuda:3", "mps", "mps:0", "ingot:1", 0, 2]
GPUS = pytest.mark.parametrize("gpu", [*NAMES, Device("cuda", 1), Device("mps")], ids=repr)


def inside_context(device):
    with torch.device(device):
        return torch.ones(2)


def by_default(device):
    torch.set_default_device(device)
    try:
        return nn.Linear(2, 2).weight
    finally:
        torch.set_default_device(None)


PLACES = {
    "zeros": lambda d: torch.zeros(2, device=d),
    "tensor": lambda d: torch.tensor([1.0], device=d),
    "as_tensor": lambda d: torch.as_tensor([1.0], device=d),
    "normal": lambda d: torch.normal(0, 1, (2,), device=d),
    "fftfreq": lambda d: torch.fft.fftfreq(4, device=d),
    "window": lambda d: torch.signal.windows.hann(4, device=d),
    "like": lambda d: torch.rand_like(torch.ones(2), device=d),
    "new_full": lambda d: torch.ones(2).new_full((3,), 1, device=d),
    "to": lambda d: torch.ones(2).to(d),
    "to with dtype": lambda d: torch.ones(2).to(d, torch.int32, non_blocking=True),
    "to by keyword": lambda d: torch.ones(2).to(dtype=torch.int32, device=d),
    "module": lambda d: nn.Linear(2, 2, device=d).weight,
    "module.to": lambda d: nn.BatchNorm1d(2).to(d).running_mean,
    "lazy module": lambda d: nn.LazyLinear(2).to(d)(torch.ones(3, device=d)),
    "to_empty": lambda d: nn.Linear(2, 2, device="meta").to_empty(device=d).weight,
    "generator": lambda d: torch.rand(2, device=d, generator=torch.Generator(device=d)),
    "context": inside_context,
    "default": by_default,
}


@GPUS
@pytest.mark.parametrize("place", PLACES)
def test_a_gpu_means_ingot(place, gpu):
    tensor = PLACES[place](gpu)
    assert tensor.device == INGOT


@pytest.mark.parametrize("place", PLACES)
def test_the_cpu_stays_the_cpu(place):
    assert PLACES[place]("cpu").is_cpu


def test_every_factory_that_pytorch_has_is_redirected():
    names = {
        schema.name.removeprefix("aten::")
        for schema in torch._C._jit_get_all_schemas()
        if schema.name.startswith("aten::") and any(a.name == "device" for a in schema.arguments)
    }
    factories = [
        getattr(torch, n) for n in names - {"Generator"} if n[0] != "_" and n in dir(torch)
    ]
    assert len(factories) > 30
    assert [factory for factory in factories if not hasattr(factory, "__wrapped__")] == []


@pytest.mark.parametrize("device", [None, 1, "cuda:1", Device("cuda")], ids=repr)
def test_cuda_methods(device):
    assert torch.ones(2).cuda(device, non_blocking=True).device == INGOT
    assert nn.Linear(2, 2).cuda(device).weight.device == INGOT
    assert nn.LazyLinear(2).cuda(device).weight.device == INGOT


def test_moving_to_where_it_is_copies_nothing():
    x = torch.ones(2, device="mps")
    assert x.to("cuda") is x
    assert x.cuda() is x
    assert x.to(torch.ones(1, dtype=torch.int64)).device.type == "cpu"


@pytest.mark.parametrize("name", ["cuda:x", "cuda:-1", "cudaa", "gpu", "", -1])
def test_a_bad_name_is_still_an_error(name):
    with pytest.raises(RuntimeError, match=r"[Dd]evice"):
        torch.ones(1).to(name)


def test_cuda_method_refuses_the_cpu():
    with pytest.raises(RuntimeError, match="must be cuda device"):
        torch.ones(1).cuda("cpu")


def test_devices_compare_as_they_do_on_a_gpu():
    device = torch.ones(1).cuda().device
    assert device == torch.device("cuda:0") == torch.device(type="mps", index=0)
    assert device.type == torch.device("cuda").type == "ingot"
    assert torch.device("cuda").index is None


@pytest.mark.parametrize("kind", ["device", "Generator"])
def test_a_replaced_class_passes_for_the_real_one(kind):
    stand_in = getattr(torch, kind)
    value = stand_in("cpu")
    assert isinstance(value, stand_in)
    assert isinstance(value, stand_in | None)
    assert not isinstance("cpu", stand_in)
    assert issubclass(type(value), stand_in)
    assert {stand_in: "found"}[type(value)] == "found"
    assert type(copy.deepcopy(value)) is type(value)


def test_a_generator_can_be_subclassed():
    class Named(torch.Generator):
        name = "mine"

    assert Named().name == "mine"
    assert isinstance(Named(), torch.Generator)


def test_a_factory_passes_for_the_real_one():
    class Holder:
        make = torch.zeros

    class Spy(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, *_):
            return {torch.zeros_like: "like", torch.Tensor.to: "to"}[function]

    spy = torch.ones(1).as_subclass(Spy)
    assert (torch.zeros_like(spy), spy.to("cuda")) == ("like", "to")
    assert Holder().make(2).tolist() == [0, 0]
    for value in (torch.zeros, torch.fft.fftfreq, torch.Tensor.to, torch.device("cuda:0")):
        assert pickle.loads(pickle.dumps(value)) == value


def test_legacy_tensor_types():
    x = torch.cuda.LongTensor([1, 2])
    assert (x.device, x.dtype, x.tolist()) == (INGOT, torch.int64, [1, 2])
    assert torch.cuda.FloatTensor(2, 3).shape == (2, 3)
    assert isinstance(x, torch.cuda.LongTensor)
    assert not isinstance(x, torch.cuda.FloatTensor)
    assert not isinstance(x.cpu(), torch.cuda.LongTensor)
    for kind in (torch.cuda.HalfTensor, "torch.cuda.HalfTensor", "torch.mps.HalfTensor"):
        assert isinstance(torch.ones(1).type(kind), torch.cuda.HalfTensor)
    assert isinstance(torch.ones(1).type(x.type()), torch.cuda.LongTensor)
    assert x.type(torch.FloatTensor).is_cpu
    assert x.type(torch.float32).device == INGOT


@pytest.mark.filterwarnings("ignore:torch.set_default_tensor_type")
def test_default_tensor_type():
    torch.set_default_tensor_type("torch.cuda.DoubleTensor")
    try:
        assert isinstance(torch.ones(1), torch.cuda.DoubleTensor)
    finally:
        torch.set_default_tensor_type(torch.FloatTensor)
    assert isinstance(torch.ones(1), torch.FloatTensor)


def test_nothing_is_added_to_the_path_of_an_op():
    assert torch._C._len_torch_function_stack() == 0
    assert torch._C._len_torch_dispatch_stack() == 0
    assert torch.add is torch._C._VariableFunctions.add
    assert torch.Tensor.add is torch._C.TensorBase.add
