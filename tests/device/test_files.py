"""What is saved from the device opens on stock PyTorch, and returns to the device under ingot."""

import copy
import io
import pickle
import zipfile

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import torchscript
from helpers import CPU, assert_matches_cpu, assert_same, fetch, noise, put, run_python

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:Sparse .* is in beta"
)


def saved_and_loaded(value, zipped=True, **options):
    file = io.BytesIO()
    torch.save(value, file, _use_new_zipfile_serialization=zipped)
    file.seek(0)
    return torch.load(file, weights_only=zipped, **options)


DUPLICATES = pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        saved_and_loaded,
        lambda value: saved_and_loaded(value, zipped=False),
        lambda value: pickle.loads(pickle.dumps(value)),
    ],
)


@DUPLICATES
def test_duplicates_behave_as_on_the_cpu(device, duplicate):
    def run(dev):
        base = put(noise(4, 6), dev) + 1
        others = [base.long(), base[:0], base.to_sparse(), torch.complex(base, base).conj()]
        whole, part, *others = duplicate([base, base[1:, ::2], *others])
        part.mul_(3)
        return [base, whole, part, *others]

    assert_matches_cpu(run, device, rtol=0, atol=0)


@DUPLICATES
def test_each_thing_returns_to_its_own_device(device, duplicate):
    devices = [torch.device(name) for name in ("ingot", "ingot:0", "ingot:1", "cpu", "cuda:1")]
    tensors, copies = duplicate([[torch.ones(2, device=device), torch.ones(2)], devices])
    assert [tensor.device.type for tensor in tensors] == ["ingot", "cpu"]
    assert copies == devices


@pytest.mark.parametrize("where", ["cpu", CPU, {"ingot:0": "cpu"}, lambda storage, _: storage])
def test_map_location(device, where):
    assert saved_and_loaded(torch.ones(2, device=device), map_location=where).is_cpu


@pytest.mark.usefixtures("device")
def test_a_file_of_python_2_stays_on_the_cpu():
    """Its strings have another opcode, which gives bytes under this encoding."""
    file = io.BytesIO()
    torch.save(torch.ones(2), file, _use_new_zipfile_serialization=False)
    old = file.getvalue().replace(b"X\x07\0\0\0storage", b"U\x07storage")
    old = old.replace(b"X\x03\0\0\0cpu", b"U\x03cpu")
    assert torch.load(io.BytesIO(old), weights_only=False, encoding="bytes").is_cpu


OPEN_WITHOUT_INGOT = """
import pickle, sys, torch
from safetensors.torch import load_file
from torch.testing import assert_close

checkpoints = torch.load("zipped"), torch.load("zipped", mmap=True)
checkpoints += torch.load("legacy", weights_only=False), pickle.load(open("pickle", "rb"))
for loaded in checkpoints:
    assert_close(loaded["tensors"], loaded["expected"])
    assert_close(load_file("weights"), loaded["expected"]["state"])
    assert loaded["device"] == torch.ones(1).device
    torch.set_rng_state(loaded["rng"])
    assert_close(torch.rand(3), loaded["next"])
model = torch.load("model", weights_only=False)
assert_close(model(torch.ones(3, device=model.place)), model.expected)
assert_close(torch.rand(2, generator=model.generator), model.draws)
print("torch_ingot" in sys.modules)
"""


def test_checkpoints_open_without_ingot(device, tmp_path):
    model = nn.Linear(3, 2).to(device)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    model(put(noise(4, 3), device)).sum().backward()
    optimizer.step()  # still pending when it is saved
    weight = model.weight.detach()
    tensors = {
        "state": model.state_dict(),
        "moments": optimizer.state_dict()["state"],
        "others": [weight.to_sparse(), weight.to_sparse_csr(), model.bias, weight.t()[1:].half()],
    }
    checkpoint = {"tensors": tensors, "device": weight.device, "rng": torch.ingot.get_rng_state()}
    checkpoint |= {"next": torch.rand(3, device=device), "expected": fetch(tensors, device)}
    model.place, model.expected = weight.device, model(weight.new_ones(3)).detach()
    model.generator = torch.Generator(device).manual_seed(5)
    model.draws = torch.rand(2, device=device, generator=model.generator.clone_state())

    save_file(model.state_dict(), tmp_path / "weights")
    torch.save(checkpoint, tmp_path / "zipped")
    torch.save(checkpoint, tmp_path / "legacy", _use_new_zipfile_serialization=False)
    (tmp_path / "pickle").write_bytes(pickle.dumps(checkpoint))
    torch.save(model, tmp_path / "model")
    run = run_python(OPEN_WITHOUT_INGOT, cwd=tmp_path)
    assert run.stdout == "False\n", run.stderr


