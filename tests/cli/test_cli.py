"""The command line, from a table to maps and a report."""

import io
import json
import os
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import rasterio
from helpers import real_path, survey
from pyarrow import parquet

import probsurf
from probsurf.cli import app, main

FIT = "fit data.csv --inputs lon,lat --successes sick --trials seen"


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run a command in a folder with data.csv; return its output, or if it must fail its message."""
    monkeypatch.chdir(tmp_path)
    x, y, trials = survey(80)
    table = pd.DataFrame(
        {"lon": 10 + 4 * x[:, 0], "lat": 2 * x[:, 1], "sick": y, "seen": trials, "well": trials - y}
    )
    table.assign(
        state=np.where(2 * y > trials, "ill", "fine"), zone=np.resize(["north", "south", "east"], 80)
    ).to_csv("data.csv", index=False)

    def run(command, *more, fails=False):
        status = main([*command.split(), *map(str, more)])
        out, err = capfd.readouterr()
        assert (status != 0) == fails, err
        assert "Traceback" not in err
        return err if fails else out

    return run


def frame(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", probsurf.CalibratedKernelProcess()),
        (
            "--model process --kernel matern32 --prior fixed --prior-mean 0.2 --isotropic yes --bounds 9:15,-1:3",
            probsurf.BetaKernelProcess(
                kernel="matern32", prior="fixed", prior_mean=0.2, isotropic=True, bounds=[[9, 15], [-1, 3]]
            ),
        ),
        (
            "--model process --sphere LON,lat --lengthscale 50",
            probsurf.BetaKernelProcess(space={("lon", "lat"): "sphere"}, lengthscale=50),
        ),
        (
            "--model twin --neighbors 5 --periodic lon=4",
            probsurf.TwinBetaKernelProcess(n_neighbors=5, space={"lon": probsurf.Periodic(4)}),
        ),
        (
            "--model partition --degree 3 --alpha 0.5 --draws 50",
            probsurf.PartitionOfUnityClassifier(degree=3, alpha=0.5, n_draws=50),
        ),
    ],
)
def test_fit_and_predict_match_the_library(run, options, expected):
    assert type(expected).__name__ in run(f"{FIT} {options} -o m")
    data = pd.read_csv(
        "data.csv", converters=dict.fromkeys(["lon", "lat"], float)
    )  # a sampler magnifies the last digit
    out = frame(run("predict m data.csv"))
    assert list(out) == [*data, "mean", "std", "lower", "upper", "extrapolated"]
    posterior = expected.fit(data[["lon", "lat"]], data.sick, data.seen).posterior(data[["lon", "lat"]])
    pd.testing.assert_frame_equal(out, pd.concat([data, posterior.to_frame()], axis=1), rtol=1e-6)


def test_the_three_forms_of_outcome(run, monkeypatch):
    run(f"{FIT} -o m")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("data.csv").read_bytes())))
    run("fit - --inputs lon,lat --counts sick,well --positive sick -o counts")
    np.testing.assert_allclose(
        frame(run("predict counts data.csv"))["mean"], frame(run("predict m data.csv"))["mean"], atol=1e-6
    )
    assert "--positive" in run("fit data.csv --inputs lon --label state -o m", fails=True)
    run("fit data.csv --inputs lon,zone --label state --positive FINE -o m")
    assert json.loads(run("summary m --json"))["positive_class"] == "fine"
    run("fit data.csv --inputs lon --label zone --model process -o m")
    assert {"mean_north", "upper_east"} < set(frame(run("predict m --grid 4")))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{FIT} --label state -o x", "in one way"),
        (f"{FIT} --degree 3 -o x", "--degree does not apply"),
        (f"{FIT} -o data.csv", "will not be overwritten"),
        (f"{FIT} -o nowhere/x", "no folder"),
        (f"{FIT} --kernel", "--kernel"),
        (
            "fit data.csv --inputs lon --successes seen --trials sick -o x",
            "data.csv, line 2: the column 'seen' has",
        ),
        ("fit data.csv --inputs lon --counts sick,lat --positive sick -o x", "line 2: the column 'lat' has"),
        ("fit data.csv --inputs lon --label seen -o x", "Are they counts"),
        ("fit absent.csv --inputs lon --label state -o x", "absent.csv: No such file"),
        ("predict data.csv data.csv", "not a probsurf model"),
        ("predict m", "in one way"),
        ("predict m --grid 100000", "limit is 250,000,000"),
        ("predict m --grid 3 --crs 32633 -o x.csv", "apply to a GeoTIFF"),
        ("predict m data.csv -o m", "will not be overwritten"),
        ("predict m data.csv -o x.docx", "Cannot write a table"),
        ("predict m data.csv --level 95", "level must be"),
        ("predict m data.csv --trials lat", "line 2: the column 'lat'"),
    ],
)
def test_errors_are_one_message_and_write_nothing(run, command, message):
    run(f"{FIT} --model process -o m")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(command, fails=True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_interrupt_leaves_the_old_output(run, monkeypatch):
    run(f"{FIT} -o m")
    Path("out.csv").write_text("old")

    def interrupted(self, path, *_):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr("probsurf.io.tables.writing.TableWriter._write", interrupted)
    assert "Interrupted" in run("predict m data.csv -o out.csv", fails=True)
    assert Path("out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["data.csv", "m", "out.csv"]  # noqa: PTH208


def test_every_table_format_holds_the_same(run):
    run(f"{FIT} --sphere lon,lat -o m")
    options = "--level 0.8 --exceed 0.2 --exceed 0.5 --trials seen"
    for name in "out.csv", "out.parquet", "out.geojson":
        run(f"predict m data.csv {options} -o {name}")
    table, features = pd.read_csv("out.csv"), json.loads(Path("out.geojson").read_text())["features"]
    results = ["lon", "seen", "mean", "exceed_0.2", "exceed_0.5", "count_upper", "extrapolated", "zone"]
    for other in (
        pd.read_parquet("out.parquet"),
        pd.DataFrame([feature["properties"] for feature in features]),
    ):
        pd.testing.assert_frame_equal(other[results], table[results], check_dtype=False)
    np.testing.assert_allclose(
        [feature["geometry"]["coordinates"] for feature in features], table[["lon", "lat"]]
    )
    np.testing.assert_allclose(table.count_mean, table.seen * table["mean"])


def test_points_keep_their_own_text_and_rows(run):
    run(f"{FIT} -o m")
    Path("points.csv").write_text("id;LAT;Lon;mean\n007;1,5;11;a\n008;;12;b\n009;0,25;13,5;c\n")
    lines = run("predict m points.csv --drop-missing").splitlines()
    assert [line.split(",")[:4] for line in lines] == [
        ["id", "LAT", "Lon", "mean_input"],
        ["007", "1.5", "11.0", "a"],
        ["009", "0.25", "13.5", "c"],
    ]


def test_users_text_stays_text(run):
    names = ["=1+1", 'x"); DROP TABLE own; --', "<script>alert('y')</script>"]
    data = pd.read_csv("data.csv")
    pd.DataFrame(
        dict(zip(names, [data.lon - 20, np.resize(["@SUM(A1)", "<b>"], 80), data.state], strict=True))
    ).to_csv("odd.csv", index=False)
    run("fit odd.csv --positive ill -o m --label", names[2], "--inputs", '=1+1,"x""); DROP TABLE own; --"')
    out = frame(run("predict m odd.csv"))
    assert list(out)[:3] == ["'=1+1", *names[1:]]
    assert out.iloc[0, :2].tolist() == [pytest.approx(data.lon[0] - 20), "'@SUM(A1)"]
    run("report m -o page.html")
    page = Path("page.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page


def test_a_grid_as_a_table_and_as_a_geotiff(run):
    run(f"{FIT} --sphere lon,lat -o m")
    table = frame(run("predict m --grid 300"))
    run("predict m --grid 300 -o map.tif")
    with rasterio.open("map.tif") as raster:
        assert (raster.crs.to_epsg(), raster.descriptions[0], raster.shape) == (4326, "mean", (300, 300))
        some = table[::997]
        np.testing.assert_allclose(
            [v[0] for v in raster.sample(zip(some.lon, some.lat, strict=True))], some["mean"], atol=1e-5
        )
    assert frame(run("predict m --grid 5 --at LAT=1")).lat.tolist() == [1] * 5


def write_raster(name, values, west=0.0, scale=1.0):
    profile = {"driver": "GTiff", "count": 1, "dtype": values.dtype, "crs": "EPSG:32633", "nodata": -9999}
    with rasterio.open(
        name,
        "w",
        height=len(values),
        width=values.shape[1],
        transform=rasterio.Affine(30, 0, west, 0, -30, 5e5),
        **profile,
    ) as raster:
        raster.write(values, 1)
        raster.scales = [scale]


def test_rasters_keep_their_grid_and_gaps(run):
    run("fit data.csv --inputs lat,seen --label state --positive ill --model process -o m")
    rng = np.random.default_rng(0)
    first, second = rng.integers(0, 200, (270, 1100)).astype(np.int16), rng.uniform(1, 30, (270, 1100))
    first[3, 4], second[260, 1050] = -9999, np.nan
    write_raster("a.tif", first, scale=0.01)
    write_raster("b.tif", second)
    run("predict m --raster seen=b.tif --raster lat=a.tif --exceed 0.5 -o out.tif")
    with rasterio.open("out.tif") as out, rasterio.open("a.tif") as source:
        assert (out.transform, out.crs, out.count) == (source.transform, source.crs, 6)
        mean = out.read(1, masked=True)
    assert np.argwhere(mean.mask).tolist() == [[3, 4], [260, 1050]]
    expected = probsurf.load("m").posterior(pd.DataFrame({"lat": 0.01 * first[-1], "seen": second[-1]})).mean
    np.testing.assert_allclose(mean[-1], expected, atol=1e-5)

    assert "also needs ['lat']" in run("predict m --raster seen=b.tif -o out.tif", fails=True)
    assert "overwritten" in run("predict m --raster seen=b.tif --at lat=1 -o b.tif", fails=True)
    write_raster("b.tif", second, west=1e6)
    assert "cover the same area" in run(
        "predict m --raster seen=b.tif --raster lat=a.tif -o out.tif", fails=True
    )


def test_a_projected_rasters_cells_supply_the_coordinates(run):
    run("fit data.csv --inputs lon,lat,well --sphere lon,lat --label state --positive ill -o m")
    write_raster("well.tif", np.full((1, 1), 4.0), west=499_985)
    run("predict m --raster well=well.tif --extrapolate -o out.tif")
    expected = probsurf.load("m").posterior(pd.DataFrame({"lon": [15], "lat": 4.5234, "well": 4})).mean
    with rasterio.open("out.tif") as out:
        assert out.read(1).item() == pytest.approx(expected.item(), abs=1e-4)


def test_average_suggest_check_and_plot(run):
    run(f"{FIT} -o m")
    data, model = pd.read_csv("data.csv"), probsurf.load("m")
    averages = frame(run("average m data.csv --weights seen --by zone --exceed 0.3"))
    assert averages.zone.tolist() == ["east", "north", "south"]
    np.testing.assert_allclose(
        averages["mean"], model.average(data[["lon", "lat"]], data.seen, data.zone).mean
    )
    picks = frame(run("suggest m data.csv --goal maximum --n 3 --safety 0.6,0.2 --seed 1"))
    expected = model.suggest(data[["lon", "lat"]], "maximum", n=3, safety=(0.6, 0.2), random_state=1)
    np.testing.assert_allclose(
        picks[["lon", "mean"]], np.c_[data.lon, model.posterior(data[["lon", "lat"]]).mean][expected]
    )
    assert run(FIT.replace("fit", "check") + " --blocks 3").split()[:2] == ["calibrated", "process"]
    for kind in "overview", "classes", "boundaries", "tuning", "reliability":
        run(f"plot m --kind {kind} -o {kind}.png")
        assert Path(f"{kind}.png").read_bytes()[1:4] == b"PNG"


def test_the_demos_report_in_a_browser(run):
    assert run("demo").count("CalibratedKernelProcess") == 2
    page = Path("probsurf-demo/report.html").resolve()
    assert "http" not in page.read_text().split("base64")[0].replace("http-equiv", "")
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium")
    quiet = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
    flags = [f"--{flag}" for flag in ["headless", *quiet.split(), f"user-data-dir={page.parent / 'profile'}"]]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    subprocess.run(
        [browser, *flags, "--window-size=1100,700", "--screenshot=page.png", page.as_uri()],
        check=True,
        capture_output=True,
        timeout=120,
    )
    from matplotlib.image import imread

    assert (np.ptp(imread("page.png")[..., :3], axis=-1) > 0.2).mean() > 0.08  # the maps are drawn, in colour


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("loaloa.csv", "--inputs LONGITUDE,LATITUDE --successes NO_INF --trials NO_EXAM"),
        ("golf_broadie.csv", "--inputs distance_ft --successes successes --trials tries"),
        ("hepatitis_a_bulgaria.csv", "--inputs age --successes hepatitis_A_positive --trials total"),
        ("mourning_warbler.csv", "--inputs wc2.1_10m_bio_2,wc2.1_10m_bio_5,wc2.1_10m_bio_18 --label y"),
        ("nba_shots.csv", "--inputs x_ft,y_ft --label made --model process"),
        (
            "nyc_weather.csv",
            "--inputs hour,wind_dir --periodic hour=24,wind_dir=360 --label rain --drop-missing",
        ),
        ("wals_word_order.csv", "--inputs lon,lat --sphere lon,lat --label word_order --model process"),
    ],
)
def test_real_data_from_fit_to_report(run, name, options):
    run(f"fit {options} -o m", real_path(name))
    run("report m -o page.html")
    has_maps = name == "loaloa.csv"  # it alone has two classes and named coordinates
    assert Path("page.html").read_text().count("<img") == 2 + 3 * has_maps


def test_help_has_examples_and_loads_nothing_heavy():
    commands = [name for name in app if not name.startswith("-")]
    script = f"""if True:
        import sys
        from probsurf.cli import main
        for command in {commands}: main([command, "--help"])
        print(sorted({{"sklearn", "numba", "numpy"}} & set(sys.modules)))
    """
    out = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert out.endswith("[]\n")
    assert all(out.count(f"probsurf {command}") >= 2 for command in commands)


def test_slips_that_would_mislead_are_refused(run):
    assert "fit writes a model" in run(f"{FIT} -o other.csv", fails=True)
    Path("answers.csv").write_text("x,seen\n1,yes\n2,no\n3,Y\n4,?\n")
    assert "looks like yes and no" in run("fit answers.csv --inputs x --label seen -o m", fails=True)
    run(f"{FIT} --sphere lon,lat -o m")
    assert "is projected" in run("predict m --grid 5 --crs 32633 -o map.tif", fails=True)


def test_a_rasters_numbers_find_their_categories(run):
    Path("cover.csv").write_text("cover,y,n\n01,10,100\n02,50,100\n03,90,100\n")
    run("fit cover.csv --inputs cover --category cover --successes y --trials n -o m")
    write_raster("cover.tif", np.array([[1.0, 2, 3]]))
    run("predict m --raster cover=cover.tif -o map.tif")
    with rasterio.open("map.tif") as raster:
        np.testing.assert_allclose(raster.read(1)[0], [0.1, 0.5, 0.9], atol=0.03)
    run("fit data.csv --inputs zone,lon --successes sick --trials seen -o m")
    assert "are like 'east'" in run("predict m --raster zone=cover.tif --at lon=11 -o map.tif", fails=True)
    assert run("predict m --grid 2 --at zone=NORTH") == run("predict m --grid 2 --at zone=north")


def test_a_wide_grid_is_written_whole_on_many_cores(run, monkeypatch):
    monkeypatch.setattr("probsurf.io.tables.sql.thread_count", lambda: 16)
    rng = np.random.default_rng(0)
    probsurf.DirichletKernelProcess().fit(rng.random((20, 2)), rng.integers(1000, 2000, (20, 30))).save("m")
    run("predict m --grid 400 -o grid.parquet")
    assert len(pd.read_parquet("grid.parquet", columns=["x0"])) == 400**2


def test_terms_coefficients_effects_and_contrasts(run):
    summary = run(
        FIT.replace("lon,lat", "lon,lat,zone") + " --term LON --linear lat --term zone --dispersion 0 -o m"
    )
    data, model = pd.read_csv("data.csv"), probsurf.load("m")
    assert model.terms == [("lon",), ("zone",), probsurf.Linear("lat")]
    assert "odds ratio" in summary
    table = frame(run("coefficients m"))
    assert table.name.tolist() == ["lat", "zone=east", "zone=north", "zone=south"]
    np.testing.assert_allclose(table.odds_ratio, np.exp(model.coefficients().mean))
    np.testing.assert_allclose(
        frame(run("effect m Lat --values 0.5,1"))["mean"], model.effect("lat", [0.5, 1]).mean
    )
    assert frame(run("effect m zone --values NORTH")).zone.tolist() == ["north"]
    X = data[["lon", "lat", "zone"]]
    expected = model.contrast(X.assign(lat=2), X.assign(lat=0), "ratio", data.seen, data.state)
    table = frame(
        run("contrast m data.csv --at lat=2 --baseline lat=0 --kind ratio --weights seen --by state")
    )
    np.testing.assert_allclose(table[["mean", "exceed_1"]].T, [expected.mean, expected.exceedance(1)])
    table = frame(run("contrast m data.csv --baseline zone=north"))
    np.testing.assert_array_equal(table["mean"].abs() < 1e-12, data.zone == "north")
    assert "must be one of" in run("contrast m data.csv --baseline zone=west", fails=True)
    for kind in "effects", "residuals", "contrast --at zone=east --baseline zone=south":
        run(f"plot m -o figure.png --kind {kind}")
    run("report m -o page.html")
    assert "<td>zone=north</td>" in Path("page.html").read_text(encoding="utf-8")


def test_check_takes_groups_and_writes_held_out_predictions(run):
    printed = run(FIT.replace("fit", "check") + " --fold-column zone -o held.csv")
    data, held = pd.read_csv("data.csv"), pd.read_csv("held.csv")
    assert "AUC" in printed
    assert held.model.tolist() == ["calibrated"] * 80 + ["process"] * 80
    assert held.fold.tolist() == data.zone.tolist() * 2
    assert held["count"].tolist() == data.sick.tolist() * 2
    assert "3 groups, too few" in run(FIT.replace("fit", "check") + " --groups zone", fails=True)


def test_pools_and_an_imperfect_test(run):
    data = pd.read_csv("data.csv").assign(pool=np.resize([1, 5, 20], 80))
    data.to_csv("data.csv", index=False)
    assert "1 to 20" in run(f"{FIT} --exposure pool --sensitivity 0.9 --specificity 0.98 -o m")
    expected = probsurf.CalibratedKernelProcess(sensitivity=0.9, specificity=0.98)
    expected.fit(X := data[["lon", "lat"]], data.sick, data.seen, exposure=data.pool)
    np.testing.assert_allclose(
        frame(run("predict m data.csv"))["mean"], expected.posterior(X).mean, rtol=1e-5
    )
    run("report m -o page.html")
    assert "not the share of positive tests" in Path("page.html").read_text(encoding="utf-8")
    assert "AUC" in run(FIT.replace("fit", "check") + " --exposure pool")
    future = frame(run("predict m data.csv --trials 4 --exposure pool")).count_mean
    np.testing.assert_allclose(future, expected.posterior(X).predictive(4, data.pool).mean, rtol=1e-5)
    assert "needs trials" in run("predict m data.csv --exposure 5", fails=True)
    assert "(95%: " in run(f"{FIT} --specificity 196/200 -o m")
    assert "85/100" in run(f"{FIT} --sensitivity 0,85 -o m", fails=True)
    assert "does not apply to --model process" in run(
        f"{FIT} --exposure pool --model process -o m", fails=True
    )
    data.assign(pool=np.arange(80)).to_csv("data.csv", index=False)
    assert "'pool' has 0" in run(f"{FIT} --exposure pool -o m", fails=True)


def test_crossings_by_group_and_a_curves_report(run):
    table = pd.DataFrame({"dose": [0, 1, 2, 4, 8, 16] * 2, "strain": ["<a>"] * 6 + ["b"] * 6})
    table = table.assign(dead=[5, 8, 18, 33, 45, 49, 6, 5, 9, 17, 32, 44], total=50)
    table.to_csv("assay.csv", index=False)
    run(
        "fit assay.csv --inputs dose,strain --log dose --monotone dose --floor auto "
        "--successes dead --trials total -o m"
    )
    found, model = (
        frame(run("crossing m --target 0.5,0.9 --relative --baseline strain=<a>")),
        probsurf.load("m"),
    )
    assert found.strain.tolist() == ["<a>", "<a>", "b", "b"]
    assert found.estimate[3] == pytest.approx(model.crossing(0.9, {"strain": "b"}, True).estimate)
    assert found.ratio_lower[2] < 2 < found.ratio_upper[2] < 3
    assert frame(run("crossing m --target 0.999 --window 1:16 --at strain=b")).upper[0] == np.inf
    assert "between 0 and 1" in run("crossing m --target 50", fails=True)
    run("report m -o page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert page.index("<img") < page.index("Crossings") < page.index("The counts") < page.index("Cautions")
    assert f"<td>&lt;a&gt;</td><td>50%</td><td>{found.estimate[0]:.3g}</td>" in page


def test_the_next_dose_from_a_file_of_cohorts(run):
    command = "escalate cohorts.csv --doses 10,20,40 --target 0.3 --toxic DLT"
    Path("cohorts.csv").write_text("dose,DLT,treated\n10,0,3\n10,0,3\n20,0,6\n")  # the last is no total
    assert "Next dose: 40." in run(command, "-o", "doses.csv")
    assert pd.read_csv("doses.csv").treated.tolist() == [6, 6, 0]
    Path("cohorts.csv").write_text("dose,DLT,treated\n10,3,3\n")
    assert "Stop the trial" in run(command)
    Path("cohorts.csv").write_text("dose,DLT,treated\n10,0,3\n25,0,3\n")
    assert "line 3: the column 'dose' has 25" in run(command, fails=True)
    found = frame(run("simulate --target 0.3 --truth 0.05,0.3,0.6 --trials 200"))
    expected = probsurf.DoseEscalation([1, 2, 3], 0.3).simulate([0.05, 0.3, 0.6], n_trials=200)
    np.testing.assert_allclose(found.selected, expected.selected)


def test_topology_in_a_table_and_in_the_report(run):
    run(FIT, "--model", "partition", "--degree", 4, "--alpha", 1, "--draws", 100, "-o", "m")
    model = probsurf.load("m")
    for options, found in (
        ("", model.topology()),
        ("--whole-box --threshold 0.3", model.topology(0.3, model.bounds_)),
    ):
        table = frame(run(f"topology m {options}")).set_index(["regions", "loops", "arcs"])
        assert table.probability.to_dict() == pytest.approx(found.probabilities)
    run("report m -o page.html")
    assert (
        "<td>{}</td><td>{}</td><td>{}</td>".format(*model.topology().most_probable)
        in Path("page.html").read_text()
    )
    run(FIT, "--model", "process", "-o", "other")
    assert "--model partition" in run("topology other", fails=True)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_names_that_differ_in_case_and_durations_reach_the_output(run, suffix):
    wait = pd.to_timedelta(np.arange(30), "h")
    table = pd.DataFrame({"W": 7, "w": wait, "type": np.repeat(["AA", "Aa", "aa"], 10)})
    table.to_parquet("genes.parquet")
    run("fit genes.parquet --inputs w --label type --keep-case --model process -o m")
    run(f"predict m genes.parquet -o out.{suffix}")
    out = getattr(pd, f"read_{suffix}")(f"out.{suffix}")
    assert list(out)[:6] == ["W", "w", "type", "mean_AA", "mean_Aa", "mean_aa"]
    assert out.w.tolist() == list(wait if suffix == "parquet" else wait.total_seconds())
    np.testing.assert_allclose(out.mean_Aa, probsurf.load("m").predict_proba(table[["w"]])[:, 1])


@pytest.mark.parametrize("code", [9, -99])
def test_a_few_codes_among_zeros_and_ones_are_questioned(run, code):
    pd.DataFrame({"x": range(40), "y": [0, 1] * 19 + [code] * 2}).to_csv("coded.csv")
    command = "fit coded.csv --inputs x --label y --model process -o m"
    assert f"[{code}]. Are they missing" in run(command, fails=True)
    run(command, f"--classes=0,1,{code}")


def test_a_name_that_the_outputs_encoding_lacks(run, monkeypatch):
    Path("wide.csv").write_text("szerokość,y\n1,0\n2,1\n3,1\n", encoding="utf-8")
    monkeypatch.setattr(
        sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252", write_through=True)
    )
    run("fit wide.csv --inputs szerokość --label y --model process -o m")
    assert b"szeroko" in printed.getvalue()


def test_the_package_runs_as_a_program():
    out = subprocess.check_output([sys.executable, "-m", "probsurf", "--version"], text=True)
    assert out.strip() == probsurf.__version__


def test_parquet_columns_keep_their_types(run):
    days = pd.date_range("2026-01-01", periods=80, tz="Europe/Oslo")
    own = {
        "day": days,
        "month": pd.period_range("2020-01", periods=80, freq="M"),
        "kind": pd.Categorical(["a", "b"] * 40),
    }
    (table := pd.read_csv("data.csv").assign(**own)).to_parquet("points.parquet")
    run(FIT, "--model", "process", "-o", "m")
    run("predict m points.parquet -o out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet")[list(table)], table)


WIDE = "1234567890123456789012345678901234567890.123"


@pytest.mark.parametrize(
    "command", ["predict m points.parquet --drop-missing", "suggest m points.parquet --n 5 --drop-missing"]
)
def test_parquet_columns_are_carried_exactly(run, command):
    n = 12
    timed = pa.struct([("at", pa.timestamp("ns", "Europe/Oslo")), ("for", pa.duration("s"))])
    table = pa.table(
        {
            "id": range(n),
            "lon": [None, *np.linspace(10, 14, n - 1)],
            "lat": np.linspace(0, 2, n),
            "cased": [{"a": k, "A": -k} if k % 3 else None for k in range(n)],
            "timed": pa.array([{"at": k, "for": k} for k in range(n)], timed),
            "wide": pa.array([Decimal(WIDE), None] * (n // 2), pa.decimal256(50, 3)),
            "pair": pa.array([[k, 1] for k in range(n)], pa.list_(pa.int8(), 2)),
            "code": pa.array([b"%02d" % k for k in range(n)], pa.binary(2)),
            "view": pa.array(list(map(str, range(n))), pa.string_view()),
        }
    )
    parquet.write_table(table, "points.parquet", row_group_size=5)
    run(FIT, "--model", "process", "-o", "m")
    run(f"{command} -o out.parquet")
    out = parquet.read_table("out.parquet").select(table.column_names)
    assert len(out) == (5 if "suggest" in command else n - 1)
    assert out.schema == parquet.read_schema("points.parquet")
    assert out.to_pydict() == pa.concat_tables(table.slice(k, 1) for k in out["id"].to_pylist()).to_pydict()
    text = pd.read_csv(io.StringIO(run(command)), dtype={"wide": str}, keep_default_na=False)
    assert text.wide.tolist() == ["" if k % 2 else WIDE for k in text.id]
