from crad_models import AlertBudget
from crad_models.description import Description
from worker.settings import AlertSettings


def refit_budget(settings: AlertSettings, champion: Description) -> AlertBudget:
    """The champion's, but for what the settings state. A worker with no config must not reset it to the default."""
    stated = settings.model_dump(include=set(AlertBudget.model_fields), exclude_unset=True)
    return champion.calibration.budget.model_copy(update=stated)
