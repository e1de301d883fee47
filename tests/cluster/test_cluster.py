"""Fits on a real cluster of worker processes, on loopback, against fits on one machine."""

import datetime
import multiprocessing
import os
import signal
from decimal import Decimal
from functools import partial
from multiprocessing import forkserver

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import survey, three_classes

import probsurf
from probsurf import BetaKernelProcess, CalibratedKernelProcess, DirichletKernelProcess
from probsurf.cli import main
from probsurf.cluster.data import ClusterData
from probsurf.data.samples import sample
from probsurf.plots.common import shown_data

QUERIES = np.random.default_rng(9).uniform(-0.3, 1.3, (400, 2))


@pytest.fixture(scope="module")
def client():
    """Two workers. Like those that tests start later, they fork from one process that has done the imports."""
    multiprocessing.set_forkserver_preload(
        [
            "distributed",
            "probsurf.cluster.ingest",
            "probsurf.estimators.published",
            "probsurf.estimators.calibrated",
        ]
    )
    forkserver.ensure_running()
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def lazily(arrays, chunks):
    return [da.from_array(array, chunks=(chunks, *[1] * (array.ndim - 1))) for array in arrays]


def assert_close(model, expected, queries=QUERIES, bound=2e-5):
    ours, theirs = model.posterior(queries), expected.posterior(queries)
    np.testing.assert_allclose(ours.mean, theirs.mean, atol=bound, rtol=0)
    np.testing.assert_allclose(ours.alpha + ours.beta, theirs.alpha + theirs.beta, rtol=100 * bound)


def test_a_tuned_fit_ignores_the_partitions_and_outlives_the_cluster(client, tmp_path):
    x, y, trials = survey(90_000)
    x[-20_000:], x[5] = x[:20_000], [1e4, 0.5]  # repeats in other partitions, and a far outlier
    local = BetaKernelProcess().fit(x, y, trials)
    for chunks in 45_000, 13_000:
        model = BetaKernelProcess().fit(*lazily([x, y, trials], chunks))
        np.testing.assert_allclose(model.lengthscale_, local.lengthscale_, rtol=1e-4)
        assert model.summary().facts["locations"] == local.summary().facts["locations"]
    model.save(tmp_path / "model")
    loaded = probsurf.load(tmp_path / "model")
    assert loaded.error_bound_ <= 1e-5
    assert loaded.summary() == model.summary()
    assert_close(loaded, local, np.vstack([QUERIES, x[5]]))
    assert loaded.sample_surfaces(QUERIES, 3).shape == (3, 400)
    with pytest.raises(ValueError, match="cluster"):
        loaded.partial_fit(x[:1], y[:1], trials[:1])


@pytest.mark.parametrize(
    "settings", [{"kernel": "matern32", "lengthscale": 0.03}, {"prior": "adaptive", "lengthscale": 0.5}]
)
def test_a_saved_grid_keeps_its_stated_bound(client, tmp_path, settings):
    x, counts = three_classes(3000, most=1000)
    DirichletKernelProcess(**settings).fit(*lazily([x, counts], 700)).save(tmp_path / "model")
    loaded = probsurf.load(tmp_path / "model")
    assert loaded.error_bound_ < 1e-3
    assert_close(
        loaded,
        DirichletKernelProcess(algorithm="exact", **settings).fit(x, counts),
        bound=loaded.error_bound_,
    )


def labelled_frame(n):
    x, y, _ = survey(n, d=4, most=1)
    return pd.DataFrame(x, columns=list("abcd")).assign(
        site=np.resize(["u", "v", "w"], n), label=np.where(y, "yes", "no")
    )


