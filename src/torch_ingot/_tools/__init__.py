"""The tools: `--compare`, `--report`, `--trace`, `--verify`, `top`, `doctor` and `bench`.

The flags of `ingot run`, but for the first, travel as settings, and so reach child processes too.
"""

from torch_ingot import _settings

REPORT = "INGOT_REPORT"
REPORT_JSON = "INGOT_REPORT_JSON"
TRACE = "INGOT_TRACE"
VERIFY = "INGOT_VERIFY"


def setting(name: str) -> str | None:
    """Its value, unless it is off. libingot has refused any bad value."""
    value = _settings.text(name)
    return None if not value or (value == "0" and name in {REPORT, VERIFY}) else value


def requested() -> bool:
    return any(map(setting, (REPORT, REPORT_JSON, TRACE, VERIFY)))
