"""Saving and loading."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, survey, three_classes, with_header

import probsurf
from probsurf import BetaKernelProcess, ModelFileError, Periodic

QUERIES = np.random.default_rng(9).random((20, 2))


@pytest.fixture
def saved(tmp_path):
    BetaKernelProcess().fit(*survey(30)).save(tmp_path / "model")
    return tmp_path / "model"


def assert_round_trip(model, queries, path, **again):
    model.save(path)
    loaded = probsurf.load(path, **again)
    assert type(loaded) is type(model)
    assert loaded.summary() == model.summary()
    np.testing.assert_array_equal(loaded.predict(queries), model.predict(queries))
    np.testing.assert_array_equal(loaded.posterior(queries).interval(), model.posterior(queries).interval())
    return loaded


def test_two_classes(estimator, tmp_path):
    x, y, _ = survey(60, most=1)
    model = estimator(pos_label="négatif", bounds=np.array([[0, 1], [0, 2]])).fit(
        x, np.array(["négatif", "oui"])[y]
    )
    assert repr(assert_round_trip(model, QUERIES, tmp_path / "m.probsurf")) == repr(model)
    assert [path.name for path in tmp_path.iterdir()] == ["m.probsurf"]


def test_more_classes(multiclass, tmp_path):
    assert_round_trip(multiclass().fit(*three_classes(60)), QUERIES, tmp_path / "model")


def test_spaces_and_times(smoother, tmp_path):
    x, y, trials = survey(60, d=4)
    table = pd.DataFrame(x * [90, 60, 24, 1e7], columns=["lon", "lat", "hour", "day"])
    table = table.assign(day=pd.to_datetime(table.day, unit="s"), district=np.resize(["a", "b"], 60))
    space = {("lon", "lat"): "sphere", "hour": Periodic(24)}
    assert (
        assert_round_trip(smoother(space=space).fit(table, y, trials), table, tmp_path / "model").space
        == space
    )


def test_a_users_function_is_asked_for_and_checked(tmp_path):
    def cauchy(h):
        return 1 / (1 + h * h)

    path = tmp_path / "model"
    assert_round_trip(BetaKernelProcess(kernel=cauchy).fit(*survey(30)), QUERIES, path, kernel=cauchy)
    with pytest.raises(ValueError, match="your own kernel"):
        probsurf.load(path)
    with pytest.raises(ValueError, match="not the one"):
        probsurf.load(path, kernel=lambda h: 1 / (1 + h))


def test_settings_changed_since_the_fit_do_not_change_the_saved_model(tmp_path):
    model = BetaKernelProcess().fit(*survey(30)).set_params(kernel="wendland", threshold=0.2)
    model.save(tmp_path / "model")
    loaded = probsurf.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(QUERIES), model.predict_proba(QUERIES))
    assert loaded.threshold == 0.2


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    before = saved.read_bytes()

    def interrupted(file, **_):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        probsurf.load(saved).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_no_damage_goes_unnoticed(saved):
    whole, expected = saved.read_bytes(), probsurf.load(saved).predict_proba(QUERIES)
    noticed = 0
    for at in range(2, len(whole), 23):
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 0x15]) + whole[at + 1 :])
        try:
            np.testing.assert_array_equal(probsurf.load(saved).predict_proba(QUERIES), expected)
        except ModelFileError:
            noticed += 1
    assert noticed > len(whole) / 23 / 2
    saved.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ModelFileError, match="damaged"):
        probsurf.load(saved)


def test_foreign_files(tmp_path):
    np.savez(tmp_path / "arrays.npz", a=np.ones(3))
    (tmp_path / "pickle").write_bytes(pickle.dumps(BetaKernelProcess()))
    (tmp_path / "empty").touch()
    for path in tmp_path.iterdir():
        with pytest.raises(ModelFileError, match="not a probsurf model"):
            probsurf.load(path)


def test_a_newer_file(saved):
    saved.write_bytes(with_header(saved, '"version": 2', '"version": 99'))
    with pytest.raises(ModelFileError, match=r"version 99.*upgrade"):
        probsurf.load(saved)


@pytest.mark.parametrize(("name", "case"), json.loads((DATA / "models/expected.json").read_text()).items())
def test_files_of_every_released_version_open(name, case, tmp_path):
    queries = pd.DataFrame(case["queries"]) if isinstance(case["queries"], dict) else case["queries"]
    model = probsurf.load(DATA / "models" / name)
    if "settings" in case:
        assert " ".join(repr(model).split()) == case["settings"]
        assert [model.summary().facts[key] for key in ("locations", "counts")] == [
            case["locations"],
            case["counts"],
        ]
    posterior = model.posterior(queries)
    if not name.startswith("calibrated"):
        np.testing.assert_allclose([posterior.mean, posterior.std], [case["mean"], case["std"]], rtol=1e-5)
    else:  # it is fitted again to its rows or, from a cluster, to its own surface
        assert (np.abs(posterior.mean - case["mean"]) < np.array(case["std"])).all()
        assert 0.8 < np.median(posterior.std / case["std"]) < (1.2 if "dask" in name else 2)
    if "dask" in name:
        np.testing.assert_allclose(posterior.mean, case["mean"], atol=0.006)
    assert repr(assert_round_trip(model, queries, tmp_path / "again")) == repr(model)


def test_the_migration_names_each_field_of_format_1():
    model = probsurf.load(DATA / "models/partition-v1.npz")
    assert (model.basis_, model.degree_, model.alpha_, model.sampler_) == ("step", 2, 0.5, "collapsed")
    assert (model.rhat_, model.ess_) == pytest.approx((1.080038, 40.30668))
    assert model.evidence_["step", 2, 0.25] == pytest.approx(-245.7548)
    assert probsurf.load(DATA / "models/gridded-v1.npz").error_bound_ == pytest.approx(6.060116e-7)
    training = probsurf.load(DATA / "models/beta-v1.npz").training_
    assert (training.counted, training.backend, training.outcome) == (True, "pandas", None)
