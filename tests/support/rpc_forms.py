"""An RPC in each form in which it is delivered, and GDAL's own projection through it."""

import warnings

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer

from tilestereo.rpc import Rpc

SCENE = (300, 400)  # the height and width for which `camera` is made
CUBICS = ["line_num_coeff", "line_den_coeff", "samp_num_coeff", "samp_den_coeff"]
# Each term as OSSIM's documentation has it: L is the longitude, P the latitude and H the height.
TERMS = {
    "A": "1 L P H LP LH PH LPH LL PP HH LLL LLP LLH LPP PPP PPH LHH PHH HHH",
    "B": "1 L P H LP LH PH LL PP HH LPH LLL LPP LHH LLP PPP PHH LLH PPH HHH",
}


def camera(seed=0, longitude=31.125, lean=0.1):
    """Returns an RPC in which every coefficient counts. Its numbers fit the few digits of a NITF file."""
    cubics = np.random.default_rng(seed).uniform(-2e-3, 2e-3, (4, 20)).round(7)
    cubics[0, 1:4] = 0.05, -1, lean
    cubics[2, 1:4] = 1, 0.05, 0.03
    cubics[[1, 3], 0] = 1
    return Rpc(
        line_off=150,
        line_scale=150,
        samp_off=200,
        samp_scale=200,
        lat_off=29.975,
        lat_scale=0.0007,
        long_off=longitude,
        long_scale=0.001,
        height_off=140,
        height_scale=130,
        **dict(zip(CUBICS, cubics.tolist(), strict=True)),
    )


def fields(rpc):
    """Returns an RPC's numbers by GDAL's names."""
    return rpc.model_dump(exclude={"correction"})


def for_gdal(rpc):
    """Returns an RPC as rasterio has it."""
    return RPC(**fields(rpc))


def ground(rpc, count=50):
    """Returns the longitudes, latitudes and heights of random points all over an RPC's scene."""
    east, north, up = np.random.default_rng(1).uniform(-1, 1, (3, count))
    longitude = rpc.long_off + east * rpc.long_scale
    return longitude, rpc.lat_off + north * rpc.lat_scale, rpc.height_off + up * rpc.height_scale


def gdal_pixels(rpcs, longitude, latitude, height):
    """Returns (2, n): GDAL's rows and columns, less the half pixel by which it counts from the corner."""
    with RPCTransformer(rpcs) as transformer:
        return np.array(transformer.rowcol(longitude, latitude, height, op=float)) - 0.5


def write_image(path, pixels=None, tags=None, driver="GTiff", **options):
    """Writes one band, by default a blank scene, with any of rasterio's options. Returns the path."""
    pixels = np.zeros(SCENE, np.uint8) if pixels is None else pixels
    height, width = pixels.shape
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        with rasterio.open(path, "w", driver, width, height, 1, dtype=pixels.dtype, **options) as image:
            image.write(pixels, 1)
            image.update_tags(**tags or {})
    return path


def geom_text(rpc, form="B", **more):
    """Returns an OSSIM keyword list."""
    keywords = {"type": "ossimRpcModel", "polynomial_format": form}
    keywords |= {"number_lines": SCENE[0], "number_samples": SCENE[1]}
    keywords |= {key: value for key, value in fields(rpc).items() if key not in CUBICS}
    for cubic in CUBICS:
        by_term = dict(zip(TERMS["B"].split(), getattr(rpc, cubic), strict=True))
        keywords |= {f"{cubic}_{index:02}": by_term[term] for index, term in enumerate(TERMS[form].split())}
    return "".join(f"{key}:  {value}\n" for key, value in (keywords | more).items())


def rpc_txt(rpc):
    """Returns an _RPC.TXT as IKONOS has it, with a sign before each number and a unit after some."""
    units = {"line": "pixels", "samp": "pixels", "lat": "degrees", "long": "degrees", "height": "meters"}
    lines = []
    for key, value in fields(rpc).items():
        if key in CUBICS:
            lines += [f"{key.upper()}_{term}: {number:+.15E}" for term, number in enumerate(value, 1)]
        else:
            lines.append(f"{key.upper()}: {value:+012.8f} {units[key.split('_')[0]]}")
    return "\n".join(lines) + "\n"


def _digital_globe_fields(rpc):
    """Yields an RPC's numbers by the names that an .RPB gives them."""
    for key, value in fields(rpc).items():
        words = key.replace("_off", "_offset").replace("coeff", "coef").split("_")
        yield words[0] + "".join(map(str.title, words[1:])), value


def rpb_text(rpc):
    """Returns an .RPB."""
    lines = ['satId = "WV03";', 'bandId = "P";', 'SpecId = "RPC00B";', "BEGIN_GROUP = IMAGE"]
    lines += ["\terrBias = 1.5;", "\terrRand = 0.5;"]
    for key, value in _digital_globe_fields(rpc):
        text = "(" + ",".join(f"\n\t\t\t{n:+.9E}" for n in value) + ")" if key.endswith("Coef") else value
        lines.append(f"\t{key} = {text};")
    return "\n".join([*lines, "END_GROUP = IMAGE", "END;\n"])


