"""The data of a fit, and their form in a model file."""

from dataclasses import asdict, astuple, dataclass
from typing import Any

import narwhals as nw

from probsurf.data.checks import Array
from probsurf.data.counts import compact
from probsurf.data.inputs import Inputs
from probsurf.data.locations import Data, Locations
from probsurf.data.samples import Abridged
from probsurf.data.space import Part, Space, wrap


@dataclass(frozen=True)
class Training:
    """The data of a fit, as they stand behind the door."""

    inputs: Inputs
    space: Space
    data: Data
    counted: bool  # the outcome came as counts, not as labels
    backend: str | None = None  # the data-frame library of X
    outcome: str | None = None  # the name of y

    @property
    def category_sizes(self) -> list[int]:
        """How many categories each categorical input has, in the order of their coordinates."""
        return [len(self.inputs.categories[p.columns[0]]) for p in self.space.parts if p.kind == "category"]

    @property
    def rows(self) -> Locations:
        """Every row. Ask `data.in_memory` first."""
        if not isinstance(self.data, Locations):
            raise ValueError("This needs the rows in memory, but they were on a cluster.")
        return self.data

    def wrap(self, x: Array) -> Array:
        """Give each place among encoded inputs one spelling, in place."""
        return wrap(x, self.space.parts, self.inputs.names)

    def present(self, x: Array) -> Any:
        """Return encoded inputs in the form that X had, for a user's function."""
        if self.backend is None:
            return x.copy()
        backend: Any = self.backend
        return nw.from_dict(self.inputs.decode(x), backend=backend).to_native()

    def content(self) -> dict[str, Any]:
        """Return what a model file holds of the data. Of data on a cluster, that is a sample."""
        space, data = self.space, self.data
        kept = data if isinstance(data, Locations | Abridged) else Abridged.of(data)
        rows = kept if isinstance(kept, Locations) else kept.some
        whole = None if rows is data else (len(data), data.totals)
        return {
            "inputs": asdict(self.inputs),
            "space": [[astuple(part) for part in space.parts], space.box, space.units, space.centres],
            "data": {"x": rows.x, "counts": compact(rows.counts), "whole": whole},
            "source": [self.counted, self.backend, self.outcome],
        }

    @classmethod
    def from_content(cls, content: dict[str, Any], n_classes: int) -> "Training":
        """Take back what `content` returned."""
        inputs, (parts, *frame) = Inputs(**content["inputs"]), content["space"]
        space = Space(tuple(Part(*part) for part in parts), *frame)
        x, counts = content["data"]["x"], content["data"]["counts"].astype(float)
        if x.shape[1:] != (len(inputs.names),) or counts.shape != (len(x), n_classes):
            raise IndexError("its inputs and counts do not match")  # compiled loops would read out of bounds
        rows, whole = Locations(x, space.embed(x), counts), content["data"]["whole"]
        return cls(inputs, space, Abridged(rows, *whole) if whole else rows, *content["source"])
