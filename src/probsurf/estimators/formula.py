"""Reading the calibrated model's settings that say what the model is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from probsurf.data.checks import as_floats, one_of, probability
from probsurf.data.space import Part, column_position
from probsurf.estimators.training import Training
from probsurf.latent.specification import Specification
from probsurf.posterior.recording import Recording
from probsurf.sums.kernels import NAMES, Kernel, make_kernel

_MOST_COORDINATES = 3  # of a surface for each level
# The Beta shapes of a floor or a lapse rate that is learned: under 26% at odds of 19 to 1.
_LIMIT_PRIOR = 1.0, 10.0
_OF_A_TEST = ("sensitivity", "specificity")


@dataclass(frozen=True)
class Linear:
    """A term that is a straight line in the log odds, whose slope `coefficients` reports.

    Examples
    --------
    >>> from probsurf import CalibratedKernelProcess
    >>> model = CalibratedKernelProcess(terms=[Linear(0)]).fit([[0], [1], [2]], [269, 500, 731], trials=1000)
    >>> model.coefficients().mean.round(1)
    array([1.])
    """

    column: Any


def _read_dispersion(dispersion: Any) -> float | None:
    """Return the dispersion, or None if it is to be learned."""
    if isinstance(dispersion, str) and dispersion == "auto":
        return None
    if probability(dispersion, "dispersion, unless it is 'auto',") == 1:
        raise ValueError("dispersion is a correlation between trials, so it must be under 1.")
    return float(dispersion)


def _read_accuracy(value: Any, name: str) -> tuple[float, tuple[float, ...]]:
    """Return a test's rate of errors and, if that is uncertain, its prior: the uniform one, after the study."""
    if np.ndim(value) == 0:
        return 1 - probability(value, name), ()
    counts = as_floats(value, name)
    if counts.shape != (2,) or not 0 <= counts[0] <= counts[1] < np.inf or counts[1] < 1:
        raise ValueError(
            f"{name} must be a number, or (correct, tested) with correct at most tested; not {value!r}."
        )
    correct, tested = counts.tolist()
    return (tested - correct + 1) / (tested + 2), (tested - correct + 1, correct + 1)


def _read_test(sensitivity: Any, specificity: Any, n_classes: int, positive: int) -> Recording:
    """Return how a test records the `positive` class."""
    (lapse, lapse_prior), (floor, floor_prior) = map(_read_accuracy, (sensitivity, specificity), _OF_A_TEST)
    recording = Recording(floor, 1 - lapse, positive, floor_prior, lapse_prior)
    if floor + lapse > 1 - 1e-12:
        raise ValueError(
            f"sensitivity and specificity sum to {2 - floor - lapse:g}. At 1 or less a test is no better than chance."
        )
    if n_classes > 2 and not recording.is_perfect:
        raise ValueError(f"sensitivity and specificity apply to two classes, but there are {n_classes}.")
    return recording


def _read_limits(floor: Any, ceiling: Any, test: Recording, n_classes: int) -> Recording:
    """Return the recording for a floor and a ceiling, or the `test` if they are 0 and 1."""
    are_learned = [isinstance(each, str) and each == "auto" for each in (floor, ceiling)]
    low = 0.0 if are_learned[0] else probability(floor, "floor, unless it is 'auto',")
    high = 1.0 if are_learned[1] else probability(ceiling, "ceiling, unless it is 'auto',")
    if (low, high) == (0, 1) and not any(are_learned):
        return test
    if not test.is_perfect:
        raise ValueError(
            "Give floor and ceiling, or sensitivity and specificity, but not both. They are one model: with the first "
            "pair results describe the recorded probability, and with the second the true one."
        )
    if low >= high:
        raise ValueError(f"floor is {floor!r} and ceiling is {ceiling!r}, but the floor must be the lower.")
    if n_classes > 2:
        raise ValueError(f"floor and ceiling apply to two classes, but there are {n_classes}.")
    margin = (high - low) * _LIMIT_PRIOR[0] / sum(_LIMIT_PRIOR)
    priors = [_LIMIT_PRIOR if each else () for each in are_learned]
    return Recording(
        low + margin * are_learned[0],
        high - margin * are_learned[1],
        test.positive,
        priors[0],
        priors[1],
        True,
    )