def _element(name, content):
    return f"<{name}>{content}</{name}>\n"


def digital_globe_xml(rpc):
    """Returns the XML of an image that was taken on 2015-09-30 at 10:56:56, and processed later."""
    numbers = _element("ERRBIAS", 1) + _element("ERRRAND", 1)
    for key, value in _digital_globe_fields(rpc):
        name = key.upper()
        if key.endswith("Coef"):
            numbers += _element(f"{name}List", _element(name, " ".join(map(str, value))))
        else:
            numbers += _element(name, value)
    taken = _element("SATID", "WV02") + _element("FIRSTLINETIME", "2015-09-30T10:56:56.973685Z")
    imd = _element("GENERATIONTIME", "2016-01-01T12:01:14.000000Z") + _element("IMAGE", taken)
    both = _element("IMD", imd) + _element("RPB", _element("IMAGE", numbers))
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + _element("isd", both)


def _dimap_document(subprofile, content):
    identity = '<METADATA_FORMAT version="2.15">DIMAP</METADATA_FORMAT>'
    identity += _element("METADATA_PROFILE", "PHR_SENSOR") + _element("METADATA_SUBPROFILE", subprofile)
    document = _element("Dimap_Document", _element("Metadata_Identification", identity) + content)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + document


def dimap_rpc(rpc):
    """Returns an RPC_*.XML, which counts pixels from 1."""
    numbers = fields(rpc) | {"line_off": rpc.line_off + 1, "samp_off": rpc.samp_off + 1}
    validity = "".join(_element(key.upper(), value) for key, value in numbers.items() if key not in CUBICS)
    cubics = "".join(
        _element(f"{key.upper()}_{term}", value)
        for key in CUBICS
        for term, value in enumerate(numbers[key], 1)
    )
    model = _element("Inverse_Model", cubics) + _element("RFM_Validity", validity)
    return _dimap_document("RPC", _element("Rational_Function_Model", _element("Global_RFM", model)))


def write_dimap(folder, rpc, pixels, suffix="TIF"):
    """Writes a Pléiades product of 2 x 2 tiles, taken on 2013-02-08 at 08:36:09. Returns its DIM_*.XML."""
    height, width = (side // 2 for side in pixels.shape)
    driver = {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100} if suffix == "JP2" else {}
    files = ""
    for row, column in np.ndindex(2, 2):
        name = f"IMG_PHR1B_P_001_R{row + 1}C{column + 1}.{suffix}"
        write_image(folder / name, pixels[row * height :, column * width :][:height, :width], **driver)
        files += f'<Data_File tile_R="{row + 1}" tile_C="{column + 1}">'
        files += f'<DATA_FILE_PATH href="{name}"/></Data_File>'
    (folder / "RPC_PHR1B_P_001.XML").write_text(dimap_rpc(rpc))
    product = f"""
        <Dataset_Identification><DATASET_NAME>test</DATASET_NAME></Dataset_Identification>
        <Product_Information><Delivery_Identification>
            <PRODUCTION_DATE>2019-09-03T08:12:13.745</PRODUCTION_DATE>
        </Delivery_Identification></Product_Information>
        <Geoposition><Geoposition_Models><Rational_Function_Model><Component>
            <COMPONENT_TITLE>RPC Model</COMPONENT_TITLE><COMPONENT_PATH href="RPC_PHR1B_P_001.XML"/>
        </Component></Rational_Function_Model></Geoposition_Models></Geoposition>
        <Raster_Data>
            <Data_Access><Data_Files>{files}</Data_Files></Data_Access>
            <Raster_Dimensions>
                <NROWS>{2 * height}</NROWS><NCOLS>{2 * width}</NCOLS><NBANDS>1</NBANDS>
                <Tile_Set><NTILES>4</NTILES><Regular_Tiling>
                    <NTILES_SIZE nrows="{height}" ncols="{width}"/><NTILES_COUNT ntiles_R="2" ntiles_C="2"/>
                    <OVERLAP_ROW>0</OVERLAP_ROW><OVERLAP_COL>0</OVERLAP_COL>
                </Regular_Tiling></Tile_Set>
            </Raster_Dimensions>
        </Raster_Data>
        <Dataset_Sources><Source_Identification><Strip_Source>
            <MISSION>PHR</MISSION><MISSION_INDEX>1B</MISSION_INDEX>
            <IMAGING_DATE>2013-02-08</IMAGING_DATE><IMAGING_TIME>08:36:09.0Z</IMAGING_TIME>
        </Strip_Source></Source_Identification></Dataset_Sources>"""
    (folder / "DIM_PHR1B_P_001.XML").write_text(_dimap_document("PRODUCT", product))
    return folder / "DIM_PHR1B_P_001.XML"
