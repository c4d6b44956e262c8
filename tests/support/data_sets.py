"""Data sets of one pair with any truth."""

import tifffile


def write_pair(folder, left, right, truth):
    """Writes a pair and its truth as TIFF files, and returns the list that names them."""
    for name, values in {"left": left, "right": right, "truth": truth.astype("float32")}.items():
        tifffile.imwrite(folder / f"{name}.tif", values)
    listed = folder / "pairs.csv"
    listed.write_text("name,left,right,truth\nmade,left.tif,right.tif,truth.tif\n")
    return listed
