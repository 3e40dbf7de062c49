"""The batch runner, with a task that needs no model."""

import errno
import tracemalloc

import numpy as np
import pytest
import tifffile
import typer
from PIL import Image

from napari_intrinsic import InputError
from napari_intrinsic.cli import batch
from napari_intrinsic.cli.options import Batch
from napari_intrinsic.cli.task import Report, Task, arguments
from napari_intrinsic.files import read_image
from napari_intrinsic.files.tiff import TiffWriter
from napari_intrinsic.stacks.axes import COLOUR
from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.stack import Stack


def halve_and_double(piece):
    plane, _ = piece.pixels()
    if plane.max() == 66:
        raise InputError("An unlucky plane.")
    if plane.max() == 77:
        plane.reshape(7)
    if plane.max() == 99:
        raise KeyboardInterrupt
    return {"half": plane / 2, "double": plane * 2}


def scale(image, out):
    stack = Stack.of(image.data, **arguments(image))
    Driver(stack, {"half": COLOUR, "double": COLOUR}, out=out).map(halve_and_double)
    return Report()


def run(*inputs, output, **options):
    task = Task("scale", {"half": "half", "double": "double"}, scale, {"factor": 2}, "hash")
    try:
        batch.run_batch(task, Batch(list(inputs), output, **options))
    except typer.Exit as stop:
        return stop.exit_code
    return 0


def save(path, *values):
    """Save a plane of one value, or a stack with a value for each plane."""
    path.parent.mkdir(parents=True, exist_ok=True)
    planes = np.multiply.outer(values, np.ones((16, 20))).astype(np.uint8)
    if len(values) > 1:
        tifffile.imwrite(path, planes, imagej=True, metadata={"axes": "TYX"})
    else:
        Image.fromarray(planes[0]).save(path)
    return path


def contents(folder):
    return {p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()}


def outputs(*stems):
    return {f"{stem}_{layer}.tif" for stem in stems for layer in ("half", "double")}


def test_folders_are_mirrored_in_natural_order_and_no_output_replaces_another(tmp_path, capsys):
    names = ["a.jpg", "a.png", "IMG.TIF", "img2.png", "img10.png", "sub/a.png", "zelle ä 1.tif"]
    stems = ["a.jpg", "a.png", "IMG", "img2", "img10", "sub/a", "zelle ä 1"]
    for value, name in enumerate(names):
        save(tmp_path / "in" / name, value)
    (tmp_path / "in" / "scan.czi").touch()
    assert run(tmp_path / "in", tmp_path / "in" / "a.png", output=tmp_path / "out") == 0
    assert contents(tmp_path / "out") == outputs(*stems)
    for value, stem in enumerate(stems):
        assert tifffile.imread(tmp_path / "out" / f"{stem}_double.tif").max() == 2 * value
    ignored, *lines, _ = capsys.readouterr().out.splitlines()
    assert ignored == "Ignoring 1 other file: .czi"
    assert [line.split(": ")[0].split("in/")[-1] for line in lines] == names


def test_like_names_from_different_folders_keep_their_folders(tmp_path):
    first, second = save(tmp_path / "day1/a.png", 1), save(tmp_path / "day2/a.png", 2)
    assert run(first, second.parent, output=tmp_path / "out") == 0
    assert contents(tmp_path / "out") == outputs("day1/a", "day2/a")


@pytest.mark.parametrize("within", [".", "out"])
def test_results_inside_the_input_folder_are_not_taken_for_inputs(tmp_path, within):
    save(tmp_path / "a.png", 1)
    for _ in range(2):
        assert run(tmp_path, output=tmp_path / within, overwrite=True, png=True) == 0
    assert contents(tmp_path / within) - {"a.png"} == outputs("a") | {"a_overview.png"}


@pytest.mark.parametrize("workers", [1, 3])
def test_failures_are_named_and_leave_nothing_while_the_rest_are_done(tmp_path, capsys, workers):
    folder = tmp_path / "in"
    save(folder / "1.tif", 1, 2)
    cut = save(folder / "2.tif", 1, 2, 3)
    cut.write_bytes(cut.read_bytes()[:700])
    save(folder / "3.tif", 1, 2, 66, 4, 5, 6, 7)
    save(folder / "4.tif", 3, 4)
    assert run(folder, tmp_path / "absent.png", output=tmp_path / "out", workers=workers) == 1
    assert contents(tmp_path / "out") == outputs("1", "4")
    assert tifffile.imread(tmp_path / "out/4_double.tif")[:, 0, 0].tolist() == [6, 8]
    heading, *failures = capsys.readouterr().err.splitlines()
    assert heading == "3 of 5 files failed:"
    causes = ["2.tif: it is cut short", "3.tif: An unlucky plane.", "absent.png: No such file"]
    assert all(cause in line for cause, line in zip(causes, failures, strict=True))


def test_a_full_disk_fails_one_file_and_keeps_its_earlier_results(tmp_path, capsys, monkeypatch):
    source = save(tmp_path / "a.tif", 1, 2)
    run(source, output=tmp_path / "out")
    write = TiffWriter.__setitem__

    def write_until_full(self, index, plane):
        if index[0] == 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(self, index, plane)

    monkeypatch.setattr(TiffWriter, "__setitem__", write_until_full)
    save(source, 7, 8)
    assert run(source, save(tmp_path / "b.png", 1), output=tmp_path / "out", overwrite=True) == 1
    assert "a.tif: No space left on device" in capsys.readouterr().err
    assert contents(tmp_path / "out") == outputs("a", "b")
    assert tifffile.imread(tmp_path / "out/a_double.tif").max() == 4


