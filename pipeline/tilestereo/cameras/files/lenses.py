"""Makes a camera's lens from its fields."""

import re
from collections.abc import Mapping

import numpy as np

from tilestereo.cameras.files.coefficients import in_order, model_of
from tilestereo.cameras.files.fields import Field
from tilestereo.cameras.lens import Lens, LensModel, as_matrix
from tilestereo.errors import InputError

# What files call each model, in lower case and without separators.
_MODELS: dict[LensModel, str] = {
    "fisheye": r".*(fisheye|equi|kannala).*|kb4?",
    "omni": r"omni|mei|ucm",
    "eucm": r"eucm",
    "ds": r"ds|doublesphere",
    "pinhole": r".*(pinhole|plumbbob|rational|radtan|radialtang|brown|opencv).*|perspective|standard|none",
}
# How many of Kalibr's intrinsics stand before fu, fv, pu and pv.
_PARAMETERS = {"pinhole": 0, "fisheye": 0, "omni": 1, "eucm": 2, "ds": 2}
_FISHEYE_COEFFICIENTS = 4
_FEWEST_COEFFICIENTS = 4  # that OpenCV takes


def _stated_model(fields: Mapping[str, Field]) -> LensModel | None:
    """Returns the model that a file names. "pinhole" as the camera's leaves open what the distortion is."""
    named = {}
    for field in (fields[kind] for kind in ("camera_model", "distortion_model") if kind in fields):
        word = re.sub(r"[\W_]", "", field.words)
        models = [model for model, names in _MODELS.items() if re.fullmatch(names, word)]
        if models:
            named[field.kind] = models[0]
        elif re.search(
            "distortion|lens", field.place.rpartition(" ")[2]
        ):  # else it may be the product's name
            raise InputError(
                f"{field.place} is {field.words[:30]!r}, but the known lenses are pinhole "
                "(plumb_bob, radtan, rational_polynomial), fisheye (equidistant), omni, eucm and ds"
            )
    if special := [model for model in named.values() if model != "pinhole"]:
        return special[0]
    if "is_fisheye" in fields:
        return "pinhole" if fields["is_fisheye"].words in ("0", "false", "no") else "fisheye"
    return named.get("distortion_model")


def _lens(model: LensModel, matrix: Field, distortion: Field | None) -> Lens:
    """Returns a lens of one model, or raises InputError if the numbers do not suit it."""
    values = matrix.numbers
    parameters: list[float] = []
    if len(values) == _PARAMETERS[model] + 4:
        *parameters, fx, fy, cx, cy = values
        values = [fx, 0, cx, 0, fy, cy, 0, 0, 1]
    elif len(values) != 9 or _PARAMETERS[model]:
        raise InputError(f"{matrix.place} has {len(values)} numbers, which no {model} camera has")
    if values[6:] != [0, 0, 1] or values[3] or min(values[0], values[4]) <= 0:
        raise InputError(
            f"{matrix.place} is not of the form [fx 0 cx; 0 fy cy; 0 0 1], with fx and fy above 0"
        )
    coefficients = distortion.numbers if distortion else []
    if model == "fisheye" and distortion and any(coefficients[_FISHEYE_COEFFICIENTS:]):
        raise InputError(f"{distortion.place} has {len(coefficients)} numbers, but a fisheye lens has 4")
    coefficients = [*coefficients, *[0] * (_FEWEST_COEFFICIENTS - len(coefficients))]
    if model == "fisheye":
        coefficients = coefficients[:_FISHEYE_COEFFICIENTS]
    return Lens(
        model=model,
        matrix=as_matrix(np.array(values)),
        distortion=tuple(coefficients),
        parameters=tuple(parameters),
    )


def lenses_of(fields: Mapping[str, Field]) -> list[Lens]:
    """Returns a camera's lens, or both a fisheye and a pinhole for four coefficients without a model.

    Raises:
        InputError: The model is unknown, or the numbers do not suit it.
    """
    distortion = fields.get("distortion")
    stated = _stated_model(fields)
    if distortion and distortion.words:
        named = dict(zip(distortion.words.split(), distortion.numbers, strict=True))
        stated = stated or model_of(named)
        distortion = distortion._replace(numbers=in_order(named, stated, distortion.place))
    models: list[LensModel] = [stated or "pinhole"]
    if not stated and distortion and len(distortion.numbers) == _FISHEYE_COEFFICIENTS:
        models = ["fisheye", "pinhole"]
    return [_lens(model, fields["matrix"], distortion) for model in models]
