import time

import dask
import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

from napari_intrinsic.stacks import COLOUR, GREY, RECORD, Tiling, map_planes

OUTPUTS = (COLOUR, RECORD, GREY)


def survey(plane, valid):
    return (float(plane[:, valid].max()),)


def blur(plane, valid, surveyed=None):
    """Look three pixels far, and depend on the phase of a four-pixel grid."""
    surveyed = surveyed or survey(plane, valid)
    blurred = ndimage.uniform_filter(plane * valid, (1, 7, 7)) / surveyed[0]
    return blurred, surveyed, valid * (np.arange(valid.shape[1]) % 4)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((70, 49), None), ((2, 2, 70), None), ((2, 40, 50, 4), -1), ((3, 33, 50), 0)],
)
def test_tiles_leave_no_seams(shape, axis):
    rng = np.random.default_rng(0)
    image = rng.integers(0, 3, shape)
    mask = rng.random((image if axis is None else image.take(0, axis)).shape[-2:]) > 0.1
    options = {"channel_axis": axis, "mask": mask, "dark": -1}
    whole = map_planes(blur, image, OUTPUTS, **options)
    tiling = Tiling(survey, halo=3, align=4, side=15, from_pixels=0)
    tiled = map_planes(blur, da.from_array(image, 23), OUTPUTS, tiling=tiling, **options)
    assert tiled[2].numblocks[-1] > 2
    colour, records, grey = dask.compute(*tiled)
    np.testing.assert_allclose(colour, whole[0], atol=1e-6, strict=True)
    np.testing.assert_array_equal(grey, whole[2], strict=True)
    assert set(records.flat) == {(3.0,)}


def test_a_plane_larger_than_memory_is_accepted():
    image = da.ones((100_000, 200_000), chunks=4096, dtype=np.uint8)
    blurred, _, _ = map_planes(blur, image, OUTPUTS, tiling=Tiling(survey, halo=3, side=4096))
    assert blurred.shape == image.shape


def test_tiles_are_not_loaded_while_the_survey_runs():
    reads, during = [], []

    def read():
        reads.append(1)
        return np.ones((16, 16))

    def slow_survey(plane, valid):
        time.sleep(0.2)
        during.append(len(reads))
        return (1.0,)

    image = da.map_blocks(read, chunks=((16,) * 12,) * 2, meta=np.empty((0, 0)))
    tiling = Tiling(slow_survey, halo=3, side=16, from_pixels=0)
    map_planes(blur, image, OUTPUTS, tiling=tiling)[0].compute(num_workers=4)
    assert during[0] < image.npartitions / 3
