"""The result of a run without a store."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from tilestereo.arrays import Array
from tilestereo.storage.store import georeference
from tilestereo.storage.store.georeference import Georeference
from tilestereo.storage.store.layers import Layer
from tilestereo.storage.store.store import Store


@dataclass(frozen=True)
class InMemory:
    """Whole layers, with all that a store would say of them."""

    layers: dict[str, Array]
    declared: Mapping[str, Layer]  # each layer's type and attributes
    attributes: Mapping[str, Any]  # with the record under "run"
    place: Georeference | None

    @classmethod
    def of(cls, store: Store) -> Self:
        """Reads all of a complete store."""
        names = store.layer_names()
        layers = {name: store.read_window(name, (slice(None), slice(None))) for name in names}
        declared = {name: store.layer(name) for name in names}
        return cls(layers, declared, store.checked_attributes(), georeference.read(store))
