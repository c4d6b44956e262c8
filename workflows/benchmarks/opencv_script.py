"""What a user of OpenCV would run in place of `tilestereo match`: reads LEFT and RIGHT, and writes OUT.tif.

It imports nothing of this project, so that its start costs only what such a script's would.
"""

import json
import sys

import cv2
import numpy as np

_SUBPIXEL = 16  # OpenCV's steps in one pixel of disparity


def main(left: str, right: str, out: str, parameters: str) -> None:
    """Matches two files with SGBM's parameters, given as JSON, and writes float32 disparities in px."""
    views = [np.asarray(cv2.imread(path, cv2.IMREAD_GRAYSCALE)) for path in (left, right)]
    steps = cv2.StereoSGBM.create(**json.loads(parameters)).compute(*views)
    if not cv2.imwrite(out, np.divide(steps, _SUBPIXEL, dtype=np.float32)):
        raise OSError(f"cannot write {out}")


if __name__ == "__main__":
    main(*sys.argv[1:])
