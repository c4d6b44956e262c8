"""The check of a number that a Python call was given. The command line has its parser for that."""

from numbers import Real

from tilestereo.errors import InputError


def check_number(option: str, value: object, *, may_be_none: bool = True) -> None:
    """Raises InputError if an option's value is no number."""
    if not (isinstance(value, Real) or (value is None and may_be_none)):
        raise InputError(f"{option} takes a number, not {value!r}")
