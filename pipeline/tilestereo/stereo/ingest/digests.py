"""The digest of an image's pixels, as a sum over its pieces."""

from collections.abc import Iterable, Sequence

import numpy as np
import xxhash

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.stereo.ingest.pieces import CHROMA_LAYERS, Cuts, cut_into_pieces
from tilestereo.storage.images.raster import PIECE
from tilestereo.storage.store.layers import CHUNK

_DIGEST_BYTES = 16
_BYTES = frozenset(range(256))
_DIGEST_CUTS = Cuts(rows=range(0, CHUNK, PIECE[0]), columns=range(0, CHUNK, PIECE[1]))


def combined(digests: Iterable[int]) -> int:
    """Returns the digest of several parts. It is a sum, so their order and grouping do not matter."""
    return sum(digests) % (1 << (8 * _DIGEST_BYTES))


def as_text(digest_sum: int) -> str:
    """Returns the digest of a whole image in hex, from the sum of its parts' digests."""
    return f"{combined([digest_sum]):032x}"


def _canonical(piece: Array) -> Array:
    """Returns a piece as bytes, which are quickest to digest, if they hold its values, and else as floats."""
    if piece.dtype == np.uint8:
        return np.ascontiguousarray(piece)
    if piece.item(0) in _BYTES:  # which rules most other pieces out at once
        with np.errstate(invalid="ignore"):
            as_bytes = piece.astype(np.uint8, order="C")
        if (as_bytes == piece).all():
            return as_bytes
    return np.ascontiguousarray(piece, np.result_type(piece, np.float32))


def _piece_digest(name: str, piece: Array) -> int:
    """Returns the digest of a piece's values and of its name."""
    digest = xxhash.xxh3_128(_canonical(piece).data)
    digest.update(name.encode())
    return digest.intdigest()


def grey_digest(grey: Array, unit: Box) -> int:
    """Returns the digest of a unit's grey."""
    pieces = cut_into_pieces("grey", grey, unit, _DIGEST_CUTS)
    return combined(_piece_digest(name, piece) for name, piece in pieces.items())


def chroma_digest(chroma: Sequence[Array], unit: Box) -> int:
    """Returns the digest of those pieces of a unit's chroma that have any colour."""
    pieces: dict[str, Array] = {}
    for layer, plane in zip(CHROMA_LAYERS, chroma, strict=False):
        pieces |= cut_into_pieces(layer, plane, unit, _DIGEST_CUTS)
    return combined(_piece_digest(name, piece) for name, piece in pieces.items() if (np.abs(piece) > 0).any())
