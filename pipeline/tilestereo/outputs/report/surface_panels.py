"""The panels of a surface model: its relief, heights, orthoimage and quality, and its error."""

import math
from collections.abc import Mapping

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.outputs.report import tuning
from tilestereo.outputs.report.cells import SampledBox
from tilestereo.outputs.report.paint import CONFIDENCE_COLOURS, ColourScale, bulk_scale, data_uri, rgba
from tilestereo.outputs.report.panels import (
    GREYS,
    MEASURED_COLOUR,
    LegendEntry,
    Panel,
    paint_hillshade,
    photograph_panel,
    scaled_panel,
    share_text,
)
from tilestereo.satellite.layers import CellFlag

_DIFFERENCE_COLOURS = ("#17407f", "#5b9bd0", "#f4f4f2", "#e9805c", "#9c1328")
_DIFFERENCE_SCALE = ColourScale(-tuning.MOST_DIFFERENCE, tuning.MOST_DIFFERENCE, _DIFFERENCE_COLOURS, 61)
_FLAG_COLOURS = {CellFlag.MEASURED: MEASURED_COLOUR, CellFlag.FILLED: "#2fa38a", CellFlag.NONE: "#00000000"}


def cell_legend(counts: Mapping[str, int] | None = None) -> list[LegendEntry]:
    """Returns the legend of a picture of flags, with each one's share if a record's `cells` are given."""
    legend = []
    for flag, colour in _FLAG_COLOURS.items():
        name = flag.name.lower()
        if not counts:
            legend.append(LegendEntry(colour, name))
        elif counts[name]:
            legend.append(LegendEntry(colour, f"{name} {share_text(counts[name], counts['all'])}"))
    return legend


def _ends(values: Array, percentiles: tuple[float, float]) -> tuple[float, float]:
    """Returns two percentiles of the finite values, or zeros if there are none."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, percentiles).tolist() if known.size else (0, 0)
    return low, high


def _paint_ortho(ortho: Array) -> Array:
    """Returns (y, x) grey of any unit, stretched, as (y, x, 4) uint8 RGBA."""
    black, white = _ends(ortho, tuning.COLOUR_PERCENTILES)
    if black == white:
        return ColourScale(black - 1, white + 1, GREYS).paint(ortho)
    return ColourScale(black, white, GREYS).paint(ortho)


def _deviation_scale(deviations: Array) -> ColourScale:
    """Returns a scale from 0 over most of these standard deviations, on which a darker cell is worse."""
    _, high = _ends(deviations, tuning.DEVIATION_PERCENTILES)
    end = max(math.ceil(10 * high), 1) / 10
    return ColourScale(0, end, CONFIDENCE_COLOURS[::-1], levels=tuning.CONFIDENCE_LEVELS)


def _quality_panels(layers: Mapping[str, Array], quality: int | None) -> list[Panel]:
    """Returns the panel of sigma and, for a model from several pairs, those of their count and spread."""
    note = "standard deviation of the height, in metres"
    panels = [scaled_panel("Sigma", note, layers["sigma"], _deviation_scale(layers["sigma"]), quality)]
    if "count" in layers:
        count = np.where(np.isnan(layers["height"]), np.nan, layers["count"])
        scale = ColourScale(0, max(int(layers["count"].max()), 1), CONFIDENCE_COLOURS, has_whole_ticks=True)
        panels.append(scaled_panel("Count", "pairs that measured the height", count, scale, quality))
    if "spread" in layers:
        note = "standard deviation of the pairs' heights, in metres"
        spread = layers["spread"]
        panels.append(scaled_panel("Spread", note, spread, _deviation_scale(spread), quality))
    return panels


def make_surface_panels(
    sampled: SampledBox,
    datum: str,
    counts: Mapping[str, int] | None = None,
    outline: Box | None = None,
    thumbnails: bool = False,
) -> list[Panel]:
    """Returns the panels of the hillshade, height, orthoimage, flags, quality, truth and difference.

    Args:
        sampled: The layers. Without `truth` among them, the panels that need it are left out.
        datum: What the heights are above.
        counts: The run's counts of cells, for the shares in the flags' legend.
        outline: A box to frame in the hillshade, in the full grid's cells.
        thumbnails: Whether to compress every picture with loss, and to leave out the quality and the truth.
    """
    layers = sampled.layers
    quality = tuning.THUMBNAIL_QUALITY if thumbnails else None
    grey_quality = quality or tuning.PHOTOGRAPH_QUALITY
    shade = paint_hillshade(layers["hillshade"])
    scale = bulk_scale(layers["height"], layers["flags"])
    flags = data_uri(rgba(list(_FLAG_COLOURS.values()))[layers["flags"]], quality)
    panels = [
        photograph_panel("Hillshade", shade, outline, sampled.step, grey_quality),
        scaled_panel("Height", f"in metres above {datum}", layers["height"], scale, quality),
        photograph_panel("Orthoimage", _paint_ortho(layers["ortho"]), None, sampled.step, grey_quality),
        Panel("Flags", "where the height comes from", flags, legend=cell_legend(counts)),
    ]
    if not thumbnails:
        panels += _quality_panels(layers, quality)
    if "truth" in layers:
        if not thumbnails:
            note = "moved onto the model"
            panels.append(scaled_panel("Reference", note, layers["truth"], scale, quality))
        difference = layers["height"] - layers["truth"]
        note = "the model less the reference, in metres"
        panels.append(scaled_panel("Difference", note, difference, _DIFFERENCE_SCALE, quality))
    return panels
