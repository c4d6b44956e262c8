"""What a user should be told about a finished run."""

from collections.abc import Mapping
from typing import Any

_MOST_AT_RANGE_END = 5  # percent
_LEAST_UNFLAGGED = 50


def _percent(record: Mapping[str, Any], kind: str) -> float:
    """Of the pixels that have data."""
    return float(100 * record["pixels"][kind] / (record["pixels"]["all"] - record["pixels"]["no_data"]))


def summary(record: Mapping[str, Any]) -> str:
    return f"{_percent(record, 'unflagged'):.1f} % of the pixels are measured and consistent"


def concerns(record: Mapping[str, Any]) -> list[str]:
    found = []
    if pending := record["pending_tiles"]:
        found.append(
            f"the cap of {record['rounds']} round{'s' * (record['rounds'] > 1)} was reached "
            f"with {pending} tiles still pending in the two views, so seams may show: allow more rounds"
        )
    if (at_end := _percent(record, "range_end")) > _MOST_AT_RANGE_END:
        found.append(f"{at_end:.0f} % of the pixels lie at an end of the range, which may be too narrow")
    if _percent(record, "unflagged") < _LEAST_UNFLAGGED:
        found.append(f"only {summary(record)}: check the range, the order of the views and the rectification")
    return found