def test_a_sparse_tensor_is_checked_as_it_is_loaded(device):
    x = torch.eye(3, device=device).to_sparse()
    with torch.sparse.check_sparse_tensor_invariants():
        assert_same(fetch(saved_and_loaded(x).to_dense(), device), torch.eye(3))


def test_safetensors_load_onto_the_device(device, tmp_path):
    def contents(dev):
        return {"weight": put(noise(3, 4), dev) * 2, "count": torch.arange(3, device=dev)}

    save_file(contents(device), tmp_path / "weights")
    loaded = load_file(tmp_path / "weights", device=str(device))
    assert_same(fetch(loaded, device), contents(CPU))


class NamesItsDevice(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.layer, self.place, self.word = nn.Linear(3, 2).to(device), device, "ingot"

    def forward(self, x):
        return self.layer(x) + torch.arange(2, device=self.place)


OPEN_ARCHIVES_WITHOUT_INGOT = """
import sys, torch
x, expected = torch.load("example")
models = [torch.jit._serialization.load(name) for name in ("traced", "scripted", "buffer")]
assert models[1].word == "ingot"
models.append(torch.export.load("exported.pt2").module())
for model in models:
    torch.testing.assert_close(model(x), expected)
print("torch_ingot" in sys.modules)
"""


def test_archives_open_with_and_without_ingot(device, tmp_path):
    model, x = NamesItsDevice(device), put(noise(4, 3), device)
    torch.save([x, model(x).detach()], tmp_path / "example")
    torchscript.trace(model, x).save(tmp_path / "traced")
    torchscript.save(torchscript.script(model), tmp_path / "scripted", {"note": "ingot:0"})
    with (tmp_path / "buffer").open("wb") as file:
        torchscript.save(torchscript.trace(model, x), file)
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "exported.pt2")
    run = run_python(OPEN_ARCHIVES_WITHOUT_INGOT, cwd=tmp_path)
    assert run.stdout == "False\n", run.stderr

    extra = {"note": ""}
    for loaded in (
        torchscript.load(tmp_path / "traced"),
        torchscript.load(tmp_path / "scripted", _extra_files=extra),
        torchscript.load(io.BytesIO((tmp_path / "buffer").read_bytes())),
        torch.export.load(tmp_path / "exported.pt2").module(),
        torch.export.load(io.BytesIO((tmp_path / "exported.pt2").read_bytes())).module(),
    ):
        assert_same(fetch(loaded(x), device), model(x).cpu())
    assert extra == {"note": b"ingot:0"}
    on_the_cpu = torchscript.load(tmp_path / "traced", map_location="cpu")
    torch.testing.assert_close(on_the_cpu(x.cpu()), model(x).cpu())


@pytest.mark.usefixtures("device")
def test_an_archive_from_the_cpu_is_left_as_it_is(tmp_path):
    torchscript.script(nn.Linear(3, 2)).save(tmp_path / "model.pt")
    with zipfile.ZipFile(tmp_path / "model.pt") as archive:
        assert all(name.startswith("model/") and "ingot" not in name for name in archive.namelist())


def test_an_exported_program_loads_from_the_buffer_that_it_was_saved_to(device):
    model, x = nn.Linear(3, 2).to(device), put(noise(4, 3), device)
    torch.export.save(torch.export.export(model, (x,)), buffer := io.BytesIO())
    assert_same(torch.export.load(buffer).module()(x), model(x))


def test_a_package_returns_to_the_device(device, tmp_path):
    with torch.package.PackageExporter(tmp_path / "package") as exporter:
        exporter.save_pickle("saved", "x", torch.ones(2, device=device))
    x = torch.package.PackageImporter(tmp_path / "package").load_pickle("saved", "x")
    assert_same(fetch(x, device), torch.ones(2))


@pytest.mark.parametrize(
    "save",
    [
        torch.save,
        lambda x, path: torch.save(x, path, _use_new_zipfile_serialization=False),
        lambda x, path: save_file({"x": x}, path),
    ],
)
def test_work_that_fails_while_saving_leaves_the_last_file(device, allow, tmp_path, save):
    (tmp_path / "last").write_text("the last checkpoint")
    ballast = torch.ones(1 << 20).to(device)
    allow(2)
    with pytest.raises(torch.OutOfMemoryError):
        save(torch.ones_like(ballast), tmp_path / "last")
    assert (tmp_path / "last").read_text() == "the last checkpoint"


def test_generators_are_copied_with_their_state(device):
    generator = torch.Generator(device).manual_seed(3)
    torch.rand(5, device=device, generator=generator)
    twins = [
        generator.clone_state(),
        copy.deepcopy(generator),
        pickle.loads(pickle.dumps(generator)),
    ]
    expected = torch.rand(9, generator=torch.Generator().manual_seed(3))[5:]
    for each in (generator, *twins):
        assert each.device.type == device.type
        assert_same(fetch(torch.rand(4, device=device, generator=each), device), expected)
