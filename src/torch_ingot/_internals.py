"""Every name that the package takes from PyTorch's private parts, which any release may change.

All are looked up as this module is imported, so a release that lacks one fails at once.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.package.package_importer
from torch import _higher_order_ops, _tensor, _utils, _weights_only_unpickler, serialization
from torch._higher_order_ops.utils import _in_hop_compile
from torch.distributed.utils import _to_kwargs
from torch.jit import _builtins, _recursive, _script
from torch.multiprocessing import reductions
from torch.nn.parameter import UninitializedTensorMixin  # type: ignore[attr-defined]
from torch.utils import _device, _pytree

_C: Any = torch._C  # its stubs lack several of these
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Replaceable:
    """A function that ingot replaces, in each place where PyTorch looks it up."""

    def __init__(self, name: str, *owners: Any) -> None:
        self._name, self._owners = name, owners
        self.stock: Any = getattr(owners[0], name)

    def replace(self, replacement: Any) -> None:
        for owner in self._owners:
            setattr(owner, self._name, replacement)


def pointer_to(value: Any) -> int:
    """The C++ object behind a tensor, storage or generator."""
    return int(value._cdata)


# Devices

added_device_name = _C._get_privateuse1_backend_name
register_device_module: Callable[..., Any] = torch._register_device_module
parse_to = Replaceable("_parse_to", _C._nn)
nested_factories = vars(torch.nested)["_nested"]
move_inputs = _to_kwargs
cuda_device_index = Replaceable("_get_device_index", torch.cuda._utils, torch.cuda)
empty_host_cache = Replaceable("_accelerator_emptyHostCache", _C)
record_memory_history = Replaceable("_record_memory_history", torch.cuda.memory)
take_memory_snapshot = Replaceable("_snapshot", torch.cuda.memory)
factories: Callable[[], set[Any]] = _device._device_constructors
DefaultDevice = _device.DeviceContext
deprecated_flags: dict[str, Callable[[], bool]] = torch._deprecated_attrs
methods_of_lazy_parameters = UninitializedTensorMixin._allowed_methods

# Autograd

Engine = _C._ImperativeEngine
engine = Replaceable("_execution_engine", torch.autograd.Variable)
backward_uses_threads = _C._is_multithreading_enabled
set_backward_uses_threads = _C._set_multithreading_enabled
MISSING_STREAM = "opt_parent_stream"  # in the engine's complaint about another accelerator's node

# Random numbers

Generator = _C.Generator
seed_added_device = Replaceable("_seed_custom_device", torch.random)

# Arithmetic

set_matmul_precision = Replaceable("_set_float32_matmul_precision", _C)
set_precision_of_backend = Replaceable("_set_fp32_precision_setter", _C)

# Storages

StorageBase = _C.StorageBase
new_shared_storage: Callable[..., Any] = torch.UntypedStorage._new_shared
reduce_storage: Callable[..., Any] = reductions.reduce_storage
write_storage = Replaceable("_write_file", torch.UntypedStorage)
read_storage = Replaceable("_set_from_file", torch.UntypedStorage)
swap_bytes = Replaceable("_byteswap", torch.UntypedStorage)

# Files

reduce_tensor = Replaceable("_reduce_ex_internal", torch.Tensor)
rebuild_sparse_tensor = _utils._rebuild_sparse_tensor
rebuild_with_state = Replaceable("_rebuild_from_type_v2", _tensor)
forget_safe_globals = _weights_only_unpickler._get_allowed_globals.cache_clear
decode_tag = Replaceable("_maybe_decode_ascii", serialization, torch.package.package_importer)
choose_restorer = Replaceable(
    "_get_restore_location", serialization, torch.package.package_importer
)
open_archive = Replaceable("_open_zipfile_writer_file", serialization)
open_file = Replaceable("_open_file", serialization)
ArchiveReader, ArchiveWriter = _C.PyTorchFileReader, _C.PyTorchFileWriter
script_classes = (_C.ScriptModule, _C.ScriptFunction)
load_script = Replaceable("import_ir_module", _C)
load_script_from_bytes = Replaceable("import_ir_module_from_buffer", _C)


def coo_members(tensor: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Its indices and values, coalesced or not."""
    return tensor._indices(), tensor._values()


# Modules and compilers

load_module_state = Replaceable("_load_from_state_dict", torch.nn.Module)
adjust_loss_options = Replaceable("_adjust", torch.nn.LinearCrossEntropyOptions)
compile_with_inductor = Replaceable("__call__", torch._TorchCompileInductorWrapper)
find_script_builtin: Callable[..., Any] = _builtins._find_builtin
register_script_builtin: Callable[..., Any] = _builtins._register_builtin
script = _script.script
inline_calls = _C._jit_pass_inline
leaves: Callable[..., Any] = _pytree.tree_leaves
associative_scan = Replaceable(
    "associative_scan", sys.modules["torch._higher_order_ops.associative_scan"], _higher_order_ops
)
compiles_higher_order_op = _in_hop_compile
DYNAMO = "torch._dynamo"


def constant_for_dynamo(function: _Function) -> _Function:
    """As torch.compiler.assume_constant_result, which would import Dynamo."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


def stance_applier() -> Replaceable:
    """Dynamo is slow to import, so this waits for the program to do that."""
    return Replaceable("_callback_from_stance", sys.modules[f"{DYNAMO}.eval_frame"])


def flex_device_check(module: Any) -> Replaceable:
    return Replaceable("_validate_device", module)


JAGGED_ATTENTION = "torch.nested._internal.sdpa"


def jagged_kernel_chooser(module: Any) -> Replaceable:
    return Replaceable("_select_sdp_backend", module)


SHARDED_RANDOM = "torch.distributed.tensor._random"


def sharded_random_device(module: Any) -> Replaceable:
    return Replaceable("_get_device_handle", module)


def script_makers() -> list[Replaceable]:
    """The functions that compile or load TorchScript, as they are now."""
    names = ("_jit_script_compile", "import_ir_module", "import_ir_module_from_buffer")
    return [
        Replaceable("create_script_module", _recursive),
        *(Replaceable(name, _C) for name in names),
        *(Replaceable(name, _C.CompilationUnit) for name in ("__getattr__", "find_function")),
    ]


def script_code_in(script: Any) -> list[Any]:
    """A TorchScript function, or the methods of a module, after those of its parts."""
    if script is None or isinstance(script, _C.ScriptFunction):
        return [] if script is None else [script]
    module = getattr(script, "_c", script)
    inner = [code for _, part in _C.ModuleDict(module).items() for code in script_code_in(part)]
    return [*inner, *(module._get_method(name) for name in module._method_names())]


def own_parameters(module: torch.nn.Module) -> dict[str, Any]:
    return vars(module).get("_parameters", {})  # type: ignore[no-any-return]


# Profiling

start_profiler = Replaceable("_start_trace", torch.autograd.profiler.profile)
parse_profile = Replaceable("_parse_kineto_results", torch.autograd.profiler.profile)
