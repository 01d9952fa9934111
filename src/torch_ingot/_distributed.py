"""torch.distributed on ingot tensors: gloo works on copies on the host."""

import ctypes
import functools
import warnings
from typing import Any

import torch
import torch.distributed as dist

from torch_ingot import _internals, _sync_batch_norm


def _to_host(arguments: Any) -> Any:
    return _internals.map_only(torch.Tensor, lambda tensor: tensor.detach().cpu(), arguments)


def _run_collective(op: Any, *arguments: Any) -> Any:
    """Waits, even with async_op: a Work that is made from a future would hide gloo's errors."""
    on_host = _to_host(arguments)
    result = op(*on_host)
    returns_outputs = isinstance(result, tuple)
    dist.Work.unbox(result[1] if returns_outputs else result).wait()

    outputs = _internals.leaves(arguments[0])  # a collective writes only to its first argument
    for target, source in zip(outputs, _internals.leaves(on_host[0]), strict=True):
        with _internals.below_autograd():  # as unnoticed as gloo's own writes
            target.copy_(source)
    done: torch.futures.Future[list[torch.Tensor]] = torch.futures.Future()
    done.set_result(outputs)
    work = _internals.work_from_future(done).boxed()
    return (arguments[0], work) if returns_outputs else work


def _send(op: Any, *arguments: Any) -> Any:
    return op(*_to_host(arguments))


def _shared_with_host(tensor: torch.Tensor) -> torch.Tensor:
    if not tensor.is_contiguous():
        raise ValueError("gloo receives only into contiguous tensors")
    if tensor.numel() == 0:
        return tensor.cpu()
    memory: Any = (ctypes.c_byte * tensor.nbytes).from_address(tensor.data_ptr())
    memory.owner = tensor
    return torch.frombuffer(memory, dtype=tensor.dtype)


def _receive(op: Any, tensors: list[torch.Tensor], *rest: Any) -> Any:
    """Gloo gives no notice when a message has arrived, so it must write to the tensor itself."""
    return op([_shared_with_host(tensor) for tensor in tensors], *rest)


def _also_serve_the_cpu(configure: Any) -> Any:
    @functools.wraps(configure)
    def configured(config: Any, *args: Any, **kwargs: Any) -> None:
        configure(config, *args, **kwargs)
        if backend := config.device_backend_map.get("ingot"):
            config.device_backend_map.setdefault("cpu", backend)

    return configured


@functools.cache  # the kernels last as long as the library
def install() -> torch.library.Library:
    dist.Backend.backend_capability["gloo"].append("ingot")
    dist.Backend.default_device_backend_map["ingot"] = "gloo"
    config: Any = dist.BackendConfig
    config.__init__ = _also_serve_the_cpu(config.__init__)

    library = torch.library.Library("c10d", "IMPL")
    kernels: dict[str, Any] = dict.fromkeys(_internals.collectives(), _run_collective)
    kernels |= {"send": _send, "recv_": _receive, "recv_any_source_": _receive}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that these replace kernels, which gloo would refuse
        for name, kernel in kernels.items():
            op = getattr(torch.ops.c10d, name).default
            library.impl(op, functools.partial(kernel, op), "PrivateUse1")
        reduce_sparse = functools.partial(_run_collective, torch.ops.c10d.allreduce_.default)
        library.impl("allreduce_", reduce_sparse, "SparsePrivateUse1")
    _sync_batch_norm.install()
    return library
