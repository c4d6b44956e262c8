"""The learned descriptor: 32 bits for each pixel, which are compared by their Hamming distance."""
