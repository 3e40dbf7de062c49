import numpy as np
import pytest
import tifffile

import napari_intrinsic as ni


@pytest.fixture(scope="module")
def pairs():
    return ni.rendered_pairs("ellipsoids", 3, size=48)


@pytest.fixture
def widget(model, open_widget, pairs, tmp_path):
    from napari_intrinsic.gui.parts.fields import saved_models

    widget = open_widget("Train model")
    widget.pairs.image.value = model.add_image(np.array([pair.image for pair in pairs]), rgb=False)
    widget.pairs.truth.value = model.add_image(np.array([pair.truth for pair in pairs]), rgb=False)
    widget.file.value = tmp_path / "mine"
    widget.steps.value = "2"
    yield widget
    saved_models.clear()


def test_a_trained_model_is_saved_plotted_and_offered(widget, open_widget, press, tmp_path):
    decompose = open_widget("Decompose")
    (tmp_path / "mine.npz").write_text("precious")
    press(widget, "Run")
    assert (tmp_path / "mine.npz").read_text() == "precious"
    assert ni.load_model(tmp_path / "mine_2.npz").digest == widget.model.digest
    assert widget.plot.curves["held-out error"][[0, -1], 0].tolist() == [0, 2]
    assert str(tmp_path / "mine_2.npz") in decompose.model.choice.choices
    assert str(tmp_path / "mine_2.npz") not in open_widget("Denoise").model.choice.choices


@pytest.mark.parametrize(("button", "saved"), [("Stop", 1), ("Cancel", 0)])
def test_stop_keeps_the_best_model_and_cancel_none(widget, press, wait, tmp_path, button, saved):
    widget.steps.value = "1000000"
    press(widget, "Run", finish=False)
    wait(lambda: widget.plot.curves or not widget.runner.busy)
    press(widget, button)
    widget.runner.join()
    assert [ni.load_model(path).task for path in tmp_path.iterdir()] == ["surface"] * saved


def test_pairs_come_from_folders(widget, press, pairs, tmp_path):
    widget.pairs.origin.value = "folders"
    for field, part in (widget.pairs.image_folder, "image"), (widget.pairs.truth_folder, "truth"):
        field.value = folder = tmp_path / part
        folder.mkdir()
        for index, pair in enumerate(pairs):
            tifffile.imwrite(folder / f"{index}.tif", getattr(pair, part))
    press(widget, "Run")
    assert ni.load_model(tmp_path / "mine.npz").task == "surface"


def test_pairs_of_layers_add_up_and_carry_their_masks(model, widget, press):
    press(widget, "Add another pair")
    widget.pairs.image.value = model.add_image(np.ones((20, 30)))
    widget.pairs.truth.value = model.add_image(np.ones((20, 30)))
    widget.pairs.mask.value = model.add_labels(np.tri(20, 30, dtype=int))
    stack, plane = widget.pairs.reader()()
    assert (stack.image.shape, stack.mask) == ((3, 48, 48), None)
    assert np.array_equal(plane.mask, np.tri(20, 30))


def test_unequal_or_too_few_pairs_are_refused_before_training(model, widget, press, notices):
    widget.pairs.truth.value = model.add_image(np.ones((20, 30)))
    press(widget, "Run")
    widget.pairs.image.value = model.add_image(np.ones((20, 30)))
    press(widget, "Run")
    unequal, too_few = (notice.message for notice in notices)
    assert "(3, 48, 48)" in unequal
    assert "(20, 30)" in unequal
    assert "at least" in too_few.lower()
    assert widget.model is None


def test_a_missing_folder_to_save_in_is_found_before_training(widget, press, notices, tmp_path):
    widget.file.value = tmp_path / "missing" / "mine.npz"
    press(widget, "Run", finish=False)
    assert not widget.runner.busy
    assert "missing" in notices[0].message


def test_the_prototypes_become_a_layer_beside_the_images(model, widget, press):
    press(widget, "Show prototypes")
    image, _, sheet = model.layers
    assert sheet.data.std() > 0
    assert sheet.extent.world[0, -1] > image.extent.world[1, -1]


def test_with_no_truth_one_noisy_layer_is_enough(model, widget, press, picture, tmp_path):
    widget.goal.value = "none"
    widget.pairs.image.value = model.add_image(picture(128, 128))
    press(widget, "Run")
    assert widget.pairs.truth.native.isHidden()
    assert ni.load_model(tmp_path / "mine.npz").info["initial_held_out_error"] < 1
    assert "listed under Model in Denoise" in widget.status.value
