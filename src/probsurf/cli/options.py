"""The groups of options that commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from probsurf.io.tables.reading import Reading

Input = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Output = Annotated[Path, Parameter(name=["--output", "-o"])]
OptionalOutput = Annotated[Path | None, Parameter(name=["--output", "-o"])]
ReadingOptions = Annotated[Reading, Parameter(name="*", group="Reading the table")]
Kind = Literal["calibrated", "process", "twin", "partition"]


@Parameter(name="*", group="Columns")
@dataclass(frozen=True, kw_only=True)
class Columns:
    """Which columns hold what.

    Parameters
    ----------
    inputs
        What the probability depends on, as a,b,c: numbers, dates or categories.
    successes
        The column of successes, with --trials.
    trials
        The column of trials.
    label
        The column of labels, one observation a row.
    counts
        A column of counts for each class, as a,b,c.
    weights
        A column that multiplies each row's counts.
    exposure
        The column of pool sizes, or of the visits' effort. Results are for an exposure of 1.
    positive
        Of two classes, the one to describe. Needed unless they are 0/1, true/false or yes/no.
    classes
        All the labels, seen or not, as a,b,c.
    sphere
        Two inputs that are a longitude and a latitude in degrees, as lon,lat.
    plane
        Inputs that share a unit and a length scale, as x,y.
    log
        Inputs on a log scale, such as doses, as a,b. Zero is allowed.
    periodic
        An input that wraps around, and its period, as hour=24. Can be repeated.
    category
        Inputs that are categories although they look like numbers.
    raster
        An input to take from a GeoTIFF at each site, as NAME=FILE. Can be repeated.
    crs
        The coordinates' system, such as EPSG:32633. A sphere's is EPSG:4326, and with --raster it is the rasters'.
    outcome
        What is counted, in words, for figures and the report.
    """

    inputs: str
    successes: str | None = None
    trials: str | None = None
    label: str | None = None
    counts: str | None = None
    weights: str | None = None
    exposure: str | None = None
    positive: str | None = None
    classes: str | None = None
    sphere: str | None = None
    plane: str | None = None
    log: str | None = None
    periodic: tuple[str, ...] = ()
    category: str | None = None
    raster: tuple[str, ...] = ()
    crs: str | None = None
    outcome: str | None = None


@Parameter(name="*", group="Model settings (none is needed)")
@dataclass(frozen=True, kw_only=True)
class Settings:
    """The estimators' parameters.

    Parameters
    ----------
    kernel
        gaussian, matern52, matern32 or wendland.
    bounds
        The box of the inputs, as low:high,low:high.
    threshold
        The probability above which the positive class is predicted.
    algorithm
        auto, exact, tree, grid or product.
    device
        cpu or cuda.
    jobs
        The number of threads.
    seed
        Seeds the sampler, or the twinning.
    term
        calibrated: a curve, effect or surface over these inputs, as a,b. Can be repeated. With this or --linear,
        the model has no other terms.
    linear
        calibrated: inputs that each have a slope, as a,b.
    dispersion
        calibrated: the correlation between trials at one place; 0 says that the counts are binomial.
    sensitivity
        calibrated: the chance that the test finds a true positive, or correct/tested from a study, as 85/100.
    specificity
        calibrated: the chance that it clears a true negative, or correct/tested.
    floor
        calibrated: the least chance of a success, such as a guess rate or natural mortality, or auto.
    ceiling
        calibrated: the greatest, or auto.
    monotone
        calibrated: an input along which the probability only rises, or NAME=decreasing. Can be repeated.
    lengthscale
        process, twin: a length scale in the inputs' units, or one for each.
    isotropic
        process, twin: whether to tune one shared length scale.
    prior
        process, twin: empirical, noninformative, fixed or adaptive.
    prior_mean
        process, twin: the fixed prior's mean, or one for each class.
    prior_strength
        process, twin: the fixed or the adaptive prior's strength.
    ess
        process, twin: none or shepard.
    loss
        process, twin: deviance, brier or log_loss.
    global_subset
        twin: the size of the global subset.
    neighbors
        twin: the number of neighbours.
    local_radius
        twin: the neighbours' range in the unit box.
    basis
        partition: bernstein, spline, step or sharp.
    degree
        partition: the degree.
    alpha
        partition: the prior's concentration.
    sampler
        partition: auto or metropolis.
    kappa
        partition: the Metropolis proposal's weight on the data.
    draws
        partition: the draws kept for each chain.
    chains
        partition: the number of chains.
    """

    kernel: str | None = None
    bounds: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    threshold: float | None = None
    algorithm: str | None = None
    device: str | None = None
    jobs: int | None = None
    seed: int | None = None
    term: tuple[str, ...] | None = None
    linear: str | None = None
    dispersion: float | Literal["auto"] | None = None
    sensitivity: str | None = None
    specificity: str | None = None
    floor: float | Literal["auto"] | None = None
    ceiling: float | Literal["auto"] | None = None
    monotone: tuple[str, ...] | None = None
    lengthscale: str | None = None
    isotropic: Literal["auto", "yes", "no"] | None = None
    prior: str | None = None
    prior_mean: str | None = None
    prior_strength: float | None = None
    ess: str | None = None
    loss: str | None = None
    global_subset: int | None = None
    neighbors: int | None = None
    local_radius: float | None = None
    basis: str | None = None
    degree: int | Literal["auto"] | None = None
    alpha: float | Literal["auto"] | None = None
    sampler: str | None = None
    kappa: float | None = None
    draws: int | None = None
    chains: int | None = None


@Parameter(name="*", group="What to show")
@dataclass(frozen=True, kw_only=True)
class Showing:
    """A figure's choices.

    Parameters
    ----------
    exceed
        Also map the chance that the probability is above this.
    level
        The intervals' level.
    label
        The class to show, of more than two.
    inputs
        The one or two inputs to show, as a,b.
    at
        Hold another input at a value, as NAME=VALUE. Can be repeated.
    window
        The range of each input shown, as low:high,low:high.
    outcome
        What is counted, in words, such as stunting.
    """

    exceed: float | None = None
    level: float = 0.95
    label: str | None = None
    inputs: str | None = None
    at: tuple[str, ...] = ()
    window: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    outcome: str | None = None


DEFAULT_READING, DEFAULT_SETTINGS, DEFAULT_SHOWING = Reading(), Settings(), Showing()
