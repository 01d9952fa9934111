"""Makes torch.compile leave code as it is: ingot fuses eager ops, and Inductor cannot target it."""

from types import ModuleType

from torch_ingot._internals import DYNAMO


def _stay_eager(dynamo: ModuleType) -> None:
    dynamo.set_stance("force_eager")


PATCHES = {DYNAMO: _stay_eager}
