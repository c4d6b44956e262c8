"""Points on a map as LAS 1.4, or compressed as LAZ. It needs the extra `laz`.

Each group of points is encoded by itself: in LAZ, as one of the format's chunks of variable size.
"""

import io
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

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
_TABLE_OFFSET = struct.Struct("<q")  # LAZ has it before the points: where the table of its chunks is
_METRES_UP = 'VERT_CS["unknown",VERT_DATUM["unknown",2005],UNIT["metre",1],AXIS["Up",UP]]'


class Cloud(NamedTuple):
    """The header of a LAS file."""

    crs: str  # WKT of x and y; z is in metres
    middle: tuple[float, float]  # an x and y among the points
    text: str  # what z is
    compressed: bool


class Group(NamedTuple):
    """What the header needs to know of some encoded points."""

    points: int
    size: int  # in bytes
    lowest: Array  # x, y and z
    highest: Array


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


def _empty_header(cloud: Cloud) -> Any:
    """Returns laspy's header for a cloud without points."""
    import laspy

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
    return header


def _laz_layout() -> Any:
    """Returns the record that says how the points are compressed."""
    import lazrs

    return lazrs.LazVlr.new_for_compression(_POINT_FORMAT, 0, True)


def _compressed(records: bytes) -> bytes:
    """Returns one chunk of LAZ: a stream of these records alone, without its table of chunks."""
    import lazrs

    stream = io.BytesIO()
    compressor = lazrs.LasZipCompressor(stream, _laz_layout())
    compressor.compress_many(records)
    compressor.done()
    (table,) = _TABLE_OFFSET.unpack_from(stream.getvalue())
    return stream.getvalue()[_TABLE_OFFSET.size : table]


def encode_points(cloud: Cloud, points: Array) -> tuple[bytes, Group]:
    """Returns an array of the type `POINT`, which must not be empty, as the file holds it."""
    import laspy

    header = _empty_header(cloud)
    records = laspy.ScaleAwarePointRecord.zeros(len(points), header=header)
    records.x, records.y, records.z = points["point"].T
    records.intensity = points["intensity"]
    records.synthetic = points["synthetic"]
    records.return_number[:] = 1
    records.number_of_returns[:] = 1
    data = records.array.tobytes()
    if cloud.compressed:
        data = _compressed(data)
    stored = np.array([records.X, records.Y, records.Z])
    lowest = stored.min(axis=1) * header.scales + header.offsets
    highest = stored.max(axis=1) * header.scales + header.offsets
    return data, Group(len(points), len(data), lowest, highest)


def encode_ends(cloud: Cloud, groups: Sequence[Group]) -> tuple[bytes, bytes]:
    """Returns all that comes before these groups of points, and all that follows them."""
    import laspy
    import lazrs

    header = _empty_header(cloud)
    header.point_count = sum(group.points for group in groups)
    header.number_of_points_by_return[0] = header.point_count
    if groups:
        header.mins = np.min([group.lowest for group in groups], axis=0)
        header.maxs = np.max([group.highest for group in groups], axis=0)
    head = io.BytesIO()
    if not cloud.compressed:
        header.write_to(head)
        return head.getvalue(), b""
    header.are_points_compressed = True
    header.vlrs.append(laspy.vlrs.known.LasZipVlr(_laz_layout().record_data()))
    header.write_to(head)
    head.write(_TABLE_OFFSET.pack(head.tell() + _TABLE_OFFSET.size + sum(group.size for group in groups)))
    table = io.BytesIO()
    lazrs.write_chunk_table(table, [(group.points, group.size) for group in groups], _laz_layout())
    return head.getvalue(), table.getvalue()
