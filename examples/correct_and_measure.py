"""Correct an unevenly lit time lapse, apply one global threshold, and measure the nuclei.

Run ``python examples/correct_and_measure.py``. The sample has 48 equally bright nuclei, which
bleach by 7% a frame.
"""

import numpy as np
from skimage import filters, measure, morphology

import napari_intrinsic as ni
from napari_intrinsic.samples import uneven_cells


def brightness_of_nuclei(frame: np.ndarray) -> np.ndarray:
    """Find objects with one threshold for the whole frame, and return the median of each."""
    objects = morphology.opening(frame > filters.threshold_otsu(frame), morphology.disk(2))
    regions = measure.regionprops(measure.label(objects), frame)
    return np.array([np.median(region.image_intensity[region.image]) for region in regions])


def main() -> None:
    """Print what is measured without the correction and with it."""
    frames = uneven_cells()
    dark = ni.estimate_dark(frames)
    corrected = ni.correct_illumination(frames, axes="TYX", dark=dark)
    print(f"The camera's offset is {dark:.0f}.")
    for name, stack in (("Before", frames - dark), ("After", corrected)):
        first = brightness_of_nuclei(stack[0])
        print(f"{name}: {len(first)} objects, which differ by {first.std() / first.mean():.1%}.")
    first, last = (brightness_of_nuclei(frame).mean() for frame in corrected[[0, -1]])
    print(f"They bleach by {1 - (last / first) ** (1 / (len(frames) - 1)):.1%} a frame.")


if __name__ == "__main__":
    main()
