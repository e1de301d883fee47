"""People at one place merge; for the calibrated model, rows of several trials do not."""

from collections import defaultdict

import numpy as np
import pytest
from helpers import DATA, survey
from hypothesis import given
from hypothesis import strategies as st

import probsurf
from probsurf import BetaKernelProcess, CalibratedKernelProcess
from probsurf.data.samples import lottery, sample
from probsurf.diagnostics import check_model
from probsurf.io.report.findings import lead
from probsurf.plots import curve


def rows_of(*data):
    return CalibratedKernelProcess().with_data(*data).training_.rows


def listed(rows):
    """Each row's inputs, counts, and whether it is a replicate."""
    replicate = np.zeros(len(rows)) if rows.replicate is None else rows.replicate
    return np.column_stack([rows.x, rows.counts, replicate]).tolist()


def dishes(n=80, seed=0):
    """People and replicates at eleven doses."""
    x, y, trials = survey(n, d=1, seed=seed, most=4)
    return x.round(1), y, trials


@given(seed=st.integers(0, 10_000), n=st.integers(5, 200), far=st.booleans())
def test_the_door_against_a_plain_loop(seed, n, far):
    rng, (x, y, trials) = np.random.default_rng(seed), survey(n, seed=seed, most=3)
    x, weights = np.round(3 * x), np.resize([1, 0, 0.25, 3], n)
    x[0] += 1e9 * far
    expected, people = [], defaultdict(lambda: np.zeros(2))
    for place, successes, m, weight in zip(x, y, trials, weights, strict=True):
        counts = weight * np.array([m - successes, successes])
        if weight and m > 1:
            expected.append([*place, *counts, 1])
        elif weight:
            people[*place] += counts
    expected += [[*place, *counts, 0] for place, counts in people.items()]
    rows, order = rows_of(x, y, trials, weights), rng.permutation(n)
    assert sorted(listed(rows)) == sorted(expected)
    assert listed(rows) == listed(rows_of(x[order], y[order], trials[order], weights[order]))
    merged = BetaKernelProcess().with_data(x, y, trials, weights).training_
    assert listed(rows.pooled()) == listed(merged.rows)
    assert rows.n_places == len(merged.rows)
    np.testing.assert_array_equal(rows.pooled().points, merged.rows.points)


def test_labels_merge_whatever_their_weight():
    assert listed(rows_of([[0], [0], [1]], [0, 1, 1], None, [5, 7, 2])) == [[0, 5, 7, 0], [1, 0, 2, 0]]


def test_partial_fit_tells_a_cluster_from_a_replicate_after_a_save(tmp_path):
    model = CalibratedKernelProcess().fit([[0], [0], [1]], [0, 1, 1], trials=[1, 1, 2])
    model.save(tmp_path / "model")
    for each in model, probsurf.load(tmp_path / "model"):
        each.partial_fit([[0], [1]], [1, 1]).partial_fit([[0], [1]], [2, 0], trials=[5, 1])
        assert listed(each.training_.rows) == [[0, 1, 2, 0], [0, 3, 2, 1], [1, 1, 1, 0], [1, 1, 1, 1]]


def test_the_rows_of_format_1_are_clusters_of_people():
    model = probsurf.load(DATA / "models/calibrated-v1.npz")
    before = model.training_.rows
    assert len(model.partial_fit(before.x[:1], [1]).training_.rows) == len(before)
    assert len(model.partial_fit(before.x[:1], [1], trials=2).training_.rows) == len(before) + 1


def test_cross_validation_keeps_replicates_apart_and_places_whole(monkeypatch):
    model, fit, seen = CalibratedKernelProcess().fit(*dishes()), CalibratedKernelProcess._fit, []
    monkeypatch.setattr(
        CalibratedKernelProcess, "_fit", lambda self: (seen.append(self.training_.rows), fit(self))
    )
    check_model(model, n_splits=2)
    assert sorted(listed(seen[0]) + listed(seen[1])) == sorted(listed(model.training_.rows))
    assert seen[0].n_places + seen[1].n_places == 11


def test_readers_see_places():
    data = dishes()
    model = CalibratedKernelProcess().fit(*data)
    assert len(model.training_.data) > model.summary().facts["locations"] == 11
    assert "at 11 points" in lead(model)
    ours, merged = (curve(each)["data"][0] for each in (model, BetaKernelProcess().fit(*data)))
    np.testing.assert_array_equal(ours.get_offsets(), merged.get_offsets())
    np.testing.assert_array_equal(ours.get_sizes(), merged.get_sizes())


def test_a_report_on_many_replicates_at_too_few_places_to_cross_validate(tmp_path):
    x, y, trials = dishes()
    probsurf.io.write_report(
        CalibratedKernelProcess().fit(np.round(2 * x), y, trials), tmp_path / "page.html"
    )
    assert "not cross-validated" in (tmp_path / "page.html").read_text("utf-8")


def test_replicates_are_sampled_independently():
    n_places, each, chance = 2000, 40, 0.25
    rows = rows_of(np.repeat(np.arange(n_places), each)[:, None], np.ones(n_places * each), 2)
    picked = np.bincount(sample(rows, chance * len(rows)).locations.x[:, 0].astype(int), minlength=n_places)
    variance = each * chance * (1 - chance)
    assert picked.mean() == pytest.approx(each * chance, abs=4 * np.sqrt(variance / n_places))
    assert picked.var() == pytest.approx(variance, rel=4 * np.sqrt(2 / n_places))


def test_a_row_alone_at_its_place_keeps_its_draw():
    x, y, trials = survey(2000)
    x[:500] = x[0]
    rows = rows_of(x, y, trials)
    picked = sample(rows, 400)
    alone = np.flatnonzero(rows.x[:, 0] != x[0, 0])
    np.testing.assert_array_equal(
        np.isin(alone, picked.index), lottery(rows.points[alone]) < picked.chance[0]
    )
