import numpy as np
import pytest
import rasterio
import tifffile
import zarr

from support.pairs import plane
from tilestereo.storage.remote import service


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(service, "_PAUSES", (0,) * len(service._PAUSES))


@pytest.fixture(scope="session")
def views():
    return plane(200, 300, 3)


@pytest.fixture(scope="session")
def images(views, tmp_path_factory):
    """A folder with the right view, and the left one in many forms. left.tif has a world file."""
    left, right = views
    folder = tmp_path_factory.mktemp("images")
    tifffile.imwrite(folder / "left.tif", left, tile=(64, 64))
    (folder / "left.tfw").write_text("2\n0\n0\n-2\n101\n899\n")
    tifffile.imwrite(folder / "right.tif", right)
    place = rasterio.Affine(2, 0, 100, 0, -2, 900)
    with rasterio.open(
        folder / "left ü.png", "w", "PNG", 300, 200, 1, dtype="uint8", transform=place
    ) as file:
        file.write(left, 1)
    np.save(folder / "left.npy", left)
    np.savez(folder / "pair.npz", left=left, right=right)
    for number in 2, 3:
        zarr.create_array(folder / f"left{number}.zarr", data=left, chunks=(128, 128), zarr_format=number)
    source = '<SimpleSource><SourceFilename relativeToVRT="1">left.tif</SourceFilename></SimpleSource>'
    band = f'<VRTRasterBand dataType="Byte" band="1">{source}</VRTRasterBand>'
    (folder / "left.vrt").write_text(f'<VRTDataset rasterXSize="300" rasterYSize="200">{band}</VRTDataset>')
    return folder


@pytest.fixture(
    params=["left.tif", "left ü.png", "left.npy", "pair.npz/left", "left2.zarr", "left3.zarr", "left.vrt"]
)
def form(request):
    """The name of the left view in `images`."""
    return request.param
