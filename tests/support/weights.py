"""Files of weights other than the shipped ones."""

from dataclasses import replace

import numpy as np

from tilestereo.stereo.descriptor.weights import SHIPPED, from_bytes, to_bytes


def write_weights(file, shift):
    """Writes the shipped weights with the descriptor's last layer's inputs rolled, and returns `file`."""
    weights = from_bytes(SHIPPED.read_bytes())
    *first, last = weights.descriptor
    last = replace(last, weights=np.roll(last.weights, shift, axis=1))
    file.write_bytes(to_bytes(replace(weights, descriptor=[*first, last])))
    return file
