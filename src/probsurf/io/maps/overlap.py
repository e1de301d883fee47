"""Whether the points asked about lie where the data did. Where none does, a unit or a coordinate system is wrong."""

import numpy as np

from probsurf.data.boxes import enclosing, extremes
from probsurf.data.checks import Array
from probsurf.estimators.summary import describe
from probsurf.estimators.training import Training

_MANY = 0.1  # of the points


class Overlap:
    """Counts the points that lie outside each numeric input's range, but for those inputs that the user `held`."""

    def __init__(self, training: Training, held: tuple[int, ...] = ()) -> None:
        parts = [part for part in training.space.parts if part.kind not in ("category", "periodic")]
        self._training, self._columns = training, [j for part in parts for j in part.columns if j not in held]
        self._n, self._outside, self._boxes = 0, np.zeros(len(training.space.box)), list[Array]()

    def add(self, x: Array) -> "Overlap":
        """Count some encoded, wrapped points."""
        space = self._training.space
        x = space.unwrap(x)
        self._n += len(x)
        self._outside += np.count_nonzero((x < space.box[:, 0]) | (x > space.box[:, 1]), axis=0)
        self._boxes = [enclosing([*self._boxes, extremes(x)])]
        return self

    def join(self, other: "Overlap") -> None:
        """Count the points that another has counted."""
        self._n, self._outside = self._n + other._n, self._outside + other._outside
        self._boxes = [enclosing(boxes)] if (boxes := self._boxes + other._boxes) else []

    def _range(self, j: int, box: Array) -> str:
        return " to ".join(map(describe, self._training.inputs.decode_column(j, box[j])))

    def notes(self, extrapolate: bool) -> list[str]:
        """Return a note for each input with many points outside. If all are, refuse unless asked to `extrapolate`."""
        found = []
        for j in self._columns if self._n and len(self._training.data) else ():
            name, share = self._training.inputs.names[j], self._outside[j] / self._n
            here, known = self._range(j, self._boxes[0]), self._range(j, self._training.space.box)
            ranges = f"{name!r} runs from {here} here, and from {known} in the data"
            if share == 1 and not extrapolate:
                raise ValueError(
                    f"All the points are outside the data: {ranges}. Check its unit, or its coordinate system. "
                    "To go on anyway, give --extrapolate (extrapolate=True in Python)."
                )
            if share > _MANY:
                found.append(f"{share:.0%} of the points are outside the data: {ranges}.")
        return found
