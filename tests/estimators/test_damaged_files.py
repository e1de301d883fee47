"""A model file whose fields no fit could have given is refused, by the field's name."""

import json
import re
from dataclasses import dataclass, fields, is_dataclass, replace

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, survey, with_header

import probsurf
from probsurf import BetaKernelProcess, ModelFileError, Periodic
from probsurf.data.checks import positive
from probsurf.data.space import Part
from probsurf.estimators import modelfile
from probsurf.sums.kernels import Kernel

DAMAGE = {
    "a row dropped": lambda array: array[1:],
    "an axis added": lambda array: array[..., None],
    "text": lambda array: array.astype(str),
    "NaN": lambda array: with_first(array, np.nan),
    "infinity": lambda array: with_first(array, np.inf),
}
EVERY_DAMAGE = pytest.mark.parametrize("damage", DAMAGE)


def with_first(array, value):
    array = array.astype(float)
    array.flat[0] = value
    return array


def cauchy(h):
    return 1 / (1 + h * h)


def fitted(kind):
    x, y, trials = survey(40)
    if kind == "gridded":
        return probsurf.load(DATA / "models/gridded-v1.npz")
    if kind == "own kernel":
        return BetaKernelProcess(kernel=cauchy).fit(x, y, trials)
    if kind == "PartitionOfUnityClassifier":
        return probsurf.PartitionOfUnityClassifier(degree=2, n_draws=20, bounds=np.eye(2)[[1, 1]]).fit(
            x, y, trials
        )
    table = pd.DataFrame(x, columns=["age", "hour"]).assign(site=np.resize(["a", "b"], 40))
    return getattr(probsurf, kind)(space={"hour": Periodic(1)}).fit(table, y, trials)


@pytest.fixture(scope="module", params=[*probsurf.ESTIMATORS, "gridded", "own kernel"])
def sound(request, tmp_path_factory):
    """A file of each kind, and what `load` needs with it."""
    fitted(request.param).save(path := tmp_path_factory.mktemp("sound") / "model")
    again = {"kernel": cauchy} if request.param == "own kernel" else {}
    probsurf.load(path, **again)
    return path, again


def children(value):
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def arrays_in(value, keys=()):
    """The keys that lead to each array that is not empty."""
    if isinstance(value, np.ndarray) and value.size:
        yield keys
    for key, child in children(value).items():
        yield from arrays_in(child, (*keys, key))


def changed(value, keys, change):
    if not keys:
        return change(value)
    new = children(value) | {keys[0]: changed(children(value)[keys[0]], keys[1:], change)}
    if is_dataclass(value):
        return replace(value, **new)
    return new if isinstance(value, dict) else type(value)(new.values())


@EVERY_DAMAGE
def test_every_array_in_the_archive(sound, damage, tmp_path):
    with np.load(sound[0]) as archive:
        arrays = dict(archive)
    for name in (name for name, array in arrays.items() if array.size and name != "header"):
        np.savez(tmp_path / "model.npz", **arrays | {name: DAMAGE[damage](arrays[name])})
        with pytest.raises(ModelFileError, match=r"damaged: (settings|classes|training|state|probe)\b"):
            probsurf.load(tmp_path / "model.npz", **sound[1])


@EVERY_DAMAGE
def test_every_array_under_a_header_that_agrees(sound, damage, tmp_path):
    content = modelfile.read(sound[0])
    content["settings"] |= sound[1]
    for keys in arrays_in(content):
        name = [key for key in keys if isinstance(key, str)][-1]
        is_sound = (name, damage) in [("subset", "a row dropped"), ("classes", "text"), ("bounds", "text")]
        is_sound |= "neighbourhoods" in keys and (name, damage) == ("points", "a row dropped")
        if is_sound or "format_1" in keys:
            continue
        modelfile.write(tmp_path / "model", changed(content, keys, DAMAGE[damage]))
        with pytest.raises(ModelFileError, match=rf"damaged: .*\b{name}\b"):
            probsurf.load(tmp_path / "model", **sound[1])


