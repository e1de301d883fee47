"""What a proposal is."""

from collections.abc import Sequence
from dataclasses import dataclass

from probsurf.latent.terms import Term


@dataclass(frozen=True)
class Proposal:
    """Other `terms`, which must gain `cost` in log evidence: the log of the prior odds against them.

    `name` keeps a proposal from being tried twice, and `scale` is that of the detail which it is to show.
    """

    name: tuple
    terms: tuple[Term, ...]
    cost: float = 0.0
    scale: float = 1.0
    has_same_posterior: bool = False


def swapped(terms: Sequence[Term], k: int, *others: Term) -> tuple[Term, ...]:
    """Return the terms with others in place of the k-th."""
    return *terms[:k], *others, *terms[k + 1 :]
