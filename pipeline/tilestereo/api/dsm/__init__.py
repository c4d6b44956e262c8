"""One surface model: its pipeline, its record and its Python call."""

from tilestereo.api.dsm.diagnostics import summary, warnings_of
from tilestereo.api.dsm.pipeline import dsm_run

__all__ = ["dsm_run", "summary", "warnings_of"]
