"""The terms whose sum is a log odds. None knows of the others, of the likelihood or of the solver."""

from probsurf.latent.terms.base import Features, Term, Usage
from probsurf.latent.terms.coefficients import Coefficients
from probsurf.latent.terms.effects import Effects
from probsurf.latent.terms.multilevel import Multilevel
from probsurf.latent.terms.parabolas import Parabolas
from probsurf.latent.terms.polynomials import Polynomials
from probsurf.latent.terms.slopes import Slopes, Trend
from probsurf.latent.terms.smooth import Smooth

__all__ = [
    "Coefficients",
    "Effects",
    "Features",
    "Multilevel",
    "Parabolas",
    "Polynomials",
    "Slopes",
    "Smooth",
    "Term",
    "Trend",
    "Usage",
]
