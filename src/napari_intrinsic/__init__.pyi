__version__: str

from .training.estimators import ExpertBoostClassifier as ExpertBoostClassifier
from .training.estimators import ExpertBoostRegressor as ExpertBoostRegressor
from .files.reading import read_image as read_image
from .files.reading import read_images as read_images
from .files.reading import read_mask as read_mask
from .files.writing import write_image as write_image
