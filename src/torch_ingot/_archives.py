"""Makes the archives of TorchScript and torch.export open without ingot.

They spell the device out. So each record that names ingot is rewritten to name the CPU, and its
original is kept in the folder "ingot" of the archive, from where loading puts it back.
"""

import contextlib
import functools
import io
import os
import pickletools
import re
import shutil
import struct
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from torch_ingot import _internals

_ORIGINALS = "ingot/"
_END_OF_STORAGE = ["TUPLE", "BINPERSID"]  # after its location and its size
_OWN_RECORDS = {".data/serialization_id", "byteorder"}  # each writer adds these anew

_gpus_mean_ingot = threading.Event()


def _pickled(text: str) -> bytes:
    return b"X" + struct.pack("<I", len(text)) + text.encode()


def _rename_in_pickle(record: bytes, old: str, new: str) -> bytes:
    """A device's name may share its place in the pickle's memo with a string that is data."""
    ops = [(op.name, value, start) for op, value, start in pickletools.genops(record)]
    ends = [start for _, _, start in ops[1:]]
    pieces = [record[start:end] for (_, _, start), end in zip(ops, [*ends, None], strict=True)]
    memo: dict[Any, Any] = {}
    steps: list[tuple[Any, ...]] = []  # the ops that push, with what they push
    for index, (op, value, _) in enumerate(ops):
        if op.endswith("BINPUT"):
            memo[value] = steps[-1][1:]
        else:
            steps.append((index, *(memo[value] if op.endswith("BINGET") else (op, value))))
    for place, (index, op, value) in enumerate(steps):
        if op == "BINUNICODE" and re.fullmatch(f"({old})(:[0-9]+)?", value):
            is_device = steps[place - 1][1:] == ("GLOBAL", "torch device")
            is_location = [step[1] for step in steps[place + 2 : place + 4]] == _END_OF_STORAGE
            pieces[index] = _pickled(new if is_device or is_location else value)
    return b"".join(pieces)


def _as_cpu(name: str, record: bytes) -> bytes:
    if b"ingot" not in record:
        return record
    if name.endswith(".pkl"):
        return _rename_in_pickle(record, "ingot", "cpu")
    if name.endswith(".py"):  # other records hold offsets into the code, so its length stays
        device = rb'torch\.device\("ingot(:0)?"\)'
        return re.sub(device, lambda found: b'torch.device("cpu")'.ljust(len(found[0])), record)
    return re.sub(rb'"type": "ingot", "index": (0|null)', b'"type": "cpu", "index": null', record)


def _gpus_as_ingot(name: str, record: bytes) -> bytes:
    """TorchScript's code is left to the redirect, which rewrites its graphs."""
    if name.endswith(".pkl") and re.search(b"cuda|mps", record):
        return _rename_in_pickle(record, "cuda|mps", "ingot:0")
    gpu = rb'"type": "(cuda|mps)", "index": ([0-9]+|null)'
    return re.sub(gpu, b'"type": "ingot", "index": 0', record) if name.endswith(".json") else record


def _may_name_a_device(name: str) -> bool:
    return name.endswith((".pkl", ".py", ".json")) and not name.startswith("extra/")


def _portable_records(archive: Any) -> dict[str, bytes]:
    reader = _internals.ArchiveReader(archive)
    changes: dict[str, bytes] = {}
    for name in reader.get_all_records():
        if _may_name_a_device(name):
            record = reader.get_record(name)
            if (portable := _as_cpu(name, record)) != record:
                changes |= {name: portable, _ORIGINALS + name: record}
    return changes


def _copy(source: Any, target: Any, changes: dict[str, bytes]) -> None:
    """PyTorch's own writer aligns the records, as its readers expect."""
    reader, writer = _internals.ArchiveReader(source), _internals.ArchiveWriter(target)
    for name in dict.fromkeys([*reader.get_all_records(), *changes]):
        if name not in _OWN_RECORDS:
            record = changes[name] if name in changes else reader.get_record(name)
            writer.write_record(name, record, len(record))
    writer.write_end_of_file()


