"""The settings of the steps that refine the solver's disparities."""

from typing import Annotated, Literal

from pydantic import Field

from tilestereo.limits import MAX_LABELS
from tilestereo.settings.group import Byte, SettingsGroup


class Check(SettingsGroup):
    """The left-right check and the speckle filter, which flag unreliable pixels."""

    tolerance: Annotated[float, Field(ge=0, le=MAX_LABELS)] = 1  # pixels by which the two views may disagree
    speckle: Annotated[int, Field(ge=0, le=256)] = 20  # regions of fewer pixels are mismatches; 0 is off


class Fill(SettingsGroup):
    """The fill, which gives flagged pixels a disparity from reliable ones."""

    enabled: bool = True  # if false, flagged pixels keep the solver's own value
    nearer: Literal["auto", "larger", "smaller"] = "auto"  # the disparities of nearer things
    # Pixels that the fill looks to each side, on top of the labels of the widest window.
    reach: Annotated[int, Field(ge=0, le=4096)] = 256
    # In units of energy. Where the beliefs' margin, averaged over 7 x 7 pixels, is lower, a pixel is filled
    # although the views agree; 0 is off.
    least_margin: Byte = 10


class Median(SettingsGroup):
    """The median of each pixel's neighbours, weighted by how alike their grey is."""

    enabled: bool = True


class Mean(SettingsGroup):
    """The mean of each pixel's neighbours that have a similar disparity."""

    # At the upper limits of both settings, the sum just fits int16.
    radius: Annotated[int, Field(ge=0, le=5)] = 2  # pixels; 0 is off
    tolerance: Annotated[float, Field(ge=0, le=4)] = 1.25  # pixels by which a neighbour may differ
    # The wide mean comes first. In it a far neighbour may differ by about this many pixels divided by the
    # beliefs' margin, so that it smooths only weak matches.
    looseness: Annotated[float, Field(ge=0, le=250)] = 35


class Planes(SettingsGroup):
    """The refinement by slanted planes (docs/design/planes.md)."""

    enabled: bool = False
    rounds: Annotated[int, Field(ge=1, le=256)] = 12  # rounds of proposals
    colour: bool = True  # whether the planes use the images' colour


class Surface(SettingsGroup):
    """The surface step, a membrane that takes the mean's place and gives `sigma` (docs/design/surface.md)."""

    enabled: bool = False
    # Pixels of disparity between neighbours at which the membrane gives way.
    cut: Annotated[float, Field(ge=0.125, le=64)] = 2
    # Half-sweeps of Gaussian BP, and so the pixels over which a measurement acts.
    reach: Annotated[int, Field(ge=2, le=128)] = 48
