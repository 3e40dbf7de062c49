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
