"""A lens's distortion that is given as single keys: k1, k2, p1, p2, k3 and so on."""

from collections.abc import Mapping

from tilestereo.cameras.lens import LensModel
from tilestereo.errors import InputError

# The names, in OpenCV's order. A pinhole's list may end after any of _PINHOLE_COUNTS.
_FISHEYE = ("k1", "k2", "k3", "k4")
_PINHOLE = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4")
_PINHOLE_COUNTS = (5, 8, 12)


def model_of(coefficients: Mapping[str, float]) -> LensModel:
    """Returns the model that the names imply."""
    return "fisheye" if set(coefficients) == set(_FISHEYE) else "pinhole"


def in_order(coefficients: Mapping[str, float], model: LensModel, place: str) -> list[float]:
    """Returns the coefficients in OpenCV's order for a model, with 0 for those that are left out.

    Raises:
        InputError: The model lacks one that is not 0. The message starts with `place`.
    """
    order = _FISHEYE if model == "fisheye" else _PINHOLE
    if foreign := [name for name, value in coefficients.items() if value and name not in order]:
        raise InputError(f"{place} stands with {foreign[0]}, but a {model} lens has only {', '.join(order)}")
    values = [coefficients.get(name, 0) for name in order]
    return values[: next(count for count in _PINHOLE_COUNTS if not any(values[count:]))]
