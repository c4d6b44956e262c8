"""What to render: the place, its features and the views."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from rasterio.rpc import RPC

_FIRST_DATE = datetime(2024, 6, 21, 10, 30)
_BETWEEN_VIEWS = timedelta(seconds=20)
# Degrees off nadir, and the azimuth: fore and aft, and then four more that each pair well with those.
_DIRECTIONS = (11, 25), (10, 175), (14, 100), (13, 280), (20, 350), (19, 215)
_MOST_RELIEF = 400  # m, by default


@dataclass(frozen=True)
class View:
    """One image. Angles are in degrees, and azimuths run clockwise from north."""

    off_nadir: float = 0  # at the ground; beyond about 30 the mountains would hide each other
    azimuth: float = 0  # of the satellite, from the ground
    scan: float = 184  # the azimuth towards which the rows advance
    mirrored: bool = False  # whether the columns run the other way
    ground_sample: float | None = None  # m; by default the scene's
    rpc: RPC | None = None  # a real camera, in place of all the above
    pointing_error: tuple[float, float] = (0, 0)  # rows and columns by which the file's RPC is too large
    aim: tuple[float, float] = (0, 0)  # m east and north from the scene's centre to the image's
    date: datetime | None = None  # by default, the views are 20 s apart


def views(count: int) -> tuple[View, ...]:
    """Returns up to six views from different directions."""
    return tuple(View(*_DIRECTIONS[index]) for index in range(count))


@dataclass(frozen=True)
class Scene:
    """A square of ground. The buildings and the texture grow with its ground sample."""

    side: int = 400  # px of a view that has the scene's ground sample
    views: tuple[View, ...] = views(2)
    longitude: float = 10.3  # of the centre, in degrees
    latitude: float = 46.4
    height: float = 900  # m above the ellipsoid: about the middle of the relief, where the views meet
    ground_sample: float = 0.5  # m
    relief: float | None = None  # m from valleys to peaks, roughly; the slopes do not depend on it
    buildings: bool = True
    lake: bool = True
    cloud: bool = True
    seed: int = 0

    @property
    def width(self) -> float:
        """The side in metres."""
        return self.side * self.ground_sample

    @property
    def relief_or_default(self) -> float:
        """The relief in metres, which is a quarter of the width unless it was given, and at most 400."""
        return min(self.width / 4, _MOST_RELIEF) if self.relief is None else self.relief

    def date_of(self, index: int) -> datetime:
        """Returns when a view was taken."""
        return self.views[index].date or _FIRST_DATE + index * _BETWEEN_VIEWS
