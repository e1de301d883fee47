"""Rasters, outlines and coordinate systems."""

import json
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
from helpers import real_path
from scipy.special import expit

import probsurf
from probsurf import io, plots
from probsurf.cli import main
from probsurf.io.maps import regions
from probsurf.io.report.atlas import Atlas

UTM, DEGREES = "EPSG:32631", "EPSG:4326"
FIT = "fit sites.csv --inputs lon,lat,rain --successes ill --trials seen --raster rain=rain.tif -o m"


def rain(lon, lat):
    return np.sin(3 * lon) + lat


def write(name, values, crs=DEGREES, box=(1, 6, 3, 8), shape=(40, 40)):
    """Write a raster of a number, an array, or a function of longitude and latitude."""
    transform = rasterio.Affine(
        (box[2] - box[0]) / shape[1], 0, box[0], 0, (box[1] - box[3]) / shape[0], box[3]
    )
    if callable(values):
        rows, columns = np.indices(shape) + 0.5
        centres = box[0] + columns * transform.a, box[3] + rows * transform.e
        with np.errstate(invalid="ignore"):
            values = values(*pyproj.Transformer.from_crs(crs, DEGREES, always_xy=True).transform(*centres))
    with rasterio.open(name, "w", "GTiff", *shape[::-1], 1, crs, transform, "float32", np.nan) as raster:
        raster.write(np.broadcast_to(values, shape), 1)


def read(name):
    with rasterio.open(name) as raster:
        return raster.read(1)


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run a command among a survey, a raster and two districts. Return all that it printed."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    sites = pd.DataFrame(rng.uniform([1, 6], [3, 8], (150, 2)), columns=["lon", "lat"]).assign(seen=40)
    sites["x"], sites["y"] = pyproj.Transformer.from_crs(DEGREES, UTM, always_xy=True).transform(
        sites.lon, sites.lat
    )
    sites.assign(ill=rng.binomial(40, expit(rain(sites.lon, sites.lat) - 9 + sites.lon))).to_csv(
        "sites.csv", index=False
    )
    write("rain.tif", rain)
    shapes = [shapely.box(1.11, 6.2, 2.02, 7.73), shapely.Polygon([(2.02, 6.2), (2.9, 6.2), (2.02, 7.73)])]
    gpd.GeoDataFrame({"name": ["=west", "<east>"]}, geometry=shapes, crs=DEGREES).to_file("zones.gpkg")

    def run(command, fails=False):
        status, printed = main(shlex.split(command)), "".join(capfd.readouterr())
        assert (status != 0) == fails, printed
        return printed

    return run


def test_sites_take_their_cells_values_and_those_with_none_are_named(run):
    sites = gpd.GeoDataFrame(geometry=gpd.points_from_xy([1.51, 9], [7.01, 7]), crs=DEGREES).to_crs(UTM)
    np.testing.assert_allclose(
        io.sample_rasters({"r": "rain.tif"}, sites)["r"], [rain(1.525, 7.025), np.nan], rtol=1e-6
    )
    table = pd.read_csv("sites.csv")
    table.loc[3, "lon"] = 3.2
    table.to_csv("sites.csv", index=False)
    assert "rain.tif has no data at 1 of the sites: sites.csv, line 5" in run(FIT, fails=True)
    assert "Left out 1 of 150" in run(f"{FIT} --drop-missing")
    assert len(probsurf.load("m").training_.data) == 149


