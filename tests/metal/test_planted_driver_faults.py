"""Each mistake that is planted in a copy of the Metal driver must be caught."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# What is replaced, its replacement, and the harness's complaint.
FAULTS = {
    "wrong selector": ('"endEncoding"', '"endEncode"', "unknown selector endEncode"),
    "wrong type": ('"setMathMode:", void, int64_t', '"setMathMode:", void, int', "has the types"),
    "wrong constant": ("MTLMathModeSafe = 0", "MTLMathModeSafe = 2", "fast math is left on"),
    "wrong receiver": ("(metal->batch, commit)", "(metal->queue, commit)", "for MTLCommandQueue"),
    "swapped objects": ("text, options, &error", "options, text, &error", "passed for NSString"),
    "too new": ("runs_macos(15)", "runs_macos(14)", "unknown selector before macOS 15"),
    "fast math": ("INGOT_SEND(options, set_fast_math, false);", "", "fast math is left on"),
    "strict watchdog": ("AGX_RELAX_CDM", "AGX_CDM", "before its watchdog is relaxed"),
    "private storage": ("ModeShared = 0", "ModeShared = 32", "not in shared"),
    "part of a page": ("host, bytes, options", "host, bytes - 4, options", "not whole pages"),
    "open encoder": ("INGOT_SEND(metal->encoder, end_encoding);", "", "before endEncoding"),
    "no commit": ("INGOT_SEND(metal->batch, commit);", "", "awaited before its commit"),
    "leak": ("INGOT_SEND(function, release);", "", "MTLFunction is leaked"),
    "no retain": ("INGOT_SEND(batch, retain)", "batch", "after its last release"),
    "over-release": ("SEND(options, release)", "SEND(text, release)", "after its last release"),
    "no pool": ("release_object(metal->queue)", "INGOT_SEND(metal->queue, release)", "without an"),
    "short queue": ("4 * INGOT_GPU_MAX_BATCHES", "8", "would block"),
    "overlap": ("work->buffers[slot]", "work->buffers[0]", "buffers 0 and 1 overlap"),
    "unbound": ("int slot = 0", "int slot = 1", "nothing is bound to buffer 0"),
    "large group": ("{work->group_size, 1, 1}", "{2048, 1, 1}", "of 2048 threads"),
    "large arguments": ("arguments, work->argument_bytes", "arguments, 4100", "gets 4100 bytes"),
    "small arguments": ("arguments, work->argument_bytes", "arguments, 2", "smaller than its type"),
    "busy batch": ("close_encoder(metal);\n    ingot_error", "ingot_error", "before endEncoding"),
    "rows in elements": ("row_stride * sizeof(float)", "row_stride", "rowBytes is"),
    "unturned factor": ("p->right.is_transposed", "false", "too small for its product"),
    "leaked matrix": ("INGOT_SEND(left, release);", "", "is leaked"),
    "high slot": ("argument_bytes, work->buffer_count", "argument_bytes, 31", "slot 31"),
}


def plant(folder, old, new):
    shutil.copytree(ROOT / "core/backends/metal", folder / "backends/metal")
    [path] = [path for path in (folder / "backends/metal").iterdir() if old in path.read_text()]
    path.write_text(path.read_text().replace(old, new, 1))
    return sorted((folder / "backends/metal").glob("*.c"))


def test_the_driver_as_it_is_passes(under_harness):
    result = under_harness("build/tests/metal/test_driver")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(("old", "new", "complaint"), FAULTS.values(), ids=FAULTS)
def test_the_harness_catches(under_harness, tmp_path, old, new, complaint):
    sources = [*plant(tmp_path, old, new), "tests/metal/test_driver.c", "build/core.a"]
    flags = ["-w", "-D_GNU_SOURCE", f"-I{tmp_path}", "-Icore", "-Icore/include"]
    program = tmp_path / "mutant"
    subprocess.run(["cc", *flags, *sources, "-o", program, "-lm", "-ldl"], cwd=ROOT, check=True)
    result = under_harness(program)
    assert result.returncode != 0
    assert complaint in result.stderr


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("objc_sel, ##__VA_ARGS__", "objc_sel, ..."),
        ("(objc_id, objc_sel, ##__VA_ARGS__)", "()"),
        ('"objectAtIndex:", objc_id, uint64_t', '"objectAtIndex:", objc_id, ...'),
    ],
)
def test_the_lint_catches_a_variadic_cast(tmp_path, old, new):
    command = [sys.executable, "tests/metal/lint_casts.py", *plant(tmp_path, old, new)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert "without an exact prototype" in result.stderr
