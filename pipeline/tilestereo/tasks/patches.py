"""Per-pixel scratch data, kept as patches whose names say where they lie."""

import functools
from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from tilestereo.errors import ScratchError
from tilestereo.stereo.units import Array
from tilestereo.storage.scratch import Scratch
from tilestereo.tiling.grid import Box


def patch_name(layer: str, box: Box) -> str:
    return " ".join(map(str, [layer, *box]))


@functools.lru_cache(maxsize=2**13)
def _place(name: str) -> Box:
    return Box(*map(int, name.split()[1:]))


def read_patches(
    scratch: Scratch, keys: Iterable[str], layer: str, box: Box, image: Box, dtype: DTypeLike, outside: int
) -> Array:
    """`box` of a layer, which may reach outside the image. Of two patches in one place, the first counts."""
    wanted = box.clipped(image)
    result = np.empty(box.shape, dtype) if wanted == box else np.full(box.shape, outside, dtype)
    seen: set[str] = set()
    covered = 0
    for key in keys:
        with scratch.open(key) as patches:
            for name in patches:
                if not name.startswith(layer) or name in seen:
                    continue
                seen.add(name)
                patch = _place(name)
                if patch.meets(wanted):
                    part = patch.clipped(wanted)
                    result[part.within(box)] = patches[name][part.within(patch)]
                    covered += part.area
    if covered != wanted.area:
        raise ScratchError(f"the scratch data lacks some of its {layer} in {wanted}")
    return result
