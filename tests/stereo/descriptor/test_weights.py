"""The file of the learned matcher's weights."""

import contextlib
import io
import time
import zipfile

import numpy as np
import pytest

from support.networks import random_weights
from tilestereo.errors import InputError
from tilestereo.nets.weights import Layer
from tilestereo.stereo.descriptor.weights import SHIPPED, from_bytes, to_bytes

FILE = to_bytes(random_weights())


def changed(name=None, change=None, save=np.savez):
    """Returns FILE as NumPy writes it, with `change` of the array `name`, or without it if that is None."""
    arrays = dict(np.load(io.BytesIO(FILE)))
    if change:
        arrays[name] = change(arrays.get(name))
    elif name:
        del arrays[name]
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def zipped(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


def test_the_shipped_file_is_as_it_would_be_written_on_any_day(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1e9)
    assert to_bytes(from_bytes(SHIPPED.read_bytes())) == SHIPPED.read_bytes()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_file_from_numpy_is_read(save):
    assert to_bytes(from_bytes(changed("up.3.0.weights", np.asfortranarray, save))) == FILE


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not an .npz file"),
        (b"weights: none\n", "not an .npz file"),
        (FILE[:-100], "cut off"),
        (FILE[:300] + bytes(100) + FILE[400:], "descriptor.0.weights.npy in the weights is damaged"),
        (zipped("archive/data.pkl", b"\x80\x02}."), "does not hold tilestereo's weights"),
        (zipped("descriptor.0.weights.npy", b"text"), "not an array of numbers"),
    ],
    ids=["empty", "text", "cut off", "damaged", "PyTorch", "no array"],
)
def test_other_files_are_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        from_bytes(data)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("up.3.1.scale", None, "has no up.3.1.scale"),
        ("up.3.2.bias", lambda _: np.zeros(1), "other networks .* up.3.2.bias"),
        ("down.0.0.weights", lambda a: a[:, :64], r"down.0.0 .* \(32, 64, 1, 1\), not \(32, 80, 1, 1\)"),
        ("down.0.0.weights", lambda _: np.zeros(2**21, np.int8), "too large"),
        ("down.1.0.bias", lambda a: a[1:], "32 outputs needs one bias and one scale"),
        ("down.1.0.weights", lambda a: a.astype(np.float32), "weights must be int8, not float32"),
        ("down.1.0.bias", lambda a: a.astype(">i4"), "bias must be int32"),
        ("descriptor.1.weights", lambda a: np.full_like(a, 64), "descriptor.1 .* outside -63 to 63"),
        ("descriptor.1.weights", lambda a: np.full_like(a, -128), "outside -63 to 63"),
        ("descriptor.2.bias", lambda a: np.full_like(a, -(2**31)), "a bias is outside"),
        ("descriptor.3.scale", lambda a: a * np.nan, "a scale is not finite"),
        ("descriptor.3.scale", lambda a: a * np.inf, "a scale is not finite"),
        ("descriptor.3.scale", lambda a: a.astype(object), "not an array of numbers"),
    ],
)
def test_wrong_arrays_are_refused(name, change, cause):
    with pytest.raises(InputError, match=cause):
        from_bytes(changed(name, change))


def test_a_damaged_directory_is_refused_or_harmless():
    first_entry = FILE.index(b"PK\x01\x02")
    for at in [*range(first_entry, first_entry + 46), *range(len(FILE) - 22, len(FILE))]:
        for value in (14, 255):  # 14 names another compression
            with contextlib.suppress(InputError):
                assert to_bytes(from_bytes(FILE[:at] + bytes([value]) + FILE[at + 1 :])) == FILE


@pytest.mark.parametrize("shape", [(16, 4, 2, 2), (16, 3, 1, 1), (8, 4, 1, 1), (16, 0, 1, 1), (16, 4)])
def test_a_layer_has_a_shape_that_the_kernel_can_take(shape):
    with pytest.raises(ValueError, match="cannot have the shape"):
        Layer(np.zeros(shape, np.int8), np.zeros(shape[0], np.int32), np.ones(shape[0], np.float32))
