"""The header of an exported raster: its type, its no-data value, and the text that explains its values."""

from tilestereo.outputs.export import matches
from tilestereo.outputs.export.values import Values, no_data_of
from tilestereo.stereo.layers import SIGN_CONVENTION
from tilestereo.storage.images.writers.tiff import Raster
from tilestereo.storage.store.layers import Layer

# The text of a TIFF's tag `sign_convention`, for each value of --sign.
_SIGN_CONVENTIONS = {"x-d": SIGN_CONVENTION, "x+d": SIGN_CONVENTION.replace("x -", "x +")}


def _flag_tags(layer: Layer) -> dict[str, str]:
    """Returns each flag's bit or value by its name, or nothing if the layer holds no flags."""
    numbers = layer.attributes.get("flag_masks") or layer.attributes.get("flag_values", [])
    return dict(zip(layer.attributes.get("flag_meanings", "").split(), map(str, numbers), strict=True))


def tiff_header(values: Values) -> Raster:
    """Returns the header of a raster's GeoTIFF. One of several bands has no overviews."""
    reader = values.reader
    layer = values.layer
    crs, transform = values.georeference() or (None, None)
    shape = values.shape
    if layer.name == "asp":
        sign = {"sign_convention": _SIGN_CONVENTIONS["x+d"]}
        return Raster(shape, ("x", "y", "valid"), nodata=None, crs=crs, transform=transform, tags=sign)
    if layer.name == "matches":
        return Raster(shape, matches.BANDS, nodata=no_data_of(layer), crs=crs, transform=transform)
    tags = _flag_tags(layer)
    if not reader.is_surface_model:
        if layer.name == "disparity":
            tags["sign_convention"] = _SIGN_CONVENTIONS[values.options.sign or "x-d"]
        return Raster(
            shape, (layer.name,), layer.dtype, no_data_of(layer), crs, transform, tags, overviews="nearest"
        )
    return Raster(
        shape,
        (layer.attributes.get("long_name", layer.name),),
        layer.dtype,
        no_data_of(layer),
        crs,
        transform,
        tags | {"layer": layer.name, "vertical_datum": reader.attributes["vertical_datum"]},
        units=layer.attributes.get("units"),
        overviews="mean" if layer.dtype.startswith("float") or layer.name == "hillshade" else "nearest",
    )
