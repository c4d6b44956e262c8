"""A report's panels: a picture of each layer, with the colour bar or the legend that explains it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.outputs.report import tuning
from tilestereo.outputs.report.cells import SampledBox
from tilestereo.outputs.report.paint import CONFIDENCE_COLOURS, ColourScale, bulk_scale, data_uri, rgba
from tilestereo.stereo.flags import Flag


class LegendEntry(NamedTuple):
    """A CSS colour, and what it means in a picture."""

    colour: str
    label: str


@dataclass(frozen=True)
class Panel:
    """One picture on a page, with either a colour scale and a histogram, or a legend, or neither.

    Attributes:
        title: The caption.
        note: The small text after the caption.
        source: The picture as a `data:` URI.
        scale: The scale that it was painted with.
        histogram: The heights of the bins along that scale, in percent.
        legend: The meaning of each colour, for a picture of classes.
    """

    title: str
    note: str
    source: str
    scale: ColourScale | None = None
    histogram: list[int] = field(default_factory=list)
    legend: list[LegendEntry] = field(default_factory=list)


_CONFIDENCE_SCALE = ColourScale(0, 1, CONFIDENCE_COLOURS, levels=tuning.CONFIDENCE_LEVELS)

MEASURED_COLOUR = "#e4e7ea"
# A pixel with several flags takes the colour of the first.
_FLAG_COLOURS = {
    Flag.NO_DATA: "#00000000",
    Flag.NO_COUNTERPART: "#55606e",
    Flag.OCCLUDED: "#2b7bd3",
    Flag.MISMATCH: "#d93a2b",
    Flag.RANGE_END: "#a23bc4",
    Flag.NO_TEXTURE: "#f2b01e",
    Flag.FILLED: "#2fa38a",
}

_ERROR_LIMITS = (0.5, 1, 2, 4)  # px; the largest error of each of the legend's first classes
ERROR_LEGEND = [
    LegendEntry("#3a72c2", "up to 0.5"),
    LegendEntry("#9cc8e6", "to 1"),
    LegendEntry("#fbe08a", "to 2"),
    LegendEntry("#f28a44", "to 4"),
    LegendEntry("#d0202f", "more, or missing"),
    LegendEntry("#15181d", "not scored"),  # opaque, since sparse truth would be lost on a chequered ground
]
_ALIGNMENT_LEGEND = [
    LegendEntry("#909090", "they agree"),
    LegendEntry("#ff0000", "left is brighter"),
    LegendEntry("#00ffff", "right is brighter"),
]

GREYS = ("#000000", "#ffffff")
_HILLSHADE_SCALE = ColourScale(1, 255, GREYS)


def paint_hillshade(shade: Array) -> Array:
    """Returns a (y, x) hillshade as (y, x, 4) uint8 RGBA, transparent where it is 0."""
    return _HILLSHADE_SCALE.paint(np.where(shade, shade, np.nan))


def flag_legend(counts: Mapping[str, int] | None = None) -> list[LegendEntry]:
    """Returns the legend of a picture of flags.

    Args:
        counts: The `pixels` of a run's record: how many there are in `all`, `unflagged`, and with each
            flag. If given, each entry shows its share of the pixels with data (for `no_data`, of all),
            and flags that no pixel has are left out.
    """
    colours = {"unflagged": MEASURED_COLOUR}
    for flag, colour in _FLAG_COLOURS.items():
        colours[str(flag.name).lower()] = colour
    legend = []
    for name, colour in colours.items():
        label = "measured" if name == "unflagged" else name.replace("_", " ")
        if not counts:
            legend.append(LegendEntry(colour, label))
        elif counts[name]:
            total = counts["all"] if name == "no_data" else counts["all"] - counts["no_data"]
            legend.append(LegendEntry(colour, f"{label} {share_text(counts[name], total)}"))
    return legend


def share_text(count: int, total: int) -> str:
    """Formats a count that is not zero as a percentage."""
    percent = 100 * count / total
    return f"{percent:.1f} %" if percent >= 0.1 else "< 0.1 %"


def _paint_flags(flags: Array) -> Array:
    """Returns (y, x) flags as (y, x, 4) uint8 RGBA."""
    palette = rgba([*_FLAG_COLOURS.values(), MEASURED_COLOUR])
    has_flag = [(flags & flag.value) > 0 for flag in _FLAG_COLOURS]
    classes = np.select(has_flag, list(range(len(has_flag))), default=len(palette) - 1)
    painted: Array = palette[classes]
    return painted


def _paint_errors(layers: Mapping[str, Array]) -> Array:
    """Returns the disparity's errors as (y, x, 4) uint8 RGBA, in the colours of `ERROR_LEGEND`."""
    palette = rgba([entry.colour for entry in ERROR_LEGEND])
    errors = np.abs(layers["disparity"] - layers["truth"])
    classes = np.searchsorted(_ERROR_LIMITS, errors)  # NaN sorts last, so a missing value is in "more"
    painted: Array = palette[np.where(layers["scored"], classes, len(palette) - 1)]
    return painted


