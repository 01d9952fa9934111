"""Remembers which kind of GPU the program asked for, and tells its own code from a library's."""

import dataclasses
import sys
import sysconfig
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch

from torch_ingot._internals import constant_for_dynamo
from torch_ingot._redirect.devices import Device, cuda_is_visible, redirected

_LIBRARY_FOLDERS = tuple(
    f"{folder}/"
    for folder in (
        Path(torch.__file__).parent,
        Path(__file__).parents[1],
        sysconfig.get_path("stdlib"),
    )
)
# The last two hold models whose code was downloaded.
_LIBRARY_MARKS = ("/site-packages/", "/dist-packages/", "/huggingface/modules/", "/torch/hub/")
_GO_BETWEENS = ("torch.nn.modules.", "torch_ingot.")
_MOST_CODES = 4096


@dataclasses.dataclass
class _Request:
    kind: str | None = None
    is_programs: bool = False  # a library's choice never overrides the program's


_last = _Request()
_devices: dict[tuple[str, int | None], torch.device] = {}  # those that the program has made
_kinds: dict[int, str] = {}  # of those devices, by their identity
_files: dict[str, bool] = {}
_codes: dict[int, tuple[CodeType, bool]] = {}  # by identity, since hashing code is slow


def is_programs(frame: FrameType) -> bool:
    """Tell whether the frame runs the program's own code."""
    return is_programs_file(frame.f_code.co_filename)


def is_programs_file(file: str) -> bool:
    answer = _files.get(file)
    if answer is None:
        is_installed = any(mark in file for mark in _LIBRARY_MARKS)
        answer = not (is_installed or file.startswith(("<frozen ", *_LIBRARY_FOLDERS)))
        _files[file] = answer
    return answer


def names_ingot(code: CodeType) -> bool:
    """Tell whether a function has the string "ingot", and so expects to see it."""
    known = _codes.get(id(code))
    if known is None:
        if len(_codes) >= _MOST_CODES:
            _codes.clear()
        groups = (item for item in code.co_consts if isinstance(item, (tuple, frozenset)))
        found = "ingot" in code.co_consts or any("ingot" in group for group in groups)
        known = _codes[id(code)] = code, found
    return known[1]


def kind(device: torch.device | None = None) -> str:
    """The kind that `device` was made as, or else the one that a tensor was last sent to."""
    return _kinds.get(id(device)) or _last.kind or ("cuda" if cuda_is_visible() else "mps")


@constant_for_dynamo
def placed(device: Any) -> Any:
    """As `redirected`, for a device that a tensor is about to be on."""
    if type(device) is Device and id(device) in _kinds:
        _last.kind, _last.is_programs = _kinds[id(device)], True
    elif (named := _kind_in(device)) and not (named == _last.kind and _last.is_programs):
        _note(named, is_programs=is_programs(_requester()))
    return redirected(device)


@constant_for_dynamo
def make_device(*args: Any, **kwargs: Any) -> Any:
    """Stands in for torch.device. Making one counts for less than using it, as in a comparison."""
    asked = Device(*args, **kwargs)
    device = redirected(asked)
    if args and id(args[0]) in _kinds:
        return args[0]
    named = _kind_in(args[0] if args else kwargs.get("type"))
    if not named:
        return device
    _note(named, is_programs=False)
    if not is_programs(_requester()):
        return device
    own = _devices.setdefault((named, device.index), Device(device.type, device.index))
    _kinds[id(own)] = named
    return own


def _kind_in(device: Any) -> str | None:
    """A printed device is "ingot:0", so only "ingot" alone asks for that kind."""
    if isinstance(device, str):
        if device == "ingot":
            return device
        named = device.partition(":")[0]
    else:
        named = _type_of(device) if type(device) is Device else ""
    return named if named in {"cuda", "mps"} else None


_type_of = vars(Device)["type"].__get__


def _note(named: str, *, is_programs: bool) -> None:
    if is_programs or not (_last.is_programs or named == "ingot"):
        _last.kind, _last.is_programs = named, is_programs


def _requester() -> FrameType:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_GO_BETWEENS):
        frame = frame.f_back
    return frame
