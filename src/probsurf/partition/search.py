"""Choosing the basis, the degree and alpha by their evidence."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.locations import Locations
from probsurf.partition.bases import MAX_FUNCTIONS
from probsurf.partition.chain import Alpha
from probsurf.runtime.progress import progress
from probsurf.runtime.threads import run_all

DEGREES = (0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 18, 21, 24, 27, 31, 36, 42, 50, 63, 80, 100, 127)
ALPHAS = (0.01, 0.03, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0)
SHARP_ALPHA = 1.0  # a larger one only blunts the sharp basis, and a smaller one mixes slowly
_FIRST_ALPHA = 0.5
_DECISIVE = 8.0  # this far below the best log evidence, a degree has no posterior probability to speak of
_LEAST_CLEAN_EVIDENCE = (
    -2000.0
)  # a noiseless boundary's log evidence is higher, up to tens of thousands of labels
_LEAST_PURE = 0.8  # the share of locations with a single class, in data that may be noiseless
_ALWAYS_UP_TO = 12  # the degree to which every basis is judged: a spiral shows nothing at lower ones
_RARE, _FEWEST_EVENTS = 0.1, 10  # the share of trials outside the commonest class, and enough to tell it
_MOST_SHARP_INPUTS = 4  # each location holds 3^inputs values of the basis


class Candidate(NamedTuple):
    """A model that the evidence judges."""

    basis: str
    degree: int
    alpha: Alpha

    @property
    def least_alpha(self) -> float:
        """The concentration of the rarer classes, where the commonest has its own."""
        return float(np.min(self.alpha))

    def is_on_ladder_of(self, other: "Candidate") -> bool:
        """Say whether the two differ in nothing but the degree."""
        return (self.basis, self.alpha) == (other.basis, other.alpha)


def log_prior(candidate: Candidate) -> float:
    """Return a weak preference for alpha near 1, which decides only when there are next to no data."""
    return float(-0.5 * (np.log(candidate.least_alpha) / 2) ** 2)


class Search:
    """A walk over candidates. `degrees` lists each basis's; `evidence` holds what has been judged."""

    def __init__(
        self,
        judge: Callable[[Candidate], float],
        degrees: dict[str, list[int]],
        alphas: Sequence[Alpha],
        mixes: Callable[[Candidate], bool] = lambda _: True,
    ) -> None:
        """Take `mixes`, which says whether a candidate could be sampled in good time."""
        self.judge, self.degrees, self._alphas, self._mixes = judge, degrees, alphas, mixes
        self.evidence: dict[Candidate, float] = {}

    def best(self, basis: str | None = None) -> Candidate:
        """Return the most probable candidate so far, of one basis or of any."""
        return max((c for c in self.evidence if basis in (None, c.basis)), key=self._score)

    def _score(self, candidate: Candidate) -> float:
        return self.evidence[candidate] + log_prior(candidate)

    def _wanted(self) -> list[Candidate]:
        """Return the candidates that are worth judging next."""
        wanted = []
        first = _FIRST_ALPHA if _FIRST_ALPHA in self._alphas else self._alphas[0]
        for basis, degrees in self.degrees.items():
            # First raise the degree, until the last three are well past the peak.
            ladder = [Candidate(basis, degree, first) for degree in degrees]
            seen = [self.evidence[c] for c in ladder if c in self.evidence]
            if (
                len(seen) < 3
                or degrees[len(seen) - 1] < _ALWAYS_UP_TO
                or max(seen[-3:]) > max(seen) - _DECISIVE
            ):
                wanted += ladder[len(seen) : len(seen) + 2]
        if wanted:
            return wanted
        top = self._score(self.best())
        for basis, degrees in self.degrees.items():
            best = self.best(basis)
            if top - self._score(best) > 4 * _DECISIVE + 0.1 * abs(top):
                continue
            wanted += [best._replace(alpha=alpha) for alpha in _beside(self._alphas, best.alpha)]
            for rung in filter(best.is_on_ladder_of, self.evidence):
                if rung == best or self._score(rung) > top - _DECISIVE:
                    wanted += [rung._replace(degree=degree) for degree in _beside(degrees, rung.degree)]
        return [each for each in dict.fromkeys(wanted) if each not in self.evidence and self._mixes(each)]

    def run(self) -> Candidate:
        """Judge candidates until none is worth it, and return the best."""
        with progress("Choosing the basis") as advance:
            while wanted := self._wanted():
                wanted.sort(key=lambda candidate: -candidate.degree)  # the slowest first
                self.evidence.update(zip(wanted, run_all(self.judge, wanted), strict=True))
                advance()
        return self.best()