def _outlined(picture: Array, box: Box, step: int) -> Array:
    """Returns a copy of an RGBA picture with a white frame, edged in black, around `box`.

    `box` is in the full image's pixels, and the picture is `step` times smaller.
    """
    inner = Box(box.top // step, box.left // step, box.bottom // step, box.right // step)
    bounds = Box(0, 0, *picture.shape[:2])
    outlined = picture.copy()
    outlined[inner.grown(4, 4).clipped(bounds).slices] = rgba(["black"])
    outlined[inner.grown(3, 3).clipped(bounds).slices] = rgba(["white"])
    outlined[inner.slices] = picture[inner.slices]
    return outlined


def photograph_panel(title: str, picture: Array, outline: Box | None, step: int, quality: int) -> Panel:
    """Returns the panel of an RGBA picture that is reduced `step` times, with any `outline` framed."""
    note = ""
    if outline is not None:
        picture = _outlined(picture, outline, step)
        note = "the frame marks the detail"
    return Panel(title, note, data_uri(picture, quality))


def scaled_panel(title: str, note: str, values: Array, scale: ColourScale, quality: int | None) -> Panel:
    """Returns a panel of (y, x) values in the colours of `scale`, with their histogram."""
    return Panel(title, note, data_uri(scale.paint(values), quality), scale, scale.histogram(values))


def make_panels(
    sampled: SampledBox,
    counts: Mapping[str, int] | None = None,
    outline: Box | None = None,
    thumbnails: bool = False,
) -> list[Panel]:
    """Returns the panels of the left image, disparity, hillshade, confidence, flags, alignment and truth.

    Args:
        sampled: The layers. Without `left`, `alignment` or `truth`, the panels that need it are left out.
        counts: The run's pixel counts, for the shares in the flags' legend.
        outline: A box to frame in the left image, in the full image's pixels.
        thumbnails: Whether to compress every picture with loss, and to leave out the hillshade and
            the truth's own panel.
    """
    layers = sampled.layers
    quality = tuning.THUMBNAIL_QUALITY if thumbnails else None
    panels = []
    if "left" in layers:
        left_quality = quality or tuning.PHOTOGRAPH_QUALITY
        panels.append(photograph_panel("Left image", layers["left"], outline, sampled.step, left_quality))

    scale = bulk_scale(layers["disparity"], layers["flags"])
    panels.append(scaled_panel("Disparity", "in pixels", layers["disparity"], scale, quality))

    if not thumbnails:
        note = "of the disparity, lit from the top left"
        panels.append(
            Panel(
                "Hillshade", note, data_uri(paint_hillshade(layers["hillshade"]), tuning.PHOTOGRAPH_QUALITY)
            )
        )

    confidence = np.where(layers["flags"] & Flag.NO_DATA.value, np.nan, layers["confidence"])
    note = "chance of an error of at most 1 px"
    panels.append(scaled_panel("Confidence", note, confidence, _CONFIDENCE_SCALE, quality))

    flags = data_uri(_paint_flags(layers["flags"]), quality)
    note = "why a value is not a consistent measurement"
    panels.append(Panel("Flags", note, flags, legend=flag_legend(counts)))

    if "alignment" in layers:
        note = "both views, joined by the disparity"
        picture = data_uri(layers["alignment"], tuning.PHOTOGRAPH_QUALITY)
        panels.append(Panel("Alignment", note, picture, legend=_ALIGNMENT_LEGEND))

    if "truth" in layers:
        if not thumbnails:
            note = "in the disparity's colours"
            panels.append(scaled_panel("Truth", note, layers["truth"], scale, quality))
        errors = data_uri(_paint_errors(layers), quality)
        panels.append(Panel("Error", "in pixels", errors, legend=ERROR_LEGEND))
    return panels
