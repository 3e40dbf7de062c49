import io
import json
import pickle
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from naive_experts import random_mixture

import napari_intrinsic as ni
from napari_intrinsic.models import resolve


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


def test_a_tiny_file_that_declares_a_huge_array_is_refused(tmp_path):
    header = io.BytesIO()
    declared = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, declared)
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("metadata.npy", header.getvalue())
    with pytest.raises(ValueError, match="huge shape"):
        ni.load_model(tmp_path / "huge.npz")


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


def test_models_are_found_by_name_or_path_and_checked_for_their_task(model, path):
    assert resolve(path, "surface").digest == model.digest
    assert resolve("noise") is resolve("noise")
    with pytest.raises(ValueError, match="needs a noise model, but got one for surface"):
        resolve(model, "noise")
    with pytest.raises(ValueError, match="'surfase' is neither a file nor one of surface"):
        resolve("surfase")
