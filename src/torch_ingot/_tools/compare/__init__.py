"""`ingot run --compare`, which runs a program on stock PyTorch and then on ingot.

`command`, `run`, `memory`, `lines` and `summary` are the launcher's part. The rest runs inside the
program's own processes, which learn from one variable that they are being compared.
"""

import json
import os
from typing import NamedTuple

VARIABLE = "TORCH_INGOT_COMPARE"  # _site/sitecustomize.py and seeds.py know this too


class Side(NamedTuple):
    device: str  # what every GPU's name means: "ingot", "cpu", or the machine's own GPU
    folder: str  # for what its processes tell the launcher
    seed: int

    @property
    def is_stock(self) -> bool:
        return self.device != "ingot"

    def variables(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(self._asdict())}


def this_side() -> Side | None:
    return Side(**json.loads(os.environ[VARIABLE])) if VARIABLE in os.environ else None
