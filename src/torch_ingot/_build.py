"""Compiles the binding against the installed PyTorch, once, and finds it again afterwards."""

import errno
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from torch_ingot import __version__, _cache, _settings, _torch_version
from torch_ingot._errors import SetupError
from torch_ingot._native import LIB, ON_MACOS, SUFFIX, core_library

SOURCES = Path(__file__).with_name("binding")
TORCH = Path(torch.__file__).parent
LANGUAGE_FLAGS = ("-std=c++20", "-O2", "-DNDEBUG", "-DAT_PER_OPERATOR_HEADERS", "-fPIC")
# Linked in with one of these, the binding would also make the whole process flush denormals.
_FAST_MATH = re.compile(
    r"-Ofast|-f(fast-math|unsafe-math-optimizations|finite-math-only|associative-math"
    r"|reciprocal-math|no-signed-zeros|no-honor-\w+|approx-func|cx-limited-range|fp-model=.*)"
)


def ensure_binding() -> Path:
    """The path of a binding for this PyTorch. Builds one if there is none."""
    core_library()
    prebuilt = LIB / binding_name()
    # Packaging tools strip and sign it, so it is trusted as the rest of the package is.
    if os.access(prebuilt, os.R_OK):
        return prebuilt
    name = f"{prebuilt.stem}-{_machine_tag()}.{SUFFIX}"
    places = [root / _cache.BINDINGS / name for root in _cache.roots()]
    for place in places:
        if _cache.is_intact(place):
            return place
    compiler = find_compiler()
    reasons = []
    for place in places:
        try:
            return _build_in_cache(compiler, place)
        except OSError as error:  # noqa: PERF203 (the next folder may do)
            reasons.append(f"{place.parent}: {error.strerror or error}")
    raise SetupError(
        f"no folder to keep the binding in ({'; '.join(reasons)}): set INGOT_CACHE_DIR to one"
    )


def build_in_package() -> Path:
    """Build the binding into the installed package, with CXXFLAGS and LDFLAGS. For packagers."""
    core_library()
    target = LIB / binding_name()
    flags = [word for name in ("CXXFLAGS", "LDFLAGS") for word in _words_of(name)]
    try:
        with tempfile.TemporaryDirectory(dir=LIB) as folder:
            draft = Path(folder, target.name)
            _compile([*find_compiler(), *flags], draft, LIB / "binding.log")
            draft.replace(target)
    except OSError as error:
        raise SetupError(f"cannot write to {LIB}: {error.strerror}") from error
    return target


def binding_name() -> str:
    """A file name that changes with everything that the binding's machine code depends on."""
    digest = hashlib.sha256()
    # Two distributors' builds of one commit differ in little else that is quick to read.
    sizes = [library.stat().st_size for library in TORCH.glob(f"lib/libtorch_cpu.{SUFFIX}")]
    build = (torch.version.git_version, sizes, torch.compiled_with_cxx11_abi(), platform.machine())
    digest.update(repr((build, LANGUAGE_FLAGS)).encode())
    for source in (LIB / "ingot.h", *sorted(SOURCES.glob("*.h")), *_units()):
        digest.update(source.read_bytes())
    return f"binding-{torch.__version__}-{digest.hexdigest()[:16]}.{SUFFIX}"


def _machine_tag() -> str:
    """Tells apart the machines that share a home folder but could not share a binding."""
    tuned_for = platform.node() if "native" in os.environ.get("CXX", "") else ""
    return hashlib.sha256(repr((platform.libc_ver(), tuned_for)).encode()).hexdigest()[:6]


def _build_in_cache(compiler: list[str], target: Path) -> Path:
    with _cache.locked(target.parent):
        if not _cache.is_intact(target):  # another process may have built it meanwhile
            _cache.make_room_for_a_binding(target.parent)
            with _cache.drafting(target) as draft:
                _compile(compiler, draft, target.with_name("binding-failure.log"))
    return target


