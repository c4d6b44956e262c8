"""The layers of a surface model's store."""

import enum

import numpy as np

from tilestereo.storage.store.layers import Layer

KIND = "dsm"  # the store's attribute `kind`, and its plan's
ELLIPSOID = "the WGS 84 ellipsoid"


class CellFlag(enum.IntEnum):
    """The values of the layer `flags`: where a cell's height comes from."""

    MEASURED = 0
    FILLED = 1  # from the cells around it
    NONE = 2  # it has no height


FLAGS = Layer(
    "flags",
    "uint8",
    CellFlag.NONE.value,
    {
        "long_name": "where the height comes from",
        "flag_values": [flag.value for flag in CellFlag],
        "flag_meanings": " ".join(name.lower() for name in CellFlag.__members__),
    },
)
SIGMA = Layer("sigma", "float32", np.nan, {"long_name": "standard deviation of the height", "units": "m"})
ORTHO = Layer("ortho", "float32", np.nan, {"long_name": "grey orthoimage, in the units of the images"})
COUNT = Layer("count", "uint8", 0, {"long_name": "number of pairs that measured the height"})
SPREAD = Layer(
    "spread", "float32", np.nan, {"long_name": "standard deviation of the pairs' heights", "units": "m"}
)


def layers_of(pairs: int, datum: str) -> list[Layer]:
    """Returns the layers of a model from so many pairs, whose heights are above `datum`."""
    height = Layer("height", "float32", np.nan, {"long_name": f"height above {datum}", "units": "m"})
    layers = [height, FLAGS, SIGMA, ORTHO]
    return [*layers, COUNT, SPREAD] if pairs > 1 else layers
