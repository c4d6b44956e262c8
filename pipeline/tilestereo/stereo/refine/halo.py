"""The halo of refinement: how far around a pixel each step reads, in px.

A halo depends on the settings and the disparity range, never on the tiling. Four boxes nest:

- the chunk, whose layers are written;
- the area, which adds the context of the planes and of the surface step;
- the frame, which adds what the filters and any network read, and is rounded out to whole blocks;
- the window, which adds what the check and the fill read.

The driver imports this module, so it must not import Numba.
"""

from tilestereo.settings import Settings
from tilestereo.stereo.refine.learned.layout import ALIGNMENT, CANDIDATE_REACH, NETWORK_REACH

SUPPORT = 3  # the radius of the mean margin that is a pixel's support

# The fill reads a surface's slope from three points in a row.
SLOPE_SKIP = 2  # from the surface's last pixel, which is its least reliable, to the first point
SLOPE_STEP = 16  # between the points
DRIFT = 32  # px of disparity: the slope is followed until the value has changed by this much

MEDIAN_TAPS = (-10, -6, -3, -1, 0, 1, 3, 6, 10)  # the median's neighbours, along one axis
WIDE_TAPS = (5, 10, 15, 20)  # the distances of the wide mean's neighbours, to both sides along one axis

# The window of the subpixel step, around a pixel's column and its pair of rows.
FIT_COLUMNS = 4
FIT_PAIRS = 2
_FILTERS = 15  # covers that step, which reads 2 px beyond its window, and a mean of the largest radius

BLOCK = 4  # the side of the blocks in which texture is measured; they are anchored to the image
LAG = BLOCK  # columns between the samples of texture's coarse second difference
TEXTURE_RADIUS = 3  # in blocks; the texture step applies it twice

PLANES = 64  # with FRAME, the context of a chunk's superpixels
FRAME = 32  # covers every step after the smoothing, of which texture and confidence read furthest


def of_fill(settings: Settings, labels: int) -> int:
    """Returns how many columns from a hole the fill looks for a trusted pixel."""
    return settings.fill.reach + labels if settings.fill.enabled else 0


def of_smoothing(settings: Settings) -> int:
    """Returns how far the median and then the wide mean read."""
    of_median = MEDIAN_TAPS[-1] if settings.median.enabled else 0
    return of_median + WIDE_TAPS[-1]


def of_filters(settings: Settings) -> int:
    """Returns the border of a frame in which the filters are undefined."""
    return of_smoothing(settings) + _FILTERS


def of_surface(settings: Settings) -> int:
    """Returns the halo of the surface step, which is 0 if the step is off."""
    return settings.surface.reach if settings.surface.enabled else 0


def of_area(settings: Settings) -> int:
    """Returns how far the area extends beyond a chunk."""
    of_planes = PLANES if settings.planes.enabled else 0
    return of_surface(settings) + of_planes


def of_network_output(settings: Settings) -> int:
    """Returns how far around a chunk the network's disparity is needed."""
    return of_area(settings) + (_FILTERS + 1 if settings.planes.enabled else 0)


def of_steps(settings: Settings, is_learned: bool) -> int:
    """Returns how far around a chunk the steps after the fill read."""
    of_filtered = of_area(settings) + FRAME + of_smoothing(settings)
    if not is_learned:
        return of_filtered
    networks_area = -(-(of_network_output(settings) + NETWORK_REACH) // ALIGNMENT) * ALIGNMENT
    return max(of_filtered, networks_area + CANDIDATE_REACH + of_filters(settings))


def of_frame(settings: Settings, is_learned: bool) -> int:
    """Returns the most that the frame extends beyond a chunk, once it is rounded out to whole blocks."""
    return of_steps(settings, is_learned) + BLOCK - 1


def outside_image(settings: Settings) -> int:
    """Returns how far a frame extends beyond the image, where the smoothing finds nothing to read."""
    return of_area(settings) + FRAME


def of_refinement(
    settings: Settings, labels: int, searched: tuple[int, int], is_learned: bool = False
) -> tuple[int, int]:
    """Returns over how many rows and columns the solved left view can affect a refined pixel.

    Args:
        settings: The run's settings.
        labels: The number of labels in the widest label window.
        searched: The lowest and highest disparity searched, in px.
        is_learned: Whether the network refines it.
    """
    rows = of_frame(settings, is_learned) + SUPPORT + settings.check.speckle
    columns = rows
    if settings.fill.enabled:
        columns += of_fill(settings, labels) + SLOPE_SKIP + 2 * SLOPE_STEP
    if not settings.solver.right_passes:
        # Without a right view, the check compares the support of all pixels that claim one pixel of RIGHT.
        lowest, highest = searched
        claimants = highest - lowest + 2
        rows += SUPPORT
        columns += SUPPORT + claimants
    return rows, columns
