"""Which releases of PyTorch work, and what is said about one that does not."""

import contextlib
import importlib.util
import re
from collections.abc import Iterator

from torch_ingot._errors import SetupError

OLDEST = (2, 13)
NEWEST = (2, 16)  # that has been tested; a later one is tried


def _dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


def _installed() -> tuple[int, ...]:
    import torch

    return tuple(int(part) for part in re.findall(r"\d+", torch.__version__)[:2])


def require_supported_torch() -> None:
    """Call it before anything that needs PyTorch is imported."""
    needs = f"ingot needs PyTorch {_dotted(OLDEST)} or later"
    advice = f"run `pip install --upgrade 'torch>={_dotted(OLDEST)}'`"
    if importlib.util.find_spec("torch") is None:
        raise SetupError(f"{needs}, and found none: {advice}")
    import torch

    if _installed() < OLDEST:
        raise SetupError(f"{needs}, and found {torch.__version__}: {advice}")


def is_untested() -> bool:
    return _installed() > NEWEST


def incompatible(cause: object) -> SetupError:
    import torch

    from torch_ingot import __version__

    first_line = str(cause).strip().partition("\n")[0]
    return SetupError(
        f"ingot {__version__} does not work with PyTorch {torch.__version__}: upgrade ingot, or "
        f"run `pip install 'torch=={_dotted(NEWEST)}.*'` ({first_line})"
    )


@contextlib.contextmanager
def changes_reported() -> Iterator[None]:
    """For code that takes PyTorch's names and replaces them, which fails if one has changed."""
    try:
        yield
    except SetupError:
        raise
    except (AttributeError, ImportError, KeyError, RuntimeError, TypeError) as error:
        raise incompatible(f"{type(error).__name__}: {error}") from None
