"""The demonstration."""

from pathlib import Path
from typing import Any

from probsurf.cli.options import Output


def _survey() -> tuple[Any, Any, Any, Any]:
    """Return 600 simulated villages around two hot spots: their places, infected, examined, and true rates."""
    import numpy as np
    from scipy.special import expit

    rng = np.random.default_rng(2)
    places, examined = rng.uniform([8, 3], [15, 8], (600, 2)), rng.integers(20, 120, 600)
    distances = np.linalg.norm(places[:, None] - [[10.3, 6.2], [13.2, 4.4]], axis=-1)
    truth = expit(-3 + np.exp(-((distances / [1.4, 0.9]) ** 2)) @ [3, 2.5])
    return places, rng.binomial(examined, rng.beta(60 * truth, 60 * (1 - truth))), examined, truth


def demo(*, output: Output = Path("probsurf-demo")) -> None:
    """Fit a simulated survey and a real data set, score them on held-out rows, and save a picture and a report.

    ```
    probsurf demo
    ```

    Parameters
    ----------
    output
        The folder to write to.
    """
    import numpy as np
    from sklearn.datasets import load_wine
    from sklearn.model_selection import train_test_split

    import probsurf
    from probsurf.data.inputs import Table
    from probsurf.runtime.atomic import replacing

    output.mkdir(parents=True, exist_ok=True)
    places, infected, examined, truth = _survey()
    train, test = (
        Table(list(places[rows].T), ["longitude", "latitude"]) for rows in (slice(250), slice(250, None))
    )
    print("A simulated survey: fitted to 250 villages, and scored on 350 others")
    for kind in probsurf.BetaKernelProcess, probsurf.CalibratedKernelProcess:
        model = kind(space={("longitude", "latitude"): "sphere"}).fit(
            train, infected[:250], trials=examined[:250]
        )
        posterior = model.posterior(test)
        lower, upper = posterior.interval()
        error = np.sqrt(np.mean((posterior.mean - truth[250:]) ** 2))
        covered = np.mean((lower < truth[250:]) & (truth[250:] < upper))
        print(
            f"  {kind.__name__:24} error {error:.4f}; its 95% intervals cover {covered:.0%} of the true rates"
        )

    x, x_test, y, y_test = train_test_split(*load_wine(return_X_y=True), test_size=0.33, random_state=0)
    print(
        f"Three cultivars of wine, from 13 measurements: fitted to {len(x)} wines, and scored on {len(x_test)} others"
    )
    for other in probsurf.DirichletKernelProcess, probsurf.CalibratedKernelProcess:
        fitted = other().fit(x, y)
        loss = -probsurf.count_scorer(fitted, x_test, y_test)
        print(f"  {other.__name__:24} accuracy {fitted.score(x_test, y_test):.0%}; log loss {loss:.3f}")

    model.name_outcome("infected")
    with replacing(output / "survey.png") as draft:
        probsurf.plots.overview(model, t=0.2).savefig(draft, dpi=110, bbox_inches="tight")
    probsurf.io.write_report(model, output / "report.html", title="A simulated prevalence survey", t=0.2)
    print(f"Wrote {output / 'survey.png'} and {output / 'report.html'}")