@pytest.mark.parametrize("name", json.loads((DATA / "models/expected.json").read_text()))
def test_a_nan_in_any_array_of_format_1(name, tmp_path):
    with np.load(DATA / "models" / name) as archive:
        arrays = dict(archive)
    for key in (key for key, array in arrays.items() if array.size and array.dtype.kind == "f"):
        np.savez(tmp_path / name, **arrays | {key: with_first(arrays[key], np.nan)})
        with pytest.raises(ModelFileError, match="NaN"):
            probsurf.load(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "field", "change", "message"),
    [
        ("beta", "training.counts", lambda counts: with_first(counts, -1), "has -1, but must be at least 0"),
        ("beta", "training.counts", lambda counts: 0 * counts, "no trials"),
        ("beta", "training.x", lambda x: x * [1, 1, 2], "'site', has 2, but must be at most 1"),
        ("beta", "training.x", lambda x: x * [1, 1, -1], "'site', has -1"),
        ("beta", "training.x", lambda x: x * [1, 1, 0.5], "whole numbers"),
        ("beta", "training.space.units", lambda units: 0 * units, "units has 0, but must be positive"),
        ("beta", "training.space.box", lambda box: box[:, ::-1], "box has a high below"),
        ("beta", "training.space.parts", lambda parts: parts[::-1], "end in the categories"),
        ("beta", "training.space.parts", lambda parts: parts[1:], "each of 3 columns"),
        ("beta", "training.space.parts", lambda parts: (Part("line", (0, 1)), parts[1]), "cannot hold"),
        ("beta", "training.inputs.times", lambda _: (3,), "inputs has 3"),
        ("beta", "state.empirical.strength", lambda _: np.nan, "strength has NaN"),
        ("beta", "state", lambda _: {}, "'lengthscale' is missing"),
        ("twin", "state.subset", lambda x: x + 1, "subset must hold"),
        ("gridded", "state.grids", lambda _: {}, "grids must be"),
        ("gridded", "state.grids.count_sums.lattice.values", lambda values: values[:, :3], "8 nodes"),
        ("gridded", "state.grids.count_sums.stray_points", lambda _: np.ones((2, 1)), "stray_points"),
        ("gridded", "training.whole.n_rows", lambda _: -1, "n_rows has -1"),
        ("partition", "state.chosen.degree", lambda _: 3, "draws has shape"),
        ("partition", "state.chosen.basis", lambda _: "wavelet", "basis must be"),
        ("partition", "state.run.draws", lambda draws: draws[:, :0], "draws is empty"),
    ],
)
def test_values_out_of_range(name, field, change, message, tmp_path):
    content = modelfile.read(DATA / f"models/{name}-v1.npz")
    modelfile.write(tmp_path / "model", changed(content, field.split("."), change))
    with pytest.raises(ModelFileError, match=message):
        probsurf.load(tmp_path / "model")


@dataclass(frozen=True)
class Nested:
    size: float
    parts: tuple[Part, ...] = ()

    def __post_init__(self):
        positive(self.size, "size")


@pytest.fixture
def nested(monkeypatch, tmp_path):
    monkeypatch.setitem(modelfile.DATACLASSES, "Nested", Nested)
    modelfile.write(tmp_path / "file", {"outer": Nested(2.5, (Part("line", (0,)),))})
    return tmp_path / "file"


def test_listed_dataclasses_come_back_by_name(nested):
    nested.write_bytes(with_header(nested, '"size": 2.5, ', ""))
    nested.write_bytes(with_header(nested, "}}]}", '}}]}, "size": 2.5'))
    assert modelfile.read(nested) == {"outer": Nested(2.5, (Part("line", (0,)),))}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"Part"', '"Path"', "outer.parts[0] is a Path"),
        (', "period": 0.0', "", "outer.parts[0].period is missing"),
        ('"size"', '"colour": 1, "size"', "outer.colour is not a field of Nested"),
        ("2.5", "-2.5", "in outer, size must be a positive number"),
    ],
)
def test_a_dataclass_that_cannot_be_rebuilt(nested, old, new, message):
    nested.write_bytes(with_header(nested, old, new))
    with pytest.raises(ModelFileError, match=re.escape(message)):
        modelfile.read(nested)


def test_an_unlisted_dataclass_is_not_taken_for_a_users_function(monkeypatch, tmp_path):
    monkeypatch.delitem(modelfile.DATACLASSES, "Kernel", raising=False)
    with pytest.raises(TypeError, match="DATACLASSES"):
        modelfile.write(tmp_path / "file", {"kernel": Kernel(0)})
