"""The data of a fit, and their form in a model file."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from probsurf.data.boxes import extremes
from probsurf.data.checks import Array
from probsurf.data.counts import compact
from probsurf.data.fields import POSITIVE, checked_array, checked_number, expect
from probsurf.data.inputs import Inputs
from probsurf.data.locations import Data, Locations
from probsurf.data.places import are_degrees, place_columns, unlocated
from probsurf.data.samples import Abridged
from probsurf.data.space import Part, Space, column_position, first_columns, wrap

LON_LAT = "EPSG:4326"


@dataclass(frozen=True)
class Training:
    """The data of a fit, as they stand behind the door."""

    inputs: Inputs
    space: Space
    data: Data
    counted: bool  # the outcome came as counts, not as labels
    backend: str | None = None  # the data-frame library of X
    outcome: str | None = None  # the name of y
    is_in_words: bool = False  # the outcome says what the positive class is, and is not a column's name
    named_crs: str | None = None  # the coordinate system that the user named

    @cached_property
    def place(self) -> list[int]:
        """The east and north inputs, or nothing."""
        found = place_columns(self.space.parts, self.inputs.names)
        return [] if set(found) & set(self.inputs.categories) else found

    @property
    def is_in_degrees(self) -> bool:
        """Whether the place is a sphere, or is named as a longitude and a latitude are and could be those."""
        if not self.place or Part("sphere", tuple(self.place)) in self.space.parts:
            return bool(self.place)
        return are_degrees([self.inputs.names[j] for j in self.place], self.space.box[self.place].T)

    @property
    def crs(self) -> str | None:
        """The place's coordinate system, if it is known."""
        return self.named_crs or (LON_LAT if self.is_in_degrees else None)

    @cached_property
    def unlocated(self) -> Array:
        """Which rows are probably sites with no position. It is empty unless they are in memory, and have a place."""
        return (
            unlocated(self.rows.x[:, self.place]) if self.place and self.data.in_memory else np.zeros(0, bool)
        )

    @property
    def extent(self) -> Array:
        """The range of each column that figures and grids cover: the space's, but for unlocated sites."""
        extent = self.space.extent
        if self.unlocated.any():
            own, others = (
                extent[self.place],
                extremes(self.space.unwrap(self.rows.x[~self.unlocated])[:, self.place]),
            )
            extent[self.place] = np.where(own == 0, others, own)
        return extent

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

    def held(self, at: Mapping[Any, Any] | None) -> dict[int, float]:
        """Return the encoded values that an argument `at` gives, by column."""
        if not isinstance(at, Mapping | None):
            raise ValueError(f"at must be a mapping from columns to values, not {at!r}.")
        names = self.inputs.names
        columns = {column_position(key, names, len(names), "at"): value for key, value in (at or {}).items()}
        return {j: self.inputs.encode_value(j, value, "at") for j, value in columns.items()}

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
        whole = {"n_rows": len(data), "n_places": data.n_places, "totals": data.totals}
        return {
            "inputs": self.inputs,
            "space": space,
            "x": rows.x,
            "counts": compact(rows.counts),
            "replicate": rows.replicate,
            "exposure": rows.exposure,
            "whole": None if rows is data else whole,
            "counted": self.counted,
            "backend": self.backend,
            "outcome": self.outcome,
            "in_words": self.is_in_words,
            "crs": self.named_crs,
        }

    @classmethod
    def from_content(cls, content: dict[str, Any], n_classes: int) -> "Training":
        """Check and take back what `content` returned."""
        inputs = _checked_inputs(content["inputs"])
        space = _checked_space(content["space"], inputs)
        rows = _checked_rows(content, inputs, space, n_classes)
        data = rows if content["whole"] is None else _checked_abridged(content["whole"], rows)
        expect(isinstance(content["crs"], str | None), "crs", "must be text")
        return cls(
            inputs,
            space,
            data,
            *(content[name] for name in ("counted", "backend", "outcome", "in_words", "crs")),
        )


def _checked_inputs(inputs: Any) -> Inputs:
    expect(isinstance(inputs, Inputs) and len(inputs.names), "inputs", "must describe the columns")
    for j in *inputs.categories, *inputs.times:
        checked_number(j, "A column of inputs", low=0, high=len(inputs.names) - 1, whole=True)
    return inputs


def _checked_space(space: Any, inputs: Inputs) -> Space:
    expect(isinstance(space, Space), "space", "must describe the space")
    parts, d = space.parts, len(inputs.names)
    for part in parts:
        n = len(part.columns)
        fits = {"line": n == 1, "log": n == 1, "category": n == 1, "sphere": n == 2, "plane": n > 1}
        fits["periodic"] = n == 1 and 0 < part.period < np.inf
        expect(fits.get(part.kind, False), "space.parts", f"cannot hold {part}")
    columns = [j for part in parts for j in part.columns]
    expect(sorted(columns) == list(range(d)), "space.parts", f"must name each of {d} columns once")
    categories = first_columns(parts, "category")
    are_last = categories == columns[d - len(categories) :]
    expect(
        are_last and set(categories) == set(inputs.categories), "space.parts", "must end in the categories"
    )
    expect(
        np.diff(checked_array(space.box, "space.box", (d, 2))) >= 0, "space.box", "has a high below its low"
    )
    checked_array(space.units, "space.units", (len(parts),), low=POSITIVE)
    checked_array(space.centres, "space.centres", (len(parts), 3))
    checked_array(space.least, "space.least", (len(parts),), low=POSITIVE)
    checked_array(space.gaps, "space.gaps", (len(parts),), low=POSITIVE)
    return space


def _checked_rows(content: dict[str, Any], inputs: Inputs, space: Space, n_classes: int) -> Locations:
    x = checked_array(content["x"], "x", (None, len(inputs.names))).astype(float, copy=False)
    for j, labels in inputs.categories.items():
        name = f"x, in the category {inputs.names[j]!r},"
        codes = checked_array(x[:, j], name, (None,), low=0, high=len(labels) - 1)
        expect(codes == np.floor(codes), name, "must hold whole numbers")
    shape = (len(x), n_classes)
    counts = checked_array(content["counts"], "counts, for these x and classes,", shape, "fiu", low=0)
    if (replicate := content["replicate"]) is not None:
        checked_array(replicate, "replicate", (len(x),), "b")
    if (exposure := content["exposure"]) is not None:
        checked_array(exposure, "exposure", (len(x),), low=POSITIVE)
    rows = Locations(x, space.embed(x), counts.astype(float), 0, replicate, exposure)
    expect(rows.trials > 0, "counts", "has a row with no trials")
    return rows


def _checked_abridged(whole: dict[str, Any], some: Locations) -> Abridged:
    expect(len(some), "x", "is empty")
    return Abridged(
        some,
        checked_number(whole["n_rows"], "whole.n_rows", low=len(some), whole=True),
        checked_number(whole["n_places"], "whole.n_places", low=len(some), high=whole["n_rows"], whole=True),
        checked_array(whole["totals"], "whole.totals", some.totals.shape, low=0),
    )
