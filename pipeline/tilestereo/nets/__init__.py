"""Convolutional networks in integers, which give the same bits on every processor. They know no stereo.

Activations are *planes*: uint32 (channels / 4, height, width). A word holds four uint8 channels of one pixel,
with channel `4 * group` in its lowest byte, so vectors run along x.
"""
