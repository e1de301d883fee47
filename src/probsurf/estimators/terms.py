"""The calibrated model's terms, in the names and units of its inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from probsurf.data.inputs import Inputs
from probsurf.estimators.summary import describe
from probsurf.latent.chart import Chart
from probsurf.latent.description import MATTERS, Finding
from probsurf.latent.fitted import Parameters

_VISIBLE = 0.1  # a log odds ratio that three digits show well
_SECONDS = {"years": 365.25 * 86_400, "days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


@dataclass(frozen=True)
class FittedTerm:
    """One term of a calibrated model's log odds. As text, it is its line of the summary.

    Attributes
    ----------
    inputs : tuple of str
        The columns that it depends on.
    kind : {"slope", "quadratic", "smooth", "rough", "levels", "linear", "monotone"}
        A smooth or rough term with a category among its inputs has a curve or a map for each level.
    size : float
        The standard deviation of its fitted log odds over the rows.
    ranges : dict
        For each numeric input, or pair that is a place, the distance at which the term's correlation has fallen to
        1/e. It is in the input's unit: kilometres on a sphere, and seconds for times.
    """

    inputs: tuple[str, ...]
    kind: str
    size: float
    ranges: dict[str, float]
    text: str

    def __str__(self) -> str:
        return self.text


def _number(value: float) -> str:
    return describe(float(f"{value:.2g}"))


def _distance(length: float, name: str, g: int, chart: Chart, inputs: Inputs) -> str:
    """Return a length along a part, with its unit."""
    part = chart.space.parts[g]
    if part.kind == "sphere":
        return f"{_number(length)} km"
    if part.kind == "log":
        return f"a factor of {_number(np.exp(min(length, 700)))} in {name}"
    if part.columns[0] in inputs.times:
        unit = next((unit for unit, seconds in _SECONDS.items() if length >= 2 * seconds), "seconds")
        return f"{_number(length / _SECONDS[unit])} {unit}"
    return f"{_number(length)} units of {name}" + " near its median" * (g in chart.warps)


def _odds_ratio(mean: float, sd: float, is_time: bool, is_log: bool) -> str:
    """Return a slope as an odds ratio, for a step of the input that is large enough for its digits to show."""
    step, unit = 10 ** np.ceil(np.log10(_VISIBLE / max(abs(mean), sd))), ""
    if is_log:
        step, unit = np.log(2), "doubling"
    elif is_time:
        unit = next((unit for unit, seconds in _SECONDS.items() if step * 10 >= seconds), "seconds")
        step, unit = _SECONDS[unit], unit[:-1]
    elif _VISIBLE / 10 < max(abs(mean), sd) < 3:
        step = 1
    ratio, low, high = np.exp(np.clip(step * (mean + sd * ndtri([0.5, 0.025, 0.975])), -700, 700))
    return f"odds ratio {ratio:.3g} (95%: {low:.3g} to {high:.3g}) for each {unit or f'step of {step:g}'}"


def fitted_term(finding: Finding, chart: Chart, inputs: Inputs, sign: int) -> FittedTerm:
    """Return a finding in the user's own terms. `sign` is −1 if results describe the first of two classes."""
    parts = [chart.space.parts[g] for g in finding.parts]
    names = [" and ".join(inputs.names[j] for j in part.columns) for part in parts]
    lengths = [
        (each * chart.unit(g), name, g)
        for each, name, g in zip(finding.ranges, names, finding.parts, strict=False)
    ]
    if finding.kind == "slope":
        what = "one sine wave" if parts[0].kind == "periodic" else "a trend"
    elif finding.kind == "monotone":
        ways = [
            f"{'rising' if sign * each > 0 else 'falling'} in {name}"
            for name, each in zip(names, finding.signs, strict=False)
        ]
        what = f"a {'curve' if len(ways) == 1 else 'surface'} {' and '.join(ways)}"
        what += "".join(f" for each {name}" for name in names[len(ways) :])
    elif finding.kind == "quadratic":
        what = "a parabola"
    elif finding.kind == "linear":
        what = "linear"
    elif finding.kind == "levels":
        what = f"an effect for each {'level' if len(parts) == 1 else 'combination of levels'}"
    else:
        shape = "curve" if sum(len(part.columns) for part in parts[: len(lengths)]) == 1 else "surface"
        what = f"a {finding.kind} {shape}" + "".join(f" for each {name}" for name in names[len(lengths) :])
    words = [
        what + " on a warped scale" * any(g in chart.warps for g in finding.parts),
        f"size {finding.size:.2f}",
    ]
    if finding.coefficient:
        mean, sd = finding.coefficient
        words.append(
            _odds_ratio(sign * mean, sd, parts[0].columns[0] in inputs.times, parts[0].kind == "log")
        )
    elif finding.size < MATTERS / 2:
        words = [f"{what}: next to none", words[1]]
    elif finding.change is not None:
        direction = "rising" if sign * finding.change > 0 else "falling"
        words.append(f"{direction} by {abs(finding.change):.2f} from lowest to highest")
    elif lengths:
        words.append("range " + " by ".join(_distance(*each, chart, inputs) for each in lengths))
        words += ["stronger in some places than others"] * finding.is_uneven
    columns = tuple(inputs.names[j] for part in parts for j in part.columns)
    text = f"{', '.join(columns)}: {', '.join(words)}"
    return FittedTerm(
        columns, finding.kind, finding.size, {name: length for length, name, _ in lengths}, text
    )


def describe_limits(learned: Parameters) -> dict[str, Any]:
    """Return the summary's lines for a test, or for a floor and a ceiling, with intervals where they are learned."""
    floors, ceilings = np.quantile(learned.limits, [0.5, 0.025, 0.975], axis=1).T
    named = {"floor": floors, "ceiling": ceilings}
    if not learned.recording.is_described:
        named = {} if learned.recording.is_perfect else {"sensitivity": ceilings, "specificity": 1 - floors}
    return {
        name: f"{values[0]:.3g} (95%: {values.min():.3g} to {values.max():.3g})"
        if np.ptp(values)
        else values[0].item()
        for name, values in named.items()
    }
