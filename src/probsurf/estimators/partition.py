"""Bayesian classification on a partition of unity."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from probsurf.data.boxes import contains, read_bounds
from probsurf.data.checks import Array, generator, one_of, positive, probability, whole
from probsurf.data.fields import POSITIVE, checked_array, checked_number, expect
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.describing import Caution, Shares
from probsurf.partition import sampling
from probsurf.partition.bases import (
    KINDS,
    MAX_DEGREE,
    Basis,
    OwnBasis,
    TensorBasis,
    check_size,
)
from probsurf.partition.chain import Target
from probsurf.partition.evidence import has_few_trials, log_evidence
from probsurf.partition.fitted import Fitted, Member, probes
from probsurf.partition.search import (
    ALPHAS,
    SHARP_ALPHA,
    Candidate,
    Search,
    add_centred,
    degree_posterior,
    finer,
    ladders,
    sharper,
)
from probsurf.partition.topology import Topology
from probsurf.posterior import DrawBlock, DrawPosterior, View
from probsurf.runtime.threads import use_threads

MAX_KEPT = 1 << 29  # coefficients over all the kept draws: two gigabytes
_LEAST_ALPHA, _MOST_CHAINS = 1e-6, 256


def _check_kept(n_coefficients: int) -> None:
    if n_coefficients > MAX_KEPT:
        raise ValueError(
            f"The draws would hold over {MAX_KEPT:,} coefficients, the limit. Lower n_draws or degree."
        )


class PartitionOfUnityClassifier(DecidingEstimator):
    """P(class s | x) = Σ_j a_js φ_j(x), where the φ_j sum to 1 and each a_j is Dirichlet(alpha).

    Parameters
    ----------
    basis : {"auto", "bernstein", "spline", "step", "sharp"} or callable
        Tensor Bernstein polynomials, quadratic B-splines, smooth steps, or your own function from X to
        ``(n, functions)``. "sharp", for classes that hardly overlap, raises the splines' sums to the power 128
        and rescales them. With a `degree` given, "auto" is "bernstein".
    degree : "auto" or int
        There are ``degree + 1`` functions along each input, and at most 4,096 in all. With "auto", half of the
        posterior's draws come from finer bases than the one chosen, so that the intervals cover. With a number,
        the posterior is exactly that one model's.
    alpha : "auto" or float
        The prior's concentration. Small values allow sharp boundaries.
    bounds : array of shape (d, 2), optional
        The box that the basis covers. Points outside are moved to the nearest point inside.
    sampler : {"auto", "metropolis"}
        "auto" takes the faster of a collapsed sampler and Hamiltonian Monte Carlo.
    kappa : float, optional
        How closely the Metropolis proposal follows the data. By default it is chosen in warm-up.
    n_draws : int, optional
        Draws kept per chain. By default sampling goes on until R-hat is under 1.01 and there are 4,000 effective
        draws (1,000 from 2,000 locations on, or for "sharp"), or warns after about two minutes of one core's work.
    n_chains : int
    threshold, classes, pos_label, n_jobs
        As in `BetaKernelProcess`.
    random_state : int, Generator or None

    Attributes
    ----------
    basis_, degree_, alpha_, sampler_
        What was chosen. Every "auto" is chosen by evidence. Where events are rare, `alpha_` may have a value for
        each class.
    degree_posterior_ : dict
        The probability of each degree, given `basis_` and `alpha_`.
    evidence_ : dict
        The log evidence of each (basis, degree, alpha) that was judged.
    draws_ : ndarray of shape (chains, draws, functions, q)
        The chosen basis's coefficients, in the order of axes that ArviZ takes.
    rhat_, ess_, converged_
        The greatest R-hat and the least effective sample size of the probability, at up to 192 probe points.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-1, 1, (600, 2))
    >>> is_inside = np.hypot(*X.T) < rng.normal(0.6, 0.2, 600)
    >>> model = PartitionOfUnityClassifier(n_draws=200).fit(X, is_inside)
    >>> model.topology().most_probable
    Shape(regions=2, loops=1, arcs=0)
    """

    def __init__(
        self,
        *,
        basis: Any = "auto",
        degree: int | str = "auto",
        alpha: float | str = "auto",
        bounds: Any = None,
        sampler: str = "auto",
        kappa: float | None = None,
        n_draws: int | None = None,
        n_chains: int = 4,
        threshold: float = 0.5,
        classes: Any = None,
        pos_label: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.basis = basis
        self.degree = degree
        self.alpha = alpha
        self.bounds = bounds
        self.sampler = sampler
        self.kappa = kappa
        self.n_draws = n_draws
        self.n_chains = n_chains
        self.threshold = threshold
        self.classes = classes
        self.pos_label = pos_label
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _make_basis(self, kind: str, degree: int) -> Basis:
        if callable(self.basis):
            return OwnBasis(self.basis, self._training.present)
        return TensorBasis(kind, tuple(degree if low < high else 0 for low, high in self.bounds_))

    @property
    def _n_varying(self) -> int:
        return int(np.count_nonzero(np.diff(self.bounds_)))

    def _target(self, candidate: Candidate) -> Target:
        return Target(
            self._make_basis(candidate.basis, candidate.degree), self._training.rows, candidate.alpha
        )

    def _degrees(self) -> dict[str, list[int]]:
        """Return the degrees to choose among, for each basis to choose among."""
        if callable(self.basis):
            return {"own": [0]}
        one_of(self.basis, "basis", ("auto", *KINDS), "a function")
        if self._training.inputs.categories:
            name = self._training.inputs.names[next(iter(self._training.inputs.categories))]
            raise ValueError(
                f"The built-in bases take numbers, but {name!r} is a category. Use a kernel process."
            )
        kinds = [kind for kind in KINDS if kind != "sharp"] if self.basis == "auto" else [self.basis]
        d = self._n_varying
        if self.degree != "auto":
            degree = whole(self.degree, "degree", 0, MAX_DEGREE)
            check_size((degree + 1) ** d, f"A basis of degree {degree} in {d} inputs")
            # A degree given alone is a polynomial's, as in the model's description.
            return {kinds[0]: [degree]}
        check_size(2**d, f"In {d} inputs even the basis of degree 1")
        return ladders(kinds, d, len(self._training.rows))

    def _alphas(self) -> list[float]:
        """Return the concentrations to choose among."""
        if self.alpha != "auto":
            if (alpha := positive(self.alpha, "alpha")) < _LEAST_ALPHA:
                raise ValueError(f"alpha must be at least 1e-6, not {self.alpha!r}.")
            return [alpha]
        if self.basis == "sharp":
            return [SHARP_ALPHA]
        is_collapsed = has_few_trials(self._training.rows)
        return [alpha for alpha in ALPHAS if is_collapsed or alpha >= sampling.LEAST_HAMILTONIAN_ALPHA]

    def _select(self, rng: np.random.Generator) -> tuple[Candidate, dict[Candidate, float]]:
        """Return the best candidate, and the log evidence of all that were judged."""
        degrees, alphas, seed = self._degrees(), self._alphas(), rng.integers(2**63)
        if len(alphas) == sum(map(len, degrees.values())) == 1:
            ((kind, (degree,)),) = degrees.items()
            return Candidate(kind, degree, alphas[0]), {}

        def judge(candidate: Candidate) -> float:  # one seed for all, so that their errors partly cancel
            return log_evidence(self._target(candidate), np.random.default_rng(seed))

        search = Search(
            judge, degrees, alphas, lambda each: len(alphas) == 1 or sampling.mixes_well(self._target(each))
        )
        search.run()
        if self.degree == self.alpha == "auto" and self.basis != "sharp" and not callable(self.basis):
            add_centred(search, self._training.rows.totals)
        is_all_auto = self.basis == self.degree == self.alpha == self.sampler == "auto"
        best = sharper(search, self._training.rows, self._n_varying) if is_all_auto else search.best()
        return best, search.evidence

    def _check_sampler_and_bounds(self) -> None:
        one_of(self.sampler, "sampler", ("auto", "metropolis"))
        if self.sampler == "metropolis" and self.basis == "sharp":
            raise ValueError("sampler='metropolis' cannot sample basis='sharp'. Use sampler='auto'.")
        if self.kappa is not None and self.kappa != 0:
            positive(self.kappa, "kappa")
        if (
            self.bounds is not None
            and not callable(self.basis)
            and not contains(self.bounds_, self._training.rows.x).any()
        ):
            raise ValueError(
                f"No row lies inside bounds, {self.bounds_.tolist()}. They are in the units of X."
            )

    def _fit(self) -> None:
        self._check_sampler_and_bounds()
        n_chains = whole(self.n_chains, "n_chains", 1, _MOST_CHAINS)
        rng = generator(self.random_state)
        n_draws = None if self.n_draws is None else whole(self.n_draws, "n_draws")
        # Draws that are too many even for one function are refused before the search.
        _check_kept(n_chains * (n_draws or 0) * len(self.classes_))
        self._choose(*self._select(rng))
        wanted = sampling.effective_draws_wanted(self._target(self._chosen))
        self.sampler_, run = self._sample(self._chosen, n_chains, n_draws, rng)
        # Half of the posterior's draws are the chosen basis's, and a quarter each come from two finer ones.
        mixes_degrees = self.degree == "auto" and not callable(self.basis)
        others = finer(self._chosen, self._n_varying) if mixes_degrees and run.draws.shape[1] >= 4 else []
        self._keep(
            run,
            [(each, self._sample(each, n_chains, run.draws.shape[1] // 4, rng)[1].draws) for each in others],
        )
        if n_draws is None and not self.converged_:
            warnings.warn(
                f"Sampling reached its cap on work with R-hat {run.rhat:.3f} and {run.ess:.0f} effective draws, "
                f"short of {sampling.RHAT} and {wanted}. Try a lower degree or a larger alpha, or give n_draws.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _choose(self, chosen: Candidate, evidence: dict[Candidate, float]) -> None:
        self._chosen, self._basis = chosen, self._make_basis(chosen.basis, chosen.degree)
        self.basis_, self.degree_, self.alpha_ = chosen
        self.evidence_, self.degree_posterior_ = evidence, degree_posterior(evidence, chosen)

    def _sample(
        self, candidate: Candidate, n_chains: int, n_draws: int | None, rng: np.random.Generator
    ) -> tuple[str, sampling.Run]:
        """Return the name of the sampler, and its run."""
        target = self._target(candidate)
        wanted = sampling.effective_draws_wanted(target)
        _check_kept((n_chains * n_draws if n_draws else 3 * wanted) * target.shares.size)
        name, make_chain = sampling.choose(target, self.sampler, self.kappa)
        chains = [make_chain(child) for child in rng.spawn(n_chains)]
        return name, sampling.sample(chains, probes(target.basis, target.data), n_draws, wanted)

    def _keep(self, run: sampling.Run, finer_draws: list[tuple[Candidate, Array]]) -> None:
        self.draws_, self.rhat_, self.ess_, self._finer = run.draws, run.rhat, run.ess, finer_draws
        wanted, rows = sampling.effective_draws_wanted(self._target(self._chosen)), self._training.rows
        self.converged_ = run.rhat < sampling.RHAT and run.ess >= wanted
        own = run.draws[:, ::2] if finer_draws else run.draws
        members = [
            Member(
                self._make_basis(each.basis, each.degree), draws.reshape(-1, *draws.shape[2:]), rows.totals
            )
            for each, draws in [(self._chosen, own), *finer_draws]
        ]
        self._fitted = Fitted(members, self._training.space, rows)

    def _posterior(self, x: Array, view: View) -> DrawPosterior:
        return self._fitted.posterior(x, view)

    def _surfaces(self, x: Array, n_draws: int, rng: np.random.Generator, view: View) -> Iterator[DrawBlock]:
        return self._fitted.surfaces(x, n_draws, rng, view)

    def topology(self, threshold: float | None = None, window: Any = None) -> Topology:
        """Return the certified topology of each draw's boundary {p = threshold}.

        By default a region counts only if the data inside it lie on its side of the threshold, by 1.5 standard
        errors. Any other, such as an empty corner, joins its neighbours.

        Parameters
        ----------
        threshold : float, optional
            By default the model's.
        window : array of shape (2, 2), optional
            A low and a high for each input. Every region inside then counts, with or without data. For the whole
            box, give `bounds_`.
        """
        if not self._has_topology():
            raise ValueError("topology needs two inputs, two classes and a built-in basis.")
        level = probability(self.threshold if threshold is None else threshold, "threshold", closed=False)
        unit = None
        if window is not None:
            box = self.bounds_ if np.array_equal(window, self.bounds_) else read_bounds(window, 2, "window")
            # Beyond the bounds the surface repeats its edge, which adds nothing to the topology.
            unit = np.clip(self._training.space.embed(box.T).T, 0, 1)
            if ((unit[:, 0] == unit[:, 1]) & (np.diff(self.bounds_)[:, 0] > 0)).any():
                raise ValueError(f"window lies outside the model's bounds, {self.bounds_.tolist()}.")
        with use_threads(self.n_jobs):
            return self._fitted.topology(level, self._positive, unit)

    def boundary_shapes(self, threshold: float | None = None) -> Topology | None:
        """Return the default `topology`, or None if the inputs, the classes or the basis allow none."""
        return self.topology(threshold) if self._has_topology() else None

    def _has_topology(self) -> bool:
        self.check_fitted()
        return isinstance(self._basis, TensorBasis) and self.n_features_in_ == len(self.classes_) == 2

    def tuning(self) -> Shares:
        """Return the probability of each degree."""
        self.check_fitted()
        return Shares("degree", self.degree_posterior_)

    def cautions(self) -> list[Caution]:
        """Return a caution if the sampler did not converge."""
        self.check_fitted()
        text = "The sampler stopped before it had settled, so the figures may change on another run."
        return [] if self.converged_ else [Caution(text, pressing=True)]

    def _facts(self) -> dict[str, Any]:
        chains, draws, functions, _ = self.draws_.shape
        facts: dict[str, Any] = {"basis": self.basis_, "functions": functions}
        if not callable(self.basis):
            likely = {str(degree): p for degree, p in self.degree_posterior_.items() if p >= 0.01}
            facts |= {"degree": self.degree_, "probability_of_each_degree": likely}
        if self._finer:
            facts["finer_degrees"] = [each.degree for each, _ in self._finer]
        facts |= {"alpha": self.alpha_, "sampler": self.sampler_, "chains": chains, "draws_per_chain": draws}
        return facts | {"R-hat": self.rhat_, "least_effective_draws": self.ess_, "converged": self.converged_}

    def _state(self) -> dict[str, Any]:
        return {
            "chosen": self._chosen._asdict(),
            "evidence": [
                {"candidate": candidate._asdict(), "log_evidence": value}
                for candidate, value in self.evidence_.items()
            ],
            "sampler": self.sampler_,
            "run": sampling.Run(self.draws_, self.rhat_, self.ess_),
            "finer": [{"candidate": each._asdict(), "draws": draws} for each, draws in self._finer],
        }

    def _restore(self, state: dict[str, Any]) -> None:
        evidence = {Candidate(**each["candidate"]): each["log_evidence"] for each in state["evidence"]}
        self.sampler_, run = state["sampler"], state["run"]
        self._choose(self._checked(state["chosen"], run.draws, "chosen", "run.draws"), evidence)
        finer_draws = [
            (self._checked(each["candidate"], each["draws"], "finer.candidate", "finer.draws"), each["draws"])
            for each in state["finer"]
        ]
        self._keep(run, finer_draws)

    def _checked(self, fields: dict[str, Any], draws: Array, name: str, draws_name: str) -> Candidate:
        """Return a model file's candidate, if it and its draws are sound."""
        candidate, kinds = Candidate(**fields), ("own",) if callable(self.basis) else KINDS
        expect(candidate.basis in kinds, f"{name}.basis", f"must be one of {kinds}")
        checked_number(candidate.degree, f"{name}.degree", low=0, high=MAX_DEGREE, whole=True)
        alphas = candidate.alpha if isinstance(candidate.alpha, tuple) else (candidate.alpha,)
        expect(len(alphas) in (1, len(self.classes_)), f"{name}.alpha", "must have one value for each class")
        for alpha in alphas:
            checked_number(alpha, f"{name}.alpha", low=POSITIVE)
        basis = self._make_basis(candidate.basis, candidate.degree)
        functions = basis.n_functions if isinstance(basis, TensorBasis) else None
        checked_array(draws, draws_name, (self.n_chains, None, functions, len(self.classes_)), low=0)
        expect(draws.size, draws_name, "is empty")
        return candidate