def compile_flags() -> list[str]:
    return [
        *LANGUAGE_FLAGS,
        "-fvisibility=hidden",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *([] if torch.distributed.is_available() else ["-DINGOT_WITHOUT_DISTRIBUTED"]),
        f"-I{LIB}",
        "-isystem",
        str(_torch_headers()),
    ]


def _torch_headers() -> Path:
    """A wheel has them inside the package. Conda has them in the environment's own folder."""
    folders = [TORCH / "include", Path(sys.base_prefix, "include")]
    return next((folder for folder in folders if (folder / "c10").is_dir()), folders[0])


def _link_flags() -> list[str]:
    # PyTorch and libingot are loaded first, so the binding need not know where they are.
    if ON_MACOS:
        return ["-dynamiclib", "-undefined", "dynamic_lookup", *_torch_libraries()]
    return ["-shared", *_torch_libraries()]


def _torch_libraries() -> list[str]:
    folder = str(TORCH / "lib")  # -Wl would split it at a comma
    return [f"-L{folder}", "-Xlinker", "-rpath", "-Xlinker", folder, "-ltorch_cpu", "-lc10"]


def _units() -> list[Path]:
    return sorted(SOURCES.glob("*.cpp"))


def _words_of(variable: str) -> list[str]:
    value = _settings.text(variable)
    try:
        words = [value] if shutil.which(os.path.expanduser(value)) else shlex.split(value)  # noqa: PTH111
    except ValueError as error:
        raise SetupError(f"{variable}: cannot split '{value}' into words: {error}") from error
    return [os.path.expanduser(word) for word in words if not _FAST_MATH.fullmatch(word)]  # noqa: PTH111


def _runs(command: list[str]) -> bool:
    """On a Mac without the developer tools, c++ is a stub that only offers to install them."""
    return subprocess.run([*command, "--version"], capture_output=True, check=False).returncode == 0


def find_compiler() -> list[str]:
    chosen = _words_of("CXX")
    candidates = [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]
    for command in candidates:
        if shutil.which(command[0]) and (chosen or _runs(command)):
            return command
    advice = "run `xcode-select --install`" if ON_MACOS else "install g++ or clang++"
    raise SetupError(
        f"no C++ compiler (tried {', '.join(command[0] for command in candidates)}), and the "
        f"binding to PyTorch must be compiled once: {advice}, or set CXX"
    )


def _compile(compiler: list[str], output: Path, log: Path) -> None:
    """Raises OSError if the folder of `output`, which it may litter, is to blame."""
    print(
        f"ingot: compiling the binding for PyTorch {torch.__version__}; this happens once, "
        "and takes under a minute",
        file=sys.stderr,
        flush=True,
    )
    # One translation unit, because PyTorch's headers take longer to compile than all the rest.
    unit = output.with_name("binding.cpp")
    unit.write_text("".join(f'#include "{source.name}"\n' for source in _units()))
    files = ["-iquote", str(SOURCES), str(unit), "-o", str(output)]
    try:
        run = subprocess.run(
            [*compiler, *compile_flags(), *files, *_link_flags()],
            env={**os.environ, "LC_ALL": "C"},
            capture_output=True,
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise SetupError(f"cannot run {compiler[0]}: {error.strerror}") from error
    if run.returncode == 0:
        return
    for code in (errno.ENOSPC, errno.EDQUOT):
        if os.strerror(code) in run.stderr:
            raise OSError(code, os.strerror(code))
    log.write_text(run.stderr)
    if _torch_version.is_untested():
        raise _torch_version.incompatible(f"the binding does not compile: see {log}")
    errors = (line for line in run.stderr.splitlines() if "error" in line)
    raise SetupError(
        f"{compiler[0]} could not compile ingot {__version__}'s binding for PyTorch "
        f"{torch.__version__}, which needs C++20: "
        f"{next(errors, f'exit status {run.returncode}')} (all its output is in {log})"
    )
