"""Scratch objects: named arrays under a key, written once and atomically: in memory, a folder or a bucket."""

from tilestereo.storage.scratch.folder import FolderScratch
from tilestereo.storage.scratch.interface import Arrays, Scratch
from tilestereo.storage.scratch.memory import MemoryScratch

__all__ = ["Arrays", "FolderScratch", "MemoryScratch", "Scratch"]
