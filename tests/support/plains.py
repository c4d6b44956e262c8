"""Raw views of any size over level ground, whose pixels are made when they are read."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from tilestereo.rpc import Rpc

FACTOR = 8  # of the reduced copy; the periods and all shifts are multiples of it
PERIODS = 424, 536, 712  # of three textures, whose sum does not repeat
LEAN = 0.8  # columns by which a metre of height moves a point in the right view


@functools.cache
def _texture(side):
    """Returns a periodic texture with detail of all sizes, and its reduced copy."""
    noise = np.random.default_rng(side).normal(size=(side, side))
    full = sum(sigma * ndimage.gaussian_filter(noise, sigma, mode="wrap") for sigma in (1, 3, 9))
    full *= 200 / full.std()
    small = full.reshape(side // FACTOR, FACTOR, -1, FACTOR).mean(axis=(1, 3))
    return {1: full.astype(np.int16), FACTOR: small.astype(np.int16)}


def camera(side, lean, height_scale=500):
    """Returns a camera with half-metre pixels at the equator, whose rows run south."""
    term = np.eye(20)
    degrees = side / 4 / 111_320
    return Rpc(
        **{f"{name}_{part}": side / 2 for name in ("line", "samp") for part in ("off", "scale")},
        **{"lat_off": 0, "lat_scale": degrees, "long_off": 30, "long_scale": degrees},
        **{"height_off": 0, "height_scale": height_scale},
        line_num_coeff=-term[2],
        samp_num_coeff=term[1] + lean * height_scale / (side / 2) * term[3],
        line_den_coeff=term[0],
        samp_den_coeff=term[0],
    )


def everywhere(rows, columns):
    return np.True_


@dataclass(frozen=True)
class Sheet:
    """Ground or a cloud."""

    covers: Callable = everywhere  # takes rows and columns of the left view
    shift: tuple[int, int] = (0, 0)  # the rows and the columns by which it lies further on in the right view
    grey: int = 2000
    seed: int = 0  # in the right view; it shows the left one's texture only if this is 0


@dataclass(frozen=True)
class PlainView:
    """Stands in for a RawView. Later sheets cover earlier ones, and under them all is calm water."""

    name: str
    rpc: Rpc
    shape: tuple[int, int]
    sheets: tuple[Sheet, ...]
    factors = (FACTOR, FACTOR)

    def read(self, scratch, box, step=1):
        rows, columns = np.arange(box.top, box.bottom)[:, None], np.arange(box.left, box.right)
        grey = np.full(box.shape, 500, np.int16)
        for number, sheet in enumerate(self.sheets):
            down, across = sheet.shift if self.name == "right" else (0, 0)
            ys, xs = rows - down // step, columns - across // step
            covered = sheet.covers(ys * step, xs * step)
            if covered.any():
                start = (number + (10 * sheet.seed if self.name == "right" else 0)) * 9000 // step
                textures = (_texture(side)[step] for side in PERIODS)
                parts = (
                    each.take(ys[:, 0] + start, 0, mode="wrap").take(xs, 1, mode="wrap") for each in textures
                )
                np.copyto(grey, sheet.grey + sum(parts), where=covered)
        height, width = (side // step for side in self.shape)
        grey *= (rows >= 0) & (rows < height)
        grey *= (columns >= 0) & (columns < width)
        return grey.view(np.uint16)

    def read_small(self, scratch, box):
        return self.read(scratch, box, FACTOR)


def plain_views(side, sheets=(Sheet(),), error=((1, 0, 0), (0, 1, 0)), height_scale=500):
    """Returns a left and a right view. The right one's RPC is wrong by the affine map `error`."""
    cameras = camera(side, 0, height_scale), camera(side, LEAN, height_scale).corrected(error)
    return [
        PlainView(name, rpc, (side, side), sheets)
        for name, rpc in zip(("left", "right"), cameras, strict=True)
    ]
