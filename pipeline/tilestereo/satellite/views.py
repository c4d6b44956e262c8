"""A raw image as the steps see it: its camera, and its copy in scratch."""

from dataclasses import dataclass

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid, Shape
from tilestereo.rpc import Rpc
from tilestereo.stereo.ingest.image_copy import COPY_UNIT, ImageCopy
from tilestereo.stereo.plan import reduction_factors
from tilestereo.storage.scratch import Scratch


@dataclass(frozen=True)
class RawView:
    """The part of a raw image that a run uses. Grey is uint16, with NO_DATA for no data and outside."""

    name: str  # in messages
    rpc: Rpc  # for the pixels of the copy
    copy: ImageCopy

    @property
    def shape(self) -> Shape:
        """The height and the width."""
        return self.copy.units.shape

    @property
    def factors(self) -> Shape:
        """The factors by which `read_small` reduces the rows and the columns."""
        return self.copy.factors

    def read(self, scratch: Scratch, box: Box) -> Array:
        """Returns a window of the grey."""
        return self.copy.read(scratch, box)

    def read_small(self, scratch: Scratch, box: Box) -> Array:
        """Returns a window, given in reduced pixels, of the means of blocks."""
        return self.copy.read_small(scratch, box)


def raw_copy(number: int, shape: Shape, colour: bool = False) -> ImageCopy:
    """Returns the copy of the image with this number, from 1."""
    return ImageCopy(f"image-{number}", Grid(shape, COPY_UNIT), reduction_factors(shape), colour)