def _beside(ladder: Sequence[Any], rung: Any) -> list:
    at = list(ladder).index(rung)
    return [*ladder[max(at - 1, 0) : at], *ladder[at + 1 : at + 2]]


def ladders(kinds: Sequence[str], n_inputs: int, n_locations: int) -> dict[str, list[int]]:
    """Return the degrees worth judging for each of some bases."""
    least = 2**n_inputs
    most = min(MAX_FUNCTIONS, max(least, 4 * n_locations))
    # Every Bernstein polynomial is felt at every point, so that a large basis of them is slow.
    limits = dict.fromkeys(kinds, most) | {"bernstein": min(most, max(least, 1024))}
    found = {
        kind: [n for n in DEGREES if (n + 1) ** n_inputs <= limits[kind] and (n_inputs or not n)]
        for kind in kinds
    }
    if len(kinds) > 1:  # a few wide steps fit a smooth curve by luck alone, and then far too surely
        found["step"] = [n for n in found["step"] if n >= 6]
    # Up to degree 2 the splines are the Bernstein polynomials.
    return {kind: ladder for kind, ladder in found.items() if kind == kinds[0] or max(ladder, default=0) > 2}


def add_centred(search: Search, totals: Array) -> None:
    """If events are rare, add to a finished `search` the evidence of priors that are centred on their rate.

    Under equal concentrations, every function must learn for itself that events are rare. That costs so much
    evidence that the basis chosen is far too coarse.
    """
    n_events, is_commonest = totals.sum() - totals.max(), np.arange(len(totals)) == totals.argmax()
    if not _FEWEST_EVENTS <= n_events < _RARE * totals.sum():
        return
    ratios = np.where(is_commonest, round((len(totals) - 1) * totals.max() / n_events), 1)
    alphas = [tuple((alpha * ratios).tolist()) for alpha in ALPHAS if alpha >= _FIRST_ALPHA]
    (centred := Search(search.judge, search.degrees, alphas)).run()
    search.evidence |= centred.evidence


def sharper(search: Search, data: Locations, n_inputs: int) -> Candidate:
    """Return the best of a finished `search`, or else a sharp basis that is clearly better, and add its evidence.

    The sharp basis is slow. So it is judged only where the others are as sharp as they go, nearly every location
    has a single class, and there is little noise.
    """
    best = search.best()
    is_sharpest = best.degree > 0 and (best.basis == "step" or best.least_alpha <= ALPHAS[1])
    pure_share = np.mean(np.count_nonzero(data.counts, axis=1) == 1)
    is_clean = pure_share > _LEAST_PURE and search.evidence[best] > _LEAST_CLEAN_EVIDENCE
    if not (is_sharpest and is_clean and n_inputs <= _MOST_SHARP_INPUTS):
        return best
    sharp = Search(search.judge, ladders(["sharp"], n_inputs, len(data)), [SHARP_ALPHA])
    rival = sharp.run()
    search.evidence |= sharp.evidence
    return rival if search.evidence[rival] > search.evidence[best] + _DECISIVE else best


def finer(chosen: Candidate, n_inputs: int) -> list[Candidate]:
    """Return the bases whose draws join the `chosen` one's: one degree finer, and half as fine again.

    The evidence nearly always picks one degree outright, and that basis's intervals leave out whatever it
    cannot draw. Bernstein polynomials gain little detail from a degree, so splines stand in for them.
    """
    kind = "spline" if chosen.basis == "bernstein" else chosen.basis
    degrees = chosen.degree + 1, max(chosen.degree + 2, round(1.5 * chosen.degree))
    finest = int(MAX_FUNCTIONS ** (1 / n_inputs) + 1e-9) - 1 if n_inputs else 0
    # A concentration above 1 suits the data as a whole, but is too sure of the gaps between them.
    alpha = np.divide(chosen.alpha, max(1, chosen.least_alpha)).tolist()
    alpha = tuple(alpha) if isinstance(alpha, list) else alpha
    return [Candidate(kind, min(n, finest), alpha) for n in degrees if finest > chosen.degree]


def degree_posterior(evidence: dict[Candidate, float], chosen: Candidate) -> dict[int, float]:
    """Return the probability of each degree that was judged, given the chosen basis and alpha."""
    logs = {c.degree: value for c, value in evidence.items() if c.is_on_ladder_of(chosen)}
    logs = dict(sorted(logs.items())) or {chosen.degree: 0.0}
    weights = np.exp(np.array(list(logs.values())) - max(logs.values()))
    return dict(zip(logs, (weights / weights.sum()).tolist(), strict=True))
