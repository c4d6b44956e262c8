"""The stages of ingest: one reads an image through, one copies it, and one removes what lay between them."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.runtime.executor import Result
from tilestereo.runtime.removal import goes_by_rows
from tilestereo.runtime.resources import Resources
from tilestereo.runtime.stage import AnyStage, Need, Phase, Stage, Storage, grouped
from tilestereo.stereo.ingest import border, sample, task
from tilestereo.stereo.ingest.decoded import Decoded, most_bytes, working_bytes
from tilestereo.stereo.ingest.image_copy import COPY, ImageCopy
from tilestereo.stereo.ingest.task import CopyRequest, PartStats
from tilestereo.stereo.ingest.windowing import Windowing
from tilestereo.storage.images.raster import Image
from tilestereo.storage.scratch import MemoryScratch
from tilestereo.storage.store.layers import CHUNK

_MOST_PIXELS_A_TASK = 16 * 2**20  # unless a file's blocks are larger
_LOOSE_SAMPLES = 256  # that the driver keeps before it joins them
_COPYING_BYTES = 16  # for each pixel of a chunk: its layers, their pieces and the fill's mask


def _parts(units: Grid, threads: int) -> Grid:
    """Returns the parts of an image that are one task's work each."""
    return grouped(units, threads, most=_MOST_PIXELS_A_TASK // units.core(0).area)


class _ReadingStage(Stage[Box, Result]):
    """A pass over one image, in parts of whole groups of its blocks."""

    unit = "parts"

    def __init__(self, image: Image, windowing: Windowing, threads: int) -> None:
        super().__init__("survey", _parts(windowing.groups, threads))
        self.in_driver = not image.portable  # rather than send an array's pixels through Dask's scheduler
        self.image = image
        self._windowing = windowing

    def request(self, tile: int) -> Box:
        """Returns the part that a task reads."""
        return self._windowing.in_image(self.grid.core(tile))

    def describe(self, tile: int) -> str:
        """Names the image and the part."""
        return f"{self.title} of {self.image.name} from {self.request(tile)}"

    def resources(self) -> Resources:
        """Returns the memory to read one window and to keep it."""
        return Resources(self.image.reading_bytes + working_bytes(self.image))


class KeepStage(_ReadingStage[None]):
    """Reads an image into scratch, if it cannot be measured in the windows in which it is read."""

    def __init__(self, image: Image, decoded: Decoded, threads: int) -> None:
        super().__init__(image, decoded.windowing, threads)
        self.decoded = decoded

    def task(self, storage: Storage) -> Callable[[Box], None]:
        """Returns the reading of one part."""
        return functools.partial(task.keep, self.image, self.decoded)


class ScanStage(_ReadingStage[PartStats]):
    """Reads an image through for its digest, a sample of its values and its border."""

    def __init__(
        self,
        image: Image,
        density: int = 1,
        threads: int = 1,
        decoded: Decoded | None = None,
        after: Sequence[AnyStage] = (),
    ) -> None:
        """Makes the stage. With `decoded`, it keeps the pixels there; without, it writes nothing."""
        super().__init__(image, Windowing.by_piece(image), threads)
        self.after = after
        self._source = task.Source(image, self._windowing, decoded, density)
        self.digest = 0
        self.chroma_digest = 0
        self.mosaic_votes = np.zeros(2, int)
        self.samples: list[sample.Sample] = []
        self._untold: dict[int, set[int]] = {}  # the sides of each tile whose runs were left out

    @functools.cached_property
    def outline(self) -> border.Outline:
        """The runs of zeros at the image's borders."""
        return border.Outline(self.image.shape)

    def task(self, storage: Storage) -> Callable[[Box], PartStats]:
        """Returns the reading of one part."""
        return functools.partial(task.scan, self._source)

    def done(self, tile: int, result: PartStats) -> None:
        """Adds a part's statistics to the image's."""
        self.digest += result.digest
        self.chroma_digest += result.chroma_digest
        self.mosaic_votes += result.mosaic_votes
        self.outline.add_sides(self.request(tile), result.runs)
        self._untold[tile] = border.SIDES - result.runs.keys()
        self.samples.append(result.points)
        if len(self.samples) > _LOOSE_SAMPLES:
            self.samples = [sample.joined(self.samples)]

    def phases(self, storage: Storage) -> Iterator[Phase]:
        """Yields the scan, and then the rare parts in which a run ends that they have not told of."""
        for phase in super().phases(storage):
            yield dataclasses.replace(phase, is_last=False)
        again = task.Source(self._source.decoded or self.image, self._windowing, None, 1, tells_all_runs=True)
        work = dataclasses.replace(phase.work, function=functools.partial(task.scan, again))
        while tiles := self.outline.reached(self._untold, self.request):
            yield Phase(work, tiles, done=self._add_runs)

    def _add_runs(self, tile: int, result: PartStats) -> None:
        """Takes in the runs from all sides of a part."""
        self.outline.add_sides(self.request(tile), result.runs)
        del self._untold[tile]


class CopyStage(Stage[CopyRequest, bool]):
    """Copies a decoded image to the model's intensity scale, at full size and reduced."""

    kernels = ("tilestereo.stereo.ingest.kernels",)
    unit = "parts"

    def __init__(
        self,
        copy: ImageCopy,
        image: Image,
        decoded: Image | None = None,
        knots: Sequence[float] = (),
        fill: list[Array] | None = None,
        threads: int = 1,
    ) -> None:
        """Makes the stage. Without `decoded`, it only tells whether an earlier run has left the copy."""
        super().__init__(COPY, _parts(copy.units, threads))
        self._copy = copy
        self._image = image
        self._decoded = decoded
        self._knots = list(knots)
        self._fill = fill

    def task(self, storage: Storage) -> Callable[[CopyRequest], bool]:
        """Returns the copying of one part."""
        return functools.partial(
            task.copy, task.Target(storage.scratch, self._copy, self._knots), self._decoded
        )

    def request(self, tile: int) -> CopyRequest:
        """Returns a part, with any border fill in it."""
        part = self.grid.core(tile)
        if self._fill is None:
            return CopyRequest(part, None)
        return CopyRequest(
            part, border.condensed(border.crop_fill(self._fill, part, self.grid.shape), part.shape)
        )

    def describe(self, tile: int) -> str:
        """Names the image and the part."""
        return f"{self.title} of {self._image.name} from {self.grid.core(tile)}"

    def resources(self) -> Resources:
        """Returns the memory to copy one chunk, the size of the copy, and that of the decoded image."""
        image = self._image
        memory = working_bytes(image) + _COPYING_BYTES * self._copy.chunks.core(0).area
        resources = self._copy.resources(memory, image.colour)
        resources.temporary_bytes = most_bytes(image) * self.grid.image.area
        resources.scratch_files += Decoded(image, MemoryScratch()).most_objects()
        return resources


class RemovalStage(Stage[int | None, None]):
    """Removes a decoded image from scratch, each row of chunks as soon as it has been copied."""

    def __init__(self, decoded: Decoded, copies: Sequence[CopyStage]) -> None:
        """Takes the stages that read it. Those of a frame's halves must have ended."""
        height, width = decoded.shape
        by_rows = goes_by_rows(Grid(decoded.shape, (CHUNK, CHUNK)))
        super().__init__("removal", Grid(decoded.shape, (CHUNK if by_rows else height, width)))
        self.after = [copy for copy in copies if copy.grid.shape != decoded.shape]
        self._decoded = decoded
        self._copies = copies

    def needs(self, tile: int) -> list[Need]:
        """Returns the copies of all that a row's objects reach, and of one more pixel for a filter."""
        row = self.grid.core(tile)
        reached = row._replace(bottom=row.bottom + self._decoded.windowing.window[0])
        return [Need(copy, reached.grown(1, 0)) for copy in self._copies]

    def task(self, storage: Storage) -> Callable[[int | None], None]:
        """Returns the removal of one row."""
        return self._decoded.remove

    def request(self, tile: int) -> int | None:
        """Returns the row, or None for all of a small image."""
        return tile if len(self.grid) > 1 else None

    def resources(self) -> Resources:
        """Returns next to none."""
        return Resources(0)

    def phases(self, storage: Storage) -> Iterator[Phase]:
        """Yields the one phase, without a meter."""
        for phase in super().phases(storage):
            yield dataclasses.replace(phase, title=None)


def ingest_stages(copy: ImageCopy, image: Image) -> list[AnyStage]:
    """Returns the stages that an image may take, for their resources and kernels."""
    return [ScanStage(image), CopyStage(copy, image)]
