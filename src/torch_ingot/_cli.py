"""The `ingot` command. It imports PyTorch only for the subcommands that need it."""

import argparse
import signal
import sys
from collections.abc import Callable
from typing import Any

from torch_ingot import __version__, _cache, _launch
from torch_ingot._errors import SetupError, UsageError
from torch_ingot._tools import flags
from torch_ingot._torch_version import require_supported_torch

_RUN_USAGE = """\
%(prog)s [TOOLS] SCRIPT [ARGS ...]
       %(prog)s [TOOLS] -m MODULE [ARGS ...]
       %(prog)s [TOOLS] -c CODE [ARGS ...]
       %(prog)s [TOOLS] COMMAND [ARGS ...]"""

_A_DAY = 24 * 60 * 60


class _Parser(argparse.ArgumentParser):
    """Each subcommand refuses its own stray words, so that the usage shown lists its options."""

    def parse_known_args(self, *args: Any, **kwargs: Any) -> Any:
        parsed, unknown = super().parse_known_args(*args, **kwargs)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return parsed, unknown


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # `ingot top | head` should end quietly
    words = sys.argv[1:]
    parser = _parser()
    try:
        # The program's own arguments must not meet argparse, which would claim some of them.
        if words[:1] == ["run"] and words[1:]:
            settings, program = flags.split(words[1:])
            if program[:1] not in (["-h"], ["--help"]):
                _launch.run(program, settings)
            words = ["run", "--help"]
        options = vars(parser.parse_args(words))
        options.pop("action")(**options)
    except UsageError as error:
        parser.exit(2, f"ingot run: {error}\n")
    except SetupError as error:
        parser.exit(1, f"ingot: {error}\n")
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="ingot", description="Run unchanged PyTorch programs on the ingot device."
    )
    parser.add_argument("--version", action="version", version=f"ingot {__version__}")
    # Not `required`, which would be the complaint about a mistyped option too.
    commands = parser.add_subparsers(metavar="COMMAND")
    missing = "the following arguments are required: COMMAND"
    parser.set_defaults(action=lambda: parser.error(f"{missing} ({', '.join(commands.choices)})"))

    summary = 'run a program, with "cuda" and "mps" meaning ingot'
    run = commands.add_parser("run", help=summary, description=summary, usage=_RUN_USAGE)
    run.epilog, run.formatter_class = flags.describe(), argparse.RawDescriptionHelpFormatter
    run.set_defaults(action=lambda: run.error("name a script, a module or a command"))

    _add_tools(commands)

    summary = "compile the binding for the installed PyTorch, and the common kernels, ahead of time"
    build = commands.add_parser("build", help=summary, description=summary)
    meaning = "put them in the installed package, for all its users, instead of in the cache"
    _add_variant(build, "--in-package", meaning, lambda: _build(in_package=True))
    build.set_defaults(action=_build)

    summary = "show or clear the compiled code and verdicts that ingot keeps"
    cache = commands.add_parser("cache", help=summary, description=summary)
    cache.set_defaults(action=_cache.show)
    clear = cache.add_subparsers(metavar="[clear]").add_parser("clear", help="remove them")
    clear.set_defaults(action=_cache.clear)
    return parser


def _add_tools(commands: Any) -> None:
    summary = "watch this user's ingot processes: engine, load, memory and kernels a second"
    top = commands.add_parser("top", help=summary, description=summary)
    _add_variant(top, "--once", "print one reading and exit", lambda: _top(once=True))
    top.set_defaults(action=_top)

    summary = "check PyTorch, the compilers and each engine, and say how to fix what is wrong"
    doctor = commands.add_parser("doctor", help=summary, description=summary)
    _add_variant(doctor, "--json", "print the findings as JSON", lambda: _doctor(as_json=True))
    doctor.set_defaults(action=_doctor)

    summary = "time kernels and training steps on stock PyTorch and on each engine, and compare"
    bench = commands.add_parser("bench", help=summary, description=summary)
    bench.add_argument("cases", nargs="*", metavar="CASE", help="only these (default: all)")
    meaning = "the time that all sides share (default: %(default)s)"
    bench.add_argument("--seconds", type=_seconds, default=100, help=meaning)
    bench.add_argument(
        "--json", action="store_true", dest="as_json", help="print JSON, not a table"
    )
    bench.set_defaults(action=_bench)


def _seconds(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) <= _A_DAY):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 to {_A_DAY}")
    return int(text)


def _add_variant(
    command: argparse.ArgumentParser, flag: str, meaning: str, action: Callable[[], object]
) -> None:
    command.add_argument(flag, action="store_const", const=action, dest="action", help=meaning)


def _top(once: bool = False) -> None:
    from torch_ingot._tools import top

    top.main(once=once)


def _doctor(as_json: bool = False) -> None:
    from torch_ingot._tools import doctor

    sys.exit(doctor.main(as_json=as_json))


def _bench(cases: list[str], seconds: int, as_json: bool) -> None:
    from torch_ingot._tools import bench

    sys.exit(bench.main(cases, seconds, as_json=as_json))


def _build(in_package: bool = False) -> None:
    require_supported_torch()
    from torch_ingot import _common_kernels
    from torch_ingot._build import build_in_package, ensure_binding

    binding = build_in_package() if in_package else ensure_binding()
    _common_kernels.ensure(binding)
    print(binding)