def test_many_inputs_are_summed_on_the_workers(client, tmp_path):
    table = labelled_frame(1500)
    frame, inputs = dd.from_pandas(table, npartitions=3), [*"abcd", "site"]
    model, local = (
        BetaKernelProcess(isotropic=True).fit(each[inputs], each.label) for each in (frame, table)
    )
    assert model.classes_.tolist() == ["no", "yes"]
    assert_close(model, local, table[inputs][:50])
    lazy = model.posterior(
        frame[inputs].map_partitions(lambda part: part[part.index < 700])
    )  # the last partition is empty
    assert lazy.mean.npartitions == 3
    np.testing.assert_allclose(lazy.mean.compute(), local.posterior(table[inputs][:700]).mean, atol=2e-5)
    with pytest.raises(ValueError, match="same order"):
        local.predict(frame[inputs[::-1]])
    with pytest.raises(ValueError, match="cannot be saved"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize("d", [2, 4])
def test_the_calibrated_model(client, tmp_path, d):
    data = survey(5000, d)
    CalibratedKernelProcess().fit(*lazily(data, 2000)).save(tmp_path / "model")
    ours, theirs = (
        model.posterior(data[0][:300])
        for model in (probsurf.load(tmp_path / "model"), CalibratedKernelProcess().fit(*data))
    )
    np.testing.assert_allclose(ours.mean, theirs.mean, atol=1e-5)
    np.testing.assert_allclose(ours.std, theirs.std, rtol=1e-3)


def test_replicates_ignore_the_partitions(client):
    def listed(rows):
        return sorted(np.column_stack([rows.x, rows.counts, rows.replicate]).tolist())

    x, y, trials = survey(6000, most=4)
    y[:500], trials[:500] = y[:500] > 0, 1  # a partition with people alone
    data = x.round(1), y, trials, np.resize([1, 0.5, 0, 2], 6000)
    local = CalibratedKernelProcess().with_data(*data).training_.data
    for chunks in 500, 3500:
        remote = CalibratedKernelProcess().with_data(*lazily(data, chunks)).training_.data
        assert (len(remote), remote.n_places, remote.in_memory) == (len(local), 121, False)
        for size in 10_000, 300:
            assert listed(sample(remote, size).locations) == listed(sample(local, size).locations)


def test_a_saved_fit_to_replicates_counts_and_pools_places(client, tmp_path):
    x, y, trials = survey(600, d=1)
    CalibratedKernelProcess().fit(*lazily([x.round(1), y, trials], 250)).save(tmp_path / "model")
    model = probsurf.load(tmp_path / "model")
    assert len(model.training_.data) > 500
    assert model.summary().facts["locations"] == len(shown := shown_data(model)) == 11
    assert shown.trials.sum() == trials.sum()


def test_a_lazy_posterior_is_the_eager_one(client):
    model = DirichletKernelProcess().fit(*three_classes())
    lazy, eager = model.posterior(da.from_array(QUERIES, chunks=(150, 1))), model.posterior(QUERIES)
    assert lazy.std.chunks == ((150, 150, 100), (3,))
    np.testing.assert_allclose(da.stack(lazy.interval(0.8)).compute(), eager.interval(0.8), rtol=1e-8)
    pd.testing.assert_frame_equal(
        lazy.to_frame(exceed=[0.3]).compute().reset_index(drop=True), eager.to_frame(exceed=[0.3])
    )


def test_a_worker_killed_part_way(client, monkeypatch):
    data, passes, reduce = survey(30_000), [], ClusterData.reduce

    def reduce_after_a_death(self, *arguments):
        passes.append(set(client.nthreads()))
        if len(passes) == 2:
            holder = next(worker for worker, keys in client.has_what().items() if keys)
            os.kill(client.run(os.getpid, workers=[holder])[holder], signal.SIGKILL)
        return reduce(self, *arguments)

    monkeypatch.setattr(ClusterData, "reduce", reduce_after_a_death)
    assert_close(BetaKernelProcess().fit(*lazily(data, 5000)), BetaKernelProcess().fit(*data))
    assert passes[0] != passes[-1]
    client.wait_for_workers(2)


def test_bad_rows_and_unsuited_models_are_named(client):
    x, y, trials = survey(100)
    y[70] = 99
    with pytest.raises(ValueError, match="Partition 1 of y has 99 in row 20"):
        BetaKernelProcess().fit(*lazily([x, y, trials], 50))
    for kind in probsurf.TwinBetaKernelProcess, probsurf.PartitionOfUnityClassifier:
        with pytest.raises(ValueError, match="in memory"):
            kind().fit(*lazily([x, y, trials], 50))


def test_the_command_line(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = labelled_frame(900)
    dd.from_pandas(table, npartitions=3).to_parquet("data", write_index=False)
    address = client.scheduler.address
    fit = "fit data/*.parquet --inputs A,b --label label --model process --lengthscale 0.3"
    assert main(f"{fit} --scheduler {address} -o m".split()) == 0
    assert main(f"predict m data/*.parquet --scheduler {address} -o parts".split()) == 0
    assert main(["predict", "m", "data/*.parquet", "--scheduler", "local", "-o", "out.csv"]) == 0
    X = table[["a", "b"]]
    expected = BetaKernelProcess(lengthscale=0.3).fit(X, table.label).posterior(X).mean
    for out in pd.read_parquet("parts"), pd.read_csv("out.csv"):
        assert out.site.tolist() == table.site.tolist()
        np.testing.assert_allclose(out["mean"], expected, atol=2e-5)


def dated_frame(n):
    x, y, trials = survey(n)
    days = [datetime.date(2026, 1, 1) + datetime.timedelta(int(300 * u)) for u in x[:, 0]]
    return pd.DataFrame({"day": days, "dose": [Decimal(f"{u:.2f}") for u in x[:, 1]], "y": y, "n": trials})


@pytest.mark.parametrize("origin", ["pandas", "parquet"])
def test_dates_and_decimals_are_as_without_dask(client, tmp_path, origin):
    (table := dated_frame(400)).to_parquet(tmp_path / "t.parquet")
    lazy = (
        dd.from_pandas(table, npartitions=2)
        if origin == "pandas"
        else dd.read_parquet(tmp_path / "t.parquet")
    )
    ours, theirs = (
        BetaKernelProcess(lengthscale=[5e6, 0.3]).fit(each[["day", "dose"]], each.y, each.n)
        for each in (lazy, table)
    )
    assert ours.training_.inputs == theirs.training_.inputs
    expected = theirs.posterior(table[["day", "dose"]]).mean
    np.testing.assert_allclose(ours.posterior(lazy[["day", "dose"]]).mean.compute(), expected, atol=2e-5)


def test_the_scheduler_reads_and_writes_as_the_plain_commands_do(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("probsurf.io.tables.parquet._ROWS_IN_A_PIECE", 60)
    table = dated_frame(300).assign(id=pd.array([None, *range(2**60 + 1, 2**60 + 300)]), size=10.5)
    table = table.assign(zone=np.resize(["north", "south"], 300)).set_axis(
        pd.Index(range(7, 307), name="site")
    )
    table.loc[20, "dose"], table.loc[:156, "size"], table.loc[:66, "zone"] = None, 10, "North"
    (tmp_path / "data").mkdir()
    table[:150].astype({"size": int}).to_parquet("data/0.parquet", row_group_size=40, index=True)
    table.iloc[150:, ::-1].to_parquet("data/1.parquet", index=True)
    table.to_parquet("whole.parquet", index=True)
    fit, scheduler = (
        "--inputs day,dose,zone --successes y --trials n",
        f"--scheduler {client.scheduler.address}",
    )
    for command in (
        f"fit whole.parquet {fit} -o plain",
        f"fit data {fit} {scheduler} -o m",
        "predict m whole.parquet -o plain.parquet",
        f"predict m data {scheduler} -o one.parquet",
        f"predict m data {scheduler} -o parts",
    ):
        assert main([*command.split(), "--drop-missing"]) == 0
    assert probsurf.load("m").training_.inputs == probsurf.load("plain").training_.inputs
    read = partial(pd.read_parquet, dtype_backend="pyarrow")
    expected, parts = (
        read("plain.parquet"),
        pd.concat(map(read, sorted(tmp_path.glob("parts/*"))), ignore_index=True),
    )
    assert (expected.id.iloc[-1], expected.site.iloc[-1], expected["size"].iloc[-1]) == (
        2**60 + 299,
        306,
        10.5,
    )
    pd.testing.assert_frame_equal(read("one.parquet"), expected)
    pd.testing.assert_frame_equal(parts, expected, check_like=True, check_dtype=False)
    assert main(f"predict m data {scheduler}".split()) == 1
    table.astype({"id": float}).to_parquet("data/2.parquet", index=True)
    assert main(f"predict m data {scheduler} --drop-missing -o rounded.csv".split()) == 1


@pytest.mark.parametrize("origin", ["pandas", "parquet"])
def test_text_that_looks_like_decimals_or_dates_stays_text(client, tmp_path, origin):
    codes = {"version": ["1.5", "2.25", "3.0"], "batch": ["2026-01-05", "2026-02-01"]}
    table = pd.DataFrame({name: np.resize(each, 30) for name, each in codes.items()})
    table.to_parquet(tmp_path / "t.parquet")
    lazy = dd.from_pandas(table, 2) if origin == "pandas" else dd.read_parquet(tmp_path / "t.parquet")
    inputs = BetaKernelProcess().with_data(lazy, np.arange(30) % 2).training_.inputs
    assert inputs.categories == dict(enumerate(map(tuple, codes.values())))


@pytest.mark.parametrize(
    ("usual", "other", "message"),
    [
        (["14/03/2026", "03/04/2026"], ["03/14/2026", "03/04/2026"], "day-first dates in 0.parquet"),
        (["0,5", "1,250"], ["0.5", "1.250"], "decimal commas in 0.parquet"),
    ],
)
def test_files_must_agree_on_dates_and_decimal_marks(
    client, tmp_path, monkeypatch, capfd, usual, other, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    scheduler = f"--scheduler {client.scheduler.address}"
    fit = f"fit data --inputs x --label y --model process --lengthscale 1e6 {scheduler} -o m"
    for k in 0, 1:
        pd.DataFrame({"x": usual, "y": [0, 1]}).to_parquet(f"data/{k}.parquet")
    assert main(fit.split()) == 0
    pd.DataFrame({"x": other, "y": [0, 1]}).to_parquet("data/1.parquet")
    for command in fit, f"predict m data {scheduler} -o out.csv", f"predict m data {scheduler} -o parts":
        assert main(command.split()) == 1
        assert message in capfd.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "m"]
