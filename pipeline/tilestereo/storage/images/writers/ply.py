"""Point clouds as binary PLY: a header, and then the bytes of an array of vertices."""

from typing import Any

import numpy as np

VERTEX = np.dtype([("point", "<f4", 3)])
COLOURED_VERTEX = np.dtype([("point", "<f4", 3), ("colour", "u1", 3)])
MAP_VERTEX = np.dtype([("point", "<f8", 3), ("colour", "u1", 3)])  # float32 would round a northing to 0.25 m


def encode_header(vertex: np.dtype[Any], count: int, comment: str) -> bytes:
    """Returns the header for `count` vertices of one of this module's types. `comment` names the axes."""
    lines = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment tilestereo: {' '.join(comment.split())}",
        f"element vertex {count}",
    ]
    number = "double" if vertex == MAP_VERTEX else "float"
    lines += [f"property {number} {axis}" for axis in "xyz"]
    if vertex != VERTEX:
        lines += [f"property uchar {name}" for name in ("red", "green", "blue")]
    lines.append("end_header\n")
    return "\n".join(lines).encode("ascii", errors="backslashreplace")
