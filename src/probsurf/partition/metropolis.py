"""Independence Metropolis-Hastings, one function's coefficients at a time.

a_j is proposed from Dirichlet(alpha + kappa · Σ_i φ_j(x_i) Y_i), whatever it is now.
"""

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from probsurf.data.checks import Array
from probsurf.partition.chain import Target, log_gammas
from probsurf.runtime.jit import compiled

MAX_VALUES = 1 << 27  # of φ_j(x_i) that are not 0, all of which this sampler holds
_KAPPAS = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0)


@compiled
def _update(
    columns: tuple[Array, Array, Array],
    counts: Array,
    tilt: Array,
    proposals: Array,
    log_uniform: Array,
    logs: Array,
    p: Array,
) -> None:
    ends, rows, values = columns
    change = np.empty(counts.shape[1])
    for j in range(len(logs)):
        log_ratio = 0.0
        for s in range(len(change)):
            change[s] = np.exp(proposals[j, s]) - np.exp(logs[j, s])
            log_ratio -= tilt[j, s] * (proposals[j, s] - logs[j, s])  # the prior over the proposal's density
        for at in range(ends[j], ends[j + 1]):
            i = rows[at]
            for s in range(len(change)):
                if counts[i, s]:
                    log_ratio += counts[i, s] * np.log(max(1 + values[at] * change[s] / p[i, s], 0.0))
        if log_uniform[j] < log_ratio:
            for s in range(len(change)):
                logs[j, s] = proposals[j, s]
                for at in range(ends[j], ends[j + 1]):
                    p[rows[at], s] += values[at] * change[s]


def basis_columns(target: Target) -> sparse.csc_array:
    """Return φ_j(x_i), function by function."""
    size = len(target.design) * np.prod([values.shape[1] for values in target.design.values])
    if size > MAX_VALUES:
        raise ValueError(
            f"sampler='metropolis' would hold {size:,} values, over its limit of {MAX_VALUES:,}."
        )
    return sparse.csc_array(target.design.matrix())


class MetropolisChain:
    """A `Chain` with independent proposals. If `kappa` is None, warm-up picks the one that moves farthest."""

    def __init__(
        self, target: Target, columns: sparse.csc_array, kappa: float | None, rng: np.random.Generator
    ) -> None:
        self._target, self._columns, self.kappa, self._rng = target, columns, kappa, rng
        self._logs = np.log((target.shares + 1) / (target.shares + 1).sum(axis=1, keepdims=True))
        self.cost = 3e4 + 12.0 * columns.nnz + 60 * target.shares.size

    def warm_up(self, n_steps: int) -> Array:
        """Take steps, after choosing kappa if that is still to do."""
        if self.kappa is None:
            jumps = [np.sum(np.diff(self._steps(30, kappa), axis=0) ** 2) for kappa in _KAPPAS]
            self.kappa = _KAPPAS[int(np.argmax(jumps))]
        return self.run(n_steps, 1)

    def run(self, n_draws: int, thin: int) -> Array:
        """Return the coefficients after every `thin` steps."""
        assert self.kappa is not None
        return self._steps(n_draws * thin, self.kappa)[thin - 1 :: thin]

    def _steps(self, n_steps: int, kappa: float) -> Array:
        target, columns, tilt = self._target, self._columns, kappa * self._target.shares
        proposals = log_gammas(np.broadcast_to(target.alphas + tilt, (n_steps, *tilt.shape)), self._rng)
        proposals -= logsumexp(proposals, axis=-1, keepdims=True)
        log_uniforms = -self._rng.standard_exponential((n_steps, len(tilt)))
        arrays, p = (columns.indptr, columns.indices, columns.data), columns @ np.exp(self._logs)
        for proposal, log_uniform in zip(proposals, log_uniforms, strict=True):
            _update(arrays, target.data.counts, tilt, proposal, log_uniform, self._logs, p)
            proposal[:] = self._logs
        return np.exp(proposals)
