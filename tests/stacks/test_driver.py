import weakref

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from napari_intrinsic import InputError
from napari_intrinsic.progress import job
from napari_intrinsic.stacks import tiling
from napari_intrinsic.stacks.arrays import in_memory
from napari_intrinsic.stacks.axes import COLOUR, GREY, RECORD
from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.neighbourhood import Neighbourhood
from napari_intrinsic.stacks.stack import Stack
from napari_intrinsic.stacks.tiling import Tiling

OUTPUTS = {"blurred": COLOUR, "total": RECORD, "phase": GREY}
SMALL = Tiling(most_pixels=400, halo=3, align=4)


@pytest.fixture(autouse=True)
def _every_plane_is_large(monkeypatch):
    monkeypatch.setattr(tiling, "LARGEST_WHOLE", 0)


def total(piece):
    plane, valid = piece.pixels()
    return float((plane * valid)[:, *piece.tile.inner].sum())


def blur(piece):
    """Look three pixels far, and depend on the phase of a four-pixel grid."""
    plane, valid = piece.pixels()
    return {
        "blurred": ndimage.uniform_filter(plane * valid, (1, 7, 7)) / piece.blocks["total"],
        "total": piece.blocks["total"],
        "phase": valid * (np.arange(valid.shape[1]) % 4),
    }


def run(image, tiles=SMALL, out=None, over=(), **options):
    driver = Driver(Stack.of(image, **options), OUTPUTS, tiling=tiles, out=out)
    return driver.map(blur, total=driver.survey(total, over=over))


@pytest.mark.parametrize("source", [np.asarray, zarr.array, lambda array: da.from_array(array, 23)])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((70, 49), "YX"), ((2, 2, 270), "TYX"), ((2, 40, 50, 4), "TYXS"), ((33, 50, 2), "YXC")],
)
def test_tiles_leave_no_seams_whatever_the_source(source, shape, axes):
    rng = np.random.default_rng(0)
    image = rng.integers(0, 3, shape)
    mask = rng.random([shape[axes.index(axis)] for axis in "YX"]) > 0.1
    options = {"axes": axes, "mask": mask, "dark": -1}
    whole, [tiled] = run(image, None, **options), dask.compute(run(source(image), **options))
    assert len(Driver(Stack.of(image, axes=axes), {}, tiling=SMALL).tiles) > 1
    assert_allclose(tiled["blurred"], whole["blurred"], atol=1e-9, strict=True)
    assert_array_equal(tiled["phase"], whole["phase"], strict=True)
    assert_array_equal(tiled["total"], whole["total"])


@pytest.mark.parametrize("tiles", [None, SMALL])
@pytest.mark.parametrize("source", [np.asarray, da.from_array])
@pytest.mark.parametrize("over", [(0,), (1,), (0, 1)])
def test_a_survey_adds_up_the_planes_of_a_group(over, source, tiles):
    image = np.random.default_rng(0).integers(1, 9, (11, 2, 24, 30))
    found = np.array(run(source(image), tiles, over=over)["total"], float)
    expected = image.sum(axis=(*over, 2, 3), keepdims=True)[..., 0, 0]
    assert_array_equal(found, np.broadcast_to(expected, (11, 2)))


@pytest.mark.parametrize("tiles", [None, SMALL])
@pytest.mark.parametrize("source", [np.asarray, da.from_array])
def test_a_piece_comes_with_the_neighbours_that_exist(source, tiles):
    image = np.random.default_rng(0).random((5, 3, 24, 30), np.float32)

    def weighted(piece):
        others = piece.neighbours.items()
        return {"sum": sum((10 + 3 * t + z) * other for (t, z), other in others)}

    driver = Driver(Stack.of(source(image)), {"sum": COLOUR}, tiling=tiles)
    kernel = np.zeros((5, 3, 1, 1))
    kernel[:, 1, 0, 0], kernel[2, :, 0, 0] = [4, 7, 0, 13, 16], [9, 0, 11]
    expected = ndimage.correlate(image, kernel, mode="constant")
    assert_allclose(driver.map(weighted, neighbours=near(2, 1))["sum"], expected, rtol=1e-5)


def near(*reach):
    return Neighbourhood(dict(enumerate(reach)), lambda piece: piece.values())


def counted(shape, chunks):
    reads, alive, most = [], [], [0]

    def read(block, block_id):
        reads.append(block_id)
        alive.append(weakref.ref(block := np.ones(block.shape)))
        most[0] = max(most[0], sum(one() is not None for one in alive))
        return block

    return da.empty(shape, chunks=chunks).map_blocks(read, meta=np.empty((0,) * 3)), reads, most


def test_neighbours_are_read_once_and_only_nearby():
    image, reads, _ = counted((20, 8, 8), (1, 8, 8))

    def first(piece):
        return {"first": piece.pixels()[0]}

    Driver(Stack.of(image), {"first": COLOUR}, out=in_memory).map(first, neighbours=near(2))
    assert len(reads) == 20
    reads.clear()
    Driver(Stack.of(image), {"first": COLOUR}).map(first, neighbours=near(2))["first"][9].compute()
    assert sorted(index[0] for index in reads) == [7, 8, 9, 10, 11]


@pytest.mark.parametrize("out", [None, in_memory])
def test_what_is_prepared_is_let_go_as_the_walk_goes_on(out):
    alive, most = [], []

    def prepare(piece):
        alive.append(weakref.ref(plane := piece.values()))
        most.append(sum(one() is not None for one in alive))
        return plane

    driver = Driver(
        Stack.of(da.ones((200, 2, 8, 8), chunks=(1, 1, 8, 8))), {"first": COLOUR}, out=out
    )
    with job(workers=2):
        found = driver.map(
            lambda p: {"first": p.values()}, neighbours=Neighbourhood({0: 3}, prepare)
        )
    assert da.asarray(found["first"]).sum().compute(num_workers=2) == 200 * 2 * 64
    assert len(alive) == 400
    assert max(most) < 40


def test_a_large_lazy_plane_is_not_held_for_its_survey_and_needs_no_other_plane():
    image, reads, most = counted((3, 320, 160), (1, 16, 16))
    run(image)["blurred"][1].sum().compute(num_workers=2)
    assert {index[0] for index in reads} == {1}
    assert most[0] < 200 / 3


def test_a_plane_larger_than_memory_is_accepted():
    image = da.ones((100_000, 200_000), chunks=4096, dtype=np.uint8)
    assert run(image, Tiling(2**26, 3, 32))["blurred"].shape == image.shape


def test_a_sink_is_asked_for_each_result_by_name_and_filled():
    image, made = np.random.default_rng(0).random((2, 40, 50, 3)), {}

    def out(name, shape, axes):
        made[name, axes] = zarr.zeros(shape, dtype="f4", chunks=[16] * len(shape))
        return made[name, axes]

    results, expected = run(da.from_array(image), out=out, axes="ZYXS"), run(image, axes="ZYXS")
    assert list(made) == [("blurred", tuple("ZYXS")), ("phase", tuple("ZYX"))]
    for (name, _), array in made.items():
        assert results[name] is array
        assert_array_equal(array[...], expected[name])


@pytest.mark.parametrize("array", [np.empty((9, 9)), np.empty((8, 8), np.uint8)])
def test_a_sink_that_would_lose_values_is_refused(array):
    with pytest.raises(InputError, match=r"floats of the shape \(8, 8\)"):
        run(np.ones((8, 8)), out=lambda *_: array)
