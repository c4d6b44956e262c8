"""The check of a number that a Python call was given. The command line has its parser for that."""

from numbers import Real

import numpy as np

from tilestereo.errors import InputError


def check_number(option: str, value: object, *, may_be_none: bool = True) -> None:
    """Raises InputError if an option's value is no number."""
    if isinstance(value, np.ndarray):  # xarray's `values` gives a number as an array of no axes
        value = value[()]
    if not (isinstance(value, Real) or (value is None and may_be_none)):
        raise InputError(f"{option} takes a number, not {value!r}")
