__version__: str

from .training.estimators import ExpertBoostClassifier as ExpertBoostClassifier
from .training.estimators import ExpertBoostRegressor as ExpertBoostRegressor
from .files.reading import read_image as read_image
from .files.reading import read_images as read_images
from .files.reading import read_mask as read_mask
from .files.writing import write_image as write_image
from .tasks.decompose import Decomposition as Decomposition
from .tasks.decompose import decompose as decompose
from .models.file import load_model as load_model
from .models.model import Model as Model
from .noise.profile import NoiseProfile as NoiseProfile
from .tasks.denoise import Denoised as Denoised, denoise as denoise
from .tasks.denoise import estimate_noise as estimate_noise, separate_noise as separate_noise
from .training.pairs import Pair as Pair
from .training.pairs import marker_pair as marker_pair
from .training.pairs import noisy_pair as noisy_pair
from .training.pairs import pairs_from_folders as pairs_from_folders
from .training.pairs import rendered_pairs as rendered_pairs
from .training.sheet import prototype_sheet as prototype_sheet
from .training.thesis import Thesis as Thesis
from .training.train import TrainingState as TrainingState
from .training.train import train as train
from .tasks.weiss import weiss_decompose as weiss_decompose
from .tasks.integrate import integrate as integrate
from .tasks.illumination.correction import correct_illumination as correct_illumination
from .tasks.illumination.correction import estimate_dark as estimate_dark
from .tasks.illumination.correction import estimate_illumination as estimate_illumination
from .stereo.light_files import read_lights as read_lights, write_lights as write_lights
from .stereo.result import StereoResult as StereoResult
from .stereo.solve import (
    lights_from_sphere as lights_from_sphere,
    photometric_stereo as photometric_stereo,
)
from .stereo.export import write_mesh as write_mesh, write_normal_map as write_normal_map
from .training.stereo_pairs import stereo_pairs as stereo_pairs
