"""Matches the Motorcycle pair in six tiles, prints its error and draws it. Usage: demo.py FOLDER"""

import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import zarr
from matplotlib.figure import Figure

import scenes
from tilestereo.arrays import Array

TILE = 256  # px


def tilestereo(*arguments: object) -> None:
    """Prints a `tilestereo` command and runs it. Raises CalledProcessError if it fails."""
    words = [str(argument) for argument in arguments]
    print("$ tilestereo", *words, flush=True)
    subprocess.run([sys.executable, "-m", "tilestereo", *words], check=True)


def draw(scene: scenes.Scene, disparity: Array, confidence: Array, path: Path) -> None:
    """Saves a picture of three panels: the left image with its tiles, the disparity, and the confidence.

    Args:
        disparity: (height, width), in px.
        confidence: (height, width), from 0 to 1.
    """
    figure = Figure(figsize=(13, 3.6), layout="constrained")
    panels, colour_bars = figure.subplots(2, 3, height_ratios=(24, 1))
    image_panel, disparity_panel, confidence_panel = panels
    unused_bar, disparity_bar, confidence_bar = colour_bars

    image_panel.imshow(scene.left)
    image_panel.set_title(f"left image, cut into {TILE} px tiles")
    height, width = disparity.shape
    for y in range(TILE, height, TILE):
        image_panel.axhline(y, color="white", linewidth=1, linestyle="--")
    for x in range(TILE, width, TILE):
        image_panel.axvline(x, color="white", linewidth=1, linestyle="--")

    disparity_image = disparity_panel.imshow(disparity, cmap="turbo", clim=(0, 64))
    figure.colorbar(disparity_image, disparity_bar, location="bottom")
    disparity_panel.set_title("disparity (px)")

    confidence_image = confidence_panel.imshow(confidence, cmap="gray", clim=(0, 1))
    figure.colorbar(confidence_image, confidence_bar, location="bottom")
    confidence_panel.set_title("confidence")

    for axes in *panels, unused_bar:
        axes.set_axis_off()
    figure.savefig(path, dpi=80)


def write_scene(folder: Path) -> tuple[Path, Path, Path]:
    """Writes the pair and its truth into `folder`, and returns the files of LEFT, RIGHT and the truth."""
    folder.mkdir(parents=True, exist_ok=True)
    left = folder / "left.png"
    right = folder / "right.png"
    truth = folder / "truth.pfm"
    scene = scenes.motorcycle()
    iio.imwrite(left, scene.left)
    iio.imwrite(right, scene.right)
    iio.imwrite(truth, scene.truth.astype(np.float32), plugin="pillow", extension=".pfm")
    return left, right, truth


def main(folder: Path) -> None:
    """Writes the pair and its truth into `folder`, matches and evaluates it, and draws demo.png there."""
    left, right, truth = write_scene(folder)
    store = folder / "motorcycle.zarr"
    picture = folder / "demo.png"

    tilestereo("match", left, right, store, "--tile", TILE, "--overwrite")
    tilestereo("evaluate", store, truth)

    disparity = np.asarray(zarr.open_array(store / "disparity", mode="r"))
    confidence = np.asarray(zarr.open_array(store / "confidence", mode="r"))
    draw(scenes.motorcycle(), disparity, confidence, picture)
    print(f"picture: {picture}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