def _save(write: Callable[[str], object], target: Any) -> None:
    """Goes through a draft, so that pending work that fails leaves `target` as it was."""
    is_path = isinstance(target, (str, os.PathLike))
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as files:
        draft = Path(folder, Path(target).name if is_path else "archive.pt2")
        write(str(draft))
        source = files.enter_context(draft.open("rb"))
        changes = _portable_records(source)
        source.seek(0)
        output = files.enter_context(Path(target).open("wb")) if is_path else target
        if changes:
            _copy(source, output, changes)
        else:
            shutil.copyfileobj(source, output)


def _originals(source: Any) -> dict[str, bytes]:
    """The records that are to be read in place of the archive's own."""
    try:
        with zipfile.ZipFile(source) as archive:
            paths = {path.partition("/")[2]: path for path in archive.namelist()}
            originals = {
                name.removeprefix(_ORIGINALS): archive.read(path)
                for name, path in paths.items()
                if name.startswith(_ORIGINALS)
            }
            if _gpus_mean_ingot.is_set():
                for name in filter(_may_name_a_device, paths.keys() - originals.keys()):
                    record = archive.read(paths[name])
                    if (renamed := _gpus_as_ingot(name, record)) != record:
                        originals[name] = renamed
            return originals
    except (OSError, zipfile.BadZipFile):
        return {}  # PyTorch says what is wrong with it


@contextlib.contextmanager
def _restored(source: Any) -> Iterator[str | None]:
    """The path of the archive as it was before it was made portable, if it was."""
    with contextlib.ExitStack() as stack:
        is_path = isinstance(source, (str, os.PathLike))
        start = 0 if is_path else source.tell()
        originals = _originals(source)
        if not is_path:
            source.seek(start)
        if not originals:
            yield None
            return
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "archive.pt2")
        file = stack.enter_context(Path(source).open("rb")) if is_path else source
        with path.open("wb") as target:
            _copy(file, target, originals)
        yield str(path)


def _teach_script_class(kind: Any) -> None:
    stock = kind.save

    def save(self: Any, filename: str, *args: Any, **kwargs: Any) -> None:
        _save(lambda draft: stock(self, draft, *args, **kwargs), filename)

    def save_to_buffer(self: Any, *args: Any, **kwargs: Any) -> bytes:
        buffer = io.BytesIO()
        _save(lambda draft: stock(self, draft, *args, **kwargs), buffer)
        return buffer.getvalue()

    kind.save, kind.save_to_buffer = save, save_to_buffer


def _load_script(stock: Any, unit: Any, source: str | bytes, device: Any, *args: Any) -> Any:
    if device is None or device.type == "ingot":
        with _restored(io.BytesIO(source) if isinstance(source, bytes) else source) as path:
            if path:
                return _internals.load_script.stock(unit, path, device, *args)
    return stock(unit, source, device, *args)


def _teach_export() -> None:
    stock_save, stock_load = torch.export.save, torch.export.load

    @functools.wraps(stock_save)
    def save(ep: Any, f: Any, **options: Any) -> None:
        _save(lambda draft: stock_save(ep, draft, **options), f)
        if isinstance(f, io.IOBase) and f.seekable():
            f.seek(0)  # as PyTorch leaves it

    @functools.wraps(stock_load)
    def load(f: Any, **options: Any) -> Any:
        with _restored(f) as path:
            return stock_load(path or f, **options)

    torch.export.save, torch.export.load = save, load


def load_gpus_as_ingot() -> None:
    _gpus_mean_ingot.set()


def install() -> None:
    for kind in _internals.script_classes:
        _teach_script_class(kind)
    for load in (_internals.load_script, _internals.load_script_from_bytes):
        load.replace(functools.partial(_load_script, load.stock))
    _teach_export()
