"""Takes an example through the steps of a match, up to the inputs of the refiner."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.nets.schedule import STRIP
from tilestereo.nets.weights import Layer, UNet
from tilestereo.settings import Settings
from tilestereo.stereo.descriptor.describe import describe
from tilestereo.stereo.matching.whole import solve_view
from tilestereo.stereo.neighbourhoods import window_of
from tilestereo.stereo.refine import filtering, halo
from tilestereo.stereo.refine.cross_check import Views
from tilestereo.stereo.refine.inputs import LearnedInputs, RefineInputs
from tilestereo.stereo.refine.learned import layout
from tilestereo.stereo.refine.learned.candidates import Candidates
from tilestereo.stereo.refine.learned.context import MARGIN, Context, context_of
from tilestereo.stereo.units import ABSENT, DESCRIPTOR_REACH, NO_DATA, NO_DESCRIPTOR
from tilestereo.training.examples import Example
from tilestereo.training.layers import by_pixel

_SETTINGS = Settings()


class Solved(NamedTuple):
    """What the refiner reads of an example, and what it should give. The sides are multiples of 16 px."""

    channels: Array  # uint8 (height, width, channels)
    offsets: Array  # float16 (CANDIDATES, height, width): each candidate less the filtered disparity, in px
    truth: Array  # float32 (height, width): the true disparity less the filtered one, or NaN
    drift: float  # as `Example.drift`


def context_for(example: Example, descriptor: Sequence[Layer]) -> Context:
    """Solves and filters an example as a match does, and returns the context of its whole left view."""
    left, right = (
        describe(np.pad(grey, DESCRIPTOR_REACH), descriptor) for grey in (example.left, example.right)
    )
    model = example.searched, _SETTINGS, example.strength
    disparity, margin = solve_view(example.left, left, right, "left", *model)
    right_disparity, _ = solve_view(example.right, right, left, "right", *model)

    image = Box(0, 0, *example.left.shape)
    area = image.aligned(layout.ALIGNMENT)
    frame = area.grown(halo.FRAME, halo.FRAME)
    low, high = example.searched
    spare = halo.DRIFT + halo.LAG
    met = frame._replace(left=frame.left - high - spare, right=frame.right - low + spare)
    offset = frame.left - met.left
    views = Views(
        window_of(disparity, frame, ABSENT),
        window_of(right_disparity, met, ABSENT),
        offset,
        window_of(margin, frame, 0),
    )
    context = area.grown(MARGIN, MARGIN)
    left = window_of(left, context, NO_DESCRIPTOR)
    right = window_of(right, context._replace(left=met.left, right=met.right), NO_DESCRIPTOR)
    inputs = RefineInputs(
        views=views,
        frame=frame.within(frame),
        corner=(frame.top, frame.left),
        chunk=image.within(frame),
        shown=(-frame.left, example.right.shape[1] - frame.left),
        grey=window_of(example.left, frame, NO_DATA),
        chroma=None,
        settled=[],
        right_grey=window_of(example.right, met, NO_DATA),
        grey_offset=offset,
        sigma=None,
        at_range_end=np.zeros(image.shape, bool),
        searched=example.searched,
        misfit=None,
        strength=example.strength,
        faint=example.faint,
        learned=LearnedInputs(UNet([], []), left, right, image),
    )
    filtered, _, _ = filtering.filtered(inputs, _SETTINGS, high - low + 1, nearer_sign=1)
    return context_of(filtered, inputs, Box.of_slices(area.within(frame)))


def solved(example: Example, descriptor: Sequence[Layer]) -> Solved:
    """Returns the refiner's inputs and truth for an example."""
    context = context_for(example, descriptor)
    candidates = Candidates(context)
    height, width = candidates.shape
    channels = np.empty((height, width, 4 * layout.GROUPS), np.uint8)
    offsets = np.empty((height, layout.CANDIDATES, width), np.int32)
    planes = np.empty((layout.GROUPS, STRIP, width), np.uint32)
    for top in range(0, height, STRIP):
        candidates.write(top, offsets[top : top + STRIP], planes)
        channels[top : top + STRIP] = by_pixel(planes)
    filtered = context.left.filtered[MARGIN:-MARGIN, MARGIN:-MARGIN]
    truth = (
        window_of(example.truth, Box(0, 0, height, width), np.nan) - filtered.astype(np.float32) / SUBPIXEL
    )
    return Solved(
        channels,
        (offsets.transpose(1, 0, 2).astype(np.float32) / SUBPIXEL).astype(np.float16),
        truth,
        example.drift,
    )