@pytest.mark.parametrize("workers", [1, 3])
def test_ctrl_c_leaves_only_whole_outputs_and_skip_existing_finishes(tmp_path, workers):
    save(tmp_path / "in/a.tif", 1, 2)
    save(tmp_path / "in/b.tif", 1, 99)
    assert run(tmp_path / "in", output=tmp_path / "out", workers=workers) == 130
    assert contents(tmp_path / "out") == outputs("a")
    # As after a kill: one output renamed, the other still under its hidden name.
    (tmp_path / "out/a_half.tif").rename(tmp_path / "out/.a_half.tif.partial")
    written = (tmp_path / "out/a_double.tif").stat().st_mtime_ns
    save(tmp_path / "in/b.tif", 1, 2)
    assert run(tmp_path / "in", output=tmp_path / "out", skip_existing=True) == 0
    assert contents(tmp_path / "out") == outputs("a", "b")
    assert (tmp_path / "out/a_double.tif").stat().st_mtime_ns == written


def test_an_earlier_result_is_replaced_only_with_overwrite(tmp_path, capsys):
    run(source := save(tmp_path / "in/a.png", 1), output=tmp_path)
    (tmp_path / "a_half.tif").unlink()
    assert run(save(source, 4), output=tmp_path) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert "a_double.tif already exists. Pass --overwrite" in message
    assert tifffile.imread(tmp_path / "a_double.tif").max() == 2
    assert not (tmp_path / "a_half.tif").exists()
    assert run(source, output=tmp_path, overwrite=True) == 0
    assert tifffile.imread(tmp_path / "a_double.tif").max() == 8


def test_each_series_gets_outputs_with_its_geometry_and_a_record(tmp_path, capsys):
    metadata = {"axes": "CYX", "PhysicalSizeX": 0.3, "Channel": {"Name": ["DAPI", "GFP"]}}
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=True) as writer:
        writer.write(np.ones((2, 8, 9), np.uint8), metadata=metadata)
        writer.write(np.ones((5, 6, 3), np.uint8))
    assert run(tmp_path / "a.tif", output=tmp_path / "out") == 0
    assert "2 series" in capsys.readouterr().out
    first, second = (read_image(tmp_path / f"out/a_series{n}_half.tif") for n in (1, 2))
    assert (first.axes, second.axes) == ("CYX", "YXS")
    assert first.geometry.spacing == {"X": (0.3, "µm")}
    assert first.geometry.channel_names == ("DAPI", "GFP")
    expected = {"settings": {"factor": 2}, "model_hash": "hash", "layer": "half", "source": "a.tif"}
    assert expected.items() <= first.provenance.items()


def test_an_image_spread_over_several_files_is_processed_once(tmp_path, capsys):
    planes = "".join(
        f'<TiffData FirstT="{t}" PlaneCount="1"><UUID FileName="t{t}.tif">urn:{t}</UUID></TiffData>'
        for t in (0, 1)
    )
    for t in (0, 1):
        xml = (
            f'<OME UUID="urn:{t}"><Image><Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="5" '
            f'SizeY="4" SizeZ="1" SizeC="1" SizeT="2">{planes}</Pixels></Image></OME>'
        )
        plane = np.full((4, 5), t + 1, np.uint8)
        tifffile.imwrite(tmp_path / f"t{t}.tif", plane, description=xml, metadata=None)
    assert run(tmp_path, output=tmp_path / "out") == 0
    assert contents(tmp_path / "out") == outputs("t0")
    assert tifffile.imread(tmp_path / "out/t0_double.tif")[:, 0, 0].tolist() == [2, 4]
    (tmp_path / "t1.tif").unlink()
    assert run(tmp_path, output=tmp_path / "out", overwrite=True) == 1
    assert "1 of its 2 planes are missing" in capsys.readouterr().err


def test_a_bug_shows_its_traceback_and_a_users_error_does_not(tmp_path, capsys):
    assert run(save(tmp_path / "a.png", 66), output=tmp_path) == 1
    assert "Traceback" not in capsys.readouterr().err
    assert run(save(tmp_path / "a.png", 77), save(tmp_path / "b.png", 1), output=tmp_path) == 1
    assert "plane.reshape(7)" in capsys.readouterr().err
    assert (tmp_path / "b_half.tif").exists()


def test_memory_does_not_grow_with_the_length_of_a_stack(tmp_path):
    peaks = []
    for frames in (5, 50):
        tifffile.imwrite(tmp_path / "a.tif", np.ones((frames, 256, 256), np.uint16))
        tracemalloc.start()
        assert run(tmp_path / "a.tif", output=tmp_path / "out", overwrite=True, workers=1) == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_a_file_name_cannot_send_escapes_to_the_terminal(tmp_path, capsys):
    assert run(tmp_path / "\x1b[2J.png", output=tmp_path) == 1
    assert "\\x1b[2J.png" in capsys.readouterr().err
