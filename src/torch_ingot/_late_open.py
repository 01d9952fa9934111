"""Makes torch.save leave its file alone until every tensor has been computed.

PyTorch empties the file first. Pending work that then ran out of memory would take the previous
checkpoint with it. Pickling a storage computes it, so the file is opened after the pickling.
"""

import contextlib
from collections.abc import Callable
from typing import Any

from torch_ingot import _internals


class _LateFile(contextlib.ExitStack):
    """Opens the file at the first use of any of its attributes."""

    def __init__(self, opener: Callable[[], Any]) -> None:
        super().__init__()
        self._opener, self._file = opener, None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._opened(), name)

    def _opened(self) -> Any:
        if self._file is None:
            self._file = self.enter_context(self._opener())
        return self._file

    def __exit__(self, *error: Any) -> bool:
        if error[0] is None:
            self._opened()
        return bool(super().__exit__(*error))


class _LateStream(_LateFile):
    """For the older format, which writes while it pickles, and then flushes."""

    def __init__(self, opener: Callable[[], Any]) -> None:
        super().__init__(opener)
        self._held = bytearray()

    def write(self, data: Any) -> Any:
        if self._file is not None:
            return self._file.write(data)
        self._held += data
        return memoryview(data).nbytes

    def _opened(self) -> Any:
        if self._file is None:
            super()._opened().write(self._held)
        return self._file


def _open_archive(*args: Any, **kwargs: Any) -> _LateFile:
    return _LateFile(lambda: _internals.open_archive.stock(*args, **kwargs))


def _open_file(name: Any, mode: str) -> Any:
    if mode != "wb":
        return _internals.open_file.stock(name, mode)
    return _LateStream(lambda: _internals.open_file.stock(name, mode))


def install() -> None:
    _internals.open_archive.replace(_open_archive)
    _internals.open_file.replace(_open_file)