def _read_monotone(
    monotone: Any, parts: Sequence[Part], names: Sequence[str], n_classes: int, positive: int
) -> tuple[tuple[int, int], ...]:
    """Return each monotone part, with the sign of the slope of the second class's log odds."""
    if not isinstance(monotone, Mapping | None):
        raise ValueError(f"monotone must be a mapping such as {{'dose': 'increasing'}}, not {monotone!r}.")
    if monotone and n_classes > 2:
        raise ValueError(f"monotone applies to two classes, but there are {n_classes}.")
    signs = {}
    for column, direction in (monotone or {}).items():
        j = column_position(column, names, len(names), "monotone")
        g = next(g for g, part in enumerate(parts) if j in part.columns)
        if parts[g].kind not in ("line", "log"):
            raise ValueError(f"monotone needs a plain number, but {names[j]!r} is a {parts[g].kind} input.")
        rises = one_of(direction, "Each value of monotone", ("increasing", "decreasing")) == "increasing"
        signs[g] = 1 if rises == bool(positive) else -1
    return tuple(sorted(signs.items()))


def _check_monotone_terms(specification: Specification, parts: Sequence[Part], names: Sequence[str]) -> None:
    """Refuse terms that could not be kept monotone."""
    signs = dict(specification.monotone)
    for g in signs if specification.terms is not None else ():
        name, groups = names[parts[g].columns[0]], [each for each in specification.terms or () if g in each]
        if not groups:
            raise ValueError(
                f"{name!r} is monotone, so terms must list it as a curve: not as Linear, and not left out."
            )
        if any(
            sum(h in signs for h in each) > 2 or max(parts[h].n_coordinates for h in each) > 1
            for each in groups
        ):
            raise ValueError(
                f"A term with the monotone {name!r} may also have plain numbers, categories and one more "
                "monotone input. A place, a period or a third monotone input needs a term of its own."
            )


def _parts_of(columns: Sequence[Any], parts: Sequence[Part], names: Sequence[str]) -> tuple[int, ...]:
    """Return the positions of the parts that some columns make up."""
    named = {column_position(column, names, len(names), "terms") for column in columns}
    found = tuple(g for g, part in enumerate(parts) if named & set(part.columns))
    for part in (parts[g] for g in found if not named >= set(parts[g].columns)):
        whole = tuple(names[j] for j in part.columns)
        raise ValueError(f"terms splits the {part.kind} {whole}. Its columns go together, in one tuple.")
    return found


def _read_terms(
    terms: Any, parts: Sequence[Part], names: Sequence[str]
) -> tuple[tuple[tuple[int, ...], ...] | None, tuple[int, ...]]:
    """Return a `Specification`'s terms and linear parts. A term for each level brings the shared one and the levels."""
    if isinstance(terms, str) and terms == "auto":
        return None, ()
    if not isinstance(terms, list):
        raise ValueError(
            f"terms must be 'auto' or a list of columns, tuples of columns and Linear, not {terms!r}."
        )
    groups: list[tuple[int, ...]] = []
    linear: list[int] = []
    for term in terms:
        if isinstance(term, Linear):
            (g,) = _parts_of([term.column], parts, names)
            if parts[g].kind not in ("line", "log"):
                raise ValueError(f"{term} needs a plain number, but that input is a {parts[g].kind}.")
            linear.append(g)
            continue
        whole = _parts_of(term if isinstance(term, tuple | list) else [term], parts, names)
        numeric = tuple(g for g in whole if parts[g].kind != "category")
        if numeric != whole and sum(parts[g].n_coordinates for g in numeric) > _MOST_COORDINATES:
            raise ValueError(
                f"The term {term!r} has too many inputs. A surface for each level may have {_MOST_COORDINATES} "
                "coordinates, of which a sphere takes three and a period two."
            )
        groups += [numeric, *((g,) for g in whole[len(numeric) :]), whole]
    for g in sorted(set(linear) & {g for group in groups for g in group}):
        raise ValueError(
            f"{names[parts[g].columns[0]]!r} is Linear and also in another term, so it has no one slope."
        )
    return tuple(dict.fromkeys(filter(None, groups))), tuple(dict.fromkeys(linear))


def read_specification(
    settings: Mapping[str, Any], training: Training, n_classes: int, positive: int
) -> Specification:
    """Check the estimator's settings against its data."""
    parts, names, kernel = training.space.parts, training.inputs.names, None
    if one_of(settings["kernel"], "kernel", ("auto", *NAMES)) != "auto":
        kernel = make_kernel(settings["kernel"], len(training.space.metric.inverse))
    assert kernel is None or isinstance(kernel, Kernel)
    test = _read_test(settings["sensitivity"], settings["specificity"], n_classes, positive)
    specification = Specification(
        kernel,
        _read_dispersion(settings["dispersion"]),
        *_read_terms(settings["terms"], parts, names),
        _read_limits(settings["floor"], settings["ceiling"], test, n_classes),
        _read_monotone(settings["monotone"], parts, names, n_classes, positive),
    )
    _check_monotone_terms(specification, parts, names)
    return specification
