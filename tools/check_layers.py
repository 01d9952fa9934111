"""Fail on an include in the core that points up the layers of docs/internals/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the top down. A folder may include itself and what follows it.
LAYERS = [
    "api",
    "ops",
    "tape",
    "exec",
    "backends",
    "plan",
    "nodes",
    "observe",
    "engine",
    "ir",
    "base",
]

# What lies below a layer and is still closed to it.
CLOSED = {"ops": {"exec", "backends", "plan"}, "tape": {"backends"}, "backends": {"plan"}}

# Only the files directly in backends/, which are the registry, name a back end. These build on one.
BUILDS_ON = {"metal": "backends/gpu/", "opencl": "backends/gpu/", "gpu": "backends/cpu/simd/"}

INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"')


def back_end_of(parts: tuple[str, ...]) -> str | None:
    return parts[1] if parts[0] == "backends" and parts[2:] else None


def find_fault(source: Path, included: str) -> str | None:
    """Both are paths from the core's folder."""
    target = Path(included).parts
    if "/" not in included:  # ingot.h, or a neighbour
        return None
    if target[0] not in LAYERS or ".." in target:
        return "does not start with the name of a layer"
    layer = source.parts[0] if source.parts[1:] else LAYERS[0]
    if layer not in LAYERS or LAYERS.index(target[0]) < LAYERS.index(layer):
        return f"points up, from {layer} to {target[0]}"
    if target[0] in CLOSED.get(layer, ()):
        return f"reaches {target[0]}, which {layer} must not know of"
    own, named = back_end_of(source.parts), back_end_of(target)
    if own:
        allowed = named == own or included.startswith(BUILDS_ON.get(own, "/"))
        return None if allowed or target[0] != "backends" else f"leaves the {own} back end"
    is_registry = layer == "backends" and source.suffix == ".c"
    return "names a back end, which only the registry may" if named and not is_registry else None


def faults_in(core: Path) -> Iterator[str]:
    for path in sorted(core.rglob("*.[ch]")):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            include = INCLUDE.match(line)
            if include and (fault := find_fault(path.relative_to(core), include[1])):
                yield f'{path}:{number}: "{include[1]}" {fault}'


if __name__ == "__main__":
    sys.exit("\n".join(faults_in(Path(sys.argv[1]))) or None)
