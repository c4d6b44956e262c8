"""The record of what refinement reads for one chunk."""

from typing import NamedTuple

from tilestereo.arrays import Array, Slices
from tilestereo.grid import Box
from tilestereo.nets.weights import UNet
from tilestereo.stereo.refine import cross_check


class LearnedInputs(NamedTuple):
    """What only the refinement network needs."""

    network: UNet
    left: Array  # uint32: LEFT's descriptors over the network's area, and CANDIDATE_REACH around it
    right: Array  # RIGHT's over those rows, and the columns of `RefineInputs.right_grey`
    image: Box  # the whole of LEFT


class RefineInputs(NamedTuple):
    """All that the refinement of one chunk is given. `halo.py` defines chunk, frame and window.

    Attributes:
        views: The solved views over the window.
        frame: The frame's place in the window.
        corner: The frame's first row and column in the image.
        chunk: The chunk's place in the frame.
        shown: RIGHT's first column and the one after its last, counted from the window's first.
        grey: uint16: the left image over the frame.
        chroma: The left image's colour over the frame, or None if the planes are off.
        settled: The planes handed on by each neighbouring chunk that was refined before this one.
        right_grey: uint16: the right image over the frame's rows, and every column that these can match.
        grey_offset: The image column at which `grey` starts, less that at which `right_grey` starts.
        sigma: uint16, in SUBPIXEL steps: the standard deviation of sum-product's marginals over the frame.
            None under max-sum.
        at_range_end: bool, over the chunk: whether the best label is the first or last one searched.
        searched: The lowest and highest disparity searched, in px.
        misfit: That of the pair's tie points, as `PairGeometry` has it.
        strength: The model's strength, which grows as the views differ.
        faint: A contrast that is no sign of texture in the left image, in grey levels.
        learned: None unless the network refines the chunk.
        tempered_for: The strength for which the confidence is tempered.
    """

    views: cross_check.Views
    frame: Slices
    corner: tuple[int, int]
    chunk: Slices
    shown: tuple[int, int]
    grey: Array
    chroma: Array | None
    settled: list[Array]
    right_grey: Array
    grey_offset: int
    sigma: Array | None
    at_range_end: Array
    searched: tuple[int, int]
    misfit: float | None
    strength: float
    faint: float
    learned: LearnedInputs | None = None
    tempered_for: float = 1
