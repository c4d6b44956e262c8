"""One surface model: its pipeline, its record and its Python call."""

from tilestereo.api.dsm.pipeline import dsm_run
from tilestereo.api.dsm.record import summary, warnings_of

__all__ = ["dsm_run", "summary", "warnings_of"]
