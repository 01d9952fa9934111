"""Checkpoints that name a GPU, in the file or in the call, load onto ingot."""

from unittest import mock

import pytest
import torch

from torch_ingot._redirect.devices import INGOT, Device

VALUES = torch.arange(6.0).reshape(2, 3)


def assert_on_ingot(tensor, expected=VALUES):
    assert tensor.device == INGOT
    assert torch.equal(tensor.cpu(), expected)


@pytest.mark.parametrize(
    "where",
    ["cuda", "mps", Device("cuda", 1), {"cpu": "cuda:2"}, lambda storage, _: storage.cuda(1)],
)
def test_map_location(where):
    torch.save(VALUES, "file")
    assert_on_ingot(torch.load("file", map_location=where))


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("tag", ["cuda:0", "cuda:5", "mps", "mps:0"])
def test_a_checkpoint_from_a_gpu(tag, zipped):
    with mock.patch("torch.serialization.location_tag", return_value=tag):
        torch.save(VALUES, "file", _use_new_zipfile_serialization=zipped)
    assert_on_ingot(torch.load("file", weights_only=zipped))
    assert torch.load("file", map_location="cpu", weights_only=zipped).is_cpu


def test_round_trip():
    torch.save({"x": VALUES.cuda(), "on_host": VALUES, "device": torch.device("mps:0")}, "file")
    loaded = torch.load("file")
    assert_on_ingot(loaded["x"])
    assert loaded["on_host"].is_cpu
    assert loaded["device"] == INGOT


@pytest.mark.parametrize("gpu", ["cuda", "cuda:1", "mps", "ingot:0", 0])
def test_safetensors(gpu):
    library = pytest.importorskip("safetensors.torch")
    library.save_file({"x": VALUES.to(gpu)}, "file", metadata={"made": "here"})
    assert_on_ingot(library.load_file("file", device=gpu)["x"])
    assert library.load_file("file")["x"].is_cpu
    with library.safe_open("file", "pt", gpu) as file:
        assert file.metadata() == {"made": "here"}
        assert_on_ingot(file.get_tensor("x"))
        assert_on_ingot(file.get_slice("x")[1:], VALUES[1:])


@pytest.mark.parametrize(
    "table", [{"cuda:0": "cpu"}, {"mps": "cpu"}, {"cuda:1": "cuda:0", "cuda:0": "cpu"}]
)
def test_a_table_of_gpus_applies_to_the_programs_own_file(table):
    torch.save(VALUES.cuda(), "file")
    assert torch.load("file", map_location=table).is_cpu


class Scaled(torch.nn.Module):
    def __init__(self, device):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(1), requires_grad=False).to(device)


def test_a_parameter_that_is_moved_as_it_is_made_is_saved_as_on_the_cpu():
    model = Scaled("cuda")
    assert model.state_dict().keys() == Scaled("cpu").state_dict().keys() == {"scale"}
    assert (model.scale.device, model.scale.requires_grad) == (INGOT, False)
    model.load_state_dict({"scale": torch.tensor([3.0])})
    assert model.scale.item() == 3


def test_such_a_parameter_is_trained():
    model = torch.nn.Module()
    model.scale = torch.nn.Parameter(torch.ones(1)).to("cuda")
    (model.scale * 3).backward()
    torch.optim.SGD(model.parameters(), 1).step()
    assert model.state_dict()["scale"].item() == -2


def test_such_a_parameter_may_be_treated_as_the_plain_tensor_that_it_is_on_a_gpu():
    model = Scaled("cuda")
    assert not model.load_state_dict({}).missing_keys
    model.scale = model.scale * 2
    assert model.scale.item() == 2
    layer = torch.nn.Linear(1, 1).cuda()
    with pytest.raises(RuntimeError, match="Missing key"):
        layer.load_state_dict({})
    with pytest.raises(TypeError, match="cannot assign"):
        layer.bias = layer.bias * 2


def test_a_parameter_that_is_held_gets_the_gradient_of_its_moved_copy():
    layer, in_a_list = torch.nn.Linear(1, 1), [torch.nn.Parameter(torch.ones(1))]
    named = torch.nn.Parameter(torch.ones(1))
    (layer.bias.to("cuda") + in_a_list[0].to("cuda") + named.to(device="cuda")).backward()
    assert [each.grad.item() for each in (layer.bias, in_a_list[0], named)] == [1, 1, 1]
