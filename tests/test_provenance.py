import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import napari_intrinsic as ni
from napari_intrinsic.provenance import provenance


@dataclass
class Profile:
    sigma: float


def test_a_record_is_plain_json_and_holds_no_pixels():
    settings = {"mask": np.ones((4, 5), bool), "model": Path("m.npz"), "dark": np.float32("inf")}
    record = provenance("decompose", settings, "abc", noise=np.array([Profile(np.float32(2))]))
    assert json.loads(json.dumps(record, allow_nan=False)) == {
        "software": "napari-intrinsic",
        "version": ni.__version__,
        "task": "decompose",
        "settings": {"mask": "bool array of shape (4, 5)", "model": "m.npz", "dark": "inf"},
        "model_hash": "abc",
        "noise": [{"sigma": 2.0}],
    }
