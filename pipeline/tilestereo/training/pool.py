"""A pool of examples that is ever renewed, since a network learns any fixed set by heart."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

import numpy as np

from tilestereo.training.loop import CROPS_A_STEP

T = TypeVar("T")


class Pool(Generic[T]):
    """Holds the newest examples. Each is made when it is first drawn, in the thread that draws it."""

    def __init__(self, make: Callable[[int], T], size: int, crops_each: int) -> None:
        """Takes the maker of the example with a number, how many are held, and how often each is drawn."""
        self._make = make
        self._size = size
        self._crops_each = crops_each
        self._held: dict[int, Future[T]] = {}
        self._lock = threading.Lock()

    def draw(self, crop: int, rng: np.random.Generator) -> T:
        """Returns an example for the crop with this number."""
        oldest = (crop - crop % CROPS_A_STEP) // self._crops_each
        number = oldest + int(rng.integers(self._size))
        with self._lock:
            self._held = {held: example for held, example in self._held.items() if held >= oldest}
            is_new = number not in self._held
            example = self._held.setdefault(number, Future())
        if is_new:
            try:
                example.set_result(self._make(number))
            except BaseException as error:  # any thread that waits for it must hear of that too
                example.set_exception(error)
        return example.result()
