"""The Beta and Dirichlet Kernel Processes, as published."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from probsurf.data.checks import Array, as_floats, one_of, positive
from probsurf.data.fields import POSITIVE, checked_array, checked_number, expect
from probsurf.data.metric import Metric
from probsurf.data.samples import Abridged
from probsurf.estimators.describing import Caution, LossCurve
from probsurf.estimators.kernel import KernelEstimator
from probsurf.posterior import BetaPosterior, View
from probsurf.posterior.joint import ScoreField
from probsurf.process import priors
from probsurf.process.losses import LOSSES, Criterion
from probsurf.process.scores import ProcessScores
from probsurf.process.tuning import tune
from probsurf.process.update import Process
from probsurf.process.variation import correlation_within_places
from probsurf.runtime.threads import use_threads
from probsurf.sums.gridded import Gridded
from probsurf.sums.kernels import AnyKernel, Kernel, PairKernel, make_kernel

NEEDS_ITS_ROWS = (
    "This model needs its rows, and so its cluster, to predict, and cannot be saved. Only a built-in kernel over at "
    "most three coordinates, with no categories, reduces to a grid. The calibrated model can always be saved."
)
_USUAL_BOUND = 1e-5  # on the error of a posterior mean, which every algorithm keeps


class PublishedProcess(KernelEstimator):
    """The one implementation behind the Beta and the Dirichlet estimators."""

    _metric: Metric
    _grids: dict[str, Gridded]  # the sums of a fit on a cluster, where they reduce to lattices

    def __init__(
        self,
        *,
        kernel: Any = "gaussian",
        lengthscale: Any = None,
        isotropic: bool | str = "auto",
        bounds: Any = None,
        prior: Any = "empirical",
        prior_mean: Any = None,
        prior_strength: float | None = None,
        ess: str = "none",
        loss: str = "deviance",
        threshold: float = 0.5,
        classes: Any = None,
        pos_label: Any = None,
        space: Any = None,
        algorithm: str = "auto",
        device: str = "cpu",
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.lengthscale = lengthscale
        self.isotropic = isotropic
        self.bounds = bounds
        self.prior = prior
        self.prior_mean = prior_mean
        self.prior_strength = prior_strength
        self.ess = ess
        self.loss = loss
        self.threshold = threshold
        self.classes = classes
        self.pos_label = pos_label
        self.space = space
        self.algorithm = algorithm
        self.device = device
        self.n_jobs = n_jobs

    def _fit(self) -> None:
        if self.ess == "shepard" and not self._training.data.in_memory:
            raise ValueError("ess='shepard' needs the data in memory, not on a cluster.")
        self._build(self.lengthscale)
        if not self._training.data.in_memory:
            self._leave_cluster()

    def _leave_cluster(self) -> None:
        """Reduce the sums to grids where that can be done, and do without the rows if they keep the usual bound."""
        grids = {name: Gridded.of(sums, self._metric) for name, sums in self._process.needs().items()}
        self._grids = {name: grid for name, grid in grids.items() if grid} if all(grids.values()) else {}
        if self._grids:
            self._losses[self.loss] = self.loss_  # while the rows are still there
        if self._grids and self.error_bound_ <= _USUAL_BOUND:
            self.keep_grids_alone()

    def keep_grids_alone(self) -> None:
        """Predict from the grids of a fit on a cluster, whatever their `error_bound_`, so that the cluster can go."""
        self.check_fitted()
        if not self._grids:
            raise ValueError(NEEDS_ITS_ROWS)
        if not isinstance(self._training.data, Abridged):
            self._set_training(replace(self._training, data=Abridged.of(self._training.data)))
        self._set_process(replace(self._process, data=self._training.data, stand_ins=self._grids))

    @property
    def error_bound_(self) -> float:
        """The most by which a posterior mean can differ from the exact one, once saved and loaded."""
        self.check_fitted()
        return sum(grid.error_bound for grid in self._grids.values()) if self._grids else _USUAL_BOUND

    def _lazy_blocks(self, blocks: list[Any]) -> list[Any]:
        if self._training.data.in_memory or isinstance(self._training.data, Abridged):
            return super()._lazy_blocks(blocks)
        from probsurf.cluster.lazy import posteriors_from_rows

        stub = copy(self)
        stub._set_training(replace(self._training, data=Abridged.of(self._training.data)))
        stub._set_process(replace(self._process, data=stub._training.data))
        return posteriors_from_rows(
            stub._embed, stub._posterior_from_sums, self._process.needs(), self._metric, blocks
        )

    def _embed(self, X: Any) -> Array:
        space = self._training.space
        return space.embed(self.encode(X) if len(X) else np.empty((0, len(space.box))))

    def _posterior_from_sums(self, X: Any, sums: dict[str, Array]) -> Any:
        """Return the posterior at the rows of X, given there each of the sums that the process needs."""
        model = copy(self)
        stand_ins = {name: lambda *_, values=values: values.copy() for name, values in sums.items()}
        model._set_process(replace(self._process, stand_ins=stand_ins))
        return model.posterior(X)

    def _update(self, before: Self) -> None:
        self._build(before.lengthscale_)

    def _build(self, lengthscale: Any, prior: priors.Prior | None = None) -> None:
        """Set up the process, and tune it if `lengthscale` is None."""
        one_of(self.isotropic, "isotropic", ("auto", True, False))
        one_of(self.loss, "loss", LOSSES)
        space, data = self._training.space, self._training.data
        use_shepard = one_of(self.ess, "ess", ("none", "shepard")) == "shepard"
        kernel = self._make_kernel(lengthscale)
        self._set_process(
            Process(data, kernel, prior or self._make_prior(), use_shepard, space.metric, self._placement())
        )
        self._losses: dict[str, float] = {}
        self._grids = {}
        if lengthscale is None and not isinstance(kernel, PairKernel):
            if not len(data):
                raise ValueError(
                    "With no trials there is nothing to tune on. Give lengthscale to start from the prior."
                )
            criterion = Criterion(self._scored, self.loss)
            tuned, loss = tune(criterion, space.metric, kernel, self.isotropic)
            if criterion.is_large:  # an estimate in any case, so not worth another pass
                self._losses[self.loss] = loss
            lengthscale = space.lengthscale(tuned.scales)
        lengthscale = as_floats(1.0 if lengthscale is None else lengthscale, "lengthscale")
        self._metric = space.metric.scaled(space.read_lengthscale(lengthscale))
        self.lengthscale_ = np.full(self.n_features_in_, lengthscale, dtype=float)

    def _set_process(self, process: Process) -> None:
        """Keep the process that predicts, and the one whose loss is scored."""
        self._process = self._scored = process

    def _make_kernel(self, lengthscale: Any) -> AnyKernel:
        space = self._training.space
        kernel = make_kernel(self.kernel, len(space.metric.inverse))
        if not isinstance(kernel, Kernel) and (
            self.device != "cpu" or self.algorithm not in ("auto", "exact")
        ):
            raise ValueError("A kernel of your own needs device='cpu', and algorithm='auto' or 'exact'.")
        if self.algorithm == "grid" and (len(space.metric.inverse) > 3 or space.metric.n_categories):
            raise ValueError("algorithm='grid' needs at most three coordinates, and no categories.")
        if not isinstance(kernel, PairKernel):
            return kernel
        if any(part.kind != "line" for part in space.parts):
            raise ValueError(
                "kernel(A, B) defines the geometry itself: it takes numeric inputs, and no space."
            )
        inverse = 1 / space.read_lengthscale(1.0 if lengthscale is None else lengthscale)
        return PairKernel(kernel.function, inverse, space.box[:, 0] / space.units * inverse)

    def _make_prior(self) -> priors.Prior:
        priors.check_arguments(self.prior, self.prior_mean, self.prior_strength)
        training, totals = self._training, self._training.data.totals
        strength = self.prior_strength or priors.DEFAULT_STRENGTH
        if callable(self.prior):
            return priors.Given(self.prior, training.present, len(totals))
        if self.prior == "noninformative":
            return priors.Fixed(np.ones(len(totals)))
        if self.prior == "adaptive":
            return priors.Adaptive(strength)
        if self.prior == "empirical":
            correlation = correlation_within_places(training.data, training.space, training.category_sizes)
            return priors.empirical(totals, len(training.data), correlation)
        if self.prior_mean is None:
            return priors.Fixed(strength * priors.smoothed_proportions(totals))
        return priors.Fixed(strength * priors.read_mean(self.prior_mean, len(totals), self._positive))

    @property
    def loss_(self) -> float:
        """The leave-one-out loss at `lengthscale_`: exact up to 10,000 locations, then from a sample."""
        self.check_fitted()
        if self.loss not in self._losses:
            self._losses[self.loss] = float(self.loss_curve([1.0])[0]) if len(self._scored.data) else np.nan
        return self._losses[self.loss]

    def loss_curve(self, factors: Any) -> Array:
        """Return the leave-one-out loss at each of several multiples of `lengthscale_`."""
        self.check_fitted()
        if isinstance(self._training.data, Abridged):
            raise ValueError("The loss at other length scales needs the rows, but they were on a cluster.")
        with use_threads(self.n_jobs):
            criterion = Criterion(self._scored, self.loss)
            return np.array([criterion.loss(self._metric, positive(f, "Each factor")) for f in factors])

    def tuning(self) -> LossCurve:
        """Return the leave-one-out loss from a sixth of the length scales to six times them."""
        name, factors = self.training_.inputs.names[0], np.geomspace(1 / 6, 6, 25)
        others, scale = ", the others in proportion" if self.n_features_in_ > 1 else "", self.lengthscale_[0]
        return LossCurve(
            name=f"length scale of {name}{others}",
            values=scale * factors,
            loss_name=f"leave-one-out {self.loss}",
            losses=self.loss_curve(factors),
            chosen=(scale, self.loss_),
        )

    def cautions(self) -> list[Caution]:
        """Return the caution that smoothing is biased."""
        text = "This model averages nearby data, which flattens peaks and edges, and its intervals leave that out."
        return [*super().cautions(), Caution(text)]

    @property
    def algorithm_(self) -> str:
        """The algorithm that predicts at the training locations. With ``"auto"``, each call picks its own."""
        self.check_fitted()
        return "grid" if self._grids else self._scored.count_sums.choice(self._metric)

    def _posterior(self, x: Array, view: View) -> BetaPosterior:
        alpha, extrapolated = self._process.alpha(x, self._training.space.embed(x), self._metric)
        return BetaPosterior(view, extrapolated, alpha)

    def _score_field(self) -> ScoreField:
        return ProcessScores(self._process, self._metric)

    def _facts(self) -> dict[str, Any]:
        used = {name: "your own" if callable(value) else value for name, value in self._settings.items()}
        facts: dict[str, Any] = {
            "kernel": used["kernel"],
            "length_scales": dict(zip(self._training.inputs.names, self.lengthscale_.tolist(), strict=True)),
            "prior": used["prior"],
        }
        if isinstance(prior := self._process.prior, priors.Fixed):
            facts["prior_counts"] = dict(zip(map(str, self.classes_), prior.counts.tolist(), strict=True))
        if self._grids:
            facts["error_bound_of_the_grid"] = self.error_bound_
        return facts | {"effective_sample_size": used["ess"], f"leave-one-out_{self.loss}": self.loss_}

    def _state(self) -> dict[str, Any]:
        if not (self._grids or self._training.data.in_memory):
            raise ValueError(NEEDS_ITS_ROWS)
        grids = {name: grid.content() for name, grid in self._grids.items()}
        prior = self._process.prior
        return {
            "lengthscale": self.lengthscale_,
            "empirical": {"strength": prior.floor, "ignorance": prior.ignorance}
            if isinstance(prior, priors.Empirical)
            else None,
            "losses": self._losses,
            "grids": grids,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        lengthscale = checked_array(state["lengthscale"], "lengthscale", (self.n_features_in_,), low=POSITIVE)
        prior = None
        if (empirical := state["empirical"]) is not None:
            prior = priors.Empirical.of(
                checked_number(empirical["strength"], "strength", low=POSITIVE),
                self._training.data.totals,
                checked_number(empirical["ignorance"], "ignorance", low=0, high=1),
            )
        self._build(lengthscale, prior)
        self._losses = state["losses"]
        needs = {} if self._training.data.in_memory else self._process.needs()
        expect(set(state["grids"]) == set(needs), "grids", f"must be {list(needs)}")
        self._grids = {
            name: Gridded.from_content(state["grids"][name], sums, self._metric)
            for name, sums in needs.items()
        }
        if self._grids:
            self.keep_grids_alone()


class BetaKernelProcess(PublishedProcess):
    """The Beta Kernel Process, for two classes: a Beta prior updated with kernel-weighted counts.

    Parameters
    ----------
    kernel : {"gaussian", "matern52", "matern32", "wendland"} or callable
        Your own is ``kernel(h)`` on an array of distances in length scales, or ``kernel(A, B)``, which returns
        a weight for each pair of rows and is not tuned. Weights lie in [0, 1].
    lengthscale : float or array of shape (d,), optional
        In the units of X (kilometres on a sphere). By default it is tuned.
    isotropic : {"auto", True, False}
        Tune one length scale, shared in the unit box, or one for each input. "auto" takes the second where
        it lowers the loss by more than chance would.
    bounds : array of shape (d, 2), optional
        The box that is mapped to the unit box. By default the data's range, gross outliers aside.
    prior : {"empirical", "noninformative", "fixed", "adaptive"} or callable
        "empirical" is centred on the overall proportions, and as wide as the variation between places.
        "adaptive" follows the nearby proportions, and so uses the data twice. Your own maps X to ``(n, q)``
        prior counts.
    prior_mean : float or array of shape (q,), optional
        The mean of the fixed prior. By default the overall proportions.
    prior_strength : float, optional
        The total count of the fixed prior, or the factor of the adaptive one. By default 2.
    ess : {"none", "shepard"}
        "shepard" rescales the data to the trials of the nearby locations.
    loss : {"deviance", "brier", "log_loss"}
        The leave-one-out loss that tuning minimises.
    threshold : float
        `predict` gives the positive class where its mean exceeds this.
    classes : array, optional
        The classes, seen or not, in the order that `classes_` will have.
    pos_label : optional
        Of two classes, the one that the posterior describes. By default ``classes_[1]``.
    space : dict, optional
        From a column, or a tuple of them, to "sphere", "plane", "category" or a `Periodic`.
    algorithm : {"auto", "exact", "tree", "grid", "product"}
        How the sums are taken. All give posterior means within 1e-5 of "exact".
    device : {"cpu", "cuda"}
        Where the sums are taken.
    n_jobs : int, optional
        Threads. By default every core, unless ``OMP_NUM_THREADS`` says less.

    Attributes
    ----------
    classes_ : ndarray of shape (q,)
    lengthscale_ : ndarray of shape (d,)
    bounds_ : ndarray of shape (d, 2)

    Examples
    --------
    >>> dose = [[1], [2], [3], [4], [5], [6]]
    >>> model = BetaKernelProcess().fit(dose, [0, 2, 5, 11, 17, 20], trials=20)
    >>> model.predict([[1.5], [5.5]])
    array([0, 1])
    """

    _binary_only = True


class DirichletKernelProcess(PublishedProcess):
    """The Dirichlet Kernel Process, for any number of classes. It takes what `BetaKernelProcess` takes.

    Examples
    --------
    >>> model = DirichletKernelProcess(lengthscale=1, prior="noninformative")
    >>> model.fit([[0], [50]], [[7, 0, 0], [1, 2, 4]]).posterior([[0], [50]]).mean
    array([[0.8, 0.1, 0.1],
           [0.2, 0.3, 0.5]])
    """

    _describes_every_class = True
