"""The calls that are meant for a GPU's driver: each is harmless and does nothing, or is refused.

Some of the names are only in some releases of PyTorch.
"""

import contextlib
import copy
import importlib
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from torch_ingot._redirect.wrapping import convert_arguments, replace_in_package, stand_in_class

_CONTEXT = contextlib.nullcontext()

# By module: what the calls return, and their names.
_WITHOUT_EFFECT: dict[str, list[tuple[Any, str]]] = {
    "torch.cuda": [
        (None, "init ipc_collect set_sync_debug_mode caching_allocator_enable"),
        (None, "reset_accumulated_host_memory_stats reset_peak_host_memory_stats"),
        (0, "get_sync_debug_mode utilization memory_usage temperature power_draw clock_rate"),
        (False, "is_current_stream_capturing is_tf32_supported can_device_access_peer"),
        ({}, "host_memory_stats host_memory_stats_as_nested_dict"),
        ([], "get_arch_list"),
        ("", "get_gencode_flags"),
        ("native", "get_allocator_backend"),
        (_CONTEXT, "caching_allocator_disabled"),
    ],
    "torch.cuda.nvtx": [(None, "mark range_end"), (0, "range_pop range_push range_start")],
    "torch.cuda.profiler": [(None, "start stop")],
    "torch.cuda.nccl": [(False, "is_available")],
    "torch.cuda.tunable": [
        (None, "enable tuning_enable record_untuned_enable wildcard_fallback_enable set_filename"),
        (None, "set_max_tuning_duration set_max_tuning_iterations set_rotating_buffer_size"),
        (None, "set_numerical_check_tolerances set_cublaslt_requested_algo_count"),
        (False, "is_enabled tuning_is_enabled record_untuned_is_enabled read_file"),
        (False, "wildcard_fallback_is_enabled"),
        (0, "get_max_tuning_duration get_max_tuning_iterations get_rotating_buffer_size"),
        (0, "get_cublaslt_requested_algo_count"),
        ((), "get_results get_validators"),
        ("", "get_filename"),
        (_CONTEXT, "dynamic_dims_mask"),
    ],
    "torch.cuda.green_contexts": [(False, "is_localization_supported")],
    "torch.mps.profiler": [
        (None, "start stop"),
        (False, "is_metal_capture_enabled is_capturing_metal"),
        (_CONTEXT, "metal_capture"),
    ],
    "torch.backends.cuda": [
        (None, "preferred_blas_library preferred_linalg_library preferred_rocm_fa_library"),
        (0, "blas_workspace_size cublas_workspace_size cublaslt_workspace_size"),
        (False, "can_use_flash_attention can_use_efficient_attention can_use_cudnn_attention"),
        (False, "is_flash_attention_available is_ck_sdpa_available"),
    ],
    "torch.backends.mps": [(False, "is_mpp_available")],
}

_GRAPHS = "Run the step itself each time: ingot plans it once and replays the plan"
_KERNELS = "Write the computation in PyTorch's ops, which ingot fuses"
_MEMORY = "Allocate with torch.empty, and bound the total with INGOT_MEMORY_LIMIT"
_STREAMS = "Use torch.cuda.Stream() and torch.cuda.synchronize()"
_ONE_DEVICE = "There is one device: use torch.distributed between processes"
_FILES = "Use torch.save and torch.load"
_TUNING = "Leave the call out: ingot tunes its own kernels"

# By module: the way round, and the names.
_REFUSED: dict[str, list[tuple[str, str]]] = {
    "torch.cuda": [
        (_GRAPHS, "CUDAGraph graph graph_pool_handle export_dot export_graph_data"),
        (_KERNELS, "current_blas_handle current_solver_handle"),
        (_MEMORY, "caching_allocator_alloc caching_allocator_delete change_current_allocator"),
        (_MEMORY, "CUDAPluggableAllocator LocalizedAllocator MemPool HostMemPool use_mem_pool"),
        (_STREAMS, "ExternalStream get_stream_from_external GreenContext"),
    ],
    "torch.cuda.nccl": [
        (_ONE_DEVICE, "all_reduce reduce broadcast all_gather reduce_scatter init_rank unique_id")
    ],
    "torch.cuda.jiterator": [(_KERNELS, "_create_jit_fn _create_multi_output_jit_fn")],
    "torch.cuda.gds": [(_FILES, "GdsFile gds_register_buffer gds_deregister_buffer")],
    "torch.cuda.green_contexts": [(_STREAMS, "SMPartition get_num_locality_domains")],
    "torch.cuda.tunable": [(_TUNING, "tune_gemm_in_file mgpu_tune_gemm_in_file")],
    "torch.mps": [(_KERNELS, "compile_shader load_metallib")],
    "torch.accelerator": [(_GRAPHS, "Graph")],
}


class _Runtime:
    """What cudart() gives. Programs call it to mark a range for NVIDIA's profiler."""

    class cudaError:  # noqa: N801 (CUDA's name)
        success = 0

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in {"cudaProfilerStart", "cudaProfilerStop"}:
            return _returning(self.cudaError.success)
        return _refusal(f"torch.cuda.cudart().{name}", _KERNELS)


def patch() -> None:
    for module, name, result in _rows(_WITHOUT_EFFECT):
        replace_in_package(module, name, _returning(result))
    for module, name, advice in _rows(_REFUSED):
        original = getattr(module, name)
        refusal = _refusal(f"{module.__name__}.{name}", advice)
        is_class = isinstance(original, type)
        replace_in_package(module, name, stand_in_class(original, refusal) if is_class else refusal)
    convert_arguments(torch.autograd.profiler.emit_nvtx, "__init__", enabled=lambda _: False)
    replace_in_package(torch.cuda, "cudart", _returning(_Runtime()))
    replace_in_package(torch.cuda, "check_error", _check_error)


def _rows(table: dict[str, list[tuple[Any, str]]]) -> list[tuple[Any, str, Any]]:
    modules = {name: importlib.import_module(name) for name in table}
    return [
        (modules[module], name, value)
        for module, rows in table.items()
        for value, names in rows
        for name in names.split()
        if hasattr(modules[module], name)
    ]


def _returning(result: Any) -> Callable[..., Any]:
    return lambda *_, **__: copy.copy(result)


def _refusal(name: str, advice: str) -> Callable[..., NoReturn]:
    def refuse(*_args: Any, **_kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{name} is not available on ingot. {advice}")

    return refuse


def _check_error(res: int) -> None:
    if res:
        raise RuntimeError(f"CUDA error {res}, which cannot come from ingot: it never calls CUDA")
