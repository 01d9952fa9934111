"""The ctypes mirrors of libingot's structs and constants agree with the C compiler."""

import ctypes
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from torch_ingot import _native, _profiler
from torch_ingot._tools import engine_checks, recording, top

ROOT = Path(__file__).parents[2]
MIRRORS = [
    mirror
    for module in (_native, _profiler, engine_checks, recording, top)
    for mirror in vars(module).values()
    if isinstance(mirror, type) and issubclass(mirror, ctypes.Structure)
]


@pytest.fixture
def evaluate(tmp_path):
    """Gives the value of each integer expression in C."""

    def run(headers, expressions):
        lines = [f'#include "{header}"' for header in headers]
        lines += ["#include <stdio.h>", "int main(void) {"]
        lines += [f'printf("%lld\\n", (long long)({text}));' for text in expressions]
        source, program = tmp_path / "main.c", tmp_path / "main"
        source.write_text("\n".join([*lines, "}\n"]))
        compiler = shlex.split(os.environ.get("CC") or "cc")
        includes = [f"-I{ROOT / 'core'}", f"-I{ROOT / 'core/include'}"]
        subprocess.run([*compiler, *includes, source, "-o", program], check=True)
        values = map(int, subprocess.check_output([program]).split())
        return dict(zip(expressions, values, strict=True))

    return run


def test_every_mirror_is_checked():
    sources = "".join(path.read_text() for path in ROOT.glob("src/torch_ingot/**/*.py"))
    assert len(MIRRORS) == sources.count("(ctypes.Structure)") > 0


@pytest.mark.parametrize("mirror", MIRRORS, ids=lambda mirror: mirror.__name__)
def test_each_field_has_its_offset_and_size(evaluate, mirror):
    struct, header = re.fullmatch(r"(\w+), from (\S+)\.", mirror.__doc__).groups()
    expected = {f"sizeof({struct})": ctypes.sizeof(mirror)}
    for name, kind in mirror._fields_:
        field = getattr(mirror, name)
        value = f"(({struct} *)0)->{name}"
        expected[f"offsetof({struct}, {name})"] = field.offset
        expected[f"sizeof {value}"] = field.size
        is_double = ctypes.c_double in {kind, kind._type_}
        expected[f"_Generic({value}, double: 1, double *: 1, default: 0)"] = is_double
    assert evaluate([header], expected) == expected


def test_constants(evaluate):
    expected = {f"INGOT_EVENT_{event.name}": event.value for event in recording.Event}
    expected |= {
        "INGOT_CACHE_ROOTS": _native.CACHE_ROOTS,
        "INGOT_ENGINE_COUNT": _native.ENGINE_COUNT,
        "INGOT_MOST_READINGS": top._MOST_READINGS,
        "INGOT_PATH_MAX": _native.PATH_MAX,
    }
    assert evaluate(["base/settings.h", "observe/watch.h"], expected) == expected
