"""Raw satellite images of a known surface: mountains, buildings, a lake and a cloud, seen through RPCs.

    site = render(folder, Scene(side=400, views=views(3), cloud=False))
    site.images                  # GeoTIFFs with RPC tags and a date
    site.truth                   # a GeoTIFF of the heights above the ellipsoid
    site.at(x, y, crs).height    # the same at any points, with masks of the lake, the cloud and the buildings

The geometry is GDAL's throughout, never that of `tilestereo.rpc`, so that a slip in the package shows.
"""

from rendered.cameras import REAL, real_scene
from rendered.scene import Scene, View, views
from rendered.site import Site, Truth, render, render_rectified

__all__ = ["REAL", "Scene", "Site", "Truth", "View", "real_scene", "render", "render_rectified", "views"]
