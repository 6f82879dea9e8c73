"""crad's detector as a library. It knows nothing of Kafka or Redis."""

from crad_models.calibration import AlertBudget, AlertKind
from crad_models.crgan import CrGan
from crad_models.detector import Detector, Scores
from crad_models.errors import ModelError
from crad_models.features import Features, Label, Schema
from crad_models.gad import Gad
from crad_models.model_file import Model, dump_model, load_model
from crad_models.reasons import Reason
from crad_models.training import Recipe, fit_detector

__all__ = [
    "AlertBudget",
    "AlertKind",
    "CrGan",
    "Detector",
    "Features",
    "Gad",
    "Label",
    "Model",
    "ModelError",
    "Reason",
    "Recipe",
    "Schema",
    "Scores",
    "dump_model",
    "fit_detector",
    "load_model",
]
