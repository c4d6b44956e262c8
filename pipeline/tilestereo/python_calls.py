"""Makes a Python call's errors, warnings and progress name its arguments.

Every message is written once, with the command's options in it, such as "give --overwrite". A function that
is marked as a `python_call` says "give overwrite=True" instead.
"""

import contextlib
import functools
import inspect
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

from tilestereo.errors import TilestereoError, TilestereoWarning

P = ParamSpec("P")
R = TypeVar("R")

# An option, and any value after it: a number or a size, a placeholder in capitals, or a known word.
_OPTION = re.compile(
    r"(?<![^\s(])--(?P<name>[a-z]+(?:-[a-z]+)*)(?![\w/-]|\.\w)"
    r"(?: (?P<value>\d+(?:\.\d+)?(?:[KMGT]iB)?|[A-Z]{3,}|none|sum-product|x[+-]d|raw|rectified"
    r"|(?<=--layer )(?!takes)[a-z-]+)\b)?"
)
_ARGUMENTS = {"range": "disparity_range", "mask": "masks"}  # whose names are not the option's
_SETTINGS = {"nodata": "input.nodata", "bands": "input.bands", "split": "input.split"}  # likewise
_SWITCHES = {
    "force": '"geometry.refuse": False',
    "rectify": '"rectify": True',
}  # options that stand for a setting with its value

_ANY_SETTING = "named"  # the argument through which a call takes every setting by its name

# The arguments of the outermost call, by name, with their defaults. A command has none.
_caller: ContextVar[Mapping[str, Any] | None] = ContextVar("caller", default=None)


def _literal(value: str | None) -> str:
    """Returns an option's value as Python writes it."""
    if value is None or value.isupper():
        return "..."
    return value if re.fullmatch(r"[\d.]+", value) else f'"{value}"'


def _spelled(arguments: Mapping[str, Any], option: re.Match[str]) -> str:
    """Returns an option as a call with these arguments takes it. One that it does not take is kept."""
    name = option["name"].replace("-", "_")
    argument = name if name in arguments else _ARGUMENTS.get(name, name)
    if arguments.get(argument) is False:
        return f"{argument}=True" + (f" {option['value']}" if option["value"] else "")
    if arguments.get(name.removeprefix("no_")) is True:
        return f"{name.removeprefix('no_')}=False"
    value = _literal(option["value"])
    is_plain_setting = name not in _SETTINGS | _SWITCHES
    if argument in arguments or (_ANY_SETTING in arguments and is_plain_setting):
        return f"{argument}={value}"
    if "settings" not in arguments:
        return option[0]
    entry = _SWITCHES.get(name, f'"{_SETTINGS.get(name, name)}": {value}')
    return f"settings={{{entry}}}"


def in_callers_terms(message: str) -> str:
    """Returns a message with its options as the caller gives them."""
    arguments = _caller.get()
    return _OPTION.sub(functools.partial(_spelled, arguments), message) if arguments else message


@contextlib.contextmanager
def _called_with(arguments: Mapping[str, Any]) -> Iterator[None]:
    """Meanwhile words messages for a caller that has these arguments."""
    token = _caller.set(arguments)
    try:
        yield
    except TilestereoError as error:
        error.args = (in_callers_terms(str(error)),)
        raise
    finally:
        _caller.reset(token)


def as_command() -> contextlib.AbstractContextManager[None]:
    """Meanwhile leaves the options in messages, even in those of the Python calls that a command makes."""
    return _called_with({})


def python_call(function: Callable[P, R], set_up_by: Callable[..., Any] | None = None) -> Callable[P, R]:
    """Marks a public function, whose messages then name its arguments in place of the command's options.

    Those of a method may also name the arguments of the constructor that it is `set_up_by`.
    """
    signatures = map(inspect.signature, filter(None, [set_up_by, function]))
    arguments = {
        name: each.default for signature in signatures for name, each in signature.parameters.items()
    }

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with _called_with(arguments) if _caller.get() is None else contextlib.nullcontext():
            return function(*args, **kwargs)

    return call


def warn(message: str) -> None:
    """Issues a TilestereoWarning in the caller's terms, and from the caller's line."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("tilestereo."):
        frame = frame.f_back
        level += 1
    warnings.warn(in_callers_terms(message), TilestereoWarning, stacklevel=level)