def test_cells_count_by_the_share_inside_and_no_one_is_lost(run):
    run(FIT)
    model, zones = probsurf.load("m"), gpd.read_file("zones.gpkg")
    write("people.tif", people := np.arange(100.0).reshape(10, 10), shape=(10, 10))
    found = io.average_regions(
        model, zones.to_crs(3857), "name", rasters={"rain": "rain.tif"}, weights="people.tif"
    )
    rows, columns = np.indices((40, 40)).reshape(2, -1)
    cells = shapely.box(1 + columns / 20, 7.95 - rows / 20, 1.05 + columns / 20, 8 - rows / 20)
    table = pd.DataFrame(
        {"lon": 1.025 + columns / 20, "lat": 7.975 - rows / 20, "rain": read("rain.tif").ravel()}
    )
    for k, shape in enumerate(zones.geometry[::-1]):
        weights = (
            shapely.area(shapely.intersection(cells, shape)) * 400 * people[rows // 4, columns // 4] / 16
        )
        right = model.average(table, weights)
        assert found.weight[k] == pytest.approx(weights.sum(), rel=2e-3)
        assert found.mean[k] == pytest.approx(right.mean[0], abs=3e-4)
        assert found.std[k] == pytest.approx(right.std[0], rel=0.08)


def test_a_sample_of_a_large_regions_cells_does_not_widen_its_interval(run, monkeypatch):
    x = np.random.default_rng(0).uniform([1, 6], [3, 8], (4000, 2))
    model = probsurf.BetaKernelProcess(space={(0, 1): "sphere"}, lengthscale=4).fit(x, np.arange(4000) % 7, 6)
    monkeypatch.setattr(regions, "_PLAIN_SIDE", 70)
    monkeypatch.setattr(regions, "_MOST_DRAWN", 5000)
    whole = io.average_regions(model, "zones.gpkg", n_draws=500)
    monkeypatch.setattr(regions, "_MOST_DRAWN", 200)
    sampled = io.average_regions(model, "zones.gpkg", n_draws=500)
    assert sampled.mean == whole.mean
    assert sampled.std == pytest.approx(whole.std, rel=0.2)


@pytest.mark.parametrize("suffix", ["shp", "geojson"])
def test_outlines_in_every_format_and_out_again(run, suffix):
    run(FIT)
    gpd.read_file("zones.gpkg").to_crs(UTM).to_file(f"own.{suffix}")
    run("average m --raster rain=rain.tif --regions zones.gpkg --by NAME --exceed 0.3 -o out.csv")
    table = pd.read_csv("out.csv")
    assert table.NAME.tolist() == ["<east>", "'=west"]
    for output, crs in ("out.gpkg", UTM), ("out.geojson", DEGREES):
        run(f"average m --raster rain=rain.tif --regions own.{suffix} --by name --exceed 0.3 -o {output}")
        found = gpd.read_file(output)
        assert (found.crs, found.name.tolist()) == (crs, ["<east>", "=west"])
        np.testing.assert_allclose(found["mean"], table["mean"], atol=1e-3)
        np.testing.assert_allclose(found.to_crs(DEGREES).total_bounds, [1.11, 6.2, 2.9, 7.73], atol=1e-3)


def test_a_region_with_no_data_is_named(run):
    run(FIT)
    write("rain.tif", lambda lon, lat: np.where(lon < 2, rain(lon, lat), np.nan))
    command = "average m --raster rain=rain.tif --regions zones.gpkg --by name"
    assert "in '<east>'" in run(command, fails=True)
    assert "Left out 1 of the regions" in run(f"{command} --drop-missing")
    assert "no column 'zone'" in run(command.replace("name", "zone"), fails=True)


def test_a_mask_blanks_the_cells_outside(run):
    run(FIT)
    run("predict m --raster rain=rain.tif --mask zones.gpkg -o map.tif")
    rows, columns = np.indices((40, 40))
    cells = shapely.box(1 + columns / 20, 7.95 - rows / 20, 1.05 + columns / 20, 8 - rows / 20)
    inside = shapely.area(shapely.intersection(cells, gpd.read_file("zones.gpkg").union_all()))
    assert np.isfinite(read("map.tif")[inside > 1e-9]).all()
    assert np.mean(np.isfinite(read("map.tif")[inside == 0])) < 0.1  # rounding lets in some that only touch


@pytest.mark.parametrize(
    ("crs", "box"),
    [
        (UTM, (3e5, 6.8e5, 4.8e5, 8.6e5)),
        ("EPSG:4807", (-1.3, 6.8, 0.6, 8.7)),
        (
            "+proj=ob_tran +o_proj=longlat +o_lon_p=0 +o_lat_p=83 +lon_0=2 +datum=WGS84",
            (-0.9, -0.9, 0.9, 0.9),
        ),
        ("+proj=eqearth +lon_0=10 +datum=WGS84", (-8.4e5, 7.9e5, -6.8e5, 1e6)),
        (DEGREES, (361.1, 6.1, 362.9, 7.9)),
    ],
)
@pytest.mark.parametrize("place", ["lon,lat", f"x,y --crs {UTM}"])
def test_everything_is_moved_to_the_models_system(run, crs, box, place):
    run(f"fit sites.csv --inputs rain,{place} --successes ill --trials seen --raster rain=rain.tif -o m")
    write("other.tif", lambda lon, lat: rain(lon % 360, lat), crs, box, (9, 9))
    run("predict m --raster rain=other.tif --mask zones.gpkg -o map.tif")
    with rasterio.open("map.tif") as out, rasterio.open("other.tif") as source:
        assert out.crs == source.crs
        target = DEGREES if place == "lon,lat" else UTM
        east, north = pyproj.Transformer.from_crs(crs, target, always_xy=True).transform(*source.xy(5, 2))
        point = [read("other.tif")[5, 2], east % 360 if target == DEGREES else east, north]
    model = probsurf.load("m")
    right = model.posterior(pd.DataFrame([point], columns=model.feature_names_in_)).mean[0]
    assert read("map.tif")[5, 2] == pytest.approx(right, abs=1e-4)


def test_rasters_on_other_grids_are_resampled(run):
    write("heat.tif", lambda lon, lat: 10 * lon - lat, UTM, (2e5, 6e5, 6e5, 9.5e5), (30, 35))
    run(FIT.replace("lon,lat,rain", "lon,lat,rain,heat --raster heat=heat.tif"))
    run("predict m --raster rain=rain.tif --raster heat=heat.tif -o moved.tif")
    write("heat.tif", lambda lon, lat: 10 * lon - lat)
    run("predict m --raster rain=rain.tif --raster heat=heat.tif -o alike.tif")
    np.testing.assert_allclose(read("moved.tif"), read("alike.tif"), atol=1e-4)


@pytest.mark.parametrize(
    "crs", ["+proj=moll +datum=WGS84", "+proj=igh +datum=WGS84", "+proj=sinu +datum=WGS84"]
)
def test_cells_off_the_earth_have_no_data(run, crs):
    run(FIT)
    write("world.tif", 7.0, crs, (-2e7, -9e6, 2e7, 9e6), (201, 201))
    run("predict m --raster rain=world.tif -o map.tif")
    assert np.isnan(read("map.tif")[[5, 20], [5, 195]]).all()
    assert np.isfinite(read("map.tif")[100, 20:180]).all()


def test_points_that_are_all_outside_the_data_are_refused(run):
    run("fit sites.csv --inputs x,y,lat --successes ill --trials seen -o m")
    message = run("predict m --raster lat=rain.tif -o map.tif", fails=True)
    assert "'x' runs from 1.025 to 2.975 here" in message
    assert not Path("map.tif").exists()
    table = pd.read_csv("sites.csv")
    table.assign(lat=table.lat / 100).to_csv("fractions.csv")
    assert "'lat' runs from 0.06" in run("predict m fractions.csv", fails=True)
    assert "100% of the points" in run("predict m fractions.csv --extrapolate")
    table.assign(lat=table.lat + 100 * (table.index < 30)).to_csv("some.csv")
    assert "20% of the points are outside" in run("predict m some.csv")


def test_geojson_is_in_longitude_and_latitude_or_refused(run):
    table = pd.read_csv("sites.csv").assign(
        decimalLatitude=lambda t: t.lat, decimalLongitude=lambda t: t.lon, gap=np.nan
    )
    table.drop(columns=["lon", "lat"]).assign(a=10 * table.lon, b=10 * table.lat).to_parquet("own.parquet")
    fit = "fit own.parquet --successes ill --trials seen --model process -o m --inputs"
    for place in "decimalLatitude,decimalLongitude", f"x,y --crs {UTM}":
        run(f"{fit} {place}")
        run("predict m own.parquet -o out.geojson")
        features = json.loads(Path("out.geojson").read_text(), parse_constant=pytest.fail)["features"]
        np.testing.assert_allclose(
            [each["geometry"]["coordinates"] for each in features], table[["lon", "lat"]]
        )
    run(f"{fit} a,b --plane a,b")
    assert "--sphere" in run("predict m --grid 3 -o out.geojson", fails=True)


def test_a_table_on_a_grid_becomes_a_geotiff(run):
    run(f"fit sites.csv --inputs x,y --crs {UTM} --successes ill --trials seen -o m")
    x, y = np.mgrid[0:7, 0:5].reshape(2, -1)[:, 1:]
    cells = pd.DataFrame({"x": (3e5 + x * 1e4 / 3).round(1), "y": 7e5 + 2e4 * y})[x != 3].sample(
        frac=1, random_state=0
    )
    cells.to_csv("cells.csv")
    run("predict m cells.csv -o map.tif")
    with rasterio.open("map.tif") as raster:
        assert (raster.crs, raster.shape) == (UTM, (5, 7))
        found = [value[0] for value in raster.sample(cells.to_numpy())]
    np.testing.assert_allclose(found, probsurf.load("m").posterior(cells).mean, atol=1e-6)
    assert np.isnan(read("map.tif")).sum() == 6
    assert "regular grid" in run("predict m sites.csv -o map.tif", fails=True)


def test_unlocated_sites_are_named_and_do_not_stretch_the_map(run):
    table = pd.read_csv("sites.csv")
    table.loc[[0, 7], ["lon", "lat"]] = 0
    table.to_csv("sites.csv", index=False)
    assert "line 2; sites.csv, line 9" in run(
        "fit sites.csv --inputs lon,lat --successes ill --trials seen -o m"
    )
    run("predict m --grid 50 -o map.tif")
    with rasterio.open("map.tif") as raster:
        np.testing.assert_allclose(raster.bounds, [1, 6, 3, 8], atol=0.1)


def test_nothing_of_an_old_geotiff_is_left(run):
    run(FIT)
    for ending in "", ".ovr", ".aux.xml", ".msk":
        Path(f"map.tif{ending}").write_text("old")
    run("predict m --raster rain=rain.tif -o map.tif")
    assert [path.name for path in Path().glob("map.*")] == ["map.tif"]


@pytest.mark.skipif(sys.platform == "win32", reason="it limits a file's size")
def test_a_write_that_fails_at_its_last_bytes_keeps_the_old_file(run):
    run(FIT)
    run("predict m --raster rain=rain.tif -o map.tif")
    old = Path("map.tif").read_bytes()
    script = (
        f"import resource, probsurf; resource.setrlimit(resource.RLIMIT_FSIZE, ({len(old) - 20},) * 2); "
        "probsurf.io.predict_raster(probsurf.load('m'), {'rain': 'rain.tif'}, 'map.tif')"
    )
    assert (
        "Could not write"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
    assert Path("map.tif").read_bytes() == old


def test_the_report_has_the_regions_and_the_outcomes_name(run):
    run(FIT)
    where = "--raster rain=rain.tif --regions zones.gpkg --by name --exceed 0.3"
    run(f"report m {where} --outcome 'a <fever>' -o page.html")
    run(f"average m {where} -o out.csv")
    page, table = Path("page.html").read_text(encoding="utf-8"), pd.read_csv("out.csv")
    assert "<h1>Probability of “a &lt;fever&gt;”" in page
    assert f"<td>&lt;east&gt;</td><td>{table['mean'][0]:.0%}</td><td>{table.lower[0]:.0%} to" in page
    assert "://" not in page
    run("report m -o page.html")
    assert "at the sites only" in Path("page.html").read_text(encoding="utf-8")


def test_a_window_and_labels_that_do_not_collide(run):
    table = pd.read_csv("sites.csv")
    model = probsurf.BetaKernelProcess().fit(table[["x", "y"]], table.ill, trials=40)
    figure = plots.overview(model, t=0.5, window=[[3e5, 4e5], [7e5, 8.8e5]])
    figure.draw_without_rendering()
    np.testing.assert_allclose(figure.axes[0].get_xlim(), [3e5, 4e5], rtol=0.01)
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_benin_from_its_files_alone(run, monkeypatch, tmp_path):
    monkeypatch.chdir(real_path("benin"))
    rasters = "--raster evi=evi.tif --raster access=access.tif"
    run(
        f"fit child_stunting.csv --inputs x,y,evi,access --sphere x,y "
        f"--successes indicator --trials samplesize {rasters} -o {tmp_path}/m"
    )
    run(
        f"average {tmp_path}/m {rasters} --regions Benin_communes.gpkg --by commune "
        f"--weights under_5_population.tif -o {tmp_path}/out.csv"
    )
    table = pd.read_csv(tmp_path / "out.csv")
    assert len(table) == 77
    assert np.average(table["mean"], weights=table.weight) == pytest.approx(0.32, abs=0.02)


def test_a_layers_file_is_not_overwritten(run):
    run(FIT)
    before = Path("zones.gpkg").read_bytes()
    for command in "average", "report":
        assert "is an input" in run(
            f"{command} m --at rain=7 --regions zones.gpkg:zones -o zones.gpkg", fails=True
        )
    with pytest.raises(ValueError, match="is an input"):
        io.average_regions(probsurf.load("m"), "zones.gpkg", at={"rain": 7}).write("zones.gpkg")
    assert Path("zones.gpkg").read_bytes() == before
    assert "both a raster and a value" in run(
        "predict m --at rain=7 --raster rain=rain.tif -o o.tif", fails=True
    )


def test_the_part_of_a_region_off_the_rasters_is_missing(run):
    run(FIT)
    write("rain.tif", rain, box=(1, 6, 2.46, 8))
    assert "in '<east>'" in run("average m --raster rain=rain.tif --regions zones.gpkg --by name -o out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv").missing_share, [0.25, 0], atol=1e-3)
    run("report m --raster rain=rain.tif --regions zones.gpkg --by name -o page.html")
    assert "<td>25%</td></tr>" in Path("page.html").read_text(encoding="utf-8")


def test_area_is_on_the_ground_in_any_projection(run):
    x = np.random.default_rng(0).uniform([5, 55, 0], [25, 71, 1], (300, 3))
    model = probsurf.BetaKernelProcess(space={(0, 1): "sphere"}).fit(x, np.rint(x[:, 1] - 55), trials=16)
    region, means = gpd.GeoSeries([shapely.box(6, 56, 24, 70)], crs=DEGREES), []
    for crs, box in (DEGREES, (5, 55, 25, 71)), ("EPSG:3857", (5e5, 7.3e6, 2.8e6, 1.15e7)):
        write("flat.tif", 0.5, crs, box, (90, 90))
        means.append(io.average_regions(model, region, rasters={"x2": "flat.tif"}).mean[0])
    assert means[1] == pytest.approx(means[0], abs=2e-3)


def test_a_region_across_the_date_line(run):
    x = np.random.default_rng(0).uniform([179, 6], [181, 8], (200, 2))
    model = probsurf.BetaKernelProcess(space={(0, 1): "sphere"}).fit(
        x, np.rint(5 * (x[:, 0] - 179) ** 2), trials=20
    )
    whole = gpd.GeoSeries([shapely.box(179.2, 6.2, 180.8, 7.7)], crs=DEGREES)
    split = gpd.GeoSeries(
        [shapely.box(179.2, 6.2, 180, 7.7), shapely.box(-180, 6.2, -179.2, 7.7)], crs=DEGREES
    )
    write("people.tif", 1.0, box=(-180, 5, 180, 9), shape=(40, 3600))
    for region in split, whole.to_crs(3832):
        found = io.average_regions(model, region, weights="people.tif")
        assert found.weight[0] == pytest.approx(16 * 15, rel=1e-3)
        assert io.average_regions(model, region).mean == pytest.approx(found.mean, abs=2e-3)
        np.testing.assert_allclose(
            Atlas.of(model, None, found.outlines).ground.box[0], [179.2, 180.8], atol=0.05
        )
    found.write("out.geojson")
    assert shapely.area(gpd.read_file("out.geojson").geometry[0]) == pytest.approx(2.4, rel=1e-3)


def test_a_cut_off_raster_is_named(run):
    run(FIT)
    Path("rain.tif").write_bytes(Path("rain.tif").read_bytes()[:3000])
    assert "rain.tif is damaged" in run("predict m --raster rain=rain.tif -o map.tif", fails=True)


def test_an_average_does_not_depend_on_how_far_the_weights_reach(run, monkeypatch):
    run(FIT)
    write("rain.tif", np.resize([6, 8, 8, 6], 40))
    monkeypatch.setattr(regions, "_MOST_SUBDIVIDED", 5000)
    means = []
    for box, side in ((1, 6, 3, 8), 10), ((-7, -2, 13, 18), 100):
        write("people.tif", 1.0, box=box, shape=(side, side))
        found = io.average_regions(
            probsurf.load("m"), "zones.gpkg", rasters={"rain": "rain.tif"}, weights="people.tif"
        )
        means.append(found.mean[0])
    assert means[1] == pytest.approx(means[0], abs=1e-6)
