"""Raw views for tests, straight from arrays."""

from tilestereo.runtime.executor import SerialExecutor
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import Storage
from tilestereo.satellite.views import RawView, raw_copy
from tilestereo.settings import resolve
from tilestereo.stereo.ingest.run import copy_images, scan_images
from tilestereo.storage.images.opening import as_image
from tilestereo.storage.scratch import MemoryScratch
from tilestereo.storage.store.sink import MemoryStore


def raw_views(sources, rpcs):
    """Copies images into memory as a run would. Returns the views, a scheduler and the storage."""
    scheduler = Scheduler(SerialExecutor(), Progress(False))
    storage = Storage(MemoryScratch(), MemoryStore((0, 0)))
    images = [as_image(source, f"image {number}") for number, source in enumerate(sources, 1)]
    copies = [raw_copy(number, image.shape) for number, image in enumerate(images, 1)]
    copy_images(scan_images(dict(zip(copies, images, strict=True)), resolve(), scheduler), scheduler, storage)
    views = [RawView(image.name, rpc, copy) for image, rpc, copy in zip(images, rpcs, copies, strict=True)]
    return views, scheduler, storage
