"""Windows of images, scratch objects and result stores: the only modules that know files and Zarr."""
