"""The private parts of other libraries on which `storage` relies are still there, in the form it expects."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import zarr


@pytest.mark.parametrize(("zarr_format", "metadata_name"), [(2, ".zarray"), (3, "zarr.json")])
def test_zarr_can_say_whether_an_arrays_metadata_exists(zarr_format, metadata_name, tmp_path):
    from zarr.core.sync import sync

    array = zarr.create_array(tmp_path, data=np.ones((2, 2)), zarr_format=zarr_format)
    assert array.metadata.zarr_format == zarr_format
    assert sync((array.store_path / metadata_name).exists()) is True
    (tmp_path / metadata_name).unlink()
    assert sync((array.store_path / metadata_name).exists()) is False


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_rasterio_raises_gdals_errors_as_the_private_class_that_we_catch(tmp_path):
    from rasterio._err import CPLE_BaseError

    source = tmp_path / "source.pgm"
    source.write_bytes(b"P5\n2 2\n255\nabcd")
    with pytest.raises(CPLE_BaseError):
        rasterio.shutil.copy(source, tmp_path / "no such folder" / "copy.png", driver="PNG")
