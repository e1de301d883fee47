"""What the user has said of the model. The evidence chooses the rest."""

from dataclasses import dataclass, field

from probsurf.latent.terms.mesh import Mesh
from probsurf.posterior.recording import Recording
from probsurf.sums.kernels import Kernel


@dataclass(frozen=True)
class Specification:
    """The smooth terms' `kernel`, the `dispersion` and the terms, each None if it is to be learned.

    Each of `terms` lists a space's parts in ascending order, so categories come last. The `linear` parts have a slope.
    `monotone` pairs parts with the sign of their slope. Once `meshes` hold those, no term does.
    """

    kernel: Kernel | None = None
    dispersion: float | None = None
    terms: tuple[tuple[int, ...], ...] | None = None
    linear: tuple[int, ...] = ()
    recording: Recording = field(default_factory=Recording)
    monotone: tuple[tuple[int, int], ...] = ()
    meshes: tuple[Mesh, ...] = ()
