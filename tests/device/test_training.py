"""Whole features of PyTorch that no single op shows, each compared with the CPU."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import torchscript
from helpers import assert_matches_cpu, integers, noise, put


def with_gradients(module, out):
    out.float().square().sum().backward()
    return [out, *(parameter.grad for parameter in module.parameters())]


def test_moving_keeps_weights_tied(device):
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    model[1].weight = model[0].weight
    for place in (device, "cpu"):
        model.to(place)
        assert model[1].weight is model[0].weight


def test_tied_weights_get_both_gradients(device):
    start = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    start[1].weight = start[0].weight

    def run(dev):
        model = copy.deepcopy(copy.deepcopy(start).to(dev))
        return with_gradients(model, model(put(integers(5, 7), dev)))

    assert_matches_cpu(run, device)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_stacked_packed_recurrent_layers_with_dropout(device, kind):
    start = kind(3, 4, num_layers=2, bidirectional=True, dropout=0.3)

    def run(dev):
        torch.manual_seed(2)
        layer = copy.deepcopy(start).to(dev)
        x = put(noise(6, 3, 3), dev)
        packed = nn.utils.rnn.pack_padded_sequence(x, [2, 6, 4], enforce_sorted=False)
        return with_gradients(layer, torch.cat([layer(packed)[0].data, layer(x)[0][-1]]))

    assert_matches_cpu(run, device, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(3, 4, num_layers=2, proj_size=2, bias=False),
        lambda: nn.GRU(3, 4, batch_first=True),
        lambda: nn.LSTMCell(3, 4),
        lambda: nn.GRUCell(3, 4, bias=False),
    ],
)
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_recurrent_layers_have_second_derivatives(device, make):
    start = make().double()

    def run(dev):
        layer = copy.deepcopy(start).to(dev)
        x = put(noise(5, 3, dtype=torch.float64), dev).requires_grad_()
        (slope,) = torch.autograd.grad(layer(x)[0].sin().sum(), x, create_graph=True)
        with torch.inference_mode():
            inferred = layer(x)[0]
        return [inferred, *with_gradients(layer, slope)]

    assert_matches_cpu(run, device)


@pytest.mark.filterwarnings("ignore:Anomaly Detection", "ignore:Error detected in")
def test_anomaly_mode_stops_at_the_first_nan(device):
    x = put(noise(5), device).requires_grad_()
    with torch.autograd.detect_anomaly():
        (x.exp() * 2).sum().backward()
        with pytest.raises(RuntimeError, match=r"PowBackward0.*nan"):
            (x**0.5).nan_to_num().sum().backward()
    torch.testing.assert_close(x.grad.cpu(), noise(5).exp() * 2)


def test_a_saved_tensor_that_was_overwritten_is_noticed(device):
    out = put(noise(5), device).requires_grad_().exp()
    for overwrite in (torch.relu_, lambda x: x.cumsum_(0), lambda x: torch._foreach_neg_([x])):
        squared = out.square()
        with torch.no_grad():
            overwrite(out)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            squared.sum().backward()


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing_repeats_dropout(device, reentrant):
    start = nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Linear(8, 2))

    def run(dev):
        torch.manual_seed(4)
        model = copy.deepcopy(start).to(dev)
        x = put(noise(5, 4), dev).requires_grad_()
        out = checkpoint(model, x, use_reentrant=reentrant)
        return [*with_gradients(model, out), torch.rand(2, device=dev)]

    assert_matches_cpu(run, device)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast_and_gradient_scaling(device, dtype):
    start = nn.Linear(4, 3)

    def run(dev):
        model = copy.deepcopy(start).to(dev)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        scaler = torch.amp.GradScaler(dev.type, init_scale=2.0**19)  # float16 overflows at first
        x, target = put(noise(5, 4), dev), put(noise(5, 3, key=1), dev)
        for _ in range(5):
            optimizer.zero_grad()
            with torch.autocast(dev.type, dtype):
                out = model(x)
                loss, joined = F.mse_loss(out, target), torch.cat([out, target])
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        assert [out.dtype, loss.dtype, joined.dtype] == [dtype, torch.float32, torch.float32]
        return [model.weight, torch.tensor(scaler.get_scale(), device=dev)]

    assert_matches_cpu(run, device, rtol=0, atol=torch.finfo(dtype).eps)


def test_sparse_gradients(device):
    start = nn.Embedding(9, 4, sparse=True)

    def run(dev):
        table = copy.deepcopy(start).to(dev)
        optimizer = torch.optim.SparseAdam(table.parameters(), lr=0.1)
        for step in range(3):
            optimizer.zero_grad()
            for part in (0, 9):
                table(put(integers(9, 6, key=step + part), dev)).square().sum().backward()
            optimizer.step()
        return [table.weight, table.weight.grad.coalesce()]

    assert_matches_cpu(run, device)


@pytest.mark.filterwarnings("ignore:Sparse .* is in beta")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc], ids=str)
def test_sparse_matrices(device, layout):
    def run(dev):
        matrix = put((noise(5, 6) * integers(2, 5, 6)).to_sparse(layout=layout), dev)
        dense = put(noise(6, 2), dev).requires_grad_()
        before = matrix.values() + 0
        matrix.values().add_(1)
        matrix.mul_(2)
        torch.sparse.mm(matrix, dense).square().sum().backward()
        return [matrix, before, matrix.t().to_dense(), dense.grad, matrix.clone().zero_()]

    assert_matches_cpu(run, device)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_encoder_inference_through_nested_tensors(device):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    start = nn.TransformerEncoder(layer, 2).eval()

    @torch.no_grad()
    def run(dev):
        padding = put(torch.arange(5) >= torch.tensor([[5], [2], [3]]), dev)
        return copy.deepcopy(start).to(dev)(put(noise(3, 5, 8), dev), src_key_padding_mask=padding)

    assert_matches_cpu(run, device)


def test_function_transforms(device):
    def run(dev):
        x = put(noise(4, 3), dev)
        hessians = torch.func.vmap(torch.func.hessian(lambda v: (v.sin() * v.sgn()).prod()))(x)
        return [hessians, *torch.func.jvp(torch.tanh, (x,), (x,))]

    assert_matches_cpu(run, device)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("prepare", [torchscript.script, torch.compile])
def test_compiled_models_still_run(device, prepare):
    start = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 2))

    def run(dev):
        model = copy.deepcopy(start).to(dev)
        prepared = prepare(model) if dev == device else model
        return [with_gradients(model, prepared(put(noise(5, 4), dev))) for _ in range(3)]

    assert_matches_cpu(run, device)
