"""Writing points on a map as LAS 1.4, or compressed as LAZ. It needs the extra `laz`."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rasterio.crs import CRS

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.identity import VERSION

POINT = np.dtype([("point", "f8", 3), ("intensity", "u2"), ("synthetic", "?")])

_POINT_FORMAT = 6  # the plainest of those that take a CRS as WKT
_STEP = 0.001  # of a stored coordinate, in metres or feet
_STEP_IN_DEGREES = 1e-8
_TEXT_RECORD = {"user_id": "LASF_Spec", "record_id": 3}  # the standard's "text area description"
_METRES_UP = 'VERT_CS["unknown",VERT_DATUM["unknown",2005],UNIT["metre",1],AXIS["Up",UP]]'


class Cloud(NamedTuple):
    """The header of a LAS file."""

    crs: str  # WKT of x and y; z is in metres
    middle: tuple[float, float]  # an x and y among the points
    text: str  # what z is


def require_libraries() -> None:
    """Raises InputError unless the extra is installed."""
    try:
        import laspy  # noqa: F401
        import lazrs  # noqa: F401
    except ImportError as error:
        raise InputError(f"a .las or .laz file needs the extra tilestereo[laz]: {error}") from None


def _wkt(crs: CRS) -> str:
    """Returns the file's CRS. Readers take z to be in the unit of x, so one in feet gets a vertical part."""
    if crs.is_geographic or crs.units_factor[1] == 1:
        return str(crs.to_wkt())
    return f'COMPD_CS["heights in metres",{crs.to_wkt()},{_METRES_UP}]'


def write_las(path: Path, cloud: Cloud, batches: Iterable[Array], compressed: bool) -> None:
    """Writes arrays of the type `POINT`, of any length, one at a time."""
    import laspy
    import lazrs

    crs = CRS.from_wkt(cloud.crs)
    step = _STEP_IN_DEGREES if crs.is_geographic else _STEP
    header = laspy.LasHeader(version="1.4", point_format=_POINT_FORMAT)
    header.scales = np.array([step, step, _STEP])
    header.offsets = np.round([*cloud.middle, 0])
    header.generating_software = f"tilestereo {VERSION}"
    header.system_identifier = "OTHER"
    header.global_encoding.wkt = True
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(_wkt(crs)))
    text = cloud.text.encode(errors="replace") + b"\0"
    header.vlrs.append(laspy.VLR(**_TEXT_RECORD, description="vertical datum", record_data=text))
    backend = laspy.LazBackend.Lazrs
    try:
        with (
            path.open("w+b") as file,
            laspy.LasWriter(file, header, compressed, backend, closefd=False) as writer,
        ):
            for batch in batches:
                points = laspy.ScaleAwarePointRecord.zeros(len(batch), header=header)
                points.x, points.y, points.z = batch["point"].T
                points.intensity = batch["intensity"]
                points.synthetic = batch["synthetic"]
                points.return_number[:] = 1
                points.number_of_returns[:] = 1
                writer.write_points(points)
    except lazrs.LazrsError as error:  # which is how it reports a full disk
        raise OSError(f"{error}; is the disk full?") from error
