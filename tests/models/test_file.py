import json
import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from huge_files import WRITERS
from naive_experts import random_mixture

import napari_intrinsic as ni
from napari_intrinsic.models import resolve
from napari_intrinsic.models.file import FORMAT, VERSION


@pytest.fixture
def model():
    return ni.Model(
        task="surface",
        features="table.unchanged",
        stages=(random_mixture(np.random.default_rng(0), alphas=2),),
        constraints=("dx", [[-1], [1]]),
        values=(0, 2),
        weights=(3, 4),
        info={"lab": "Zelle ä <b>1</b>"},
    )


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, settings=(), **arrays):
    with np.load(path) as stored:
        metadata = json.dumps(json.loads(stored["metadata"].item()) | dict(settings))
        arrays = {**stored, "metadata": metadata, **arrays}
    np.savez(path, **arrays)


def test_a_saved_model_comes_back_whole(model, path):
    loaded = ni.load_model(str(path))
    assert (loaded.digest, loaded.info) == (model.digest, model.info)
    observed, valid = np.random.default_rng(1).random((3, 9, 9), "f4"), np.ones((9, 9), bool)
    np.testing.assert_array_equal(loaded.predict(observed, valid), model.predict(observed, valid))


def test_a_file_of_format_version_1_still_opens():
    model = ni.load_model(Path(__file__).with_name("version-1.npz"))
    values, weights = model.predict(
        np.arange(48, dtype="f4").reshape(3, 4, 4) / 48, np.ones((4, 4))
    )
    np.testing.assert_allclose([values.sum(), weights.sum()], model.info["sums"], rtol=1e-4)


def test_a_trait_is_stored_and_is_the_usual_one_in_older_files(tmp_path):
    usual = resolve("surface")
    assert (usual.drifts, usual.unshuffled, resolve("noise").unshuffled) == (True, False, True)
    replace(usual, drifts=False).save(tmp_path / "a.npz")
    steady = ni.load_model(tmp_path / "a.npz")
    assert (steady.drifts, steady.tiled, steady.digest == usual.digest) == (False, True, False)
    with pytest.raises(ValueError, match="does not suit"):
        replace(usual, unshuffled=True)


def test_the_digest_follows_the_arrays_and_not_the_notes(model):
    stage = model.stages[0]
    assert replace(model, info={}).digest == model.digest
    assert replace(model, stages=(replace(stage, gate=2 * stage.gate),)).digest != model.digest


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"version": 2}, "version 2"),
        ({"format": "other"}, "not a napari-intrinsic model"),
        ({"features": "os.system"}, "no features called"),
        ({"values": [0, 10**9]}, "exceeds 256 channels"),
        ({"values": [0, -1]}, "negative"),
        ({"constraints": ["dx", "curl"]}, "curl"),
    ],
)
def test_a_file_with_wrong_settings_names_the_cause(path, settings, cause):
    rewrite(path, settings)
    with pytest.raises(ValueError, match=cause):
        ni.load_model(path)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickles_are_never_run(path, tmp_path):
    rewrite(path, **{"0/gate": np.array([Touch(tmp_path / "ran")])})
    (tmp_path / "plain.npz").write_bytes(pickle.dumps(Touch(tmp_path / "ran")))
    for file in (path, tmp_path / "plain.npz"):
        with pytest.raises(ValueError, match="pickle"):
            ni.load_model(file)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("header.npz", "huge shape"), ("zeros.npz", "unpack to"), ("stencil.npz", "1024 taps")],
)
def test_a_tiny_file_that_declares_a_huge_model_is_refused(tmp_path, name, cause):
    WRITERS[name](tmp_path / name)
    with pytest.raises(ValueError, match=cause):
        ni.load_model(tmp_path / name)


def test_damage_gives_an_error_or_the_same_model(model, path):
    rng, whole = np.random.default_rng(0), path.read_bytes()
    refused = 0
    for trial in range(300):
        data = np.frombuffer(whole, np.uint8).copy()
        data[rng.integers(len(data), size=2)] = rng.integers(256, size=2)
        path.write_bytes(data[: rng.integers(len(data)) if trial % 5 == 0 else None])
        try:
            assert ni.load_model(path).digest == model.digest
        except ValueError as error:
            refused += str(path) in str(error)
    assert refused > 250


ODD_VALUES = [None, True, -1, 0, 1, 3, 2**63, 1e308, "", "dx", "noise", "cells.grey", "albedo"]
ODD_VALUES += [[], [0], [1, 1], [[]], [[[1]]], ["dx"], ["steered", [[0, 1]]], {}, [{}]]


def odd_array(rng, array):
    changed = array.copy()
    if changed.size:
        integers = [-(2**63), -1, 0, 1, 40, 255, 2**40]
        changed.flat[rng.integers(changed.size)] = rng.choice(
            integers if array.dtype.kind == "i" else [np.nan, 0, 1e4, -3e38]
        )
    forms = [changed, changed, changed, array[:-1], array[:0], array.T, array.ravel(), array[None]]
    forms += [array.astype(kind) for kind in (">f8", "u1", "c8", "S3")]
    return forms[rng.integers(len(forms))]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["surface", "noise", "illumination", "retinex"])
def test_a_sound_archive_of_odd_contents_is_refused_or_gives_finite_layers(name, tmp_path):
    rng, outcomes = np.random.default_rng(0), set()
    image, path = rng.uniform(1, 9, (20, 33)), tmp_path / "odd.npz"
    model = replace(resolve(name), stages=resolve(name).stages[:2])
    for _ in range(int(os.environ.get("NAPARI_INTRINSIC_TRIALS", 20)) * 5):
        settings, arrays = model.parts()
        holder = [settings, settings["stages"][0], arrays][kind := rng.integers(3)]
        key = rng.choice(list(holder))
        odd = ODD_VALUES[rng.integers(len(ODD_VALUES))]
        holder[key] = odd_array(rng, holder[key]) if kind == 2 else odd
        metadata = json.dumps({"format": FORMAT, "version": VERSION, **settings})
        np.savez(path, metadata=metadata, **arrays)
        try:
            if ni.load_model(path).task == "noise":
                result = ni.denoise(image, sigma=1, model=path)
            else:
                result = ni.decompose(image, noise="off", model=path).albedo
        except ValueError as error:
            outcomes.add("refused" if "model" in str(error) else str(error))
        else:
            assert (result.shape, np.isfinite(result).all()) == (image.shape, True), key
            outcomes.add("ran")
    assert outcomes == {"refused", "ran"}


def test_models_are_found_by_name_or_path_and_checked_for_their_task(model, path):
    assert resolve(path, "surface").digest == model.digest
    assert resolve("noise") is resolve("noise")
    with pytest.raises(ValueError, match="needs a noise model, but got one for surface"):
        resolve(model, "noise")
    with pytest.raises(ValueError, match="'surfase' is neither a file nor one of surface"):
        resolve("surfase")
