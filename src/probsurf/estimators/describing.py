"""What a fitted model says of itself, for figures and the report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from probsurf.data.checks import Array


@dataclass(frozen=True)
class Shares:
    """A few alternatives or parts, such as degrees: their `name`, and each one's share of some `measure`."""

    name: str
    probabilities: Mapping[Any, float]
    measure: str = "posterior probability"


@dataclass(frozen=True)
class LossCurve:
    """A loss at several positive `values` of one setting. `chosen` is the fit's value, and its loss."""

    name: str
    values: Array
    loss_name: str
    losses: Array
    chosen: tuple[float, float]


@dataclass(frozen=True)
class Caution:
    """A weakness of a fit, in plain words. The report puts a `pressing` one before all others."""

    text: str
    pressing: bool = False
