"""Reading an image as a run does."""

import pickle
import tracemalloc

import numpy as np

from tilestereo.grid import Grid
from tilestereo.settings import resolve
from tilestereo.storage.images.opening import as_image, open_pair


def pixels(image):
    """Returns all of an image, or of anything that `as_image` opens, read unit by unit as a worker would."""
    if not hasattr(image, "unit"):
        image = as_image(image, "image")
    units = Grid(image.shape, image.unit)
    whole = np.empty((3, *image.shape) if image.colour else image.shape)
    with pickle.loads(pickle.dumps(image)).open() as read:
        for number in range(len(units)):
            rows, columns = units.core(number).slices
            whole[..., rows, columns] = read(rows, columns)
    return whole


def views(left, right, **settings):
    """Returns the pixels of both views of a pair."""
    return [pixels(image) for image in open_pair(left, right, resolve(settings)).values()]


def assert_reads_as(source, array):
    """Asserts that a file gives the same grey, and the same missing pixels, as an array."""
    np.testing.assert_array_equal(pixels(source), pixels(array))


def peak_bytes(image):
    """Returns the most memory that reading an image unit by unit allocates."""
    units = Grid(image.shape, image.unit)
    tracemalloc.start()
    try:
        with image.open() as read:
            for number in range(len(units)):
                read(*units.core(number).slices)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
