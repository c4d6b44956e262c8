"""The layers of a match's store."""

import numpy as np

from tilestereo.settings import Settings
from tilestereo.stereo.flags import Flag
from tilestereo.storage.store.layers import Layer

SIGN_CONVENTION = "the pixel at column x of LEFT is at column x - disparity of RIGHT"

# A chunk that was never written reads as no data.
DISPARITY = Layer("disparity", "float32", np.nan, {"long_name": "disparity", "units": "pixel"})
FLAGS = Layer(
    "flags",
    "uint8",
    Flag.NO_DATA.value,
    {
        "long_name": "why a disparity is not a consistent measurement",
        "flag_masks": [flag.value for flag in Flag],
        "flag_meanings": " ".join(name.lower() for name in Flag.__members__),
    },
)
CONFIDENCE = Layer("confidence", "float32", 0, {"long_name": "probability that the error is at most 1 px"})
SIGMA = Layer(
    "sigma", "float32", np.nan, {"long_name": "standard deviation of the disparity", "units": "pixel"}
)


def layers_of(settings: Settings) -> list[Layer]:
    """Returns the layers that a match with these settings has."""
    layers = [DISPARITY, FLAGS, CONFIDENCE]
    return [*layers, SIGMA] if settings.has_sigma else layers
