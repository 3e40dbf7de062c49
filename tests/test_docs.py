"""The manual's code runs, its links lead somewhere, and it names all that is public."""

import doctest
import inspect
import re
import shlex
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from skimage import data, draw

import napari_intrinsic as ni
from napari_intrinsic.cli import main
from napari_intrinsic.synthetic.stereo import dome, medal

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These wait for a window to close, or for a cluster. Other tests cover them.
NOT_RUN = ("napari-intrinsic demo", "--scheduler")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.M)


def write_shoot(lights):
    rows, columns = np.indices((96, 96))
    ball = np.zeros((96, 96), np.uint8)
    ball[draw.disk((48, 48), 40)] = 255
    Image.fromarray(ball).save("ball.png")
    ni.write_lights("dome.lp", lights)
    for number, image in enumerate(medal(96).photograph(lights, gloss=0.2)):
        x, y, _ = (halfway := lights[number] + [0, 0, 1]) / np.linalg.norm(halfway)
        spot = np.hypot(rows - 48 + 40 * y, columns - 48 - 40 * x) < 2
        tifffile.imwrite(f"coin/{number}.tif", image, photometric="rgb")
        tifffile.imwrite(f"chrome/{number}.tif", 10.0 + 200 * spot)


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """A folder with every file that the manual mentions, in which training is brief."""
    monkeypatch.chdir(tmp_path)
    for folder in ("photos", "photographs", "images", "shading", "tiles", "coin", "chrome"):
        Path(folder).mkdir()
    frames = np.random.default_rng(0).poisson(200 + data.camera()[:48, 200:256], (41, 48, 56))
    for name in ("cells.ome.tif", "timelapse.ome.tif", "tiles/a.ome.tif", "tiles/b.ome.tif"):
        tifffile.imwrite(name, frames[:2].astype("u2"), metadata={"axes": "TYX"})
    zarr.create_array("timelapse.zarr", data=frames)
    zarr.create_array("slide.zarr", data=frames[0])
    Image.fromarray(data.coffee()[::8, ::8]).save("photos/cup.jpg")
    for number, pair in enumerate(ni.rendered_pairs("ellipsoids", 2, size=64)):
        for folder in ("photographs", "images", "shading"):
            ni.write_image(f"{folder}/{number}.tif", pair.truth if "sh" in folder else pair.image)
    write_shoot(dome(12))
    train = ni.train
    monkeypatch.setattr(ni, "train", lambda *pairs, **given: train(*pairs, **given | {"steps": 1}))
    monkeypatch.setattr(ni, "Thesis", partial(ni.Thesis, n_experts=4, n_patches=2000))


@pytest.mark.usefixtures("workplace")
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_python_on_a_page_runs_from_top_to_bottom(page, request):
    names = {}
    if page.name == "napari.md":
        request.getfixturevalue("napari_layers")
        from napari.components import ViewerModel

        names["viewer"] = viewer = ViewerModel()
        viewer.add_image(zarr.open("timelapse.zarr")[:5], name="cells")
        viewer.add_labels(np.ones((48, 56), int), name="tissue")
    for code in blocks(page, "python"):
        exec(compile(code, str(page), "exec"), names)
    assert names.keys() & {"ni", "process_layer"}


COMMANDS = [
    line
    for page in PAGES
    for line in "".join(blocks(page, "sh")).splitlines()
    if line.startswith("napari-intrinsic") and not any(part in line for part in NOT_RUN)
]


@pytest.mark.usefixtures("workplace")
@pytest.mark.parametrize("line", dict.fromkeys(COMMANDS))
def test_a_command_writes_its_output(line):
    _, *arguments = shlex.split(line)
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == 0
    assert Path(arguments[arguments.index("-o") + 1]).exists()


@pytest.mark.parametrize(
    "name", [name for name in ni.__all__ if ">>>" in inspect.getdoc(getattr(ni, name))]
)
def test_the_examples_in_a_docstring_hold(name):
    public = getattr(ni, name)
    names = {"ni": ni, name: public}
    examples = doctest.DocTestParser().get_doctest(inspect.getdoc(public), names, name, None, 0)
    assert doctest.DocTestRunner().run(examples).failed == 0


FUNCTIONS = [one for name in ni.__all__ if inspect.isfunction(one := getattr(ni, name))]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_public_function_describes_and_types_every_parameter(function):
    text, signature = inspect.getdoc(function), inspect.signature(function)
    assert {"Parameters", "Returns", "Examples"} <= set(re.findall(r"(\w+)\n-{4,}", text))
    section = text.partition("Parameters\n")[2].partition("Returns\n")[0]
    described = re.findall(r"\w+", " ".join(re.findall(r"^(\w[\w, ]*)(?: :.*)?$", section, re.M)))
    assert sorted(described) == sorted(signature.parameters)
    assert Any not in get_type_hints(function).values()


def test_the_page_on_the_api_lists_every_public_name():
    listed = re.findall(r"`(\w+)", (ROOT / "docs" / "api.md").read_text("utf-8"))
    assert set(ni.__all__) <= set(listed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
