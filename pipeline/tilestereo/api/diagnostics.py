"""What a user should be told about a match."""

from collections.abc import Mapping
from typing import Any

from tilestereo.api.record import survey_record
from tilestereo.mrf.tiled.stage import unsettled_warning
from tilestereo.stereo.plan import MatchPlan
from tilestereo.stereo.survey.tuning import MAX_ROW_OFFSET

_MOST_AT_RANGE_END = 5  # percent of the pixels with texture
_MOST_OUTSIDE = 1  # percent of the coarse matches
_MOST_UNCORRECTED = 0.5  # pixels of vertical offset
_LEAST_UNFLAGGED = 50  # percent of the pixels
_EMPTY = "LEFT has no data in the window"  # an image without any is refused
_FLAG_CAUSES = {"no_texture": "have no texture", "no_counterpart": "have no counterpart in RIGHT"}


def survey_line(plan: MatchPlan) -> str:
    """Returns the line of progress that says what the survey has found."""
    survey = survey_record(plan)
    low, high = survey["vertical_offset"]
    rows = "no vertical offset"
    if low or high:
        state = "corrected" if survey["corrected"] else "not corrected"
        rows = f"a vertical offset of {low:.1f} to {high:.1f} px, {state}"
    searched = "the range {}..{} and ".format(*plan.searched) if plan.range_estimate else ""
    strength = f"; the model's strength is {plan.strength:g}" if plan.strength != 1 else ""
    return f"found: {searched}{rows}{strength}"


def summary(record: Mapping[str, Any]) -> str:
    """Says how much of a finished match is measured and consistent."""
    if _is_empty(record):
        return _EMPTY
    missing = 100 * record["pixels"]["no_data"] / record["pixels"]["all"]
    which = f"pixels with data ({100 - missing:.1f} % of LEFT)" if missing else "pixels"
    return f"{_percent(record, 'unflagged'):.1f} % of the {which} are measured and consistent"


def warnings_of(record: Mapping[str, Any]) -> list[str]:
    """Returns the warnings that a finished match deserves."""
    if _is_empty(record):
        return [_EMPTY]
    survey = record["survey"]
    narrow_range = _narrow_range(record)
    messages = [
        survey["fault"],
        *record.get("rectification", {}).get("warnings", ()),
        narrow_range,
        "LEFT and RIGHT are the same image" if survey["same_image"] else None,
        _rows_out_of_line(survey),
        unsettled_warning(record),
    ]
    if not (narrow_range or survey["fault"]):  # either would explain it
        messages.append(_few_unflagged(record))
    return [message for message in messages if message]


def _is_empty(record: Mapping[str, Any]) -> bool:
    """Returns whether no pixel of a match has data."""
    return bool(record["pixels"]["no_data"] == record["pixels"]["all"])


def _percent(record: Mapping[str, Any], kind: str) -> float:
    """Returns one of the record's counts of pixels, in percent of those that have data."""
    pixels = record["pixels"]
    return float(100 * pixels[kind] / (pixels["all"] - pixels["no_data"]))


def _narrow_range(record: Mapping[str, Any]) -> str | None:
    """Returns the warning for a given range that the scene seems to exceed."""
    survey = record["survey"]
    if survey["range_found"]:
        return None
    at_end = _percent(record, "range_end")
    if 100 * survey["outside_range"] >= _MOST_OUTSIDE:
        return (
            "the range {}..{} is too narrow: ".format(*record["range"])
            + f"{at_end:.0f} % of the pixels lie at an end of it, and "
            + f"{100 * survey['outside_range']:.0f} % of a coarse match outside it; "
            + "that match spans {}..{}, and without a range one is found".format(*survey["seen_range"])
        )
    if at_end - _percent(record, "no_texture") > _MOST_AT_RANGE_END:
        return f"{at_end:.0f} % of the pixels lie at an end of the range, which may be too narrow"
    return None


def _rows_out_of_line(survey: Mapping[str, Any]) -> str | None:
    """Returns the warning for a vertical offset that is large, or was left uncorrected."""
    offset = max(map(abs, survey["vertical_offset"]))
    if offset > MAX_ROW_OFFSET and survey["corrected"] and not survey["fault"]:
        return f"part of the pair is up to {offset:.0f} px out of line, and is corrected only roughly"
    if offset > _MOST_UNCORRECTED and not survey["corrected"]:
        return f"the rows are up to {offset:.1f} px out of line, and geometry.correct is off"
    return None


def _few_unflagged(record: Mapping[str, Any]) -> str | None:
    """Returns the warning, with its likely cause, for a match in which most pixels have a flag."""
    if _percent(record, "unflagged") >= _LEAST_UNFLAGGED:
        return None
    kind = max(_FLAG_CAUSES, key=lambda kind: _percent(record, kind))
    cause = f"{_percent(record, kind):.0f} % {_FLAG_CAUSES[kind]}"
    if _percent(record, kind) < _LEAST_UNFLAGGED / 2:
        cause = "the views may be poorly rectified, or differ too much in time, angle or light"
    return f"only {summary(record)}: {cause}"
