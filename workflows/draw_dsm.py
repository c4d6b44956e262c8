"""Draws docs/dsm.png: a rendered view beside its model's hillshade. Usage: draw_dsm.py FOLDER"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import rasterio
from matplotlib.figure import Figure
from PIL import Image

from rendered import Scene, render
from rendered.score import read_cells
from tilestereo.outputs.heights.hillshade import hillshade

SCENE = Scene(side=1000, seed=1)  # through RPCs of our own, since no real ones may be published

_WHITE = 98  # the percentile of the view that becomes white
_GREYS = 48  # in the file, which keeps it small


def main(folder: Path) -> None:
    """Renders the scene into `folder`, runs `tilestereo dsm` with no option, and draws dsm.png there."""
    site = render(folder, SCENE)
    store = folder / "site.zarr"
    subprocess.run(
        [sys.executable, "-m", "tilestereo", "dsm", *site.images, store, "--overwrite"], check=True
    )
    with rasterio.open(site.images[0]) as file:
        view = file.read(1)
    cells = read_cells(store)
    cell = cells.x[0, 1] - cells.x[0, 0]
    shade = np.ma.masked_equal(hillshade(cells.layers["height"], (cell, cell)), 0)

    figure = Figure(figsize=(10, 5.35), layout="constrained")
    view_panel, model_panel = figure.subplots(1, 2)
    view_panel.imshow(view, cmap="gray", clim=(0, np.percentile(view, _WHITE)))
    view_panel.set_title("one of two raw images (rendered)")
    model_panel.imshow(shade, cmap="gray", clim=(0, 255))
    model_panel.set_title("hillshade of the model; water and cloud leave holes")
    for panel in view_panel, model_panel:
        panel.set_axis_off()
    picture = folder / "dsm.png"
    figure.savefig(picture, dpi=90)
    Image.open(picture).convert("L").quantize(_GREYS).save(picture, optimize=True)
    print(f"picture: {picture}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
