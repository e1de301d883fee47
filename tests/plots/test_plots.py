"""What the figures show."""

import numpy as np
import pandas as pd
import pytest
from helpers import spirals, survey, three_classes
from matplotlib import pyplot
from matplotlib.figure import Figure

from probsurf import BetaKernelProcess, DirichletKernelProcess, diagnostics, plots


@pytest.fixture
def ax():
    yield Figure().add_subplot()
    pyplot.close("all")


def test_a_curve_shows_the_posterior_and_the_data(estimator, ax):
    x, y, trials = survey(30, d=1)
    model = estimator().fit(pd.DataFrame({"dose": x[:, 0]}), pd.Series(y, name="cured"), trials)
    artists = plots.curve(model, ax=ax)
    dose, mean = artists["mean"][0].get_data()
    shown = ~np.isnan(mean)
    np.testing.assert_allclose(mean[shown], model.posterior(pd.DataFrame({"dose": dose[shown]})).mean)
    assert np.corrcoef(artists["data"][0].get_sizes(), trials[np.argsort(x[:, 0])])[0, 1] > 0.99
    assert (ax.get_xlabel(), ax.get_ylabel()[:8]) == ("dose", "P(cured)")


@pytest.mark.parametrize("options", [{}, {"show": "width"}, {"show": "exceedance", "t": 0.3}])
def test_a_map_is_the_right_way_up_and_masks_extrapolation(options, ax):
    x, y, trials = survey(200)
    model = BetaKernelProcess(bounds=[[0, 2], [0, 1]]).fit(x, y, trials)
    cells = plots.surface(model, resolution=21, ax=ax, **options)["image"].get_array()
    posterior = model.posterior([[0.3, 0.9]])
    expected = {
        "mean": posterior.mean,
        "width": np.diff(posterior.interval(), axis=0),
        "exceedance": posterior.exceedance(0.3),
    }
    assert cells[18, 3] == pytest.approx(expected[options.get("show", "mean")].item())
    assert cells.mask[:, -1].all()
    assert ax.get_aspect() == 1


def test_class_regions_and_boundaries(multiclass, ax):
    model = multiclass().fit(*three_classes())
    cells = plots.class_regions(model, resolution=20, ax=ax)["image"].get_array()
    assert [cells[1, -2], cells[-2, 1], cells[1, 1]] == [0, 1, 2]
    artists = plots.boundaries(model, 4, ax=ax)
    assert artists["mean"].get_linewidth() > artists["draws"].get_linewidth()
    assert len(artists["draws"].get_segments()) >= 4


def test_the_markers_of_many_labels_are_large_enough_to_show_their_class(ax):
    model = BetaKernelProcess(lengthscale=0.1).fit(*spirals(1500, seed=0))
    assert np.sqrt(plots.boundaries(model, 1, ax=ax)["data"].get_sizes().min()) > 3.5  # points across


def test_slices_hold_the_other_inputs_where_asked(ax):
    x, y, trials = survey(200, d=3)
    model = BetaKernelProcess().fit(x, y, trials)
    along, mean = plots.slices(model, at={1: 0.8, "x2": 0.1})[0]["mean"][0].get_data()
    np.testing.assert_allclose(mean, model.posterior([[u, 0.8, 0.1] for u in along]).mean)


def test_tuning_and_reliability(estimator, ax):
    model = estimator().fit(*survey(60))
    artists = plots.tuning_curve(model, ax=ax)
    if "line" in artists:
        assert artists["line"].get_ydata().min() == pytest.approx(model.loss_, rel=1e-2)
    else:
        assert sum(bar.get_height() for bar in artists["bars"]) == pytest.approx(1)
    check = diagnostics.check_model(model, n_splits=2)
    np.testing.assert_array_equal(
        plots.reliability(check)["lines"][0].get_ydata(), check.reliability["observed"]
    )


@pytest.mark.parametrize(
    ("columns", "n_axes"), [([0], 1), ([2], 1), ([0, 1], 4), ([0, 2], 2), ([0, 1, 2], 3)]
)
def test_users_text_is_not_mathematics(columns, n_axes, tmp_path):
    x, counts = three_classes(60)
    table = pd.DataFrame(
        {
            r"$\cost{$": x[:, 0],
            "day": pd.to_datetime(1e8 * x[:, 1], unit="s"),
            "site": np.resize([r"$\a$", "b"], 60),
        }
    )
    model = DirichletKernelProcess(classes=[r"$\x$", "_hidden", "c"]).fit(table.iloc[:, columns], counts)
    figure = plots.overview(model)
    figure.savefig(tmp_path / "figure.png", dpi=30)
    assert len(figure.axes) == n_axes
    assert len(figure.axes[0].get_legend().get_texts()) == 3


def test_each_level_has_its_own_maps_on_one_scale_and_its_own_effect():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((300, 3)), columns=["lon", "lat", "age"]).assign(sex=["f", "m"] * 150)
    y = rng.binomial(20, 0.1 + 0.2 * table.lon + 0.4 * (table.sex == "m"))
    model = BetaKernelProcess().fit(table, y, 20)
    women, _, men, _ = (ax.images[0] for ax in plots.overview(model).axes)
    assert men.get_array().mean() - women.get_array().mean() == pytest.approx(0.4, abs=0.05)
    assert men.get_clim() == women.get_clim()
    heights = [np.nanmean(line.get_ydata()) for line in plots.curve(model, "age")["mean"]]
    assert heights == pytest.approx([0.2, 0.6], abs=0.03)
