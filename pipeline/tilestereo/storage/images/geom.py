"""OSSIM's .geom files, as the Orfeo Toolbox writes them: one `key: value` a line."""

from collections.abc import Mapping

from tilestereo.errors import InputError
from tilestereo.storage.paths import Location

CUBICS = ("line_num_coeff", "line_den_coeff", "samp_num_coeff", "samp_den_coeff")
_TERMS = 20
_RPC00A_TERMS = (0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 7, 11, 14, 17, 12, 15, 18, 13, 16, 19)  # in RPC00B's order


def read_keywords(file: Location) -> dict[str, str]:
    """Returns a file's keys, in lower case, and their values."""
    lines = file.read_bytes().decode("utf-8-sig", errors="replace").splitlines()
    pairs = (line.partition(":") for line in lines)
    return {key.strip().lower(): value.strip() for key, colon, value in pairs if colon}


def rpc_fields(keywords: Mapping[str, str], name: str) -> dict[str, str]:
    """Returns the keywords as GDAL's RPC metadata has them. Both count from 0 at the first pixel's centre.

    Args:
        keywords: Of a .geom file.
        name: What messages call it.

    Raises:
        InputError: If a coefficient is missing, or the model is one that cannot be used.
    """
    if not any(key.startswith(CUBICS) for key in keywords):
        raise InputError(f"{name} holds no RPC: its type is {keywords.get('type', 'not given')}")
    form = keywords.get("polynomial_format", "").upper()
    if form not in ("A", "B"):
        raise InputError(f"the RPC in {name} is incomplete: it needs a polynomial_format of A or B")
    _refuse_adjustment(keywords, name)
    fields = dict(keywords)
    for cubic in CUBICS:
        keys = [f"{cubic}_{term:02}" for term in (_RPC00A_TERMS if form == "A" else range(_TERMS))]
        if missing := [key for key in keys if not keywords.get(key)]:
            raise InputError(f"the RPC in {name} is incomplete: it lacks {missing[0]}")
        fields[cubic] = " ".join(keywords[key] for key in keys)
    return fields


def _refuse_adjustment(keywords: Mapping[str, str], name: str) -> None:
    """Raises InputError if OSSIM would move the RPC's pixels by adjustable parameters."""
    current = f"adjustment_{keywords.get('current_adjustment', '0')}.adj_param_"
    for key, value in keywords.items():
        if key.startswith(current) and key.endswith((".parameter", ".center")) and value.strip("+-0."):
            raise InputError(
                f"{name} adjusts its RPC ({key} is {value}), which is not supported: set that to 0, "
                "since the pointing is corrected from tie points"
            )


def scene_shape(keywords: Mapping[str, str]) -> tuple[int, int] | None:
    """Returns the height and width of the image that the model was made for, if the keywords have them."""
    try:
        shape = int(keywords["number_lines"]), int(keywords["number_samples"])
    except (KeyError, ValueError):
        return None
    return shape if min(shape) > 0 else None
